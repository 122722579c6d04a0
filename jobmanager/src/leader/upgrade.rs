//! The leader's part in an upgrade before its switch: the new tasks are built, and little is left to upload.

use std::collections::BTreeSet;

use thalweg_common::settings::keys;
use thalweg_common::{Epoch, Error, Result, TaskManagerId};
use thalweg_proto::order::Kind;
use thalweg_proto::{Stage, StagedReport};

use super::Leader;
use super::coordinator::Coordinator;
use super::orders::{self, Turn};
use crate::core::{Change, Execution, Job, Replacement, Upgrade};

/// What changes during a checkpoint of this length is quickly uploaded while the sources wait.
const SHORT_CHECKPOINT_MS: u64 = 50;
const MOST_WARM_CHECKPOINTS: u32 = 3;
/// A new plan has this long to fail on its first rows, unless checkpoints come more often.
pub const TRIAL_MS: i64 = 2000;

/// It is lost with the leadership, as are the staged tasks.
pub struct UpgradeProgress {
    began_ms: i64,
    awaited: BTreeSet<TaskManagerId>,
    failure: Option<Error>,
    warm_checkpoints: u32,
}

impl Leader {
    /// Without the slots for it, an upgrade is refused.
    pub fn plan_upgrade(&self, job: &Job, replacement: Replacement) -> Result<Change> {
        let shape = job.check_upgrade(&replacement.program)?;
        if !self.has_all_workers_of(job) {
            return Err(Error::fenced("not all of the job's TaskManagers are connected"));
        }
        let needs = &replacement.program.plan.needs;
        if let Some((id, lack)) = job.taskmanagers().iter().find_map(|id| Some((id, self.lack_of(id, needs)?))) {
            return Err(Error::user(format!(
                "cannot upgrade: the job runs on TaskManager {id}, which does not offer {lack}; \
                 stop the job, and use start --sql"
            )));
        }
        let within_quota = self.check_quota(job, &replacement.program.settings, shape.slots.len() as u32);
        within_quota.map_err(|error| error.at("the job is unchanged"))?;
        let wanted = shape.slots.get(job.shape.slots.len()..).unwrap_or_default();
        let added = self.place_for(wanted, job, needs).map_err(|error| error.at("the job is unchanged"))?;
        Ok(Change::Upgrade { replacement: Box::new(replacement), added })
    }
}

impl Coordinator {
    pub fn stage(&mut self, Upgrade { replacement, target, .. }: &Upgrade, turn: &mut Turn) {
        let awaited = target.tasks().map(|(_, slot)| slot.taskmanager.clone()).collect();
        let program = &replacement.program;
        let job = Some(orders::describe_plan(turn.job, &program.plan, &program.settings, target));
        turn.send_for_epoch(Epoch(turn.job.epoch.0 + 1), &awaited, &Kind::Stage(Stage { job }));
        self.upgrade = Some(UpgradeProgress { began_ms: turn.now_ms, awaited, failure: None, warm_checkpoints: 0 });
    }

    pub fn record_staged(&mut self, job: &Job, from: &TaskManagerId, report: StagedReport) {
        let upgrade = job.execution().and_then(|execution| execution.upgrade.as_ref());
        let is_current = upgrade.is_some_and(|upgrade| upgrade.target.version.0 == report.layout);
        if let Some(progress) = self.upgrade.as_mut().filter(|_| is_current) {
            progress.awaited.retain(|id| id != from || !report.ready);
            progress.failure = progress.failure.take().or(report.failure.map(Error::from));
        }
    }

    pub fn reason_to_drop_upgrade(&self, execution: &Execution, turn: &Turn) -> Option<String> {
        execution.upgrade.as_ref().filter(|upgrade| !upgrade.is_on_trial())?;
        let Some(progress) = &self.upgrade else { return Some("the leader changed; try again".to_owned()) };
        let timeout_ms = turn.job.settings.get(&keys::CHECKPOINT_TIMEOUT).as_millis() as i64;
        let late = progress.awaited.first().filter(|_| turn.now_ms - progress.began_ms >= timeout_ms);
        (progress.failure.as_ref().map(ToString::to_string))
            .or_else(|| execution.slots_for_upgrade().iter().find_map(|slot| self.lost.get(&slot.id).cloned()))
            .or_else(|| late.map(|id| format!("TaskManager {id} did not build the new tasks within {timeout_ms} ms")))
            .or_else(|| (execution.finishing && execution.savepoint.is_none()).then(|| "it has finished".to_owned()))
    }

    /// What follows while the upgrade is staged and no checkpoint is under way.
    pub fn advance_staged(&mut self, turn: &Turn) -> Option<Change> {
        let Some(progress) = self.upgrade.as_mut().filter(|progress| progress.awaited.is_empty()) else {
            return self.checkpoints.begin_if_due(false, turn);
        };
        let was_short = self.checkpoints.last_duration_ms.is_some_and(|ms| ms <= SHORT_CHECKPOINT_MS);
        if progress.warm_checkpoints >= MOST_WARM_CHECKPOINTS || (progress.warm_checkpoints > 0 && was_short) {
            return Some(Change::Suspend);
        }
        let change = self.checkpoints.begin_if_due(true, turn);
        progress.warm_checkpoints += u32::from(change.is_some());
        change
    }
}
