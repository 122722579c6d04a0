//! What the leader knows beyond the replicated state, and what it concludes from both.
//!
//! Heartbeats, acknowledgements and counters live here and are lost with the leadership. Like the
//! core it is pure: events come in with the time, [`Leader::next_change`] says what to put to Raft,
//! and everything else that must be done is queued as an [`Action`].

mod autoscaler;
mod checkpoint;
mod commits;
mod coordinator;
mod discovery;
mod drain;
mod ledger;
mod orders;
mod placement;
mod queues;
mod rates;
mod recovery;
mod rescale;
mod savepoint;
mod series;
mod status;
#[cfg(test)]
mod tests;
mod update;
mod upgrade;
mod why;
mod workers;

use std::collections::{BTreeMap, BTreeSet};

use thalweg_common::{CheckpointId, Epoch, Error, JobId, NodeId, Result, TaskManagerId};
use thalweg_proto::{Acknowledge, downward};
use thalweg_snapshot::{Snapshot, SplitState};

pub use self::commits::may_leave_output;
use self::coordinator::Coordinator;
use self::ledger::Ledger;
pub use self::queues::Capacity;
use self::queues::Waiter;
use self::workers::Worker;
pub use self::workers::{Heartbeat, SessionId};
use crate::core::{Change, ClusterState, Effect, Job, Phase};

/// I/O that the leader wants done.
#[derive(Debug)]
pub enum Action {
    Send(SessionId, downward::Message),
    Disconnect(SessionId),
    /// Answered by [`Leader::on_snapshot_written`].
    WriteSnapshot {
        job: JobId,
        id: CheckpointId,
        file: String,
        snapshot: Box<Snapshot>,
    },
    /// Answered by [`Leader::on_discovered`].
    Discover {
        job: JobId,
        source: NodeId,
    },
    /// Copy the job's savepoint. Answered by [`Leader::on_savepoint_copied`].
    CopySavepoint(JobId),
    /// Copy what the job needs of the snapshot that it started from, until that succeeds.
    CopyOrigin(JobId),
    /// Commit what the latest checkpoint covers, and remove the rest that ended tasks left. Answered by [`Leader::on_settled`].
    Settle(JobId),
    /// Delete the files that the job no longer needs.
    CleanUp(JobId),
}

pub struct Leader {
    heartbeat: Heartbeat,
    began_ms: i64,
    /// Until then a TaskManager that has not registered may still be running its tasks.
    adopt_until_ms: Option<i64>,
    workers: BTreeMap<TaskManagerId, Worker>,
    sessions: BTreeMap<SessionId, TaskManagerId>,
    ledger: Ledger,
    /// The jobs whose tasks the last leader may not have got to start.
    undelivered: BTreeSet<JobId>,
    /// How many jobs had tasks that were due and not deployed, at the last tick.
    waiting_jobs: usize,
    capacity: Capacity,
    waiters: Vec<Waiter>,
    /// See [`Leader::wish`].
    wishes: BTreeMap<JobId, (u32, i64)>,
    coordinators: BTreeMap<JobId, Coordinator>,
    actions: Vec<Action>,
}

impl Leader {
    pub fn new(heartbeat: Heartbeat, state: &ClusterState, now_ms: i64) -> Self {
        let mut ledger = Ledger::default();
        state.jobs.values().for_each(|job| ledger.book(job));
        Self {
            heartbeat,
            began_ms: now_ms,
            adopt_until_ms: Some(now_ms + heartbeat.timeout_ms),
            workers: BTreeMap::new(),
            sessions: BTreeMap::new(),
            ledger,
            undelivered: BTreeSet::new(),
            waiting_jobs: 0,
            capacity: Capacity::default(),
            waiters: Vec::new(),
            wishes: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            actions: Vec::new(),
        }
    }

    pub fn peek_actions(&self) -> &[Action] {
        &self.actions
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// Lets time pass.
    pub fn on_tick(&mut self, state: &ClusterState, now_ms: i64) {
        self.expire_workers(state, now_ms);
        self.count_waiting_jobs(state, now_ms);
        self.note_waiters(state, now_ms);
        for job in state.jobs.values().filter(|job| job.origin_url.is_some()) {
            if !self
                .coordinate(job, now_ms, |coordinator, _| std::mem::replace(&mut coordinator.is_copying_origin, true))
            {
                self.actions.push(Action::CopyOrigin(job.id.clone()));
            }
        }
        for job in state.jobs.values() {
            self.coordinate(job, now_ms, |coordinator, turn| coordinator.commits.settle_if_due(turn));
        }
        self.coordinators.retain(|id, _| state.jobs.contains_key(id));
    }

    /// The next thing to decide about a job, if anything is due.
    pub fn next_change(&mut self, job: &Job, now_ms: i64) -> Option<Change> {
        match &job.phase {
            Phase::Waiting { not_before_ms } if now_ms >= *not_before_ms => {
                self.place_waiting(job).ok().map(Change::Deploy)
            }
            Phase::Deployed(_) if self.undelivered.remove(&job.id) => Some(Change::Withdraw),
            Phase::Deployed(execution) => {
                let all_present = self.has_all_workers_of(job);
                let change = self.coordinate(job, now_ms, |it, turn| it.next_change(execution, all_present, turn));
                if change.is_some() || !all_present {
                    return change;
                }
                if job.check_undisturbed().is_err() {
                    return self.recover_regions(job, now_ms);
                }
                self.move_off_draining(job, now_ms).or_else(|| self.autoscale(job, now_ms))
            }
            _ => None,
        }
    }

    /// Performs an effect of a change to `job` that has just been applied.
    pub fn on_effect(&mut self, job: &Job, effect: Effect, now_ms: i64) {
        if matches!(effect, Effect::Deploy | Effect::Prepare | Effect::Stage | Effect::Retain(_) | Effect::Release(_)) {
            self.ledger.book(job);
            self.wishes.remove(&job.id);
            self.undelivered.remove(&job.id);
        }
        self.coordinate(job, now_ms, |coordinator, out| coordinator.perform(effect, out));
    }

    pub fn on_acknowledge(&mut self, state: &ClusterState, acknowledge: Acknowledge, now_ms: i64) {
        let job = state.jobs.get(&JobId(acknowledge.job.clone()));
        if let Some(job) = job.filter(|job| job.epoch == Epoch(acknowledge.epoch)) {
            self.coordinate(job, now_ms, |coordinator, out| coordinator.checkpoints.acknowledge(acknowledge, out));
        }
    }

    pub fn on_snapshot_written(&mut self, job: &JobId, id: CheckpointId, outcome: Result<()>) {
        if self.coordinators.get_mut(job).is_some_and(|coordinator| !coordinator.checkpoints.written(id, outcome)) {
            // It may have come after the job's last clean-up, and a restore from a backup would take it for the newest.
            self.actions.push(Action::CleanUp(job.clone()));
        }
    }

    pub fn on_savepoint_copied(&mut self, job: &JobId, request_id: &str, outcome: Result<()>) {
        if let Some(coordinator) = self.coordinators.get_mut(job) {
            coordinator.savepoint_copied(request_id, outcome);
        }
    }

    /// `job` is as it was when the work began.
    pub fn on_settled(&mut self, job: &Job, outcome: Result<()>, now_ms: i64) {
        if let Some(coordinator) = self.coordinators.get_mut(&job.id) {
            coordinator.commits.settled(job, outcome, now_ms);
        }
    }

    /// Whether the leader is committing or removing output that the job's tasks may have left.
    pub fn is_settling(&self, job: &JobId) -> bool {
        self.coordinators.get(job).is_some_and(|coordinator| coordinator.commits.is_settling())
    }

    /// Has the output of a job that is about to be replaced settled at once. Returns whether there is any to settle.
    pub fn hurry_settlement(&mut self, job: &Job, now_ms: i64) -> bool {
        self.coordinate(job, now_ms, |coordinator, turn| {
            coordinator.commits.hurry(now_ms);
            coordinator.commits.settle_if_due(turn);
            coordinator.commits.is_unsettled(job, now_ms)
        })
    }

    /// Why the last try to settle a job's output failed.
    pub fn settlement_failure(&self, job: &JobId) -> Option<Error> {
        self.coordinators.get(job)?.commits.failure().cloned()
    }

    /// `job` is as it was when the look began.
    pub fn on_discovered(&mut self, job: &Job, source: NodeId, splits: Result<Vec<SplitState>>) {
        if let Some(coordinator) = self.coordinators.get_mut(&job.id) {
            coordinator.discovery.found(job.epoch, source, splits);
        }
    }

    fn coordinate<T>(
        &mut self,
        job: &Job,
        now_ms: i64,
        act: impl FnOnce(&mut Coordinator, &mut orders::Turn) -> T,
    ) -> T {
        let coordinator = self.coordinators.entry(job.id.clone()).or_insert_with(|| Coordinator::new(job));
        coordinator.follow_plan(job);
        act(coordinator, &mut orders::Turn { job, now_ms, workers: &self.workers, actions: &mut self.actions })
    }
}
