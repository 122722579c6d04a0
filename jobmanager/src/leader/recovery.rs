//! The leader's part in a recovery: which tasks have failed, and where their regions start again.

use thalweg_common::{Error, ErrorKind};
use thalweg_plan::Layout;

use super::Leader;
use super::coordinator::Coordinator;
use crate::core::{Change, ClusterState, Execution, Job, Place, RescaleStep};

/// Jobs that each hold a part of their slots could wait for each other for ever, so after this long one lets go.
const LONGEST_HOLD_MS: i64 = 10_000;

impl Coordinator {
    /// Why the layout's tasks cannot go on. An error that would only repeat comes before any other.
    pub fn failure_in(&self, layout: &Layout) -> Option<Error> {
        let lost = layout.slots.iter().filter_map(|slot| self.lost.get(&slot.id)).map(Error::retryable);
        let failed = layout.tasks().filter_map(|(chain, slot)| self.failure_of(chain, slot.id).cloned());
        let errors = lost.chain(failed.map(Error::from));
        errors.min_by_key(|error| matches!(error.kind(), ErrorKind::Retryable | ErrorKind::Fenced))
    }

    /// The change that the failures of the job's tasks call for. Those of a rescale count once it is decided.
    pub fn failure(&self, execution: &Execution) -> Option<Change> {
        if let Some(refusal) = self.refusal.clone() {
            let is_undecided = execution.rescale_step() == Some(RescaleStep::Reserved);
            return Some(if is_undecided { Change::DropUpdate(refusal.to_string()) } else { Change::Fail(refusal) });
        }
        let layout = &execution.layout;
        let Some(error) = self.failure_in(layout) else {
            let decided = execution.rescale.as_ref().filter(|rescale| rescale.step != RescaleStep::Reserved)?;
            return self.failure_in(&decided.target).map(Change::Fail);
        };
        let tasks = layout.tasks().map(|(chain, slot)| (chain, slot.id));
        Some(Change::FailTasks {
            error,
            tasks: tasks.filter(|&(chain, slot)| self.failure_of(chain, slot).is_some()).collect(),
            lost: layout.slots.iter().map(|slot| slot.id).filter(|slot| self.lost.contains_key(slot)).collect(),
        })
    }
}

impl Leader {
    pub(super) fn count_waiting_jobs(&mut self, state: &ClusterState, now_ms: i64) {
        let is_due = |job: &&Job| job.waits_until_ms().is_some_and(|due_ms| now_ms >= due_ms);
        self.waiting_jobs = state.jobs.values().filter(is_due).count();
    }

    /// Slots for the tasks that wait to be deployed.
    pub(super) fn place_waiting(&self, job: &Job) -> thalweg_common::Result<Vec<Place>> {
        match job.execution() {
            Some(execution) => self.place(&Vec::from_iter(execution.lost_slots().map(|slot| slot.resources)), job),
            None if job.is_queued() => self.check_turn(job).and_then(|()| self.place(&job.shape.slots, job)),
            None => self.place(&job.shape.slots, job),
        }
    }

    /// Deploys the regions that are due.
    pub(super) fn recover_regions(&self, job: &Job, now_ms: i64) -> Option<Change> {
        let overdue_ms = now_ms.saturating_sub(job.waits_until_ms().filter(|due_ms| now_ms >= *due_ms)?);
        let holds_others_up = self.waiting_jobs > 1 && overdue_ms >= LONGEST_HOLD_MS;
        self.place_waiting(job).ok().map(Change::DeployRegions).or(holds_others_up.then_some(Change::GiveWay))
    }
}
