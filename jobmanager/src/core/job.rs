//! Everything that is decided about one job.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thalweg_common::settings::keys;
use thalweg_common::{
    CheckpointId, Epoch, Error, JobId, LayoutVersion, NodeId, Result, Settings, SlotId, TaskManagerId,
};
use thalweg_plan::{JobPlan, Layout, Shape, Slot};
use thalweg_snapshot::SplitState;

use super::{
    Change, Command, Draft, Event, Place, Program, Recovery, Rescale, RescaleStep, Retries, Savepoint, SavepointRecord,
    Severity, Timing, Upgrade, Version,
};

const REMEMBERED_ANSWERS: usize = 32;

/// A compiled job whose first snapshot is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub id: JobId,
    pub name: String,
    pub request_id: String,
    pub script: String,
    /// Where the relative paths of the script start.
    #[serde(default)]
    pub working_dir: Option<String>,
    pub plan: Arc<JobPlan>,
    pub settings: Settings,
    pub storage_url: String,
    /// It holds the first splits, so that even the first start is a restore.
    pub first_snapshot: Checkpoint,
    /// How many splits each source has in it.
    pub split_counts: BTreeMap<NodeId, u64>,
    pub shape: Shape,
    /// The snapshot that has the segments which the first snapshot names.
    pub origin_url: Option<String>,
    /// Whether it takes over the history of the job that it replaces.
    pub continues_deployment: bool,
}

/// A completed checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: CheckpointId,
    /// Its metadata, relative to the job's storage.
    pub file: String,
    pub completed_at_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub script: String,
    /// Where the relative paths of the script start.
    #[serde(default)]
    pub working_dir: Option<String>,
    pub plan: Arc<JobPlan>,
    pub storage_url: String,
    /// The snapshot that the job started from, until its segments are copied.
    pub origin_url: Option<String>,
    pub submitted_at_ms: i64,

    /// The settings in force, and the shape that they give the plan.
    pub settings: Settings,
    pub shape: Shape,
    /// The settings asked for. Where they differ from those in force they wait for a restart.
    pub desired: Settings,
    #[serde(default)]
    pub draft: Draft,
    /// Oldest first.
    pub history: VecDeque<Version>,
    pub savepoints: VecDeque<SavepointRecord>,
    #[serde(default)]
    pub events: VecDeque<Event>,
    /// What a rollback returns to, if the last change was one of the SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_upgrade: Option<Box<Program>>,

    pub phase: Phase,
    pub epoch: Epoch,
    /// The epoch that a restore from a backup gave it. No task has run in that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_epoch: Option<Epoch>,
    pub restarts: u64,
    /// Recoveries since the last completed checkpoint.
    pub restarts_in_a_row: u32,
    #[serde(default)]
    pub retries: Retries,
    pub last_error: Option<Error>,

    pub last_barrier: CheckpointId,
    pub latest: Checkpoint,
    /// The retained checkpoints before the latest, oldest first.
    pub earlier: VecDeque<Checkpoint>,
    pub checkpoints_completed: u64,
    pub checkpoints_failed: u64,
    pub last_checkpoint_failure: Option<String>,

    pub split_counts: BTreeMap<NodeId, u64>,
    pub new_splits: Vec<NewSplits>,

    pub last_layout: LayoutVersion,
    pub slots_issued: u32,
    /// The latest requests by id, so that one that is repeated gets the same answer.
    pub answers: VecDeque<(String, Outcome)>,
}

/// Splits that are discovered and in no completed checkpoint yet. Every trigger carries them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewSplits {
    pub source: NodeId,
    pub splits: Vec<SplitState>,
    /// Only later barriers have carried them.
    pub after_barrier: CheckpointId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// For slots, or for a back-off to pass.
    Waiting {
        not_before_ms: i64,
    },
    Deployed(Box<Execution>),
    Ended {
        ending: Ending,
        at_ms: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Finished,
    Stopped,
    Canceled,
    Failed,
}

/// One epoch's tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    /// During a rescale this is still the old layout, whose slots are held until the end.
    pub layout: Layout,
    pub started: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<Recovery>,
    pub rescale: Option<Rescale>,
    pub savepoint: Option<Savepoint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Box<Upgrade>>,
    /// The latest checkpoint is the final one, and its commits are awaited.
    pub finishing: bool,
}

/// What became of a client's request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Started,
    /// Without a timing if it took effect through a recovery.
    Updated {
        keys: Vec<String>,
        timing: Option<Timing>,
    },
    Saved {
        url: Option<String>,
    },
    Failed(String),
}

impl Job {
    pub(super) fn new(submission: Submission, predecessor: Option<Self>) -> Self {
        let now_ms = submission.first_snapshot.completed_at_ms;
        let cause = if predecessor.is_some() { "start" } else { "submit" };
        let (history, savepoints, events, draft) =
            predecessor.map(|job| (job.history, job.savepoints, job.events, job.draft)).unwrap_or_default();
        let mut job = Self {
            id: submission.id,
            name: submission.name,
            script: submission.script,
            working_dir: submission.working_dir,
            plan: submission.plan,
            storage_url: submission.storage_url,
            origin_url: submission.origin_url,
            submitted_at_ms: now_ms,
            desired: submission.settings.clone(),
            settings: submission.settings,
            shape: submission.shape,
            history,
            savepoints,
            events,
            draft,
            before_upgrade: None,
            phase: Phase::Waiting { not_before_ms: i64::MIN },
            epoch: Epoch(0),
            restored_epoch: None,
            restarts: 0,
            restarts_in_a_row: 0,
            retries: Retries::default(),
            last_error: None,
            last_barrier: submission.first_snapshot.id,
            latest: submission.first_snapshot,
            earlier: VecDeque::new(),
            checkpoints_completed: 0,
            checkpoints_failed: 0,
            last_checkpoint_failure: None,
            split_counts: submission.split_counts,
            new_splits: Vec::new(),
            last_layout: LayoutVersion(0),
            slots_issued: 0,
            answers: VecDeque::new(),
        };
        job.record_version(cause.to_owned(), None, now_ms);
        job.record_event(Severity::Info, &format!("{cause}: created as job {}", job.id), now_ms);
        job.answer(submission.request_id, Outcome::Started);
        job
    }

    pub fn outcome(&self, request_id: &str) -> Option<&Outcome> {
        self.answers.iter().find(|(id, _)| id == request_id).map(|(_, outcome)| outcome)
    }

    /// Whether this request is under way or has had its answer.
    pub fn knows_request(&self, request_id: &str) -> bool {
        let under_way = self.execution().is_some_and(|Execution { rescale, savepoint, upgrade, .. }| {
            rescale.as_ref().is_some_and(|it| it.update.request_id == request_id)
                || savepoint.as_ref().is_some_and(|it| it.request_id == request_id)
                || upgrade.as_ref().is_some_and(|it| it.replacement.request_id == request_id)
        });
        under_way || self.outcome(request_id).is_some()
    }

    pub(super) fn answer(&mut self, request_id: String, outcome: Outcome) {
        self.answers.push_front((request_id, outcome));
        self.answers.truncate(REMEMBERED_ANSWERS);
    }

    /// The job's execution, if it is RUNNING and neither being updated nor saved.
    pub fn check_undisturbed(&self) -> Result<&Execution> {
        let refusal = match self.execution() {
            Some(Execution { rescale: Some(_), .. }) => "is being updated; try again when that is done",
            Some(Execution { upgrade: Some(_), .. }) => "is being upgraded; try again when that is done",
            Some(Execution { savepoint: Some(_), .. }) => "is taking a savepoint; try again when that is done",
            Some(execution @ Execution { started: true, recovery: None, finishing: false, .. }) => {
                return Ok(execution);
            }
            _ => "is not RUNNING",
        };
        Err(Error::user(format!("'{}' {refusal}", self.name)))
    }

    /// The checkpoints that a job can start from, oldest first.
    pub fn retained(&self) -> impl Iterator<Item = &Checkpoint> {
        self.earlier.iter().chain([&self.latest])
    }

    /// The retained checkpoints, and any that is being copied to a savepoint.
    pub fn kept(&self) -> impl Iterator<Item = &Checkpoint> {
        self.retained().chain(self.execution().and_then(|execution| execution.savepoint.as_ref()?.checkpoint.as_ref()))
    }

    pub fn url_of(&self, checkpoint: &Checkpoint) -> String {
        format!("{}/{}", self.storage_url, checkpoint.file)
    }

    /// The command that makes a change to this job, unless it has recovered meanwhile.
    pub fn command(&self, change: Change, now_ms: i64) -> Command {
        Command::Change { job: self.id.clone(), epoch: self.epoch, now_ms, change }
    }

    /// The default parallelism; under a resource plan, the greatest.
    pub fn parallelism(&self) -> u32 {
        let widest = self.shape.chains.values().map(|span| span.parallelism).max();
        widest.filter(|_| self.has_resource_plan()).unwrap_or(self.settings.get(&keys::PARALLELISM))
    }

    /// Whether it waits for slots for the first time since it was submitted or started.
    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Waiting { .. }) && self.restarts_in_a_row == 0
    }

    pub fn has_resource_plan(&self) -> bool {
        self.settings.text(&keys::RESOURCE_PLAN).is_some()
    }

    pub fn ended_at_ms(&self) -> Option<i64> {
        match self.phase {
            Phase::Ended { at_ms, .. } => Some(at_ms),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended_at_ms().is_some()
    }

    /// When the tasks that wait to be deployed are due: all of the job's, or some regions'.
    pub fn waits_until_ms(&self) -> Option<i64> {
        match &self.phase {
            Phase::Waiting { not_before_ms } => Some(*not_before_ms),
            Phase::Deployed(execution) => execution.waits_until_ms(),
            Phase::Ended { .. } => None,
        }
    }

    pub fn execution(&self) -> Option<&Execution> {
        match &self.phase {
            Phase::Deployed(execution) => Some(execution),
            _ => None,
        }
    }

    pub(super) fn execution_mut(&mut self) -> Result<&mut Execution> {
        match &mut self.phase {
            Phase::Deployed(execution) => Ok(execution),
            _ => Err(Error::fenced("the job's tasks have been released")),
        }
    }

    /// Every slot that the job holds, reserved and retired ones included.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.execution().into_iter().flat_map(|execution| {
            let reserved = execution.rescale.iter().flat_map(|rescale| &rescale.target.slots);
            let held = execution.layout.slots.iter().filter(|slot| !execution.has_lost(slot));
            held.chain(reserved.filter(|slot| !execution.layout.slots.contains(slot)))
                .chain(execution.slots_for_upgrade())
        })
    }

    pub fn taskmanagers(&self) -> BTreeSet<TaskManagerId> {
        self.slots().map(|slot| slot.taskmanager.clone()).collect()
    }

    pub(super) fn issue_slots(&mut self, places: Vec<Place>) -> Vec<Slot> {
        let slot = |Place { taskmanager, address, resources }| Slot {
            id: self.issue_slot_id(),
            taskmanager,
            address,
            resources,
        };
        places.into_iter().map(slot).collect()
    }

    pub(super) fn issue_slot_id(&mut self) -> SlotId {
        self.slots_issued += 1;
        SlotId(self.slots_issued)
    }

    pub(super) fn next_layout_version(&mut self) -> LayoutVersion {
        self.last_layout.0 += 1;
        self.last_layout
    }

    pub(super) fn next_barrier(&mut self) -> CheckpointId {
        self.last_barrier.0 += 1;
        self.last_barrier
    }
}

impl Execution {
    pub(super) fn starting(layout: Layout) -> Self {
        Self { layout, started: false, recovery: None, rescale: None, savepoint: None, upgrade: None, finishing: false }
    }

    /// The layout that the tasks run under, or are last known to.
    pub fn active_layout(&self) -> &Layout {
        match &self.rescale {
            Some(Rescale { target, step: RescaleStep::Cut, .. }) => target,
            _ => &self.layout,
        }
    }

    pub fn rescale_step(&self) -> Option<RescaleStep> {
        self.rescale.as_ref().map(|rescale| rescale.step)
    }
}
