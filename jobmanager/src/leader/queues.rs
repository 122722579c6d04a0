//! Queues, their quotas and priorities: whose turn it is for slots, and how many the cluster should have.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use thalweg_common::settings::keys;
use thalweg_common::suggest::did_you_mean;
use thalweg_common::{Error, JobId, Refusal, Result, Settings, TaskManagerId};
use thalweg_proto::Queue;

use super::Leader;
use crate::core::{ClusterState, Job, Phase};

const DEFAULT_QUEUE: &str = "default";

/// How slots are had and shared.
#[derive(Clone, Default)]
pub struct Capacity {
    /// The default queue exists without being named, and then has no limit.
    pub quotas: BTreeMap<String, u32>,
    /// Something watches [`Leader::wanted_slots`], and starts TaskManagers.
    pub is_elastic: bool,
}

/// A job with a priority that waits for its first slots.
pub struct Waiter {
    name: String,
    queue: String,
    priority: u32,
    slots: u32,
    /// More slots may not be what it lacks.
    is_particular: bool,
}

pub fn queue_of(settings: &Settings) -> &str {
    settings.text(&keys::QUEUE).unwrap_or(DEFAULT_QUEUE)
}

/// The slots that count against a job's queue. It keeps them through a recovery, and a move does not count twice.
pub fn claim(job: &Job) -> u32 {
    let slots = match &job.phase {
        Phase::Waiting { .. } if !job.is_queued() => job.shape.slots.len(),
        Phase::Waiting { .. } | Phase::Ended { .. } => 0,
        Phase::Deployed(execution) => {
            let rescaled = execution.rescale.iter().map(|rescale| &rescale.target);
            let layouts = rescaled.chain(execution.upgrade.iter().map(|upgrade| &upgrade.target));
            layouts.map(|layout| layout.slots.len()).fold(execution.layout.slots.len(), usize::max)
        }
    };
    slots as u32
}

fn shortage(text: String) -> Error {
    Error::user(text).because(Refusal::Exhausted)
}

impl Capacity {
    fn names(&self) -> impl Iterator<Item = &str> {
        let unnamed = (!self.quotas.contains_key(DEFAULT_QUEUE)).then_some(DEFAULT_QUEUE);
        unnamed.into_iter().chain(self.quotas.keys().map(String::as_str))
    }

    /// Refuses a job that would wait for ever.
    pub fn check_queue(&self, settings: &Settings, slots: u32) -> Result<()> {
        let queue = queue_of(settings);
        if self.names().all(|name| name != queue) {
            let (all, hint) = (Vec::from_iter(self.names()).join(", "), did_you_mean(queue, self.names()));
            let refusal = format!("there is no queue '{queue}'; scheduler.queues gives {all}{hint}");
            return Err(Error::user(refusal).because(Refusal::Invalid));
        }
        match self.quotas.get(queue) {
            Some(&quota) if slots > quota => {
                Err(shortage(format!("the job needs {slots} slots, and the quota of the queue '{queue}' is {quota}")))
            }
            _ => Ok(()),
        }
    }
}

impl Leader {
    pub fn with_capacity(self, capacity: Capacity) -> Self {
        Self { capacity, ..self }
    }

    /// The order in which jobs pick slots. One that recovers goes first, so that a failure never costs it its place.
    pub fn rank(job: &Job) -> (bool, Reverse<u32>, i64) {
        (job.is_queued(), Reverse(job.settings.get(&keys::PRIORITY)), job.submitted_at_ms)
    }

    pub(super) fn note_waiters(&mut self, state: &ClusterState, now_ms: i64) {
        self.wishes.retain(|_, (_, until_ms)| now_ms < *until_ms);
        let waiter = |job: &Job| Waiter {
            name: job.name.clone(),
            queue: queue_of(&job.settings).to_owned(),
            priority: job.settings.get(&keys::PRIORITY),
            slots: job.shape.slots.len() as u32,
            is_particular: !job.plan.needs.is_empty() || job.has_resource_plan(),
        };
        let queued = state.jobs.values().filter(|job| job.is_queued());
        self.waiters = queued.filter(|job| job.settings.get(&keys::PRIORITY) > 0).map(waiter).collect();
    }

    /// The most slots that a job may hold under these settings.
    pub(super) fn allowance(&self, job: &Job, settings: &Settings) -> u32 {
        let queue = queue_of(settings);
        let own = if queue == queue_of(&job.settings) { claim(job) } else { 0 };
        self.left_in(queue).saturating_add(own)
    }

    fn left_in(&self, queue: &str) -> u32 {
        self.capacity.quotas.get(queue).map_or(u32::MAX, |quota| quota.saturating_sub(self.ledger.used_by(queue)))
    }

    pub fn check_quota(&self, job: &Job, settings: &Settings, slots: u32) -> Result<()> {
        if slots <= self.allowance(job, settings) {
            return Ok(());
        }
        let queue = queue_of(settings);
        let (used, quota) = (self.ledger.used_by(queue), self.capacity.quotas[queue]);
        Err(shortage(format!("the queue '{queue}' uses {used} of its {quota} slots, and the job needs {slots} in all")))
    }

    /// Whether a job that waits for its first slots may have them. Small jobs must not starve a more urgent one.
    pub(super) fn check_turn(&self, job: &Job) -> Result<()> {
        self.check_quota(job, &job.settings, job.shape.slots.len() as u32)?;
        let goes_first = |other: &&Waiter| {
            if other.slots > self.left_in(&other.queue) {
                return other.queue == queue_of(&job.settings) && other.slots <= self.capacity.quotas[&other.queue];
            }
            let all_slots = || self.workers.values().filter(|it| it.takes_work()).map(|it| it.slots).sum::<u32>();
            !other.is_particular && other.slots <= all_slots()
        };
        let priority = job.settings.get(&keys::PRIORITY);
        match self.waiters.iter().filter(|other| other.priority > priority).find(goes_first) {
            Some(Waiter { name, priority, .. }) => {
                Err(shortage(format!("'{name}', of priority {priority}, goes first")))
            }
            None => Ok(()),
        }
    }

    pub fn describe_queues(&self, state: &ClusterState) -> Vec<Queue> {
        let describe = |name: &str| Queue {
            name: name.to_owned(),
            quota: self.capacity.quotas.get(name).copied(),
            used_slots: self.ledger.used_by(name),
            waiting_jobs: state.jobs.values().filter(|it| it.is_queued() && queue_of(&it.settings) == name).count()
                as u32,
        };
        self.capacity.names().map(describe).collect()
    }

    /// Notes that a job would hold this many slots if there were more.
    pub fn wish(&mut self, job: &JobId, slots: u32, until_ms: i64) {
        self.wishes.insert(job.clone(), (slots, until_ms));
    }

    /// The slots that all jobs hold, wait for or wish for.
    pub fn wanted_slots(&self, state: &ClusterState) -> u32 {
        let wanted = |job: &Job| match job.is_queued() {
            true => Some(job.shape.slots.len() as u32).filter(|slots| *slots <= self.allowance(job, &job.settings)),
            false => Some(claim(job).max(self.wishes.get(&job.id).map_or(0, |(slots, _)| *slots))),
        };
        state.jobs.values().filter(|job| !job.has_ended()).filter_map(wanted).sum()
    }

    /// Gives a TaskManager no more work if it has none, and returns whether that is so.
    pub fn retire_if_idle(&mut self, state: &ClusterState, id: &TaskManagerId) -> bool {
        self.ledger.jobs_on(id).next().is_none() && self.set_draining(state, &id.0, true).is_ok()
    }
}
