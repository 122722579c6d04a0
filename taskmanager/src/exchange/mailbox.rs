//! Everything that waits for one task: commands, a queue per upstream task and input, and handovers.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use thalweg_common::{CheckpointId, Error, Result, SlotId};
use thalweg_plan::Layout;
use thalweg_proto::Handover;
use thalweg_snapshot::{Snapshot, SplitState};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Barrier, Message};

/// An order of the leader, as it concerns one task.
pub enum Command {
    Trigger { barrier: Barrier, discovered: Arc<Vec<SplitState>>, suspend: bool },
    Commit(Notice),
    Prepare { present: Arc<Layout>, next: Arc<Layout> },
    Warm(Result<Arc<Snapshot>>),
    DropPrepared,
}

/// The news that a checkpoint is complete.
#[derive(Clone, Copy)]
pub struct Notice {
    pub completed: CheckpointId,
    /// The job finishes or stops at it.
    pub is_last: bool,
}

/// What a task that is ended is told of its checkpoints. By default it commits and aborts nothing.
#[derive(Clone, Copy, Default)]
pub struct Farewell {
    pub completed: CheckpointId,
    /// No later one has completed or will.
    pub is_certain: bool,
}

/// Where messages come from. One task may feed several inputs of another, as in a join of a table with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sender {
    pub input: usize,
    pub slot: SlotId,
}

/// Gives a message's credit back to its sender.
pub type Refund = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Mailbox {
    queues: Mutex<Queues>,
    arrived: Condvar,
    cancelled: Arc<AtomicBool>,
    /// The same news, for futures.
    cancellation: CancellationToken,
    waits: Mutex<Waits>,
}

/// What a task waits for. The rest of its time it is busy.
#[derive(Clone, Copy)]
pub enum Awaited {
    Input,
    Credit,
}

#[derive(Default)]
struct Waits {
    past: [Duration; 2],
    present: Option<(Awaited, Instant)>,
}

#[derive(Default)]
struct Queues {
    commands: VecDeque<Command>,
    channels: HashMap<Sender, VecDeque<(Message, Refund)>>,
    handovers: Vec<(SlotId, Handover, Instant)>,
    barriers: usize,
    has_news: bool,
    farewell: Farewell,
}

impl Mailbox {
    pub fn post(&self, command: Command) {
        self.change(|queues| queues.commands.push_back(command));
    }

    pub fn deliver(&self, from: Sender, message: Message, refund: Refund) {
        self.change(|queues| {
            if let Message::Handover(handover) = message {
                return queues.handovers.push((from.slot, handover, Instant::now()));
            }
            queues.barriers += usize::from(matches!(message, Message::Barrier(_)));
            queues.channels.entry(from).or_default().push_back((message, refund));
        });
    }

    /// Ends the task's [`Mailbox::wait`].
    pub fn wake(&self) {
        self.change(|_| ());
    }

    /// Ends the task, which first settles its prepared output.
    pub fn cancel(&self, farewell: Farewell) {
        self.change(|queues| {
            queues.farewell = farewell;
            self.cancelled.store(true, Ordering::Release);
        });
        self.cancellation.cancel();
    }

    fn change(&self, change: impl FnOnce(&mut Queues)) {
        let mut queues = self.queues.lock();
        change(&mut queues);
        queues.has_news = true;
        self.arrived.notify_one();
    }

    pub fn take_command(&self) -> Option<Command> {
        self.queues.lock().commands.pop_front()
    }

    pub fn take_message(&self, from: Sender) -> Option<Message> {
        let mut queues = self.queues.lock();
        let (message, refund) = queues.channels.get_mut(&from)?.pop_front()?;
        queues.barriers -= usize::from(matches!(message, Message::Barrier(_)));
        drop(queues);
        refund();
        Some(message)
    }

    /// Forgets the queues of slots that are gone.
    pub fn drop_empty_channels(&self) {
        self.queues.lock().channels.retain(|_, queue| !queue.is_empty());
    }

    /// How many messages of an input are waiting.
    pub fn count_messages(&self, input: usize) -> usize {
        self.queues.lock().channels.iter().filter(|(from, _)| from.input == input).map(|(_, queue)| queue.len()).sum()
    }

    pub fn holds_barrier(&self) -> bool {
        self.queues.lock().barriers > 0
    }

    pub fn holds_handover(&self) -> bool {
        !self.queues.lock().handovers.is_empty()
    }

    /// Waits for the next handover from a slot, and tells when it arrived.
    pub fn wait_for_handover(&self, from: SlotId) -> Result<(Handover, Instant)> {
        let mut queues = self.queues.lock();
        loop {
            if let Some(index) = queues.handovers.iter().position(|(sender, ..)| *sender == from) {
                let (_, handover, arrived) = queues.handovers.remove(index);
                return Ok((handover, arrived));
            }
            self.check_cancelled()?;
            self.arrived.wait(&mut queues);
        }
    }

    /// Returns once anything has arrived since the last call, or after `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let mut queues = self.queues.lock();
        if !queues.has_news {
            self.count_as_waiting(Awaited::Input, || self.arrived.wait_for(&mut queues, timeout));
        }
        queues.has_news = false;
    }

    pub fn wait_for_cancel(&self) -> Farewell {
        let mut queues = self.queues.lock();
        self.arrived.wait_while(&mut queues, |_| !self.cancelled.load(Ordering::Acquire));
        queues.farewell
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Acquire) { Err(cancelled()) } else { Ok(()) }
    }

    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.cancelled.clone()
    }

    /// Runs a future on the task's thread, unless the task is cancelled first.
    pub fn block_on<T>(&self, io: &Handle, future: impl Future<Output = T>) -> Result<T> {
        let run = || io.block_on(self.cancellation.run_until_cancelled(future));
        self.count_as_waiting(Awaited::Input, run).ok_or_else(cancelled)
    }

    pub fn count_as_waiting<T>(&self, awaited: Awaited, wait: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        self.waits.lock().present = Some((awaited, began));
        let outcome = wait();
        let mut waits = self.waits.lock();
        waits.present = None;
        waits.past[awaited as usize] += began.elapsed();
        outcome
    }

    /// The time waited for input and for credit. A wait that lasts counts too, or a blocked task would seem busy.
    pub fn waited_us(&self) -> [u64; 2] {
        let Waits { mut past, present } = *self.waits.lock();
        present.into_iter().for_each(|(awaited, since)| past[awaited as usize] += since.elapsed());
        past.map(|time| time.as_micros() as u64)
    }
}

fn cancelled() -> Error {
    Error::fenced("the task was cancelled")
}
