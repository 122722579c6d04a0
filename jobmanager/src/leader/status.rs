//! Deployments and TaskManagers as clients see them.

use thalweg_common::TaskManagerId;
use thalweg_common::resources::CORE;
use thalweg_plan::{Node, OperatorKind};
use thalweg_proto::{Checkpoints, Counters, Deployment, DeploymentState, Operator, TaskManager};

use super::Leader;
use super::coordinator::Coordinator;
use super::ledger::Room;
use crate::core::{Ending, Job, Phase, RescaleStep, UpgradeStep};

const MAX_LISTED_SPLITS: usize = 2048;

impl Leader {
    pub fn describe_job(&self, job: &Job) -> Deployment {
        let (state, detail) = self.state_of(job);
        let coordinator = self.coordinators.get(&job.id);
        let operators = job.plan.nodes.iter().map(|node| describe_operator(job, node, coordinator));
        let unsettled = coordinator.and_then(|coordinator| coordinator.commits.detail());
        let detail = [Some(detail).filter(|text| !text.is_empty()), unsettled]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ");
        let slots =
            job.execution().iter().flat_map(|execution| &execution.active_layout().slots).cloned().collect::<Vec<_>>();
        Deployment {
            name: job.name.clone(),
            job_id: job.id.to_string(),
            state: state.into(),
            detail,
            parallelism: job.parallelism(),
            restarts: job.restarts,
            checkpoints: Some(Checkpoints {
                completed: job.checkpoints_completed,
                failed: job.checkpoints_failed,
                latest: job.url_of(&job.latest),
                last_duration_ms: coordinator.and_then(|coordinator| coordinator.checkpoints.last_duration_ms),
                last_failure: job.last_checkpoint_failure.clone(),
            }),
            error: (coordinator.filter(|_| !job.has_ended()).and_then(|coordinator| coordinator.discovery.failure()))
                .or(job.last_error.as_ref().map(ToString::to_string)),
            settings: job.settings.to_map(),
            pending_restart: job.settings.changes_in(&job.desired),
            needs_snapshot: job.origin_url.clone(),
            autoscaler: coordinator.and_then(|coordinator| coordinator.autoscaler.last_decision.clone()),
            operators: operators.collect(),
            slots: slots.into_iter().map(|slot| slot.taskmanager.0).collect(),
            submitted_at_ms: job.submitted_at_ms,
            ended_at_ms: job.ended_at_ms(),
        }
    }

    pub fn describe_taskmanagers(&self) -> Vec<TaskManager> {
        let describe = |(id, room): (&TaskManagerId, Room)| {
            let worker = &self.workers[id];
            TaskManager {
                id: id.to_string(),
                address: worker.address.clone(),
                slots: worker.slots,
                free_slots: room.free_slots(),
                draining: !worker.takes_work(),
                cpu: worker.capacity.cpu_micros as f64 / CORE as f64,
                free_cpu: room.free.cpu_micros as f64 / CORE as f64,
                memory_bytes: worker.capacity.memory_bytes,
                free_memory_bytes: room.free.memory_bytes,
                offers: worker.offers.iter().cloned().collect(),
                functions_json: worker.functions_json.clone(),
            }
        };
        self.ledger.rooms().map(describe).collect()
    }

    fn state_of(&self, job: &Job) -> (DeploymentState, String) {
        let or_restarting =
            |first_time| if job.restarts_in_a_row > 0 { DeploymentState::Restarting } else { first_time };
        let (state, detail) = match &job.phase {
            Phase::Waiting { .. } => match self.place_waiting(job) {
                Err(shortage) => return (or_restarting(DeploymentState::Pending), shortage.to_string()),
                Ok(_) => (or_restarting(DeploymentState::Created), "waiting to be deployed"),
            },
            Phase::Deployed(execution) if let Some(upgrade) = &execution.upgrade => match upgrade.step {
                UpgradeStep::Staged => (DeploymentState::Updating, "building the tasks of the new SQL"),
                UpgradeStep::OnTrial(_) if execution.started => (DeploymentState::Updating, "trying the new SQL"),
                _ => (DeploymentState::Updating, "switching to the new SQL"),
            },
            Phase::Deployed(execution) if !execution.started => {
                (or_restarting(DeploymentState::Created), "starting tasks")
            }
            Phase::Deployed(execution) if let Some(recovery) = &execution.recovery => {
                let (some, all) = (recovery.subtasks.len(), execution.layout.tasks().count());
                let shortage =
                    self.place_waiting(job).err().map(|shortage| format!("; {shortage}")).unwrap_or_default();
                return (DeploymentState::Restarting, format!("recovering {some} of {all} tasks{shortage}"));
            }
            Phase::Deployed(execution) => match execution.rescale_step() {
                Some(RescaleStep::Reserved) => (DeploymentState::Updating, "warming standby tasks"),
                Some(RescaleStep::Decided(_)) => (DeploymentState::Updating, "cutting over"),
                Some(RescaleStep::Cut) => (DeploymentState::Updating, "taking a checkpoint"),
                None if execution.savepoint.is_some() => (DeploymentState::Running, "taking a savepoint"),
                None if execution.finishing => (DeploymentState::Running, "committing the last output"),
                None => (DeploymentState::Running, ""),
            },
            Phase::Ended { ending: Ending::Finished, .. } => (DeploymentState::Finished, ""),
            Phase::Ended { ending: Ending::Stopped, .. } => (DeploymentState::Stopped, ""),
            Phase::Ended { ending: Ending::Canceled, .. } => (DeploymentState::Canceled, ""),
            Phase::Ended { ending: Ending::Failed, .. } => (DeploymentState::Failed, ""),
        };
        (state, detail.to_owned())
    }
}

fn describe_operator(job: &Job, node: &Node, coordinator: Option<&Coordinator>) -> Operator {
    let mut operator = Operator {
        name: node.name.clone(),
        parallelism: job.shape.parallelism(&job.plan, node.id),
        counters: Some(Counters::default()),
        ..Operator::default()
    };
    let Some(coordinator) = coordinator else { return operator };
    let Counters { acknowledgements, notices, .. } = coordinator.counters(job.plan.chain_of(node.id));
    operator.counters = Some(Counters { acknowledgements, notices, ..coordinator.counters(node.id) });
    operator.bad_row_sample = coordinator.bad_row_sample(node.id);

    let Some(layout) = job.execution().map(|execution| execution.active_layout()) else { return operator };
    operator.state = node.kind.is_keyed().then(|| coordinator.state_size(node.id, layout));
    if matches!(node.kind, OperatorKind::Source(_)) {
        let tasks = || coordinator.subtask_reports(node.id, layout);
        operator.lag_rows = Some(tasks().map(|task| task.backlog_rows).sum());
        let mut splits: Vec<_> = tasks().flat_map(|task| &task.splits).collect();
        splits.sort_by_key(|split| (split.idle, split.watermark_ms, std::cmp::Reverse(split.lag_rows)));
        operator.splits = splits.into_iter().take(MAX_LISTED_SPLITS).cloned().collect();
    }
    operator
}
