//! The job graph that a dataflow builds, and the code behind its operators.

use std::collections::BTreeMap;
use std::sync::Arc;

use thalweg_common::{NodeId, StateId};
use thalweg_connectors::Split;
use thalweg_connectors::custom::{self, SINKS, SOURCES, SinkCode, SourceCode};
use thalweg_operators::custom::{OPERATORS, OperatorCode};
use thalweg_plan::{ChangelogMode, Distribution, Edge, JobPlan, Node, OperatorKind, Schema, state_id};

use crate::error::{EngineError, EngineResult};

pub(crate) enum Code {
    Operator(OperatorCode),
    Source { code: Arc<dyn SourceCode>, splits: Box<dyn Fn() -> EngineResult<Vec<Split>>>, is_bounded: bool },
    Sink(SinkCode),
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    code: BTreeMap<NodeId, Code>,
    pub settings: BTreeMap<String, String>,
    /// The functions that its SQL calls.
    pub needs: Vec<String>,
    /// The first mistake in how it was put together.
    pub fault: Option<EngineError>,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn refuse(&mut self, why: impl Into<String>) {
        self.fault.get_or_insert_with(|| EngineError::user(why));
    }

    /// The edge by which an operator without a key follows `from`: chained if it can be.
    pub fn edge_after(&self, from: NodeId) -> Edge {
        let is_head = matches!(self.node(from).kind, OperatorKind::LoopHead { .. });
        Edge { from, distribution: if is_head { Distribution::Rebalance } else { Distribution::Forward } }
    }

    /// Adds an operator. One without a `uid` has no state, and is identified by its place.
    pub fn add(
        &mut self,
        name: String,
        uid: Option<&str>,
        kind: OperatorKind,
        inputs: Vec<Edge>,
        schema: Schema,
    ) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        let state_id = uid.map_or_else(|| state_id(&format!("step {id}")), |uid| self.id_of(uid));
        let chained_to = inputs.first().filter(|edge| edge.distribution == Distribution::Forward);
        let parallelism = chained_to.and_then(|edge| self.node(edge.from).parallelism);
        let mut inputs = inputs.into_iter();
        let (input, more_inputs, changelog) = (inputs.next(), inputs.collect(), ChangelogMode::Append);
        let state_ttl_ms = Vec::new();
        self.nodes.push(Node {
            id,
            state_id,
            name,
            kind,
            input,
            more_inputs,
            state_ttl_ms,
            schema,
            changelog,
            parallelism,
        });
        id
    }

    fn id_of(&mut self, uid: &str) -> StateId {
        let id = state_id(&format!("uid {uid}"));
        if uid.trim().is_empty() || uid.contains(char::is_control) {
            self.refuse(format!("the uid {uid:?} must be printable, and not blank"));
        } else if self.nodes.iter().any(|node| node.state_id == id) {
            self.refuse(format!(
                "two operators have the uid '{uid}'; saved state is found by it, so each needs its own"
            ));
        }
        id
    }

    /// The first id like `id` that no operator has, for one of two that SQL has made alike.
    pub fn unused(&self, id: &StateId) -> StateId {
        let alike = std::iter::successors(Some(id.clone()), |id| Some(state_id(&format!("{id} again"))));
        alike.into_iter().find(|id| self.nodes.iter().all(|node| node.state_id != *id)).unwrap_or_else(|| id.clone())
    }

    /// Adds the operators of a query, without its collector. Returns the last.
    pub fn import(&mut self, mut plan: JobPlan) -> Option<NodeId> {
        let (offset, collector) = (self.nodes.len() as u32, plan.nodes.pop()?);
        for mut node in plan.nodes {
            (node.id.0, node.state_id) = (node.id.0 + offset, self.unused(&node.state_id));
            node.input.iter_mut().chain(&mut node.more_inputs).for_each(|edge| edge.from.0 += offset);
            self.nodes.push(node);
        }
        self.needs.extend(plan.needs);
        collector.input.map(|edge| NodeId(edge.from.0 + offset))
    }

    pub fn set_code(&mut self, id: NodeId, code: Code) {
        self.code.insert(id, code);
    }

    /// Fixes the parallelism of an operator and of all that are chained after it.
    pub fn fix(&mut self, id: NodeId, parallelism: u32) {
        if parallelism == 0 {
            return self.refuse(format!("{}: a parallelism must be at least 1", self.node(id).name));
        }
        let input = self.node(id).input.as_ref().filter(|edge| edge.distribution == Distribution::Forward);
        if let Some(from) = input.map(|edge| edge.from).filter(|&from| self.node(from).parallelism != Some(parallelism))
        {
            self.nodes[id.0 as usize].input = Some(Edge { from, distribution: Distribution::Rebalance });
        }
        let mut fixed = vec![id];
        for node in &mut self.nodes[id.0 as usize..] {
            let is_chained = |edge: &Edge| edge.distribution == Distribution::Forward && fixed.contains(&edge.from);
            if node.id == id || node.input.as_ref().is_some_and(is_chained) {
                node.parallelism = Some(parallelism);
                fixed.push(node.id);
            }
        }
    }

    /// The first operator of the chain that `id` is in.
    pub fn chain_of(&self, id: NodeId) -> NodeId {
        match &self.node(id).input {
            Some(Edge { from, distribution: Distribution::Forward }) => self.chain_of(*from),
            _ => id,
        }
    }

    /// The name of each operator's code. All have a digest of what the program declares, since a step without state
    /// is known only by its place: a TaskManager with other steps would run the wrong one.
    fn code_names(&self, dataflow: &str) -> BTreeMap<NodeId, String> {
        let nodes = || self.code.keys().map(|&id| self.node(id));
        let declared: Vec<_> = nodes().map(|node| (&node.name, node.kind.declared())).collect();
        let digest = state_id(&serde_json::json!(declared).to_string()).0;
        let name = |(place, node): (usize, &Node)| {
            (node.id, format!("operator {dataflow}@{}/{}/{}", &digest[..8], place + 1, node.name))
        };
        nodes().enumerate().map(name).collect()
    }

    /// Lets the tasks in this process run its operators.
    pub fn offer(&self, dataflow: &str) -> EngineResult<()> {
        self.fault.clone().map_or(Ok(()), Err)?;
        for (id, name) in self.code_names(dataflow) {
            match &self.code[&id] {
                Code::Operator(code) => OPERATORS.add(name, code.clone()),
                Code::Source { code, .. } => SOURCES.add(name, code.clone()),
                Code::Sink(code) => SINKS.add(name, code.clone()),
            }
        }
        Ok(())
    }

    /// The plan, for which each source of the program lists its splits.
    pub fn plan(&self, dataflow: &str) -> EngineResult<JobPlan> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let mut plan = JobPlan::new(self.nodes.clone());
        plan.needs.extend(self.needs.iter().cloned());
        for (id, name) in self.code_names(dataflow) {
            let node = &mut plan.nodes[id.0 as usize];
            match (&mut node.kind, &self.code[&id]) {
                (OperatorKind::Source(source), Code::Source { splits, is_bounded, .. }) => {
                    source.table = custom::table(&source.table.name, &name, source.wants_commit_notices);
                    custom::set_splits(&mut source.table, splits().map_err(|error| error.at(&node.name))?, *is_bounded);
                }
                (OperatorKind::Sink(sink), _) => {
                    sink.table = custom::table(&sink.table.name, &name, !sink.commits_nothing)
                }
                (OperatorKind::Custom(spec), _) => spec.code.clone_from(&name),
                _ => return Err(EngineError::internal(format_args!("{} runs no code of a user", node.name))),
            }
            plan.needs.insert(name);
        }
        plan.check_wiring().map(|()| plan)
    }
}
