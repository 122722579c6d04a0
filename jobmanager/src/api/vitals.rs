//! A JobManager's health and metrics. Only the leader reports on jobs, so that no sum counts one twice.

use std::sync::Arc;

use serde_json::{Value, json};
use thalweg_common::Error;
use thalweg_proto::{Deployment, DeploymentState, cluster_server};
use thalweg_web::{Metrics, Vitals};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::core::Timing;
use crate::driver::{Leadership, View};

pub struct JobManagerVitals(pub Arc<Leadership>);

/// Has gRPC's health service say where the public API is served, for load balancers.
pub async fn report_health(leadership: Arc<Leadership>, reporter: HealthReporter) -> Error {
    let mut leader = leadership.watch();
    loop {
        let status = if leader.borrow().is_some() { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status(cluster_server::SERVICE_NAME, status).await;
        if leader.changed().await.is_err() {
            return Error::fenced("the JobManager has stopped");
        }
    }
}

#[tonic::async_trait]
impl Vitals for JobManagerVitals {
    /// One without a leader is alive: restarting it would not bring a quorum back.
    async fn is_alive(&self) -> bool {
        let leader = self.0.watch().borrow().clone();
        if let Some(leader) = leader {
            // The end of its term is an answer too.
            drop(leader.ask(|_| Ok(())).await);
        }
        self.0.member.is_running().await
    }

    fn readiness(&self) -> Result<String, String> {
        let member = &self.0.member;
        match member.leader_address() {
            Some(_) if self.0.watch().borrow().is_some() => {
                let jobs = member.read(|state| state.jobs.values().filter(|job| !job.has_ended()).count());
                Ok(format!("leading; {jobs} jobs"))
            }
            Some(leader) if leader != member.address() => Ok(format!("following {leader}")),
            _ => Err(member.refusal().message().to_owned()),
        }
    }

    fn facts(&self) -> Value {
        json!({ "address": self.0.member.address(), "leader": self.0.member.leader_address() })
    }

    async fn measure(&self, metrics: &mut Metrics) {
        let leader = self.0.watch().borrow().clone();
        metrics.gauge("raft_is_leader", "Whether this JobManager leads", &[], leader.is_some());
        metrics.gauge("raft_has_leader", "Whether it knows of a leader", &[], self.0.member.leader_address().is_some());
        if let Some([term, logged, applied]) = self.0.member.progress() {
            metrics.gauge("raft_term", "Its Raft term", &[], term as f64);
            metrics.gauge("raft_log_index", "The last entry in its log", &[], logged as f64);
            metrics.gauge("raft_applied_index", "The last entry that it has applied", &[], applied as f64);
        }
        let Some(leader) = leader else { return };
        let look = |View { leader, state, .. }: View| {
            let timing = |job: &crate::core::Job| job.history.iter().rev().find_map(|version| version.timing);
            let jobs: Vec<_> = state.jobs.values().map(|job| (leader.describe_job(job), timing(job))).collect();
            Ok((jobs, leader.describe_taskmanagers(), leader.describe_queues(state)))
        };
        let Ok((jobs, taskmanagers, queues)) = leader.ask(look).await else { return };
        for member in self.0.member.describe_members() {
            let is_up = member.role() != thalweg_proto::job_manager::Role::Missing;
            metrics.gauge("raft_member_up", "Whether it answers the leader", &[("address", &member.address)], is_up);
        }
        metrics.gauge("taskmanagers", "TaskManagers that are registered", &[], taskmanagers.len() as f64);
        metrics.gauge("slots", "Their slots", &[], taskmanagers.iter().map(|it| it.slots).sum::<u32>());
        metrics.gauge(
            "free_slots",
            "Those that are free",
            &[],
            taskmanagers.iter().map(|it| it.free_slots).sum::<u32>(),
        );
        for queue in queues {
            let of = [("queue", &*queue.name)];
            metrics.gauge("queue_used_slots", "Slots that its jobs hold", &of, queue.used_slots);
            metrics.gauge("queue_waiting_jobs", "Jobs that wait in it", &of, queue.waiting_jobs);
            queue.quota.into_iter().for_each(|quota| metrics.gauge("queue_quota_slots", "Its limit", &of, quota));
        }
        jobs.iter().for_each(|(job, timing)| measure_job(metrics, job, *timing));
    }
}

fn measure_job(metrics: &mut Metrics, job: &Deployment, last_update: Option<Timing>) {
    let (of, checkpoints) = ([("deployment", &*job.name)], job.checkpoints.clone().unwrap_or_default());
    metrics.gauge("job_state", "1 for its state", &[of[0], ("state", job.state().as_str_name())], 1);
    let runs = matches!(job.state(), DeploymentState::Running | DeploymentState::Updating);
    metrics.gauge("job_running", "Whether it is RUNNING or UPDATING", &of, runs);
    metrics.counter("job_restarts_total", "Recoveries from a checkpoint", &of, job.restarts as f64);
    if job.state().has_ended() {
        return;
    }
    metrics.gauge("job_parallelism", "Its default parallelism", &of, job.parallelism);
    metrics.counter("checkpoints_completed_total", "Checkpoints completed", &of, checkpoints.completed as f64);
    metrics.counter("checkpoints_failed_total", "Checkpoints failed", &of, checkpoints.failed as f64);
    for (name, help, millis) in [
        ("checkpoint_duration_seconds", "How long the last one took", checkpoints.last_duration_ms.map(|it| it as f64)),
        ("checkpoint_time_seconds", "When the last one completed", checkpoints.latest_at_ms.map(|it| it as f64)),
        ("update_pause_seconds", "The pause of the last update", last_update.map(|it| it.pause_us as f64 / 1e3)),
    ] {
        millis.into_iter().for_each(|millis| metrics.gauge(name, help, &of, millis / 1e3));
    }
    for operator in &job.operators {
        let (id, counters) = (operator.id.to_string(), operator.counters.unwrap_or_default());
        let of = [of[0], ("operator", &*operator.name), ("id", &*id)];
        metrics.counter("operator_records_total", "Rows emitted, or by a sink written", &of, counters.rows as f64);
        metrics.counter("operator_late_records_total", "Rows dropped as late", &of, counters.late_rows as f64);
        metrics.counter("operator_bad_records_total", "Rows that could not be read", &of, counters.bad_rows as f64);
        metrics.gauge("operator_busy_ratio", "Its worst subtask's share of time at work", &of, operator.busy);
        metrics.gauge("operator_backpressured_ratio", "The same for waiting on others", &of, operator.backpressured);
        if let Some(rows) = operator.lag_rows {
            metrics.gauge("operator_lag_records", "Rows that a source has yet to read", &of, rows as f64);
        }
        if let Some(watermark_ms) = operator.watermark_ms {
            metrics.gauge("operator_watermark_seconds", "Event time, since 1970", &of, watermark_ms as f64 / 1e3);
        }
        metrics.state("operator", &of, operator.state);
    }
}
