//! A task's part in checkpoints: saving its state at a barrier, and restoring.

use thalweg_common::{CheckpointId, Error, ErrorKind, Result, SlotId, fail_point};
use thalweg_connectors::{Prepared, SinkBarrier};
use thalweg_plan::OperatorKind;
use thalweg_proto::{Acknowledge, acknowledge};
use thalweg_snapshot::{JobState, OperatorState, SplitState};

use super::{Input, SharedSnapshot, Task, TaskContext, Watermark};
use crate::attempt::{TaskId, to_json};
use crate::exchange::Barrier;

impl Task {
    /// Freezes the state, and acknowledges in the background once it is durable. The barrier has gone ahead.
    pub(super) fn checkpoint(&mut self, Barrier { id, is_savepoint, .. }: Barrier) -> Result<()> {
        let TaskContext { attempt, id: task, status, .. } = self.context.clone();
        if !attempt.plan.chain_has(task.chain, OperatorKind::acknowledges) {
            return Ok(());
        }
        let head = attempt.plan.node(task.chain);
        let (mut state, watermark_ms) = (JobState::default(), self.watermark().time_ms);
        match &mut self.input {
            Input::Source(source) => state.operator_mut(&head.state_id).splits = source.checkpoint(id),
            Input::Gate(_) | Input::Loop(_) => state.operator_mut(&head.state_id).watermark_ms = Some(watermark_ms),
        }
        let upload = head.kind.is_keyed().then(|| self.state.checkpoint(&mut self.chain.tables(), id)).transpose()?;
        self.take_bequests()?;
        let drained = self.emitted == Some(Watermark::END);
        let barrier = self.sink_barrier(id, drained || is_savepoint);
        for sink in self.chain.committers() {
            let Prepared { committables, state: sink_state } = sink.prepare(barrier)?;
            let saved = state.operator_mut(&sink.operator);
            (saved.committables, saved.sink_state) = (committables, sink_state);
        }
        let awaits_notice =
            self.chain.checkpoints.cover(id) || matches!(&self.input, Input::Source(source) if source.awaits_notice());

        assert!(!fail_point::fires("task-panic"), "a fail point was reached");
        if self.has_been_cut {
            fail_point::hang("task-checkpoint-after-cut");
        }
        let fails = (self.prepared.is_some() && fail_point::fires("upload-before-cut"))
            || (self.has_been_cut && fail_point::fires("upload-after-cut"));
        attempt.worker.io.clone().spawn(async move {
            let durable = async {
                if let Some(upload) = upload {
                    state.operator_mut(&attempt.plan.node(task.chain).state_id).tables = upload.await?;
                }
                if fails { Err(Error::retryable("a fail point was reached")) } else { to_json(&state) }
            };
            let outcome = match durable.await {
                Ok(state_json) => acknowledge::Outcome::StateJson(state_json),
                Err(error) => acknowledge::Outcome::Failure(error.into()),
            };
            status.counters(task.chain).add_acknowledgement();
            // The receiver is gone only when the TaskManager is shutting down.
            let _ = attempt.worker.acknowledgements.send(Acknowledge {
                job: attempt.job.to_string(),
                epoch: attempt.epoch.0,
                checkpoint: id.0,
                chain: task.chain.0,
                slot: task.slot.0,
                drained,
                awaits_notice,
                outcome: Some(outcome),
            });
        });
        Ok(())
    }

    /// A sink sees the watermark that has passed the operators before it.
    pub(super) fn sink_barrier(&self, id: CheckpointId, is_closing: bool) -> SinkBarrier {
        let Watermark { time_ms, idle } = self.chain.passed_on(self.emitted.unwrap_or(Watermark::START));
        SinkBarrier { id, watermark_ms: time_ms, is_idle: idle, is_closing }
    }

    /// Takes this task's share of a snapshot. Keyed state is only named here, and loads as it is needed.
    pub(super) fn restore(&mut self, snapshot: SharedSnapshot, first_slot: SlotId) -> Result<()> {
        let TaskContext { attempt, id: TaskId { chain, slot }, mailbox, .. } = self.context.clone();
        let (links, _) = self.open_output_links(&self.layout)?;
        self.chain.switch(&self.layout, links);

        let snapshot = mailbox.block_on(&attempt.worker.io, snapshot)?.map_err(hint_at_shared_storage)?;
        let nothing = OperatorState::default();
        let saved = |node| snapshot.operator(&attempt.plan.node(node).state_id).unwrap_or(&nothing);
        let mut manifests = saved(chain).tables.clone();
        if attempt.plan.ancestry.heirs.contains_key(&attempt.plan.node(chain).state_id) {
            // An aggregate that the edit has removed may have had a table of its own.
            let kept: Vec<_> = self.chain.tables().into_iter().map(|table| table.id()).collect();
            manifests.retain(|manifest| kept.contains(manifest.table()));
        }
        self.state.restore(&mut self.chain.tables(), &manifests, &self.layout.key_groups(chain, slot))?;
        // A split that was idle may have rows to read again, and they must not turn late.
        self.adopt_splits(saved(chain).splits.iter().map(|split| SplitState { idle: false, ..split.clone() }))?;
        // One subtask does it for all that start, so that nothing is cleared away that another has yet to commit.
        if self.layout.subtasks(chain).iter().map(|it| it.id).find(|id| *id >= first_slot) == Some(slot) {
            for sink in self.chain.committers() {
                let saved = snapshot.operator(&sink.operator).unwrap_or(&nothing);
                sink.recover(saved)?;
            }
        }
        self.enter_layout(saved(chain).watermark_ms.unwrap_or(i64::MIN))?;
        self.note_barrier(snapshot.id);
        self.chain.release(snapshot.id)
    }
}

pub(super) fn hint_at_shared_storage(error: Error) -> Error {
    if error.kind() != ErrorKind::Corrupt || !error.message().ends_with("is missing") {
        return error;
    }
    Error::corrupt(format!("{error} (execution.checkpointing.dir must be a place that every daemon can reach)"))
}
