//! What each kind of operator can make of the state of another.

mod aggregate;
mod changelog;
mod custom;
mod exact;
mod join;
mod rank;
pub mod sink;
pub mod source;

use std::mem::discriminant;
use std::time::Duration;

use thalweg_common::settings::keys;
use thalweg_common::{Settings, Zone};
use thalweg_plan::ancestry::{EarlierForm, StoredParts};
use thalweg_plan::{Node, OperatorKind};

use crate::alignment::Alignment;
use crate::gaps::Lack;
use crate::stream::Stream;
use crate::term::{Term, is_stored_alike};
use crate::{Finding, Verdict};

/// The settings that decide what state holds.
pub struct Session {
    pub zone: String,
    ttl: Duration,
}

impl Session {
    pub fn of(settings: &Settings) -> Self {
        let zone = match settings.get(&keys::LOCAL_TIME_ZONE) {
            Zone::Fixed(0) => "UTC".to_owned(),
            Zone::Fixed(offset_ms) => format!(
                "GMT{}{:02}:{:02}",
                if offset_ms < 0 { '-' } else { '+' },
                offset_ms.abs() / 3_600_000,
                offset_ms.abs() / 60_000 % 60
            ),
            Zone::Named(zone) => zone.name().trim_start_matches("Etc/").to_owned(),
        };
        Self { zone, ttl: settings.get(&keys::STATE_TTL) }
    }

    /// How long the rows of a node's input are kept.
    fn ttl_of(&self, node: &Node, input: usize) -> Duration {
        let ttl = node.state_ttl_ms.get(input).copied().flatten().map_or(self.ttl, Duration::from_millis);
        if ttl.is_zero() { Duration::MAX } else { ttl }
    }
}

/// An operator of each plan.
pub struct Pair<'a> {
    pub old: &'a Node,
    pub new: &'a Node,
    pub inputs: Vec<Alignment<'a>>,
    /// The old and the new.
    pub sessions: [&'a Session; 2],
    pub is_settled: bool,
}

/// Why state is of no use to an operator.
pub struct Misfit {
    pub reason: String,
    /// Of several misfits, the nearest tells best what was edited.
    pub distance: u8,
}

impl<T: Into<String>> From<T> for Misfit {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), distance: 0 }
    }
}

/// What an operator makes of the state that it gets.
#[derive(Clone, Default)]
pub struct Fit {
    reasons: Vec<(Verdict, String)>,
    pub lack: Lack,
    /// For each output column, its position in the parent's output.
    was: Vec<Option<usize>>,
    /// The inputs whose stored values change their form.
    pub earlier: Vec<(usize, EarlierForm)>,
    /// For each aggregate, its position among the parent's.
    pub calls: Vec<Option<usize>>,
}

impl Fit {
    pub fn unchanged(node: &Node) -> Self {
        Self { was: (0..node.schema.fields.len()).map(Some).collect(), ..Self::default() }
    }

    fn because(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { reasons: vec![(verdict, reason.into())], ..Self::default() }
    }

    fn note(&mut self, verdict: Verdict, reason: impl Into<String>) {
        let reason = (verdict, reason.into());
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    /// The state is of other rows than the new SQL would have given the operator.
    fn lacks_rows(&mut self, reason: impl Into<String>) {
        self.lack.rows = true;
        self.note(Verdict::Partial, reason);
    }

    fn verdict(&self) -> Verdict {
        self.reasons.iter().map(|(verdict, _)| *verdict).max().unwrap_or(Verdict::Full)
    }

    pub fn is_full(&self) -> bool {
        self.verdict() == Verdict::Full
    }

    /// Of two fits, the better has less.
    pub fn shortfall(&self) -> (Verdict, bool, usize, usize) {
        (self.verdict(), self.lack.rows, self.lack.columns.len(), self.reasons.len())
    }

    pub fn finding(&self, node: &Node) -> Finding {
        let mut reasons = Vec::from_iter(&self.reasons);
        reasons.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
        let reasons: Vec<_> = reasons.into_iter().map(|(_, reason)| reason.as_str()).collect();
        let reason = if reasons.is_empty() { "its state is kept as it is".to_owned() } else { reasons.join("; ") };
        Finding::new(&node.name, self.verdict(), reason)
    }

    /// Takes over stored rows of an input that had the `old` columns and now have the `new`.
    ///
    /// Returns each new column's position among the old. Those without are NULL in the rows stored so far.
    fn keep_rows(&mut self, pair: &Pair, input: usize, old: &[usize], new: &[usize]) -> Vec<Option<usize>> {
        let aligned = &pair.inputs[input];
        let places = aligned.places(old, new);
        let added =
            new.iter().zip(&places).filter(|(_, place)| place.is_none()).map(|(&at, _)| aligned.new.name_of(at));
        if let Some(added) = listed(added) {
            self.note(Verdict::Partial, format!("the rows stored so far hold NULL for {added}"));
        }
        self.reshape(input, aligned, (old, new), &places);
        places
    }

    fn reshape(
        &mut self,
        input: usize,
        aligned: &Alignment,
        (old, new): (&[usize], &[usize]),
        places: &[Option<usize>],
    ) {
        let stays = |at: usize| {
            let (from, to) = aligned.types(old[at], new[at]);
            places[at] == Some(at) && is_stored_alike(from, to)
        };
        if old.len() != new.len() || !(0..new.len()).all(stays) {
            self.migrate(input, aligned, old, places);
        }
    }

    fn migrate(&mut self, input: usize, aligned: &Alignment, old: &[usize], places: &[Option<usize>]) {
        let types = old.iter().map(|&column| aligned.old.schema.fields[column].data_type.clone()).collect();
        self.earlier.push((input, EarlierForm { parts: StoredParts::Columns(types), places: places.to_vec() }));
        self.note(Verdict::Full, "its stored rows are migrated lazily");
    }
}

impl Pair<'_> {
    /// Starts a fit with what follows from the rows that reach the operator. Its state `expires` under a TTL, or not.
    fn fit(&self, expires: bool) -> Result<Fit, Misfit> {
        let mut fit = Fit::default();
        for (index, input) in self.inputs.iter().enumerate() {
            if input.old.changelog != input.new.changelog {
                return Err("its input now sends another kind of changes".into());
            }
            if let Some(change) = input.row_change() {
                if input.misses_retractions() || input.retracts_unseen_rows() {
                    return Err(format!("{change}; its input retracts, and the retractions would not match").into());
                }
                fit.lacks_rows(change);
            }
            if expires && self.keeps_longer(index) {
                fit.lacks_rows(LONGER_TTL);
            }
        }
        Ok(fit)
    }

    fn keeps_longer(&self, input: usize) -> bool {
        self.sessions[1].ttl_of(self.new, input) > self.sessions[0].ttl_of(self.old, input)
    }

    /// Refuses columns that state is stored under, unless they are the same.
    fn same_keys(&self, what: &str, input: usize, old: &[usize], new: &[usize]) -> Result<(), Misfit> {
        let aligned = &self.inputs[input];
        if aligned.are_same(old, new) {
            return Ok(());
        }
        let shown = |stream: &Stream, columns: &[usize], typed: bool| {
            let fields = columns.iter().map(|&column| &stream.schema.fields[column]);
            let shown = fields.map(|it| if typed { format!("{} {}", it.name, it.data_type) } else { it.name.clone() });
            shown.collect::<Vec<_>>().join(", ")
        };
        let both = |typed| (shown(aligned.old, old, typed), shown(aligned.new, new, typed));
        let reason = match [both(false), both(true)].into_iter().find(|(old, new)| old != new) {
            Some((old, new)) => format!("its {what} were ({old}) and are now ({new})"),
            None if self.sessions[0].zone != self.sessions[1].zone => self.zone_needed(),
            None => format!("its {what} ({}) are now computed in another way", both(false).1),
        };
        Err(Misfit { reason, distance: 1 })
    }

    /// Refuses windows on the local clock, if that is another clock.
    fn same_zone(&self, is_local: bool) -> Result<(), Misfit> {
        if is_local && self.sessions[0].zone != self.sessions[1].zone { Err(self.zone_needed().into()) } else { Ok(()) }
    }

    fn zone_needed(&self) -> String {
        format!("the saved state needs {} = {}; set that with -D", keys::LOCAL_TIME_ZONE.name, self.sessions[0].zone)
    }
}

const LONGER_TTL: &str = "its TTL is longer, and what has expired under the shorter one does not come back";

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(names.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

fn all_columns(stream: &Stream) -> Vec<usize> {
    (0..stream.schema.fields.len()).collect()
}

/// Whether the operator only keeps a changelog in order. Its rows are those of its input, and no SQL asks for it.
fn keeps_a_changelog(node: &Node) -> bool {
    use OperatorKind::{Defer, LookupJoin, Materialize, Normalize};
    matches!(node.kind, Normalize { .. } | Materialize { .. } | Defer { .. } | LookupJoin(_))
}

/// Judges two operators with keyed state.
pub fn judge(pair: &Pair) -> Result<Fit, Misfit> {
    use OperatorKind::{Aggregate, Join, Rank};
    if discriminant(&pair.old.kind) != discriminant(&pair.new.kind) {
        let reason = format!("it takes the place of {}, whose state is of another kind", pair.old.name);
        return Err(Misfit { reason, distance: 3 });
    }
    if pair.new.kind.uid().is_some() {
        return custom::judge(pair);
    }
    if !pair.inputs.iter().all(Alignment::is_related) {
        return Err(Misfit { reason: "its state was made from the rows of another input".to_owned(), distance: 2 });
    }
    match (&pair.old.kind, &pair.new.kind) {
        (Aggregate { spec: old, .. }, Aggregate { spec: new, .. }) => aggregate::judge(pair, old, new),
        (Join(old), Join(new)) => join::judge(pair, old, new),
        (Rank(old), Rank(new)) => rank::judge(pair, old, new),
        _ if keeps_a_changelog(pair.new) => changelog::judge(pair),
        _ => exact::judge(pair),
    }
}

/// Whether a user would take the new operator for an edit of the old.
pub fn can_replace(old: &Node, new: &Node) -> bool {
    match (&old.kind, &new.kind) {
        (OperatorKind::Defer { .. }, _) => false,
        (old_kind, new_kind) if discriminant(old_kind) == discriminant(new_kind) => true,
        _ => !keeps_a_changelog(old) && !keeps_a_changelog(new),
    }
}

/// The fit of an operator that gets no keyed state.
pub fn starting_empty(node: &Node, inputs: &[&Stream]) -> Fit {
    let mut fit = Fit::default();
    match &node.kind {
        OperatorKind::Defer { .. } => fit.note(Verdict::Full, "it is new, and needs no history"),
        OperatorKind::Aggregate { .. } if inputs.iter().any(|input| input.retracts_the_past()) => {
            fit.note(Verdict::Incompatible, "it is new, and its input would retract rows that it never saw");
        }
        _ => fit.lacks_rows("it is new, and starts empty"),
    }
    fit
}

/// What becomes of an old operator that nothing goes on from.
pub fn removed(node: &Node, is_settled: bool) -> Fit {
    match node.kind {
        OperatorKind::Defer { .. } if !is_settled => Fit::because(
            Verdict::Partial,
            "it is gone, and with it the last rows that it held for its sink, unless the job had written them",
        ),
        OperatorKind::LoopHead { .. } => {
            Fit::because(Verdict::Partial, "it is gone, and with it any records that were going round")
        }
        OperatorKind::Sink(_) => Fit::because(Verdict::Full, "it is gone; its pending commits are finished first"),
        _ => Fit::because(Verdict::Full, "it is gone, and its state is dropped"),
    }
}

/// The rows of an operator that is no source, given its parent if it has keyed state and a parent.
pub fn output(node: &Node, inputs: &[&Stream], heir: Option<(&Node, &Fit)>, session: &Session) -> Stream {
    if !node.kind.is_keyed() || keeps_a_changelog(node) {
        let mut stream = Stream::through(node, inputs, &session.zone);
        // It retracts only what it has kept.
        if heir.is_none() && matches!(node.kind, OperatorKind::Normalize { .. }) {
            stream.branches.iter_mut().for_each(|branch| branch.retracts_the_past = false);
        }
        return stream;
    }
    let was = |column: usize| *heir?.1.was.get(column)?;
    let mut stream = Stream::of_state(node, heir.map(|(parent, _)| parent), was);
    if let (OperatorKind::Join(spec), [branch]) = (&node.kind, &mut stream.branches[..]) {
        let filter = join::filter(spec).into_iter();
        branch.filters.extend(filter.flat_map(|filter| Term::conjuncts(filter, &branch.columns, &session.zone)));
    }
    stream
}
