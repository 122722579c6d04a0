//! When checkpoints start, and the collection of their acknowledgements. One runs at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use thalweg_common::settings::{Key, keys};
use thalweg_common::{CheckpointId, Error, ErrorKind, NodeId, Result, SlotId};
use thalweg_plan::{Layout, OperatorKind};
use thalweg_proto::Acknowledge;
use thalweg_proto::acknowledge::Outcome;
use thalweg_snapshot::{JobState, Snapshot};

use super::Action;
use super::orders::Turn;
use crate::core::{Change, Job};

/// Keeps a checkpoint that something waits for from being tried in a tight loop.
const URGENT_RETRY_DELAY_MS: i64 = 500;

pub struct Checkpoints {
    pending: Option<Pending>,
    last_started_ms: i64,
    last_ended_ms: i64,
    pub failures_in_a_row: u32,
    pub last_duration_ms: Option<u64>,
}

struct Pending {
    id: CheckpointId,
    awaited: BTreeSet<(NodeId, SlotId)>,
    /// The tasks that asked to be told of this one.
    asking: BTreeSet<(NodeId, SlotId)>,
    state: JobState,
    all_drained: bool,
    outcome: Option<Result<()>>,
}

impl Checkpoints {
    /// The first is due one interval from now.
    pub fn starting(now_ms: i64) -> Self {
        Self {
            pending: None,
            last_started_ms: now_ms,
            last_ended_ms: i64::MIN,
            failures_in_a_row: 0,
            last_duration_ms: None,
        }
    }

    /// The first is due at once: tasks may be waiting for a barrier that the last leader sent to only some.
    pub fn adopted() -> Self {
        Self::starting(i64::MIN)
    }

    pub fn is_under_way(&self) -> bool {
        self.pending.is_some()
    }

    /// How long ago the last one began, or else the job.
    pub fn age_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.last_started_ms)
    }

    /// An urgent checkpoint is one that something waits for: the job's end, a rescale or new splits.
    pub fn begin_if_due(&self, urgent: bool, turn: &Turn) -> Option<Change> {
        let ms = |key: &Key<Duration>| turn.job.settings.get(key).as_millis() as i64;
        let periodic_ms = (self.last_started_ms.saturating_add(ms(&keys::CHECKPOINT_INTERVAL)))
            .max(self.last_ended_ms.saturating_add(ms(&keys::CHECKPOINT_MIN_PAUSE)));
        let retry_due = self.failures_in_a_row == 0 || turn.now_ms >= self.last_ended_ms + URGENT_RETRY_DELAY_MS;
        (turn.now_ms >= periodic_ms || (urgent && retry_due)).then_some(Change::BeginCheckpoint)
    }

    pub fn trigger(&mut self, id: CheckpointId, layout: &Layout, turn: &mut Turn) {
        let acknowledging =
            layout.tasks().filter(|(chain, _)| turn.job.plan.chain_has(*chain, OperatorKind::acknowledges));
        let awaited = acknowledging.map(|(chain, slot)| (chain, slot.id)).collect();
        self.pending = Some(Pending {
            id,
            awaited,
            asking: BTreeSet::new(),
            state: JobState::default(),
            all_drained: true,
            outcome: None,
        });
        self.last_started_ms = turn.now_ms;
        turn.trigger(layout, id, None);
    }

    /// Takes in an acknowledgement. A late or repeated one is dropped.
    pub fn acknowledge(&mut self, acknowledge: Acknowledge, turn: &mut Turn) {
        let is_awaited = |pending: &&mut Pending| pending.id.0 == acknowledge.checkpoint && pending.outcome.is_none();
        let Some(pending) = self.pending.as_mut().filter(is_awaited) else { return };
        let task = (NodeId(acknowledge.chain), SlotId(acknowledge.slot));
        if !pending.awaited.remove(&task) {
            return;
        }
        pending.asking.extend(acknowledge.awaits_notice.then_some(task));
        let state = match acknowledge.outcome {
            Some(Outcome::StateJson(json)) => serde_json::from_str(&json).map_err(Error::internal),
            Some(Outcome::Failure(failure)) => Err(failure.into()),
            None => Err(Error::internal("an acknowledgement was empty")),
        };
        match state {
            Ok(state) => pending.state.merge(state),
            Err(error) => return pending.outcome = Some(Err(error)),
        }
        pending.all_drained &= acknowledge.drained;
        if pending.awaited.is_empty() {
            let job = turn.job;
            let snapshot = Snapshot::new(
                pending.id,
                turn.now_ms,
                job.plan.clone(),
                job.settings.clone(),
                std::mem::take(&mut pending.state),
            );
            turn.actions.push(Action::WriteSnapshot {
                job: job.id.clone(),
                id: pending.id,
                file: thalweg_snapshot::file_name(pending.id, job.epoch),
                snapshot: Box::new(snapshot),
            });
        }
    }

    /// Returns whether the checkpoint is still under way.
    pub fn written(&mut self, id: CheckpointId, outcome: Result<()>) -> bool {
        let pending = self.pending.as_mut().filter(|pending| pending.id == id);
        pending.map(|pending| pending.outcome = Some(outcome)).is_some()
    }

    /// What has become of the checkpoint under way, once that is known.
    pub fn outcome(&self, turn: &Turn) -> Option<Change> {
        let Pending { id, awaited, all_drained, outcome, .. } = self.pending.as_ref()?;
        let timeout_ms = turn.job.settings.get(&keys::CHECKPOINT_TIMEOUT).as_millis() as i64;
        Some(match outcome {
            Some(Ok(())) => Change::CompleteCheckpoint { id: *id, is_final: *all_drained },
            Some(Err(error)) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Internal) => {
                Change::Fail(error.clone())
            }
            Some(Err(error)) => Change::FailCheckpoint(format!("checkpoint {id}: {error}")),
            None if turn.now_ms - self.last_started_ms < timeout_ms => return None,
            None => {
                let slowest = awaited.first().map_or("its storage", |(chain, _)| &turn.job.plan.node(*chain).name);
                Change::FailCheckpoint(format!(
                    "checkpoint {id} timed out after {timeout_ms} ms, waiting for {slowest}"
                ))
            }
        })
    }

    /// The tasks that asked to be told of the checkpoint under way.
    pub fn asking(&self) -> BTreeSet<(NodeId, SlotId)> {
        self.pending.as_ref().map(|pending| pending.asking.clone()).unwrap_or_default()
    }

    pub fn interrupt(&mut self) {
        self.pending = None;
    }

    pub fn end(&mut self, completed: bool, now_ms: i64) {
        self.pending = None;
        self.last_ended_ms = now_ms;
        self.last_duration_ms = completed.then(|| now_ms.abs_diff(self.last_started_ms)).or(self.last_duration_ms);
        self.failures_in_a_row = if completed { 0 } else { self.failures_in_a_row.saturating_add(1) };
    }

    pub fn too_many_failures(&self, job: &Job) -> Option<Change> {
        (self.failures_in_a_row > job.settings.get(&keys::TOLERABLE_FAILED_CHECKPOINTS)).then(|| {
            let (count, last) = (self.failures_in_a_row, job.last_checkpoint_failure.as_deref().unwrap_or_default());
            Change::Fail(Error::retryable(format!("{count} checkpoints failed in a row; {last}")))
        })
    }
}
