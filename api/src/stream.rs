//! A typed stream, and the steps that need no key.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use thalweg_common::NodeId;
use thalweg_plan::custom::{CustomSpec, record_schema};
use thalweg_plan::{Distribution, Edge, OperatorKind, Schema};

use crate::data::Records;
use crate::error::EngineResult;
use crate::graph::{Code, Graph};
use crate::stateless::{self, Batcher, Emit, Steps};
use crate::{Data, Result};

/// Records of type `T`, each with an event time if its source gave it one.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct Stream<T> {
    pub(crate) graph: Rc<RefCell<Graph>>,
    /// Several after a union, which so costs no shuffle of its own.
    parts: Vec<Part<T>>,
    /// The head of the loop that it is in.
    scope: Option<NodeId>,
}

/// An operator's output, and the steps after it that are in no operator yet.
struct Part<T> {
    from: NodeId,
    steps: Steps<T>,
    names: Vec<&'static str>,
    /// The operator emits rows of SQL, which the steps make records of.
    is_rows: bool,
    is_rebalanced: bool,
}

impl<T: 'static> Stream<T> {
    pub(crate) fn of_rows(graph: Rc<RefCell<Graph>>, from: NodeId, steps: Steps<T>) -> Self {
        let part = Part { from, steps, names: Vec::new(), is_rows: true, is_rebalanced: false };
        Self { graph, parts: vec![part], scope: None }
    }

    /// The stream that `from` emits, in the loop that this one is in.
    pub(crate) fn followed_by<U: Data>(&self, from: NodeId) -> Stream<U> {
        Stream { scope: self.scope, ..Stream::of_records(self.graph.clone(), from) }
    }

    fn step<U>(
        self,
        name: &'static str,
        step: impl Fn(T, Option<i64>, &mut Emit<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Stream<U> {
        let step = Arc::new(step);
        let extended = |Part { from, steps: before, names, is_rows, is_rebalanced }: Part<T>| {
            let step = step.clone();
            let steps: Steps<U> =
                Arc::new(move |input, batch, emit| before(input, batch, &mut |record, time| step(record, time, emit)));
            Part { from, steps, names: [names, vec![name]].concat(), is_rows, is_rebalanced }
        };
        Stream { graph: self.graph, parts: self.parts.into_iter().map(extended).collect(), scope: self.scope }
    }

    /// Replaces each record with what `map` makes of it.
    pub fn map<U: 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.step("Map", move |record, time, emit| emit(map(record), time))
    }

    /// [`map`](Self::map) with a function that can fail the job.
    pub fn try_map<U: 'static>(self, map: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Stream<U> {
        self.step("Map", move |record, time, emit| emit(map(record)?, time))
    }

    /// Keeps the records that pass `test`.
    pub fn filter(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step("Filter", move |record, time, emit| if test(&record) { emit(record, time) } else { Ok(()) })
    }

    /// Replaces each record with any number of others. They leave in slices, so there may be very many.
    pub fn flat_map<I>(self, map: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: 'static>,
    {
        self.step("FlatMap", move |record, time, emit| map(record).into_iter().try_for_each(|each| emit(each, time)))
    }

    /// The records of both streams. Its watermark is that of the slower.
    pub fn union(mut self, other: Self) -> Self {
        if !Rc::ptr_eq(&self.graph, &other.graph) {
            self.graph.borrow_mut().refuse("a union is of two dataflows");
            return self;
        }
        if self.scope != other.scope {
            self.graph.borrow_mut().refuse("a stream from outside a loop cannot enter it; union them before iterate");
        }
        self.parts.extend(other.parts);
        self
    }

    /// Ends each part with an operator that runs its steps into a `batcher`.
    pub(crate) fn seal<B: Batcher<T> + 'static>(
        &self,
        last_step: Option<&'static str>,
        schema: &Schema,
        batcher: impl Fn(&Schema) -> EngineResult<B> + Clone + Send + Sync + 'static,
    ) -> Vec<NodeId> {
        self.parts.iter().map(|part| self.seal_part(part, last_step, schema, batcher.clone())).collect()
    }

    fn seal_part<B: Batcher<T> + 'static>(
        &self,
        part: &Part<T>,
        last_step: Option<&'static str>,
        schema: &Schema,
        batcher: impl Fn(&Schema) -> EngineResult<B> + Send + Sync + 'static,
    ) -> NodeId {
        let mut graph = self.graph.borrow_mut();
        let names = part.is_rows.then_some("FromRow").into_iter().chain(part.names.iter().copied()).chain(last_step);
        let edge = if part.is_rebalanced { rebalanced(part.from) } else { graph.edge_after(part.from) };
        let kind = OperatorKind::Custom(CustomSpec { code: String::new(), keyed: None });
        let id = graph.add(Vec::from_iter(names).join(" > "), None, kind, vec![edge], schema.clone());
        graph.set_code(id, Code::Operator(stateless::code(part.steps.clone(), batcher)));
        id
    }

    /// One operator that emits all that these do.
    pub(crate) fn merge(&self, operators: Vec<NodeId>) -> NodeId {
        if let [only] = operators[..] {
            return only;
        }
        let mut graph = self.graph.borrow_mut();
        let schema = graph.node(operators[0]).schema.clone();
        graph.add("Union".into(), None, OperatorKind::Union, operators.into_iter().map(rebalanced).collect(), schema)
    }
}

fn rebalanced(from: NodeId) -> Edge {
    Edge { from, distribution: Distribution::Rebalance }
}

impl<T: Data> Stream<T> {
    pub(crate) fn of_records(graph: Rc<RefCell<Graph>>, from: NodeId) -> Self {
        let mut stream = Self::of_rows(graph, from, stateless::decoding());
        stream.parts[0].is_rows = false;
        stream
    }

    /// For each part, an operator that emits its records.
    fn operators(&self) -> Vec<NodeId> {
        let operator = |part: &Part<T>| match part.names.is_empty() && !part.is_rows {
            true => part.from,
            false => self.seal_part(part, None, &record_schema(), |_| Ok(Records::default())),
        };
        self.parts.iter().map(operator).collect()
    }

    /// The edge by which an operator without a key gets all its records.
    pub(crate) fn edge(&self) -> Edge {
        let from = self.merge(self.operators());
        let is_rebalanced = matches!(&self.parts[..], [part] if part.is_rebalanced && part.from == from);
        if is_rebalanced { rebalanced(from) } else { self.graph.borrow().edge_after(from) }
    }

    /// The same records, each part from an operator with no steps after it.
    fn resumed(&self, operators: &[NodeId]) -> Self {
        let mut stream = self.followed_by(operators[0]);
        stream.parts = operators.iter().flat_map(|&from| self.followed_by(from).parts).collect();
        stream
    }

    /// Two streams with all the records of this one. The steps so far run once.
    pub fn tee(self) -> (Self, Self) {
        let operators = self.operators();
        let copy = || {
            let mut copy = self.resumed(&operators);
            let still_to_come = |(part, from): (&Part<T>, &NodeId)| part.is_rebalanced && part.from == *from;
            let rebalanced = self.parts.iter().zip(&operators).map(still_to_come);
            copy.parts.iter_mut().zip(rebalanced).for_each(|(part, is_rebalanced)| part.is_rebalanced = is_rebalanced);
            copy
        };
        (copy(), copy())
    }

    /// Deals the records out evenly to the subtasks of what follows, which has the job's parallelism again.
    pub fn rebalance(self) -> Self {
        let mut stream = self.resumed(&self.operators());
        stream.parts.iter_mut().for_each(|part| part.is_rebalanced = true);
        stream
    }

    /// Fixes the parallelism of the last operator, so that `thalweg update -p` leaves it alone.
    ///
    /// Maps and filters next to each other are one operator. Those that follow, and a sink, keep this parallelism up to
    /// the next [`key_by`](Self::key_by) or [`rebalance`](Self::rebalance).
    pub fn set_parallelism(self, parallelism: u32) -> Self {
        for part in self.parts.iter().filter(|part| part.is_rows && part.names.is_empty()) {
            let head = self.graph.borrow().chain_of(part.from);
            self.graph.borrow_mut().fix(head, parallelism);
        }
        let operators = self.operators();
        operators.iter().for_each(|&id| self.graph.borrow_mut().fix(id, parallelism));
        self.resumed(&operators)
    }

    /// Sends records round a loop. `body` gets those of this stream and those that come back. It returns the records
    /// that go round again, and then those that leave.
    ///
    /// Checkpoints and rescales cover the records in the loop, which are found by `uid`. Their order is not kept. The
    /// watermark stays behind the earliest of them, and a loop over bounded input ends once there are none.
    pub fn iterate<U: 'static>(self, uid: &str, body: impl FnOnce(Self) -> (Self, Stream<U>)) -> Stream<U> {
        let input = rebalanced(self.merge(self.operators()));
        let (name, kind) = (format!("Loop({uid})"), OperatorKind::LoopHead { uid: uid.to_owned() });
        let head = self.graph.borrow_mut().add(name, Some(uid), kind, vec![input], record_schema());
        let (again, leaving) = body(Self { scope: Some(head), ..self.followed_by(head) });
        let is_sound = |scope, graph| scope == Some(head) && Rc::ptr_eq(graph, &self.graph);
        if self.scope.is_some() {
            self.graph.borrow_mut().refuse(format!("the loop '{uid}' is inside another, which is not supported"));
        } else if is_sound(again.scope, &again.graph) && is_sound(leaving.scope, &leaving.graph) {
            let (name, edge) = (format!("Feedback({uid})"), again.edge());
            self.graph.borrow_mut().add(name, None, OperatorKind::Feedback { head }, vec![edge], record_schema());
        } else {
            self.graph
                .borrow_mut()
                .refuse(format!("the body of the loop '{uid}' must return streams made from its own"));
        }
        Stream { scope: None, ..leaving }
    }
}
