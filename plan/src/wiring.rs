//! The loops of a plan, and the check that a plan which came from outside is a graph that can run.

use std::collections::BTreeSet;

use thalweg_common::{Error, NodeId, Result};

use crate::graph::PLAN_FORMAT_VERSION;
use crate::{Distribution, JobPlan, Node, OperatorKind};

impl JobPlan {
    /// The operators that records pass on their way from a loop's head back to it.
    pub fn loop_bodies(&self) -> BTreeSet<NodeId> {
        let tails = self.nodes.iter().filter(|node| matches!(node.kind, OperatorKind::Feedback { .. }));
        self.upstream_within_loop(tails).into_iter().filter(|&id| !self.is_loop_head(id)).collect()
    }

    fn is_loop_head(&self, id: NodeId) -> bool {
        matches!(self.node(id).kind, OperatorKind::LoopHead { .. })
    }

    /// These operators and all that feed them, as far as the head of a loop.
    fn upstream_within_loop<'a>(&'a self, from: impl Iterator<Item = &'a Node>) -> BTreeSet<NodeId> {
        let (mut open, mut found) = (Vec::from_iter(from), BTreeSet::new());
        while let Some(node) = open.pop() {
            if found.insert(node.id) && !self.is_loop_head(node.id) {
                open.extend(node.inputs().map(|edge| self.node(edge.from)));
            }
        }
        found
    }

    /// Refuses a graph that the scheduler or a task could not follow.
    pub fn check_wiring(&self) -> Result<()> {
        if self.format_version != PLAN_FORMAT_VERSION {
            let version = self.format_version;
            return Err(Error::user(format!("the plan has format version {version}, unknown to this release")));
        }
        let mut state_ids = BTreeSet::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let fault = if node.id.0 as usize != position || node.inputs().any(|edge| edge.from >= node.id) {
                Some("it is out of order")
            } else if !state_ids.insert(&node.state_id) {
                Some("another operator has its uid")
            } else {
                self.fault_of_inputs(node)
            };
            fault.map_or(Ok(()), |fault| Err(Error::user(fault).at(&node.name)))?;
        }
        self.nodes.iter().try_for_each(|node| self.check_loop(node).map_err(|error| error.at(&node.name)))?;
        if self.sinks().next().is_none() && self.collector().is_none() {
            return Err(Error::user("the plan has no sink"));
        }
        Ok(())
    }

    fn fault_of_inputs(&self, node: &Node) -> Option<&'static str> {
        if node.input.is_none() != matches!(node.kind, OperatorKind::Source(_)) {
            return Some("a source has no input, and every other operator has one");
        }
        if node.parallelism == Some(0) {
            return Some("a parallelism must be at least 1");
        }
        node.inputs().find_map(|edge| {
            let from = self.node(edge.from);
            let must_shuffle = node.kind.is_keyed() || !node.more_inputs.is_empty() || self.is_loop_head(from.id);
            match &edge.distribution {
                Distribution::Forward if must_shuffle || from.parallelism != node.parallelism => {
                    Some("it cannot be chained to its input")
                }
                Distribution::Hash(key) if key.iter().any(|&column| column >= from.schema.fields.len()) => {
                    Some("its input lacks a column of its key")
                }
                _ => None,
            }
        })
    }

    fn check_loop(&self, node: &Node) -> Result<()> {
        let is_sound = match node.kind {
            OperatorKind::LoopHead { .. } => {
                let tails = self.nodes.iter().filter(|tail| tail.kind == OperatorKind::Feedback { head: node.id });
                tails.count() == 1 && node.more_inputs.is_empty()
            }
            OperatorKind::Feedback { head } => {
                let body = self.upstream_within_loop([node].into_iter());
                let is_entry = |id: &NodeId| self.is_loop_head(*id) || self.node(*id).input.is_none();
                head < node.id && self.is_loop_head(head) && body.into_iter().filter(is_entry).eq([head])
            }
            _ => true,
        };
        if is_sound { Ok(()) } else { Err(Error::user("a loop has one feedback, made only from its own records")) }
    }
}
