//! A task: one subtask of each operator of a chain, on one thread.
//!
//! The loop here is the only code that aligns barriers, merges watermarks and changes ownership.
//! [`checkpoint`] is what it does at a checkpoint's barrier, [`commit`] once that is complete, and
//! [`rescale`] at a cut. [`iteration`] is what the head of a loop does otherwise.

mod chain;
mod checkpoint;
mod commit;
mod committer;
mod dead_letters;
mod gate;
mod iteration;
mod rescale;
mod router;
mod source;
mod status;
mod thread;
mod watermark;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, Shared};
use thalweg_common::settings::keys;
use thalweg_common::{CheckpointId, Result, SlotId, fail_point};
use thalweg_connectors::{BadRow, Checkpoints, Subtask, Survivors};
use thalweg_operators::{OperatorContext, Progress};
use thalweg_plan::{Layout, Node, OperatorKind};
use thalweg_snapshot::{Snapshot, SplitState};
use thalweg_state::{TaskState, TaskStateConfig};

use self::chain::Chain;
use self::gate::{Gate, GateEvent};
use self::iteration::{FEEDBACK_INPUT, LoopHead};
use self::rescale::Prepared;
use self::source::{SourceEvent, SourceInput};
use self::status::TaskStatus;
pub use self::thread::TaskHandle;
pub use self::watermark::Watermark;
use crate::attempt::{Attempt, TaskId};
use crate::exchange::{Barrier, Command, Mailbox, Message, Sender};

/// How long a busy task lets its combiner hold rows. An idle one flushes at once.
const MAX_HOLD: Duration = Duration::from_millis(10);
/// How often an idle task tends its state.
const MAX_SLEEP: Duration = Duration::from_millis(200);
const MEASURE_INTERVAL: Duration = Duration::from_millis(50);
/// There may be hundreds of splits, so they are described less often.
const DESCRIBE_INTERVAL: Duration = Duration::from_millis(500);

/// A snapshot that is read once for all the tasks that need it.
pub type SharedSnapshot = Shared<BoxFuture<'static, Result<Arc<Snapshot>>>>;

/// Where a task gets its state from.
#[derive(Clone)]
pub enum Start {
    /// The tasks in slots before `first_slot` have run on through this recovery.
    Restore { snapshot: SharedSnapshot, first_slot: SlotId },
    /// From the last checkpoint of the plan that it replaces, which has yet to be taken.
    Staged(SharedSnapshot),
    /// From the old owners, at a rescale's cut.
    Standby,
}

impl Start {
    pub fn first_slot(&self) -> SlotId {
        match self {
            Self::Restore { first_slot, .. } => *first_slot,
            Self::Staged(_) | Self::Standby => SlotId::default(),
        }
    }
}

/// Who a task is, and how it is reached and heard.
#[derive(Clone)]
pub struct TaskContext {
    pub attempt: Arc<Attempt>,
    pub id: TaskId,
    pub mailbox: Arc<Mailbox>,
    pub status: Arc<TaskStatus>,
}

impl TaskContext {
    pub fn head(&self) -> &Node {
        self.attempt.plan.node(self.id.chain)
    }

    fn subtask(&self, checkpoints: Checkpoints) -> Subtask {
        let Attempt { worker, job, plan, settings, .. } = self.attempt.as_ref();
        let connectors = plan.sources().count() + plan.sinks().count();
        Subtask {
            job: job.clone(),
            slot: self.id.slot,
            settings: settings.clone(),
            clock: worker.clock.clone(),
            buffer_bytes: worker.slot_buffer_bytes / connectors as u64,
            checkpoints,
            cancelled: self.mailbox.cancel_flag(),
        }
    }

    fn operator_context(&self) -> OperatorContext {
        let settings = &self.attempt.settings;
        OperatorContext {
            zone: settings.get(&keys::LOCAL_TIME_ZONE),
            clock: self.attempt.worker.clock.clone(),
            key_groups: settings.get(&keys::KEY_GROUPS),
            state_ttl: Some(settings.get(&keys::STATE_TTL)).filter(|ttl| !ttl.is_zero()),
            migration_rate: settings.get(&keys::MIGRATION_RATE),
        }
    }
}

enum Input {
    Source(Box<SourceInput>),
    Gate(Gate),
    Loop(Box<LoopHead>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It is not in the layout yet.
    Standby,
    Member,
    /// It has handed everything over.
    Retired,
}

struct Task {
    context: TaskContext,
    role: Role,
    layout: Arc<Layout>,
    prepared: Option<Prepared>,
    has_been_cut: bool,
    input: Input,
    chain: Chain,
    state: TaskState,
    /// The watermark last passed on. While it differs from the input's, operators are still emitting.
    emitted: Option<Watermark>,
    /// The last barrier injected, if this is a source.
    triggered: CheckpointId,
    /// The last barrier that it has passed, or started from.
    passed: CheckpointId,
    /// This source has passed the barrier at which the job is to stop.
    suspended: bool,
    /// It had a timer on the wall clock when the last census of its loop passed.
    awaited_clock: bool,
    holding_since: Option<Instant>,
    measured_at: Instant,
    describe_at: Instant,
    /// Retired sinks whose pending commits are on their way here.
    benefactors: Vec<SlotId>,
}

impl Task {
    fn build(context: TaskContext, layout: Arc<Layout>, first_new_slot: SlotId) -> Result<Self> {
        let TaskContext { attempt, id, mailbox, .. } = &context;
        let slots = layout.subtasks(id.chain).iter().map(|slot| slot.id).filter(|slot| *slot < first_new_slot);
        let survivors = Survivors { slots: slots.collect(), first_new_slot };
        let mut state = attempt.worker.state.task(TaskStateConfig {
            job: attempt.job.clone(),
            storage: attempt.storage.clone()?,
            writer: format!("e{}-o{}-s{}", attempt.epoch, id.chain, id.slot),
            key_groups: attempt.settings.get(&keys::KEY_GROUPS),
            clock: attempt.worker.clock.clone(),
            cancel: mailbox.cancel_flag(),
        });
        Ok(Self {
            role: Role::Standby,
            layout,
            prepared: None,
            has_been_cut: false,
            input: match &context.head().kind {
                OperatorKind::Source(spec) => Input::Source(Box::new(SourceInput::start(&context, spec)?)),
                OperatorKind::LoopHead { .. } => Input::Loop(Box::new(LoopHead::new())),
                _ => Input::Gate(Gate::new()),
            },
            chain: Chain::build(&context, &mut state, survivors)?,
            state,
            emitted: None,
            triggered: CheckpointId::default(),
            passed: CheckpointId::default(),
            suspended: false,
            awaited_clock: false,
            holding_since: None,
            measured_at: Instant::now(),
            describe_at: Instant::now(),
            benefactors: Vec::new(),
            context,
        })
    }

    /// Runs until the task retires. It outlives its input, since barriers must still pass through it.
    fn run(&mut self, start: Start) -> Result<()> {
        match start {
            Start::Restore { snapshot, first_slot } => self.restore(snapshot, first_slot)?,
            Start::Staged(snapshot) => {
                let TaskContext { attempt, mailbox, status, .. } = &self.context;
                fail_point::hang("task-staged");
                status.update(|report| report.prepared_layout = self.layout.version.0);
                // Until then the tasks that it would connect to cannot be found.
                drop(mailbox.block_on(&attempt.worker.io, snapshot.clone())?);
                fail_point::hang("task-switch");
                self.restore(snapshot, SlotId::default())?;
            }
            Start::Standby => self.state.restore(&mut self.chain.tables(), &[], &[])?,
        }
        while self.role != Role::Retired {
            self.context.mailbox.check_cancelled()?;
            if let Some(command) = self.context.mailbox.take_command() {
                self.obey(command)?;
            } else if self.role == Role::Member {
                self.step()?;
            } else if self.context.mailbox.holds_handover() {
                self.join()?;
            } else {
                self.context.mailbox.wait(MAX_SLEEP);
            }
        }
        Ok(())
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Trigger { barrier, discovered, suspend } => return self.inject(barrier, &discovered, suspend),
            Command::Commit(notice) => return self.take_notice(notice),
            Command::Prepare { present, next } => self.prepare(present, next),
            Command::Warm(snapshot) => self.warm(snapshot),
            Command::DropPrepared => self.prepared = None,
        }
        Ok(())
    }

    /// Takes one message or batch, emits one slice of what is due, and sleeps if there was neither.
    fn step(&mut self) -> Result<()> {
        // Emitting goes first, or state would grow without bound; but a barrier must not wait for it.
        let emitting = self.emitted != Some(self.watermark());
        let sleep = if emitting && !self.is_barrier_near() { None } else { self.take_input()? };
        if self.role == Role::Retired {
            return Ok(());
        }
        let caught_up = self.pass_watermark()?;
        if caught_up {
            self.pass_census()?;
        }
        // The job's last checkpoint is taken of tasks that will emit nothing more.
        let has_ended = self.suspended || self.emitted == Some(Watermark::END);
        let next_tick = if has_ended { None } else { self.chain.tick()? };
        self.state.maintain(&mut self.chain.tables())?;
        self.measure();

        let sleep = sleep.filter(|_| caught_up);
        if !self.chain.is_holding_rows() {
            self.holding_since = None;
        } else if sleep.is_some() || self.holding_since.get_or_insert_with(Instant::now).elapsed() >= MAX_HOLD {
            self.holding_since = None;
            self.chain.flush()?;
        }
        let mut longest_sleep = next_tick.unwrap_or(MAX_SLEEP).min(MAX_SLEEP);
        for sink in self.chain.committers() {
            longest_sleep = longest_sleep.min(sink.tick()?.unwrap_or(MAX_SLEEP));
        }
        if let Some(sleep) = sleep {
            self.context.mailbox.wait(sleep.min(longest_sleep));
        }
        Ok(())
    }

    /// Returns how long there will be no input, if there was none.
    fn take_input(&mut self) -> Result<Option<Duration>> {
        match &mut self.input {
            Input::Source(_) if self.suspended => return Ok(Some(MAX_SLEEP)),
            Input::Source(source) => match source.next()? {
                SourceEvent::Rows(batch, bad_rows) => {
                    self.set_aside(&bad_rows)?;
                    self.chain.push(batch, 0)?;
                }
                SourceEvent::Noted => {}
                SourceEvent::Empty(sleep) => return Ok(Some(sleep)),
            },
            Input::Gate(gate) => match gate.next(&self.context.mailbox) {
                GateEvent::Rows(batch, input) => self.chain.push(batch, input)?,
                GateEvent::Aligned(barrier, held_since) => self.pass_barrier(barrier, held_since)?,
                GateEvent::GaveUp(barrier) => self.chain.broadcast(&Message::GiveUp(barrier))?,
                GateEvent::Noted => {}
                GateEvent::Empty => return Ok(Some(MAX_SLEEP)),
            },
            Input::Loop(_) => return self.turn_loop(),
        }
        Ok(None)
    }

    fn set_aside(&mut self, bad_rows: &[BadRow]) -> Result<()> {
        if bad_rows.is_empty() {
            return Ok(());
        }
        self.context.status.sample_bad_rows(bad_rows);
        self.chain.dead_letters.as_mut().map_or(Ok(()), |dead_letters| dead_letters.write(bad_rows))
    }

    fn measure(&mut self) {
        if self.measured_at.elapsed() >= MEASURE_INTERVAL {
            self.measured_at = Instant::now();
            let backlog_rows = if let Input::Source(source) = &self.input { source.backlog_rows() } else { 0 };
            let (watermark_ms, next_window_ms) = (self.watermark().time_ms, self.chain.next_window_ms());
            self.context.status.measure(backlog_rows, self.state.stats(), watermark_ms, next_window_ms);
            if let Input::Source(source) = &self.input
                && self.measured_at >= self.describe_at
            {
                self.describe_at = self.measured_at + DESCRIBE_INTERVAL;
                self.context.status.describe_splits(source.describe_splits());
            }
        }
    }

    fn is_barrier_near(&self) -> bool {
        matches!(&self.input, Input::Gate(gate) if gate.is_aligning() || self.context.mailbox.holds_barrier())
    }

    fn watermark(&self) -> Watermark {
        match &self.input {
            Input::Source(source) => source.watermark(),
            Input::Gate(gate) => gate.watermark(),
            Input::Loop(head) => head.watermark(),
        }
    }

    /// Lets the operators emit a slice of what the watermark makes due. Returns whether it has passed.
    fn pass_watermark(&mut self) -> Result<bool> {
        let watermark = self.watermark();
        if self.emitted == Some(watermark) {
            return Ok(true);
        }
        if self.chain.advance(watermark.time_ms)? == Progress::More {
            return Ok(false);
        }
        // Nobody waits for a task that is idle or at its end, so it may hold nothing back.
        if watermark.idle || watermark == Watermark::END {
            self.chain.flush()?;
        }
        self.chain.broadcast(&Message::Watermark(self.chain.passed_on(watermark)))?;
        self.emitted = Some(watermark);
        if watermark == Watermark::END {
            self.context.status.update(|report| report.drained = true);
        }
        Ok(true)
    }

    /// Starts a barrier at a source. The leader may repeat a trigger.
    fn inject(&mut self, barrier: Barrier, discovered: &[SplitState], suspend: bool) -> Result<()> {
        let is_past = barrier.id <= self.triggered || barrier.cut_to.is_some_and(|to| to <= self.layout.version);
        if is_past || self.role != Role::Member {
            return Ok(());
        }
        (self.triggered, self.suspended) = (barrier.id, suspend);
        if !discovered.is_empty() {
            // Downstream hears that this task is active again before it lets any task's new rows in.
            self.adopt_splits(discovered.iter().cloned())?;
            self.pass_watermark()?;
        }
        self.pass_barrier(barrier, Instant::now())
    }

    /// Takes on those of `splits` that the layout deals to this task.
    fn adopt_splits(&mut self, splits: impl Iterator<Item = SplitState>) -> Result<()> {
        let TaskId { chain, slot } = self.context.id;
        let Input::Source(source) = &mut self.input else { return Ok(()) };
        source.adopt(splits.filter(|split| self.layout.dealt(chain, split.ordinal).id == slot))
    }

    fn pass_barrier(&mut self, barrier: Barrier, held_since: Instant) -> Result<()> {
        self.forward_barrier(barrier)?;
        self.act_on_barrier(barrier, held_since)
    }

    fn forward_barrier(&mut self, barrier: Barrier) -> Result<()> {
        self.chain.flush()?;
        self.note_barrier(barrier.id);
        if let Input::Source(source) = &mut self.input {
            source.note_barrier();
        }
        self.chain.broadcast(&Message::Barrier(barrier))
    }

    fn act_on_barrier(&mut self, barrier: Barrier, held_since: Instant) -> Result<()> {
        match barrier.cut_to {
            None => self.checkpoint(barrier),
            Some(version) => self.cut(barrier.id, version, held_since),
        }
    }

    fn note_barrier(&mut self, barrier: CheckpointId) {
        self.passed = self.passed.max(barrier);
        self.chain.note_barrier(barrier);
    }

    /// Starts work under `self.layout`, after a restore or a cut, with event time at `watermark_ms` or later.
    fn enter_layout(&mut self, watermark_ms: i64) -> Result<()> {
        let (TaskId { chain, slot }, plan) = (self.context.id, &self.context.attempt.plan);
        let tail = plan.nodes.iter().find(|node| node.kind == OperatorKind::Feedback { head: chain });
        let inputs = plan.node(chain).inputs().map(|edge| edge.from).enumerate();
        let senders = inputs.chain(tail.map(|tail| (FEEDBACK_INPUT, tail.id))).flat_map(|(input, from)| {
            self.layout.subtasks(plan.chain_of(from)).iter().map(move |slot| Sender { input, slot: slot.id })
        });
        let senders = Vec::from_iter(senders);
        match &mut self.input {
            Input::Source(_) => {}
            Input::Gate(gate) => gate.connect(senders.into_iter(), watermark_ms),
            Input::Loop(head) => {
                head.connect(&senders, watermark_ms);
                self.chain.queue()?.own(&self.layout.key_groups(chain, slot));
            }
        }
        self.context.mailbox.drop_empty_channels();
        if let Some(index) = self.layout.subtask_index(chain, slot) {
            self.chain.committers().for_each(|sink| sink.set_subtask(index, self.layout.subtasks(chain).len()));
        }
        (self.role, self.describe_at) = (Role::Member, Instant::now());
        self.context.status.update(|report| (report.layout, report.drained) = (self.layout.version.0, false));
        // Operators see the watermark before any row, and downstream, which has reset it, hears it anew.
        self.emitted = None;
        self.pass_watermark().map(drop)
    }
}
