//! Where a job's subtasks run and what each owns.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use thalweg_common::resources::Resources;
use thalweg_common::{KeyGroup, LayoutVersion, NodeId, Ownership, SlotId, TaskManagerId};

use crate::shape::{Shape, Span};
use crate::{Distribution, JobPlan, OperatorKind};

/// A slot that a job holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    /// Its id within the job.
    pub id: SlotId,
    /// The TaskManager that has it.
    pub taskmanager: TaskManagerId,
    /// Where that TaskManager is reached.
    pub address: String,
    /// What it takes of that TaskManager; `None` is an equal share.
    pub resources: Option<Resources>,
}

/// The subtasks of one chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainLayout {
    /// Their slots.
    pub span: Span,
    /// Their key groups, if the chain's input is shuffled by key.
    pub ownership: Option<Ownership>,
    /// Their slots, if any subtask knows its slot by [another id](Layout::rename).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    renamed: Vec<Slot>,
}

/// An assignment of a job's work to slots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Its place in the job's history.
    pub version: LayoutVersion,
    /// One slot for each that its [`Shape`] asks for.
    pub slots: Vec<Slot>,
    /// Each chain, by its first operator.
    pub chains: BTreeMap<NodeId, ChainLayout>,
}

impl Layout {
    /// A layout that shares key groups evenly.
    pub fn new(version: LayoutVersion, plan: &JobPlan, shape: &Shape, key_groups: u32, slots: Vec<Slot>) -> Self {
        let chain_layout = |(&head, &span): (&NodeId, &Span)| {
            let by_key = plan.node(head).inputs().any(|edge| matches!(edge.distribution, Distribution::Hash(_)));
            let by_key = by_key || plan.node(head).kind.is_keyed();
            let ownership = by_key.then(|| Ownership::even(key_groups, span.parallelism));
            (head, ChainLayout { span, ownership, renamed: Vec::new() })
        };
        Self { version, slots, chains: shape.chains.iter().map(chain_layout).collect() }
    }

    /// The layout of another shape, or in other slots, that moves the fewest key groups. No subtask is renamed in it.
    #[must_use]
    pub fn rescaled(&self, version: LayoutVersion, shape: &Shape, slots: Vec<Slot>) -> Self {
        let chain_layout = |(&head, &span): (&NodeId, &Span)| {
            let ownership = self.chains[&head].ownership.as_ref().map(|table| table.rescaled(span.parallelism));
            (head, ChainLayout { span, ownership, renamed: Vec::new() })
        };
        Self { version, slots, chains: shape.chains.iter().map(chain_layout).collect() }
    }

    /// Has a chain's subtasks own what those of an `earlier` layout's chain did, whose state is on their disks.
    pub fn keep_ownership(&mut self, chain: NodeId, earlier: &ChainLayout) {
        if let (Some(layout), Some(table)) = (self.chains.get_mut(&chain), &earlier.ownership) {
            layout.ownership = Some(table.rescaled(layout.span.parallelism));
        }
    }

    /// The slots of a chain's subtasks, in order, by the ids that the subtasks go by.
    pub fn subtasks(&self, chain: NodeId) -> &[Slot] {
        match &self.chains[&chain].renamed[..] {
            [] => self.hosts(chain),
            renamed => renamed,
        }
    }

    /// The same slots, as the job holds them.
    pub fn hosts(&self, chain: NodeId) -> &[Slot] {
        let Span { first_slot, parallelism } = self.chains[&chain].span;
        &self.slots[first_slot as usize..][..parallelism as usize]
    }

    /// Has subtasks, by index, know their slots by other ids. A task is named by its chain and that id, so one that
    /// starts in a slot where an earlier one has run shares no link, file or transaction with it.
    pub fn rename(&mut self, chain: NodeId, ids: impl IntoIterator<Item = (usize, SlotId)>) {
        let mut renamed = self.hosts(chain).to_vec();
        let present = self.subtasks(chain).iter().map(|slot| slot.id).enumerate();
        present.for_each(|(index, id)| renamed[index].id = id);
        ids.into_iter().for_each(|(index, id)| renamed[index].id = id);
        if renamed == self.hosts(chain) {
            renamed.clear();
        }
        self.chains.entry(chain).and_modify(|layout| layout.renamed = renamed);
    }

    /// The index of the chain's subtask in `slot`, if it has one there.
    pub fn subtask_index(&self, chain: NodeId, slot: SlotId) -> Option<usize> {
        self.subtasks(chain).iter().position(|candidate| candidate.id == slot)
    }

    /// Every task, as its chain and its slot.
    pub fn tasks(&self) -> impl Iterator<Item = (NodeId, &Slot)> {
        self.chains.keys().flat_map(|&chain| self.subtasks(chain).iter().map(move |slot| (chain, slot)))
    }

    /// Each key group of a chain with the slot that owns it. None if its input is not shuffled by key.
    fn owners(&self, chain: NodeId) -> impl Iterator<Item = (KeyGroup, SlotId)> {
        let (subtasks, table) = (self.subtasks(chain), self.chains[&chain].ownership.iter());
        table.flat_map(move |table| table.groups().map(move |group| (group, subtasks[table.owner(group)].id)))
    }

    /// The key groups of the chain's subtask in `slot`.
    pub fn key_groups(&self, chain: NodeId, slot: SlotId) -> Vec<KeyGroup> {
        self.owners(chain).filter(|(_, owner)| *owner == slot).map(|(group, _)| group).collect()
    }

    /// The key groups that change hands in a cut to `next`, each with its old and its new slot.
    pub fn moves<'a>(&'a self, next: &'a Self, chain: NodeId) -> impl Iterator<Item = (KeyGroup, SlotId, SlotId)> {
        let owners = self.owners(chain).zip(next.owners(chain)).map(|((group, from), (_, to))| (group, from, to));
        owners.filter(|(_, from, to)| from != to)
    }

    /// The subtask that gets the n-th of things that are dealt out in turn, such as splits.
    pub fn dealt(&self, chain: NodeId, ordinal: u64) -> &Slot {
        let subtasks = self.subtasks(chain);
        &subtasks[(ordinal % subtasks.len() as u64) as usize]
    }

    /// Who hands something over to whom in a cut from this layout to `next`, as pairs of slots.
    ///
    /// Both ends compute this, so a new owner knows whom to wait for. A subtask in no pair is never held.
    pub fn handovers(&self, next: &Self, plan: &JobPlan, chain: NodeId) -> BTreeSet<(SlotId, SlotId)> {
        let (old, new) = (self.subtasks(chain), next.subtasks(chain));
        let head = &plan.node(chain).kind;
        // A joining subtask needs a watermark and a retiring one an heir. For a source, splits are
        // dealt out afresh, and the deal repeats after the product of the two counts at the latest.
        let is_source = matches!(head, OperatorKind::Source(_));
        let turns = if is_source { old.len() * new.len() } else { old.len().max(new.len()) };
        let mut pairs: BTreeSet<_> =
            (0..turns as u64).map(|turn| (self.dealt(chain, turn).id, next.dealt(chain, turn).id)).collect();
        // The old writer of a key must have flushed it before the new one writes it.
        let writes_by_key =
            |kind: &OperatorKind| matches!(kind, OperatorKind::Sink(sink) if !sink.table.primary_key.is_empty());
        if head.is_keyed() || plan.chain_has(chain, writes_by_key) {
            pairs.extend(self.moves(next, chain).map(|(_, from, to)| (from, to)));
        }
        pairs.retain(|(from, to)| from != to);
        pairs
    }
}
