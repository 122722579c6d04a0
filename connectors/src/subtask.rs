//! What a task offers its source or sink, and the future of the next completed checkpoint.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use parking_lot::Mutex;
use thalweg_common::{CheckpointId, Clock, JobId, Settings, SlotId};

use crate::Split;

/// The subtask that a source or a sink serves.
#[derive(Clone)]
pub struct Subtask {
    /// The job.
    pub job: JobId,
    /// The subtask's slot.
    pub slot: SlotId,
    /// The job's settings when the task started.
    pub settings: Settings,
    /// The wall clock.
    pub clock: Clock,
    /// The share of the memory budget for rows that are fetched ahead or wait to be sent.
    pub buffer_bytes: u64,
    /// Where a source with [`crate::SourceTraits::asks_for_checkpoints`] asks for checkpoints.
    pub checkpoints: Checkpoints,
    /// Set when the task is to end.
    pub cancelled: Arc<AtomicBool>,
}

impl Subtask {
    /// Whether a wait in `write`, `flush` or `prepare` should be given up. A commit goes on regardless.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Acquire)
    }
}

/// A completed checkpoint, as one subtask of a source sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompletedCheckpoint {
    /// Its id.
    pub id: CheckpointId,
    /// The splits that the subtask held at its barrier, ended ones included, at their positions then.
    pub splits: Vec<Split>,
    /// The task is about to end, and will hear of no other.
    pub is_last: bool,
}

/// Asks for completed checkpoints on demand, from any thread. While nobody asks, no notice is sent.
#[derive(Clone, Default)]
pub struct Checkpoints(Arc<Mutex<Requests>>);

#[derive(Default)]
struct Requests {
    waiting: Vec<oneshot::Sender<CompletedCheckpoint>>,
    /// Those who asked before a barrier, with the first such.
    covered: Vec<(CheckpointId, oneshot::Sender<CompletedCheckpoint>)>,
    is_closed: bool,
}

impl Checkpoints {
    /// Resolves when a checkpoint next completes, or with `None` when the task ends first.
    pub fn next_completed(&self) -> NextCheckpoint {
        let (sender, receiver) = oneshot::channel();
        let mut requests = self.0.lock();
        if !requests.is_closed {
            requests.waiting.push(sender);
        }
        NextCheckpoint(receiver)
    }

    /// For the task: whether anyone waits.
    pub fn is_awaited(&self) -> bool {
        let waiting = &mut self.0.lock().waiting;
        waiting.retain(|sender| !sender.is_canceled());
        !waiting.is_empty()
    }

    /// For the task: answers all who wait.
    pub fn complete(&self, checkpoint: &CompletedCheckpoint) {
        for sender in std::mem::take(&mut self.0.lock().waiting) {
            // Whoever asked may have lost interest.
            let _ = sender.send(checkpoint.clone());
        }
    }

    /// For a task with no splits: those who wait now are answered by this barrier's checkpoint or a later one.
    /// Returns whether anyone waits for one.
    pub fn cover(&self, barrier: CheckpointId) -> bool {
        let Requests { waiting, covered, .. } = &mut *self.0.lock();
        covered.extend(waiting.drain(..).map(|sender| (barrier, sender)));
        covered.retain(|(_, sender)| !sender.is_canceled());
        !covered.is_empty()
    }

    /// For a task with no splits: answers all whom this checkpoint [covers](Self::cover).
    pub fn complete_covered(&self, id: CheckpointId, is_last: bool) {
        let answered: Vec<_> = self.0.lock().covered.extract_if(.., |(barrier, _)| *barrier <= id).collect();
        for (_, sender) in answered {
            let _ = sender.send(CompletedCheckpoint { id, splits: Vec::new(), is_last });
        }
    }

    /// For the task: no checkpoint will follow.
    pub fn close(&self) {
        *self.0.lock() = Requests { is_closed: true, ..Requests::default() };
    }
}

/// The next completed checkpoint. Dropping it withdraws the request.
pub struct NextCheckpoint(oneshot::Receiver<CompletedCheckpoint>);

impl NextCheckpoint {
    /// Blocks until it resolves. The task's own thread must never do that.
    pub fn wait(self) -> Option<CompletedCheckpoint> {
        futures::executor::block_on(self)
    }

    /// The checkpoint, if it has completed by now.
    pub fn try_take(&mut self) -> Option<CompletedCheckpoint> {
        self.0.try_recv().ok().flatten()
    }
}

impl Future for NextCheckpoint {
    type Output = Option<CompletedCheckpoint>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context).map(Result::ok)
    }
}
