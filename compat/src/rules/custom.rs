//! Users' operators and loops. Their code cannot be compared, so their uids and what they declare decide.

use std::cmp::Ordering;

use thalweg_plan::custom::{Declared, DeclaredState};

use super::{Fit, Misfit, Pair};
use crate::Verdict;

pub fn judge(pair: &Pair) -> Result<Fit, Misfit> {
    let [old, new] = [pair.old, pair.new].map(|node| &node.kind);
    if old.uid() != new.uid() {
        let reason = format!("it takes the place of {}, whose state is found only by that uid", pair.old.name);
        return Err(Misfit { reason, distance: 2 });
    }
    let mut fit = Fit::unchanged(pair.new);
    if let Some((old, new)) = old.declared().zip(new.declared()) {
        judge_declared(old, new, &mut fit)?;
    }
    Ok(fit)
}

fn judge_declared(old: &Declared, new: &Declared, fit: &mut Fit) -> Result<(), Misfit> {
    if old.windows != new.windows {
        let [old, new] = [old, new].map(|declared| declared.windows.as_deref().unwrap_or("no windows"));
        return Err(format!("it had {old} and now has {new}").into());
    }
    for state in &new.states {
        match old.states.iter().find(|earlier| earlier.name == state.name) {
            Some(earlier) => judge_state(earlier, state, fit)?,
            None => fit.lacks_rows(format!("its state '{}' is new, and starts empty", state.name)),
        }
    }
    for gone in old.states.iter().filter(|earlier| new.states.iter().all(|state| state.name != earlier.name)) {
        fit.note(Verdict::Full, format!("its state '{}' is dropped", gone.name));
    }
    Ok(())
}

fn judge_state(old: &DeclaredState, new: &DeclaredState, fit: &mut Fit) -> Result<(), Misfit> {
    let name = &new.name;
    if old.kind != new.kind {
        return Err(format!("its state '{name}' was a {} and is now a {}", old.kind.name(), new.kind.name()).into());
    }
    if new.ttl_ms.unwrap_or(u64::MAX) > old.ttl_ms.unwrap_or(u64::MAX) {
        fit.lacks_rows(format!("its state '{name}' lives longer, and what has expired does not come back"));
    }
    let change = format!("its state '{name}' goes from version {} to {}", old.version, new.version);
    match new.version.cmp(&old.version) {
        Ordering::Equal => {}
        Ordering::Greater if new.migrates => fit.note(Verdict::Full, format!("{change}, and is migrated lazily")),
        _ => fit.note(Verdict::Undetermined, format!("{change} with no migration")),
    }
    Ok(())
}
