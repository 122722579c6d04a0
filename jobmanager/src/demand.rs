//! What whoever starts and stops an elastic cluster's TaskManagers needs of its JobManager.

use thalweg_common::TaskManagerId;
use thalweg_proto::{DeploymentState, TaskManager};

use crate::JobManager;
use crate::driver::View;

/// A cluster's need of slots, and what it has.
pub struct Demand {
    /// Those that jobs hold or wait for.
    pub slots: u32,
    /// Those that are registered.
    pub taskmanagers: Vec<TaskManager>,
    /// The state of each deployment, with its last error.
    pub jobs: Vec<(DeploymentState, Option<String>)>,
}

impl JobManager {
    /// `None` while it does not lead.
    pub async fn demand(&self) -> Option<Demand> {
        let look = |View { leader, state, .. }: View| {
            let jobs = state.jobs.values().map(|job| leader.describe_job(job)).map(|job| (job.state(), job.error));
            let (slots, taskmanagers) = (leader.wanted_slots(state), leader.describe_taskmanagers());
            Ok(Demand { slots, taskmanagers, jobs: jobs.collect() })
        };
        self.leadership.handle().await.ok()?.ask(look).await.ok()
    }

    /// Gives a TaskManager no more work if it has none. Returns whether it can be stopped.
    pub async fn retire_if_idle(&self, taskmanager: &str) -> bool {
        let (id, Ok(leader)) = (TaskManagerId(taskmanager.to_owned()), self.leadership.handle().await) else {
            return false;
        };
        leader.ask(move |view| Ok(view.leader.retire_if_idle(view.state, &id))).await.unwrap_or(false)
    }
}
