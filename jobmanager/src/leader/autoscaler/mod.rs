//! The autoscaler. It waits for a job to settle, watches it for a window, and then asks for an ordinary update.

mod policy;

use std::collections::BTreeMap;

use thalweg_common::key_group::MAX_KEY_GROUPS;
use thalweg_common::settings::keys;
use thalweg_common::{NodeId, Settings};

use self::policy::{Observation, Policy};
use super::Leader;
use super::coordinator::Coordinator;
use crate::core::{Change, Job, Update};

#[derive(Default)]
pub struct Autoscaler {
    steady_since_ms: Option<i64>,
    window_start: Option<Sample>,
    pub last_decision: Option<String>,
}

/// Running totals at one moment.
struct Sample {
    at_ms: i64,
    /// For each chain that can be rescaled, its subtasks' summed age and waiting time.
    times_us: BTreeMap<u32, (u64, u64)>,
    rows: u64,
    backlog_rows: u64,
}

impl Autoscaler {
    /// Forgets what it has seen, since the job's tasks have changed.
    pub fn reset(&mut self) {
        (self.steady_since_ms, self.window_start) = (None, None);
    }
}

impl Sample {
    fn take(coordinator: &Coordinator, job: &Job, at_ms: i64) -> Self {
        let mut times_us: BTreeMap<u32, (u64, u64)> = BTreeMap::new();
        for task in coordinator.reports().filter(|task| job.plan.node(NodeId(task.chain)).parallelism.is_none()) {
            let (age, waited) = times_us.entry(task.chain).or_default();
            (*age, *waited) = (*age + task.age_us, *waited + task.waited_us);
        }
        let rows = job.plan.sources().map(|(node, _)| coordinator.counters(node.id).rows).sum();
        let backlog_rows = coordinator.reports().fold(0, |sum: u64, task| sum.saturating_add(task.backlog_rows));
        Self { at_ms, times_us, rows, backlog_rows }
    }

    /// `None` until the tasks have reported again.
    fn since(&self, start: &Self, parallelism: u32, possible: u32) -> Option<Observation> {
        let busy = self.times_us.iter().filter_map(|(chain, (age, waited))| {
            let (age_before, waited_before) = start.times_us.get(chain).filter(|(before, _)| before < age)?;
            Some((1.0 - waited.saturating_sub(*waited_before) as f64 / (age - age_before) as f64).max(0.0))
        });
        let seconds = (self.at_ms - start.at_ms) as f64 / 1000.0;
        Some(Observation {
            parallelism,
            possible,
            busy: busy.reduce(f64::max)?,
            rows_per_s: self.rows.saturating_sub(start.rows) as f64 / seconds,
            backlog_rows: self.backlog_rows as f64,
            backlog_growth_per_s: (self.backlog_rows as f64 - start.backlog_rows as f64) / seconds,
        })
    }
}

impl Leader {
    pub(super) fn autoscale(&mut self, job: &Job, now_ms: i64) -> Option<Change> {
        let settings = &job.settings;
        if !settings.get(&keys::AUTOSCALER) {
            return None;
        }
        let free = if self.capacity.is_elastic { MAX_KEY_GROUPS } else { self.ledger.free_slots() };
        let possible = self.allowance(job, settings).min(job.shape.slots.len() as u32 + free);
        let coordinator = self.coordinators.get_mut(&job.id)?;
        let [stabilization_ms, window_ms] =
            [&keys::AUTOSCALER_STABILIZATION, &keys::AUTOSCALER_WINDOW].map(|key| settings.get(key).as_millis() as i64);
        let steady_since_ms = *coordinator.autoscaler.steady_since_ms.get_or_insert(now_ms);
        let start = coordinator.autoscaler.window_start.as_ref();
        if now_ms < start.map_or(steady_since_ms + stabilization_ms, |start| start.at_ms + window_ms) {
            return None;
        }
        let sample = Sample::take(coordinator, job, now_ms);
        let seen = match start {
            Some(start) => Some(sample.since(start, job.parallelism(), possible)?),
            None => None,
        };
        coordinator.autoscaler.window_start = Some(sample);

        let (parallelism, reason) = Policy::new(settings).decide(seen?);
        coordinator.autoscaler.last_decision = Some(reason.clone());
        if parallelism == job.parallelism() || !settings.get(&keys::AUTOSCALER_ACTS) {
            return None;
        }
        let mut change = Settings::default();
        change.set(keys::PARALLELISM.name, &parallelism.to_string()).ok()?;
        let update = Update {
            request_id: format!("autoscaler-{now_ms}"),
            desired: job.desired.overlaid(&change),
            keys: vec![keys::PARALLELISM.name.to_owned()],
            cause: format!("autoscaler: {reason}"),
        };
        let refusal = match self.plan_update(job, update) {
            Ok(change) => return Some(change),
            Err(refusal) => refusal,
        };
        // On an elastic cluster the slots are there for its next decision.
        self.wish(&job.id, parallelism, now_ms + 2 * window_ms);
        self.coordinators.get_mut(&job.id)?.autoscaler.last_decision = Some(format!("{reason}; refused: {refusal}"));
        None
    }
}
