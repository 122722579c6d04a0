//! Each job's recent figures, for charts. They are lost with the leadership; Prometheus is for keeping them.

use thalweg_proto::{Deployment, Sample};

use super::Leader;
use crate::core::{ClusterState, Job};

const INTERVAL_MS: i64 = 2000;
const KEPT_MS: i64 = 15 * 60_000;

impl Leader {
    pub fn sample_jobs(&mut self, state: &ClusterState, now_ms: i64) {
        for job in state.jobs.values() {
            let Some(coordinator) = self.coordinators.get_mut(&job.id) else { continue };
            coordinator.series.pop_front_if(|oldest| now_ms - oldest.at_ms > KEPT_MS);
            // A task that has just started has no rate yet.
            let is_measured = coordinator.reports().any(|task| task.age_us >= 500_000);
            if is_measured && coordinator.series.back().is_none_or(|last| now_ms - last.at_ms >= INTERVAL_MS) {
                let sample = sample(&self.describe_job(job), now_ms);
                self.coordinators.entry(job.id.clone()).and_modify(|it| it.series.push_back(sample));
            }
        }
    }

    pub fn series(&self, job: &Job) -> Vec<Sample> {
        self.coordinators.get(&job.id).into_iter().flat_map(|it| &it.series).copied().collect()
    }
}

fn sample(job: &Deployment, at_ms: i64) -> Sample {
    let watermark_ms = job.operators.iter().filter(|it| it.is_sink).filter_map(|it| it.watermark_ms).min();
    Sample {
        at_ms,
        rows_per_second: job.rows_per_second(),
        event_time_lag_ms: watermark_ms.map(|watermark_ms| at_ms - watermark_ms),
        checkpoint_ms: job.checkpoints.as_ref().and_then(|checkpoints| checkpoints.last_duration_ms),
        state_bytes: job.operators.iter().filter_map(|it| it.state).map(|it| it.memory_bytes + it.stored_bytes).sum(),
    }
}
