//! The contract between a task and its operators.

use std::time::Duration;

use thalweg_common::{CheckpointId, Result};
use thalweg_plan::ChangeBatch;
use thalweg_state::StateTable;

/// Where an operator's rows go. A push may block under backpressure, and fails once the task is cancelled.
pub trait Output {
    /// Passes rows on.
    fn push(&mut self, batch: ChangeBatch) -> Result<()>;
}

/// Whether an operator has emitted all that a watermark makes due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has, so the watermark may pass.
    Done,
    /// It emitted one slice and has more.
    More,
}

/// One subtask of an operator.
pub trait Operator: Send {
    /// Handles a batch. A large output is pushed in slices.
    fn process(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()>;

    /// Handles a batch of an input after the first.
    fn process_second(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.process(batch, output)
    }

    /// Emits one slice of what the wall clock has made due, and tells how soon more will be.
    ///
    /// The task calls it between any two batches, and at that time at the latest, until the input has ended.
    fn tick(&mut self, _output: &mut dyn Output) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Whether it has yet to emit something by the wall clock. A loop that it is in does not end before that.
    fn awaits_clock(&mut self) -> bool {
        false
    }

    /// Moves event time on and emits one slice of what is due. `i64::MAX` is the end of the input.
    /// With several inputs it is that of the slowest.
    ///
    /// After [`Progress::More`] the task calls again, with the same watermark or a later one. Batches,
    /// checkpoints and handovers may come in between. The first call after a restore comes before
    /// any batch, and a call with an unchanged watermark follows every handover.
    fn advance(&mut self, _watermark_ms: i64, _output: &mut dyn Output) -> Result<Progress> {
        Ok(Progress::Done)
    }

    /// How far its rows may be behind the watermark that it was shown, which is passed on that much later.
    /// Only a keyed operator may have such a delay.
    fn watermark_delay_ms(&self) -> i64 {
        0
    }

    /// The watermark at which its next window closes, if it has one that waits for event time.
    fn next_window_ms(&self) -> Option<i64> {
        None
    }

    /// Whether the operator holds rows back that are in no state table.
    fn is_holding_rows(&self) -> bool {
        false
    }

    /// Emits the rows held back. The task calls it before each barrier, and once they have waited a few milliseconds.
    fn flush(&mut self, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// Says that the rows from now on come after this barrier: one that passes, or that of a restored checkpoint.
    fn note_barrier(&mut self, _barrier: CheckpointId) {}

    /// Emits one slice of what has waited for this checkpoint, or an earlier one, to complete.
    fn release(&mut self, _completed: CheckpointId, _output: &mut dyn Output) -> Result<Progress> {
        Ok(Progress::Done)
    }

    /// The operator's keyed state, which the task checkpoints, restores and hands over.
    fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        Vec::new()
    }

    /// How many retractions found nothing to take back, as when their row has expired.
    fn unmatched_retractions(&self) -> u64 {
        0
    }

    /// How many rows came after their window had closed, and were dropped.
    fn late_rows(&self) -> u64 {
        0
    }
}
