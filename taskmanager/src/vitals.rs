//! A TaskManager's health and metrics.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use thalweg_common::NodeId;
use thalweg_web::{Metrics, Vitals};

use crate::Worker;
use crate::jobs::Jobs;

pub struct TaskManagerVitals {
    pub worker: Arc<Worker>,
    pub jobs: Arc<Jobs>,
    pub slots: u32,
}

#[tonic::async_trait]
impl Vitals for TaskManagerVitals {
    async fn is_alive(&self) -> bool {
        Instant::now() < self.worker.presence.lock().due
    }

    fn readiness(&self) -> Result<String, String> {
        let tasks = self.jobs.tasks().len();
        let presence = self.worker.presence.lock();
        match &presence.leader {
            Err(cause) => Err(format!("not registered with a leader ({cause}); {tasks} tasks")),
            Ok(_) if presence.is_draining => Err(format!("draining; {tasks} tasks")),
            Ok(leader) => Ok(format!("registered with {leader}; {tasks} tasks")),
        }
    }

    fn facts(&self) -> Value {
        json!({ "id": self.worker.id, "leader": self.worker.presence.lock().leader.as_ref().ok() })
    }

    async fn measure(&self, metrics: &mut Metrics) {
        let tasks = self.jobs.tasks();
        let jobs: BTreeSet<_> = tasks.iter().map(|(attempt, _)| &attempt.job).collect();
        metrics.gauge("taskmanager_offered_slots", "Slots that it offers", &[], self.slots);
        metrics.gauge("taskmanager_jobs", "Jobs with a task here", &[], jobs.len() as f64);
        for (attempt, task) in &tasks {
            let (slot, name) = (task.slot.to_string(), |id: u32| &*attempt.plan.node(NodeId(id)).name);
            for (&operator, counters) in &task.counters {
                let id = operator.to_string();
                let of = [("deployment", &*attempt.name), ("operator", name(operator)), ("id", &id), ("slot", &slot)];
                metrics.counter("task_records_total", "Rows emitted, or by a sink written", &of, counters.rows as f64);
                metrics.counter("task_late_records_total", "Rows dropped as late", &of, counters.late_rows as f64);
                metrics.counter("task_bad_records_total", "Rows that could not be read", &of, counters.bad_rows as f64);
            }
            let id = task.chain.to_string();
            let of = [("deployment", &*attempt.name), ("operator", name(task.chain)), ("id", &id), ("slot", &slot)];
            for (name, help, micros) in [
                ("task_busy_seconds_total", "Time at work", task.age_us.saturating_sub(task.waited_us)),
                ("task_backpressured_seconds_total", "Time waited for tasks downstream", task.backpressured_us),
                ("task_idle_seconds_total", "Time waited for input", task.waited_us - task.backpressured_us),
            ] {
                metrics.counter(name, help, &of, micros as f64 / 1e6);
            }
            metrics.gauge("task_lag_records", "Rows that a source has yet to read", &of, task.backlog_rows as f64);
            if let Some(watermark_ms) = task.watermark_ms {
                metrics.gauge("task_watermark_seconds", "Event time, since 1970", &of, watermark_ms as f64 / 1e3);
            }
            metrics.state("task", &of, task.state);
        }
    }
}
