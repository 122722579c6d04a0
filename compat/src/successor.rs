//! The new plan under the ids of the state that it takes over.

use std::collections::{BTreeMap, BTreeSet};

use thalweg_common::{NodeId, StateId};
use thalweg_connectors::source_identity;
use thalweg_plan::ancestry::{Ancestry, Heritage};
use thalweg_plan::{JobPlan, Node, OperatorKind, state_id};

use crate::pairing::Heir;

/// An id that no earlier edition has used, so that what starts empty never meets state that was left behind.
fn fresh(id: &StateId, edition: u32) -> StateId {
    state_id(&format!("{id} since edition {edition}"))
}

pub fn plan(old: &JobPlan, new: &JobPlan, heirs: &BTreeMap<NodeId, Heir>) -> JobPlan {
    let edition = old.ancestry.edition + 1;
    let (mut nodes, mut heritages, mut taken) = (new.nodes.clone(), BTreeMap::new(), BTreeSet::new());
    for node in &mut nodes {
        node.state_id = fresh(&node.state_id, edition);
        let heir = heirs.get(&node.id).map(|heir| (old.node(heir.parent), heir));
        name_calls(node, heir, edition);
        let Some((parent, Heir { fit, .. })) = heir else { continue };
        if taken.insert(parent.id) {
            node.state_id = parent.state_id.clone();
            heritages.extend(dead_letters(parent, node).map(|id| (id.clone(), heritage_of(old, &id))));
        }
        let mut heritage = heritage_of(old, &parent.state_id);
        fit.earlier.iter().for_each(|(input, form)| heritage.begin_generation(*input, form.clone()));
        heritages.insert(node.state_id.clone(), heritage);
    }
    JobPlan { ancestry: Ancestry { edition, heirs: heritages }, needs: new.needs.clone(), ..JobPlan::new(nodes) }
}

fn heritage_of(old: &JobPlan, parent: &StateId) -> Heritage {
    let first = || Heritage { parent: parent.clone(), tables: parent.clone(), earlier: Vec::new() };
    Heritage { parent: parent.clone(), ..old.ancestry.heirs.get(parent).cloned().unwrap_or_else(first) }
}

/// A call's id names its side tables.
fn name_calls(node: &mut Node, heir: Option<(&Node, &Heir)>, edition: u32) {
    match (&mut node.kind, heir) {
        (OperatorKind::Aggregate { spec, .. }, Some((parent, heir))) => {
            let OperatorKind::Aggregate { spec: before, .. } = &parent.kind else { return };
            for (call, place) in spec.calls.iter_mut().zip(&heir.fit.calls) {
                call.id = place.map_or_else(|| fresh(&call.id, edition), |place| before.calls[place].id.clone());
            }
        }
        // Their rule has found them equal but for those ids.
        (kind @ (OperatorKind::Over(_) | OperatorKind::Match(_)), Some((parent, _))) => kind.clone_from(&parent.kind),
        _ => {}
    }
}

/// The id of a source's dead-letter sink, if it goes on writing where its parent's did.
fn dead_letters(parent: &Node, node: &Node) -> Option<StateId> {
    let [old, new] = [parent, node].map(|node| match &node.kind {
        OperatorKind::Source(source) => source.dead_letters.as_ref(),
        _ => None,
    });
    let [old, new] = [old?, new?].map(|it| (it.state_id(&node.state_id), source_identity(&it.sink.table)));
    (old == new).then_some(new.0)
}

/// Whether a successor has all the old plan's operators, unchanged and with all their state.
pub fn is_same(old: &JobPlan, successor: &JobPlan) -> bool {
    let is_kept = |(old, new): (&Node, &Node)| {
        let is_stateless = !new.kind.acknowledges();
        old.inputs().eq(new.inputs()) && old.kind == new.kind && (is_stateless || old.state_id == new.state_id)
    };
    old.nodes.len() == successor.nodes.len() && old.nodes.iter().zip(&successor.nodes).all(is_kept)
}
