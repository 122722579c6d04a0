//! A task's operators, each pushing straight into those that it feeds, and the routers and sinks at their ends.

use std::sync::Arc;
use std::time::Duration;

use thalweg_common::{CheckpointId, Error, Result, StateId};
use thalweg_connectors::{Checkpoints, Sink, SinkContext, Survivors};
use thalweg_operators::{FeedbackQueue, Operator, Output, Progress, custom};
use thalweg_plan::{ChangeBatch, Distribution, Layout, Node, OperatorKind, SinkSpec};
use thalweg_state::{StateTable, TaskState};

use super::committer::Committer;
use super::dead_letters::DeadLetters;
use super::iteration::FEEDBACK_INPUT;
use super::rescale::Links;
use super::router::Router;
use super::status::OperatorCounters;
use super::{TaskContext, Watermark};
use crate::collect::CollectSink;
use crate::exchange::Message;

pub struct Chain {
    /// The first operator, or all that a source or the head of a loop feeds.
    first: Vec<Target>,
    ends: Ends,
    /// Where the bad rows of its source go.
    pub dead_letters: Option<DeadLetters>,
    /// The records that wait at the head of a loop, and the count of those that have left.
    queue: Option<(FeedbackQueue, Arc<OperatorCounters>)>,
    /// Where a user's operator asks for completed checkpoints.
    pub checkpoints: Checkpoints,
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.checkpoints.close();
    }
}

/// What takes an operator's rows.
enum Target {
    Stage(Stage),
    Router(usize),
    Sink(usize),
}

struct Stage {
    name: String,
    operator: Box<dyn Operator>,
    counters: Arc<OperatorCounters>,
    next: Vec<Target>,
}

#[derive(Default)]
struct Ends {
    routers: Vec<Router>,
    sinks: Vec<Committer>,
    /// What each sink is told.
    survivors: Survivors,
    /// The routers on the way round a loop.
    in_loop: Vec<usize>,
    checkpoints: Checkpoints,
}

impl Chain {
    pub fn build(task: &TaskContext, state: &mut TaskState, survivors: Survivors) -> Result<Self> {
        let mut ends = Ends { survivors, ..Ends::default() };
        let first = match task.head().kind {
            OperatorKind::Source(_) | OperatorKind::LoopHead { .. } => {
                ends.build_consumers(task.head(), task, state)?
            }
            _ => vec![ends.build(task.head(), task, state)?],
        };
        let queue = matches!(task.head().kind, OperatorKind::LoopHead { .. }).then(|| {
            let (id, writer) = (task.attempt.plan.ancestry.tables_of(&task.head().state_id), uuid::Uuid::new_v4());
            (
                FeedbackQueue::new(id, writer.as_u128(), &task.operator_context(), state),
                task.status.counters(task.id.chain),
            )
        });
        let (dead_letters, checkpoints) = (dead_letters(task, &ends.survivors)?, ends.checkpoints.clone());
        Ok(Self { first, ends, dead_letters, queue, checkpoints })
    }

    pub fn queue(&mut self) -> Result<&mut FeedbackQueue> {
        self.queue.as_mut().map(|(queue, _)| queue).ok_or_else(|| Error::internal("only a loop's head has a queue"))
    }

    /// Sends some records of the queue into the loop, if it has room. Returns whether it did.
    pub fn emit_queued(&mut self) -> Result<bool> {
        let Some((queue, counters)) = &mut self.queue else { return Ok(false) };
        if queue.earliest().is_none() || !self.ends.routers.iter().all(Router::has_room) {
            return Ok(false);
        }
        let Some(batch) = queue.pop()? else { return Ok(true) };
        counters.add_rows(batch.rows);
        push(&mut self.first, &mut self.ends, batch).map(|()| true)
    }

    pub fn send_census(&self, census: Watermark) -> Result<()> {
        self.ends.in_loop.iter().try_for_each(|&router| self.ends.routers[router].broadcast(&Message::Census(census)))
    }

    /// See [`Operator::awaits_clock`].
    pub fn awaits_clock(&mut self) -> bool {
        match &mut self.first[..] {
            [Target::Stage(stage)] => stage.operator.awaits_clock(),
            _ => false,
        }
    }

    /// See [`Operator::next_window_ms`].
    pub fn next_window_ms(&self) -> Option<i64> {
        match &self.first[..] {
            [Target::Stage(stage)] => stage.operator.next_window_ms(),
            _ => None,
        }
    }

    /// Its sinks, in the same order in every subtask.
    pub fn committers(&mut self) -> impl Iterator<Item = &mut Committer> {
        self.dead_letters.iter_mut().map(|dead_letters| &mut dead_letters.sink).chain(&mut self.ends.sinks)
    }

    pub fn routers(&self) -> &[Router] {
        &self.ends.routers
    }

    /// Routes by `layout` from now on, given the links that each router lacks for it.
    pub fn switch(&mut self, layout: &Layout, links: Vec<Links>) {
        self.ends.routers.iter_mut().zip(links).for_each(|(router, links)| router.switch(layout, links));
    }

    pub fn push(&mut self, batch: ChangeBatch, input: usize) -> Result<()> {
        match &mut self.first[..] {
            [Target::Stage(stage)] if input > 0 => {
                stage.call(&mut self.ends, |operator, output| operator.process_second(batch, output))
            }
            first => push(first, &mut self.ends, batch),
        }
    }

    /// Shows the watermark to each operator in turn, as far as the first that has more to emit.
    pub fn advance(&mut self, watermark_ms: i64) -> Result<Progress> {
        let (mut shown_ms, later_ms) = (watermark_ms, self.passed_on(Watermark::active(watermark_ms)).time_ms);
        call_each(&mut self.first, &mut self.ends, &mut |operator, output| {
            operator.advance(std::mem::replace(&mut shown_ms, later_ms), output)
        })
    }

    /// What a watermark of the input is to all that follows the first operator.
    pub fn passed_on(&self, watermark: Watermark) -> Watermark {
        match &self.first[..] {
            [Target::Stage(stage)] if watermark != Watermark::END => {
                let time_ms = watermark.time_ms.saturating_sub(stage.operator.watermark_delay_ms());
                Watermark { time_ms, ..watermark }
            }
            _ => watermark,
        }
    }

    /// Lets the operators emit what the wall clock has made due, and tells how soon more will be.
    pub fn tick(&mut self) -> Result<Option<Duration>> {
        let mut soonest = None;
        call_each(&mut self.first, &mut self.ends, &mut |operator, output| {
            soonest = soonest.into_iter().chain(operator.tick(output)?).min();
            Ok(Progress::Done)
        })?;
        Ok(soonest)
    }

    pub fn is_holding_rows(&self) -> bool {
        is_holding_rows(&self.first)
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut flush =
            |operator: &mut dyn Operator, output: &mut dyn Output| operator.flush(output).map(|()| Progress::Done);
        call_each(&mut self.first, &mut self.ends, &mut flush).map(drop)
    }

    pub fn note_barrier(&mut self, barrier: CheckpointId) {
        note_barrier(&mut self.first, barrier);
    }

    /// Writes out the rows that the first operator has kept until a checkpoint was complete.
    pub fn release(&mut self, completed: CheckpointId) -> Result<()> {
        let [Target::Stage(stage)] = &mut self.first[..] else { return Ok(()) };
        let mut has_released = false;
        while stage.call(&mut self.ends, |operator, output| operator.release(completed, output))? == Progress::More {
            has_released = true;
        }
        if has_released { self.committers().try_for_each(Committer::flush) } else { Ok(()) }
    }

    /// Sends a watermark or a barrier to every task downstream.
    pub fn broadcast(&self, message: &Message) -> Result<()> {
        self.ends.routers.iter().try_for_each(|router| router.broadcast(message))
    }

    /// The chain's keyed state, which all belongs to its first operator.
    pub fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        match &mut self.first[..] {
            [Target::Stage(stage)] => stage.operator.tables(),
            _ => self.queue.iter_mut().map(|(queue, _)| queue.table()).collect(),
        }
    }
}

impl Ends {
    fn build(&mut self, node: &Node, task: &TaskContext, state: &mut TaskState) -> Result<Target> {
        if matches!(node.kind, OperatorKind::Sink(_) | OperatorKind::Collect) {
            self.sinks.push(committer(task, node, &self.survivors)?);
            return Ok(Target::Sink(self.sinks.len() - 1));
        }
        let (plan, context) = (&task.attempt.plan, task.operator_context());
        let operator = match &node.kind {
            OperatorKind::Feedback { head } => {
                return Ok(
                    self.route(Router::new(*head, FEEDBACK_INPUT, Distribution::Rebalance, context.key_groups), true)
                );
            }
            OperatorKind::Custom(spec) => custom::build(plan, (node, spec), &context, state, &self.checkpoints),
            _ => thalweg_operators::build(plan, node, &context, state),
        };
        Ok(Target::Stage(Stage {
            name: node.name.clone(),
            operator: operator.map_err(|error| error.at(&node.name))?,
            counters: task.status.counters(node.id),
            next: self.build_consumers(node, task, state)?,
        }))
    }

    fn build_consumers(&mut self, node: &Node, task: &TaskContext, state: &mut TaskState) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for (consumer, input, edge) in task.attempt.plan.consumers(node.id) {
            if edge.distribution == Distribution::Forward {
                targets.push(self.build(consumer, task, state)?);
            } else {
                let key_groups = task.operator_context().key_groups;
                let router = Router::new(consumer.id, input, edge.distribution.clone(), key_groups);
                targets.push(self.route(router, task.attempt.loop_bodies.contains(&consumer.id)));
            }
        }
        Ok(targets)
    }

    fn route(&mut self, router: Router, is_in_loop: bool) -> Target {
        self.in_loop.extend(is_in_loop.then_some(self.routers.len()));
        self.routers.push(router);
        Target::Router(self.routers.len() - 1)
    }
}

fn committer(task: &TaskContext, node: &Node, survivors: &Survivors) -> Result<Committer> {
    let sink = match &node.kind {
        OperatorKind::Sink(spec) => start_sink(task, &node.state_id, spec, survivors)?,
        _ => Box::new(CollectSink::new(task, node.schema.clone())),
    };
    Ok(Committer::new(node.state_id.clone(), sink, task.status.counters(node.id)))
}

fn dead_letters(task: &TaskContext, survivors: &Survivors) -> Result<Option<DeadLetters>> {
    let OperatorKind::Source(source) = &task.head().kind else { return Ok(None) };
    let Some(spec) = &source.dead_letters else { return Ok(None) };
    let operator = spec.state_id(&task.head().state_id);
    let sink = start_sink(task, &operator, &spec.sink, survivors)?;
    Ok(Some(DeadLetters {
        // The source counts them as bad rows.
        sink: Committer::new(operator, sink, Arc::default()),
        source_table: source.table.name.clone(),
        columns: spec.columns.clone(),
        clock: task.attempt.worker.clock.clone(),
    }))
}

fn start_sink(task: &TaskContext, operator: &StateId, spec: &SinkSpec, survivors: &Survivors) -> Result<Box<dyn Sink>> {
    let context = SinkContext {
        job: task.attempt.job.clone(),
        operator: operator.clone(),
        epoch: task.attempt.epoch,
        slot: task.id.slot,
        zone: task.operator_context().zone,
        settings: task.attempt.settings.clone(),
        survivors: survivors.clone(),
    };
    let mut sink = thalweg_connectors::sink(&spec.table, &context)?;
    let checkpoints = Checkpoints::default();
    checkpoints.close();
    sink.start(&task.subtask(checkpoints))?;
    Ok(sink)
}

fn push(targets: &mut [Target], ends: &mut Ends, batch: ChangeBatch) -> Result<()> {
    if batch.rows == 0 {
        return Ok(());
    }
    let copies = std::iter::repeat_n(batch, targets.len());
    targets.iter_mut().zip(copies).try_for_each(|(target, batch)| match target {
        Target::Stage(stage) => stage.call(ends, |operator, output| operator.process(batch, output)),
        Target::Router(index) => ends.routers[*index].send_rows(batch),
        Target::Sink(index) => ends.sinks[*index].write(&batch),
    })
}

type Method<'a> = dyn FnMut(&mut dyn Operator, &mut dyn Output) -> Result<Progress> + 'a;

/// Calls each operator before those that it feeds, as far as the first that has more to emit.
fn call_each(targets: &mut [Target], ends: &mut Ends, method: &mut Method) -> Result<Progress> {
    for target in targets {
        if let Target::Stage(stage) = target
            && (stage.call(ends, &mut *method)? == Progress::More
                || call_each(&mut stage.next, ends, method)? == Progress::More)
        {
            return Ok(Progress::More);
        }
    }
    Ok(Progress::Done)
}

fn is_holding_rows(targets: &[Target]) -> bool {
    let holds = |stage: &Stage| stage.operator.is_holding_rows() || is_holding_rows(&stage.next);
    targets.iter().any(|target| matches!(target, Target::Stage(stage) if holds(stage)))
}

fn note_barrier(targets: &mut [Target], barrier: CheckpointId) {
    for target in targets {
        if let Target::Stage(stage) = target {
            stage.operator.note_barrier(barrier);
            note_barrier(&mut stage.next, barrier);
        }
    }
}

impl Stage {
    /// Calls the operator, with those that it feeds as its output. An error of its own gets its name.
    fn call<T>(
        &mut self,
        ends: &mut Ends,
        method: impl FnOnce(&mut dyn Operator, &mut dyn Output) -> Result<T>,
    ) -> Result<T> {
        let mut output = Downstream { emitted: &self.counters, targets: &mut self.next, ends, failed: false };
        let outcome = method(self.operator.as_mut(), &mut output);
        self.counters.set_late_rows(self.operator.late_rows());
        self.counters.set_unmatched_retractions(self.operator.unmatched_retractions());
        outcome.map_err(|error| if output.failed { error } else { error.at(&self.name) })
    }
}

struct Downstream<'a> {
    emitted: &'a OperatorCounters,
    targets: &'a mut [Target],
    ends: &'a mut Ends,
    failed: bool,
}

impl Output for Downstream<'_> {
    fn push(&mut self, batch: ChangeBatch) -> Result<()> {
        self.emitted.add_rows(batch.rows);
        push(self.targets, self.ends, batch).inspect_err(|_| self.failed = true)
    }
}
