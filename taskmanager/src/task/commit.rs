//! What a task does when a checkpoint completes, and with its prepared output when it ends.

use thalweg_common::{CheckpointId, Error, Result, fail_point};

use super::{Input, Task};
use crate::exchange::{Farewell, Notice};

impl Task {
    /// A checkpoint that completed without this task shows that its region has recovered elsewhere.
    fn is_left_out_of(&self, completed: CheckpointId) -> bool {
        completed > self.passed
    }

    /// Shows the output that a completed checkpoint covers, and tells the source.
    pub(super) fn take_notice(&mut self, notice: Notice) -> Result<()> {
        if self.is_left_out_of(notice.completed) {
            return Ok(());
        }
        if self.chain.committers().any(|sink| sink.has_output_up_to(notice.completed)) {
            if fail_point::fires("drop-notice") {
                return Ok(());
            }
            fail_point::hang("task-commit");
            if fail_point::fires("commit-error") {
                return Err(Error::retryable("a fail point was reached"));
            }
        }
        self.context.status.counters(self.context.id.chain).add_notice();
        self.chain.release(notice.completed)?;
        self.chain.committers().try_for_each(|sink| sink.commit(notice.completed))?;
        self.chain.checkpoints.complete_covered(notice.completed, notice.is_last);
        if let Input::Source(source) = &mut self.input {
            source.checkpoint_completed(notice)?;
        }
        self.context.status.note_commit(notice);
        Ok(())
    }

    /// Leaves nothing undecided that this task can decide. A checkpoint may have completed just before
    /// the end, and the next restore may be far off. One failure keeps nothing else from being tried.
    pub(super) fn wind_up(&mut self, Farewell { completed, is_certain }: Farewell) -> Result<()> {
        if self.is_left_out_of(completed) {
            return Ok(());
        }
        let mut outcome = Ok(());
        for sink in self.chain.committers() {
            outcome = outcome.and(sink.commit(completed));
            if is_certain {
                outcome = outcome.and(sink.abort_after(completed));
            }
        }
        if let Input::Source(source) = &mut self.input {
            outcome = outcome.and(source.checkpoint_completed(Notice { completed, is_last: true }));
        }
        outcome
    }
}
