//! Which operator of the old plan each of the new goes on from.

use std::collections::{BTreeMap, BTreeSet};

use thalweg_common::settings::keys;
use thalweg_common::{NodeId, Settings};
use thalweg_plan::{JobPlan, Node, OperatorKind, SourceSpec};

use crate::alignment::Alignment;
use crate::gaps::{Gaps, Lack};
use crate::rules::{self, Fit, Misfit, Pair, Session, sink, source};
use crate::stream::Stream;
use crate::{Finding, Saved, Verdict};

/// An operator that takes over the state of the old plan's `parent`.
pub struct Heir {
    pub parent: NodeId,
    pub fit: Fit,
}

pub struct Paired {
    pub findings: Vec<Finding>,
    pub heirs: BTreeMap<NodeId, Heir>,
}

/// One of the two plans, as far as it has been described.
struct Side<'a> {
    plan: &'a JobPlan,
    session: Session,
    /// By node.
    streams: Vec<Stream>,
    /// The names of the sinks that each node feeds.
    sinks: Vec<BTreeSet<&'a str>>,
}

impl<'a> Side<'a> {
    fn new(plan: &'a JobPlan, settings: &Settings) -> Self {
        let mut sinks = vec![BTreeSet::new(); plan.nodes.len()];
        for node in plan.nodes.iter().rev() {
            sinks[at(node)].extend(is_end(node).then_some(node.name.as_str()));
            let fed = sinks[at(node)].clone();
            node.inputs().for_each(|edge| sinks[edge.from.0 as usize].extend(&fed));
        }
        Self { plan, session: Session::of(settings), streams: Vec::new(), sinks }
    }

    fn inputs(&self, node: &Node) -> Vec<&Stream> {
        node.inputs().map(|edge| &self.streams[edge.from.0 as usize]).collect()
    }

    /// The rows of a node that is no source, given whose state it has.
    fn output(&self, node: &Node, heir: Option<(&Node, &Fit)>) -> Stream {
        rules::output(node, &self.inputs(node), heir, &self.session)
    }
}

fn at(node: &Node) -> usize {
    node.id.0 as usize
}

fn is_end(node: &Node) -> bool {
    matches!(node.kind, OperatorKind::Sink(_) | OperatorKind::Collect)
}

struct Pairing<'a> {
    old: Side<'a>,
    new: Side<'a>,
    is_settled: bool,
    /// Why no keyed state can be kept at all.
    veto: Option<String>,
    heirs: BTreeMap<NodeId, Heir>,
    /// The old operators that have an heir, or a successor that starts anew.
    claimed: BTreeSet<NodeId>,
    findings: BTreeMap<NodeId, Finding>,
    /// For each operator with state and no parent, why it does not fit those that fed one of its sinks.
    misfits: BTreeMap<NodeId, Vec<(NodeId, Misfit)>>,
    gaps: Vec<Gaps>,
}

pub fn pair(saved: Saved, plan: &JobPlan, settings: &Settings) -> Paired {
    let key_groups = saved.settings.get(&keys::KEY_GROUPS);
    let veto = || format!("the saved state needs {} = {key_groups}; set that with -D", keys::KEY_GROUPS.name);
    let mut pairing = Pairing {
        old: described(saved.plan, saved.settings),
        new: Side::new(plan, settings),
        is_settled: saved.is_settled,
        veto: (key_groups != settings.get(&keys::KEY_GROUPS)).then(veto),
        heirs: BTreeMap::new(),
        claimed: BTreeSet::new(),
        findings: BTreeMap::new(),
        misfits: BTreeMap::new(),
        gaps: Vec::new(),
    };
    plan.nodes.iter().for_each(|node| pairing.visit(node));
    pairing.refuse_replacements();
    pairing.name_columns();
    let removed = pairing.removed();
    Paired { findings: pairing.findings.into_values().chain(removed).collect(), heirs: pairing.heirs }
}

/// The old plan, in which each operator is its own heir.
fn described<'a>(plan: &'a JobPlan, settings: &Settings) -> Side<'a> {
    let mut side = Side::new(plan, settings);
    for node in &plan.nodes {
        side.streams.push(match &node.kind {
            OperatorKind::Source(spec) => Stream::of_source(node, spec, Some(node), true, &side.session.zone),
            _ => side.output(node, Some((node, &Fit::unchanged(node)))),
        });
    }
    side
}

impl<'a> Pairing<'a> {
    fn visit(&mut self, node: &'a Node) {
        let (stream, lack) = match &node.kind {
            OperatorKind::Source(spec) => (self.source(node, spec), Lack::default()),
            _ if node.kind.is_keyed() => self.keyed(node),
            _ if is_end(node) => (self.new.output(node, None), self.sink(node)),
            _ => (self.new.output(node, None), Lack::default()),
        };
        self.new.streams.push(stream);
        let inputs: Vec<_> = node.inputs().map(|edge| &self.gaps[edge.from.0 as usize]).collect();
        self.gaps.push(Gaps::after(node, &inputs, &lack));
    }

    fn shares_a_sink(&self, old: &Node, new: &Node) -> bool {
        !self.old.sinks[at(old)].is_disjoint(&self.new.sinks[at(new)])
    }

    /// Whether all that an old operator fed is gone, as when a sink is renamed.
    fn is_abandoned(&self, old: &Node) -> bool {
        let is_kept = |name: &&str| self.new.plan.nodes.iter().any(|node| node.name == *name);
        !self.claimed.contains(&old.id) && !self.old.sinks[at(old)].iter().any(is_kept)
    }

    fn aligned(&self, old: &Node, new: &Node) -> Vec<Alignment<'_>> {
        self.old.inputs(old).into_iter().zip(self.new.inputs(new)).map(|(old, new)| Alignment::new(old, new)).collect()
    }

    fn conclude(&mut self, node: &Node, parent: Option<&Node>, fit: Fit) {
        self.findings.insert(node.id, fit.finding(node));
        if let Some(parent) = parent {
            self.claimed.insert(parent.id);
            self.heirs.insert(node.id, Heir { parent: parent.id, fit });
        }
    }

    fn source(&mut self, node: &Node, spec: &SourceSpec) -> Stream {
        let kin = self.old.plan.sources().filter_map(|(old, old_spec)| {
            let kinship = source::kinship(old_spec, spec, self.new.plan)?;
            let distance =
                (!self.shares_a_sink(old, node), old_spec.table != spec.table, self.claimed.contains(&old.id));
            Some(((kinship, distance), old, old_spec))
        });
        let kin = kin.min_by_key(|(nearness, ..)| *nearness);
        let (old, goes_on) = (kin.map(|(_, old, _)| old), kin.is_some_and(|((kinship, _), ..)| kinship.goes_on()));
        let stream = Stream::of_source(node, spec, old, goes_on, &self.new.session.zone);
        let fit = match kin {
            Some(((kinship, _), old, old_spec)) => {
                source::judge(kinship, (old_spec, spec), &Alignment::new(&self.old.streams[at(old)], &stream))
            }
            None => source::starting_anew(),
        };
        self.claimed.extend(old.map(|old| old.id));
        self.conclude(node, old.filter(|_| goes_on), fit);
        stream
    }

    fn keyed(&mut self, node: &'a Node) -> (Stream, Lack) {
        let (mut fits, mut misfits) = (Vec::new(), Vec::new());
        for old in self.old.plan.nodes.iter().filter(|old| old.kind.is_keyed()) {
            let sessions = [&self.old.session, &self.new.session];
            let pair = Pair { old, new: node, inputs: self.aligned(old, node), sessions, is_settled: self.is_settled };
            let judged = rules::judge(&pair).and_then(|fit| self.veto.clone().map_or(Ok(fit), |veto| Err(veto.into())));
            let has_its_uid = node.kind.uid().is_some() && node.kind.uid() == old.kind.uid();
            match (judged, has_its_uid || self.shares_a_sink(old, node)) {
                (Err(misfit), true) => misfits.push((old.id, misfit)),
                (Ok(fit), shares) if shares || fit.is_full() || self.is_abandoned(old) => {
                    fits.push(((!shares, fit.shortfall(), self.claimed.contains(&old.id)), old, fit));
                }
                _ => {}
            }
        }
        let (parent, fit) = match fits.into_iter().min_by_key(|(distance, ..)| *distance) {
            Some((_, old, fit)) => (Some(old), fit),
            None => {
                self.misfits.insert(node.id, misfits);
                (None, rules::starting_empty(node, &self.new.inputs(node)))
            }
        };
        let outcome = (self.new.output(node, parent.map(|parent| (parent, &fit))), fit.lack.clone());
        self.conclude(node, parent, fit);
        outcome
    }

    fn sink(&mut self, node: &'a Node) -> Lack {
        // Several INSERTs may write to one table.
        let namesakes = self.old.plan.nodes.iter().filter(|old| sink::is_same_table(old, node));
        let rows = self.new.output(node, None);
        let judged = namesakes.filter(|old| !self.claimed.contains(&old.id)).map(|old| {
            let input = Alignment::new(&self.old.streams[at(old)], &rows);
            let fit = sink::judge(old, node, &input);
            ((!input.is_related(), fit.shortfall(), input.row_change().is_some()), old, fit)
        });
        let (parent, fit) = match judged.min_by_key(|(distance, ..)| *distance) {
            Some((_, old, fit)) => (Some(old), fit),
            None => (None, sink::starting_anew(node, &rows)),
        };
        let lack = fit.lack.clone();
        self.conclude(node, parent, fit);
        lack
    }

    /// An operator that starts empty in place of one whose state is dropped is an edit that the state cannot follow.
    fn refuse_replacements(&mut self) {
        for (id, misfits) in std::mem::take(&mut self.misfits) {
            let (node, plan) = (self.new.plan.node(id), self.old.plan);
            let replaced = misfits.into_iter().filter(|(old, _)| !self.claimed.contains(old));
            let replaced = replaced.filter(|(old, _)| rules::can_replace(plan.node(*old), node));
            if let Some((old, misfit)) = replaced.min_by_key(|(_, misfit)| misfit.distance) {
                self.findings.insert(id, Finding::new(&node.name, Verdict::Incompatible, misfit.reason));
                self.claimed.insert(old);
            }
        }
    }

    fn name_columns(&mut self) {
        for end in self.new.plan.nodes.iter().filter(|node| is_end(node)) {
            let gaps = &self.gaps[at(end)];
            for (field, causes) in end.schema.fields.iter().zip(&gaps.columns) {
                for cause in causes.union(&gaps.rows) {
                    let partial = self.findings.get_mut(cause).filter(|it| it.verdict == Verdict::Partial);
                    if let Some(finding) = partial.filter(|it| !it.columns_without_state.contains(&field.name)) {
                        finding.columns_without_state.push(field.name.clone());
                    }
                }
            }
        }
    }

    fn removed(&self) -> Vec<Finding> {
        let gone = self.old.plan.nodes.iter().filter(|old| old.kind.acknowledges() && !self.claimed.contains(&old.id));
        gone.map(|old| rules::removed(old, self.is_settled).finding(old)).collect()
    }
}
