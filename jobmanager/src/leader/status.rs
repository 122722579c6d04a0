//! Deployments and TaskManagers as clients see them.

use thalweg_common::TaskManagerId;
use thalweg_common::resources::CORE;
use thalweg_common::settings::keys;
use thalweg_plan::{Node, OperatorKind};
use thalweg_proto::log_entry::Level;
use thalweg_proto::{Checkpoints, Counters, Deployment, DeploymentState, LogEntry, Operator, TaskManager};

use super::Leader;
use super::coordinator::Coordinator;
use super::ledger::Room;
use super::queues::queue_of;
use super::rates::Load;
use crate::core::{Ending, Event, Job, Phase, RescaleStep, Severity, UpgradeStep};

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
                latest_id: job.latest.id.0,
                latest_at_ms: (job.checkpoints_completed > 0).then_some(job.latest.completed_at_ms),
                under_way: coordinator.is_some_and(|coordinator| coordinator.checkpoints.is_under_way()),
                interval_ms: job.settings.get(&keys::CHECKPOINT_INTERVAL).as_millis() as u64,
                timeout_ms: job.settings.get(&keys::CHECKPOINT_TIMEOUT).as_millis() as u64,
                min_pause_ms: job.settings.get(&keys::CHECKPOINT_MIN_PAUSE).as_millis() as u64,
            }),
            queue: queue_of(&job.settings).to_owned(),
            priority: job.settings.get(&keys::PRIORITY),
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

    /// The job's events and what its tasks have logged, oldest first.
    pub fn describe_log(&self, job: &Job) -> Vec<LogEntry> {
        let entry = |Event { at_ms, severity, text }: &Event| {
            let level = match severity {
                Severity::Info => Level::Info,
                Severity::Warning => Level::Warning,
                Severity::Failure => Level::Failure,
            };
            LogEntry { at_ms: *at_ms, level: level.into(), taskmanager: String::new(), text: text.clone() }
        };
        let logged = self.coordinators.get(&job.id).into_iter().flat_map(|it| it.task_log.iter().cloned());
        let mut entries: Vec<_> = job.events.iter().map(entry).chain(logged).collect();
        entries.sort_by_key(|entry| entry.at_ms);
        entries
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
                version: worker.version.clone(),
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
    let chain = job.plan.chain_of(node.id);
    let mut operator = Operator {
        id: node.id.0,
        inputs: node.inputs().map(|edge| edge.from.0).collect(),
        chain: chain.0,
        is_fixed: node.parallelism.is_some() || job.has_resource_plan(),
        is_sink: matches!(node.kind, OperatorKind::Sink(_) | OperatorKind::Collect),
        name: node.name.clone(),
        parallelism: job.shape.parallelism(&job.plan, node.id),
        counters: Some(Counters::default()),
        ..Operator::default()
    };
    let Some(coordinator) = coordinator else { return operator };
    let Counters { acknowledgements, notices, .. } = coordinator.counters(chain);
    operator.counters = Some(Counters { acknowledgements, notices, ..coordinator.counters(node.id) });
    operator.bad_row_sample = coordinator.bad_row_sample(node.id);

    let Some(layout) = job.execution().map(|execution| execution.active_layout()) else { return operator };
    operator.state = node.kind.is_keyed().then(|| coordinator.state_size(node.id, layout));
    let tasks = || coordinator.subtask_reports(chain, layout);
    let watermarks = tasks().filter(|task| !task.drained).map(|task| task.watermark_ms);
    // A source's subtask may have no split, and then holds nothing back.
    operator.watermark_ms = watermarks.filter(|it| it.is_some() || node.input.is_some()).min().flatten();
    operator.next_window_ms = tasks().filter_map(|task| task.next_window_ms).min().filter(|_| chain == node.id);
    if node.kind.wants_commit_notices() {
        operator.uncommitted_rows = tasks().filter_map(|task| task.uncommitted_rows.get(&node.id.0)).sum();
    }
    let loads = coordinator.loads(chain, node.id, layout);
    let most = |of: fn(&Load) -> f64| loads.iter().map(of).fold(0.0, f64::max);
    operator.rows_per_second = loads.iter().fold(0.0, |sum, load| sum + load.rows_per_second);
    (operator.busy, operator.backpressured) = (most(|load| load.busy), most(|load| load.backpressured));
    operator.skew = (most(|load| load.rows_per_second) * loads.len() as f64 / operator.rows_per_second).max(1.0);
    if matches!(node.kind, OperatorKind::Source(_)) {
        operator.lag_rows = Some(tasks().map(|task| task.backlog_rows).sum());
        let mut splits: Vec<_> = tasks().flat_map(|task| &task.splits).collect();
        splits.sort_by_key(|split| (split.idle, split.watermark_ms, std::cmp::Reverse(split.lag_rows)));
        operator.splits = splits.into_iter().take(MAX_LISTED_SPLITS).cloned().collect();
    }
    operator
}
