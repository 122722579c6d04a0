//! The leader's watch over one job: what its tasks report, and what follows from that.

use std::collections::{BTreeMap, VecDeque};

use thalweg_common::{Epoch, Error, LayoutVersion, NodeId, Result, SlotId, TaskManagerId};
use thalweg_plan::{Layout, OperatorKind};
use thalweg_proto::order::Kind;
use thalweg_proto::{Counters, Deploy, Failure, JobReport, LogEntry, Sample, StateSize, TaskReport};

use super::Action;
use super::autoscaler::Autoscaler;
use super::checkpoint::Checkpoints;
use super::commits::Commits;
use super::discovery::Discovery;
use super::orders::{self, Turn};
use super::rates::{Load, Rates};
use super::rescale::RescaleProgress;
use super::upgrade::{TRIAL_MS, UpgradeProgress};
use crate::core::{Change, Effect, Execution, Job, UpgradeStep};

const SAMPLED_BAD_ROWS: usize = 10;
const LOG_ENTRIES: usize = 300;

pub struct Coordinator {
    /// That of the plan whose operators are meant here.
    edition: u32,
    reports: BTreeMap<(NodeId, SlotId), TaskReport>,
    rates: BTreeMap<(NodeId, SlotId), Rates>,
    /// The last that its tasks have logged.
    pub task_log: VecDeque<LogEntry>,
    pub series: VecDeque<Sample>,
    /// What tasks that are gone had counted, by operator.
    past_counters: BTreeMap<u32, Counters>,
    /// The first bad rows that each source has reported.
    bad_row_samples: BTreeMap<NodeId, Vec<String>>,
    /// The slots whose tasks are gone, and why.
    pub lost: BTreeMap<SlotId, String>,
    /// Why a TaskManager could not carry out an order for this epoch.
    pub refusal: Option<Error>,
    pub checkpoints: Checkpoints,
    pub commits: Commits,
    pub discovery: Discovery,
    /// Absent if the rescale was begun by another leader.
    pub rescale: Option<RescaleProgress>,
    /// The same of an upgrade.
    pub upgrade: Option<UpgradeProgress>,
    /// The request whose savepoint is being copied, and how that went.
    pub savepoint_copy: Option<(String, Option<Result<()>>)>,
    pub is_copying_origin: bool,
    pub autoscaler: Autoscaler,
    /// When moving the job off a draining TaskManager was last tried.
    pub last_move_ms: i64,
}

impl Coordinator {
    pub fn new(job: &Job) -> Self {
        Self {
            edition: job.plan.ancestry.edition,
            reports: BTreeMap::new(),
            rates: BTreeMap::new(),
            task_log: VecDeque::new(),
            series: VecDeque::new(),
            past_counters: BTreeMap::new(),
            bad_row_samples: BTreeMap::new(),
            lost: BTreeMap::new(),
            refusal: None,
            checkpoints: Checkpoints::adopted(),
            commits: Commits::default(),
            discovery: Discovery::new(job),
            rescale: None,
            upgrade: None,
            savepoint_copy: None,
            is_copying_origin: false,
            autoscaler: Autoscaler::default(),
            last_move_ms: i64::MIN,
        }
    }

    /// Forgets what it knows by the numbers of operators, if an upgrade or its failure has changed the plan.
    pub fn follow_plan(&mut self, job: &Job) {
        if std::mem::replace(&mut self.edition, job.plan.ancestry.edition) != job.plan.ancestry.edition {
            (self.reports, self.rates, self.past_counters, self.bad_row_samples) = Default::default();
            self.discovery = Discovery::new(job);
        }
    }

    pub fn record(&mut self, job: &Job, from: &TaskManagerId, report: JobReport) {
        let refusal = report.refusal.filter(|_| job.slots().any(|slot| slot.taskmanager == *from));
        self.refusal = self.refusal.take().or(refusal.map(Error::from));
        for task in report.tasks.into_iter().filter(|task| has_task(job, NodeId(task.chain), SlotId(task.slot))) {
            for row in &task.bad_row_sample {
                let sample = self.bad_row_samples.entry(NodeId(task.chain)).or_default();
                if sample.len() < SAMPLED_BAD_ROWS && !sample.contains(row) {
                    sample.push(row.clone());
                }
            }
            let key = (NodeId(task.chain), SlotId(task.slot));
            self.rates.entry(key).or_default().record(&task);
            self.reports.insert(key, task);
        }
    }

    pub fn log(&mut self, entry: LogEntry) {
        if self.task_log.len() == LOG_ENTRIES {
            self.task_log.pop_front();
        }
        self.task_log.push_back(entry);
    }

    /// The recent load of each subtask of an operator in this chain.
    pub fn loads(&self, chain: NodeId, operator: NodeId, layout: &Layout) -> Vec<Load> {
        let load = |task: &TaskReport| Some(self.rates.get(&(chain, SlotId(task.slot)))?.load(task, operator));
        self.subtask_reports(chain, layout).filter_map(load).collect()
    }

    pub fn lose(&mut self, slot: SlotId, reason: String) {
        self.lost.entry(slot).or_insert(reason);
    }

    pub fn counters(&self, operator: NodeId) -> Counters {
        let mut sum = self.past_counters.get(&operator.0).copied().unwrap_or_default();
        self.reports.values().filter_map(|task| task.counters.get(&operator.0)).for_each(|counters| sum += *counters);
        sum
    }

    pub fn reports(&self) -> impl Iterator<Item = &TaskReport> {
        self.reports.values()
    }

    /// The reports of a chain's subtasks.
    pub fn subtask_reports<'a>(&'a self, chain: NodeId, layout: &'a Layout) -> impl Iterator<Item = &'a TaskReport> {
        layout.subtasks(chain).iter().filter_map(move |slot| self.reports.get(&(chain, slot.id)))
    }

    pub fn bad_row_sample(&self, source: NodeId) -> Vec<String> {
        self.bad_row_samples.get(&source).cloned().unwrap_or_default()
    }

    /// The size of the keyed state of a chain's subtasks.
    pub fn state_size(&self, chain: NodeId, layout: &Layout) -> StateSize {
        let sizes = self.subtask_reports(chain, layout).filter_map(|task| task.state);
        sizes.fold(StateSize::default(), |sum, size| StateSize {
            memory_bytes: sum.memory_bytes + size.memory_bytes,
            stored_bytes: sum.stored_bytes + size.stored_bytes,
            unloaded_bytes: sum.unloaded_bytes + size.unloaded_bytes,
            unmigrated_bytes: sum.unmigrated_bytes + size.unmigrated_bytes,
        })
    }

    /// Whether every task of the layout has reported, and passes `test`.
    pub fn all_tasks(&self, layout: &Layout, test: impl Fn(&TaskReport) -> bool) -> bool {
        layout.tasks().all(|(chain, slot)| self.reports.get(&(chain, slot.id)).is_some_and(&test))
    }

    pub fn all_run_under(&self, layout: &Layout, version: LayoutVersion) -> bool {
        self.all_tasks(layout, |task| task.layout == version.0)
    }

    /// Whether the output that the job's last checkpoint covers is visible.
    pub fn all_have_committed(&self, job: &Job, layout: &Layout) -> bool {
        self.all_tasks(layout, |task| {
            let subscribes = job.plan.chain_has(NodeId(task.chain), OperatorKind::gets_last_notice);
            !subscribes || task.committed >= job.latest.id.0
        })
    }

    pub fn failure_of(&self, chain: NodeId, slot: SlotId) -> Option<&Failure> {
        self.reports.get(&(chain, slot))?.failure.as_ref()
    }

    pub fn next_change(&mut self, execution: &Execution, all_present: bool, turn: &mut Turn) -> Option<Change> {
        let (job, layout) = (turn.job, execution.active_layout());
        if execution.finishing && execution.savepoint.is_none() && self.all_have_committed(job, layout) {
            return Some(Change::Finish);
        }
        if !self.all_have_committed(job, layout) {
            self.commits.repeat_last_notice(layout, turn);
        }
        if let Some(change) = self.failure(execution) {
            return Some(change);
        }
        if let Some(change) = self.reason_to_drop_rescale(execution, turn).map(Change::DropUpdate) {
            return Some(change);
        }
        if let Some(change) = self.reason_to_drop_upgrade(execution, turn).map(Change::DropUpgrade) {
            return Some(change);
        }
        if let Some(change) = self.advance_savepoint(execution, turn) {
            return Some(change);
        }
        let is_stopping = execution.savepoint.as_ref().is_some_and(|it| it.stop && it.checkpoint.is_some());
        if !all_present || execution.finishing || is_stopping {
            return None;
        }
        if !execution.started || execution.recovery.is_some() {
            return self.all_run_under(layout, layout.version).then_some(Change::Started);
        }
        if self.checkpoints.is_under_way() {
            return self.checkpoints.outcome(turn);
        }
        // New splits are told from those of the latest checkpoint, which may be another plan's in an upgrade.
        let discover = || execution.upgrade.is_none().then(|| self.discovery.next_change(turn)).flatten();
        if let Some(change) = self.checkpoints.too_many_failures(job).or_else(discover) {
            return Some(change);
        }
        match &execution.rescale {
            Some(rescale) => self.advance_rescale(execution, rescale, turn),
            None if execution.upgrade.as_ref().is_some_and(|it| it.step == UpgradeStep::Staged) => {
                self.advance_staged(turn)
            }
            None if execution.is_on_trial() => {
                let is_over = self.checkpoints.age_ms(turn.now_ms) >= TRIAL_MS;
                self.checkpoints.begin_if_due(is_over || self.all_tasks(layout, |task| task.drained), turn)
            }
            None => {
                let awaited = execution.savepoint.as_ref().is_some_and(|savepoint| savepoint.checkpoint.is_none());
                let urgent = awaited || !job.new_splits.is_empty() || self.all_tasks(layout, |task| task.drained);
                self.checkpoints.begin_if_due(urgent, turn)
            }
        }
    }

    pub fn perform(&mut self, effect: Effect, turn: &mut Turn) {
        let job = turn.job;
        match (effect, job.execution()) {
            (Effect::Deploy, Some(execution)) => {
                if !execution.started {
                    self.checkpoints = Checkpoints::starting(turn.now_ms);
                }
                let starting = execution.tasks().filter(|(_, slot)| execution.is_starting(slot.id));
                let deploy = Deploy {
                    job: Some(orders::describe(job, &execution.layout)),
                    snapshot: job.latest.file.clone(),
                    splits_json: orders::new_splits(job),
                    first_slot: execution.first_new_slot().unwrap_or_default().0,
                };
                turn.send(&starting.map(|(_, slot)| slot.taskmanager.clone()).collect(), &Kind::Deploy(deploy));
            }
            (Effect::Trigger(id), Some(execution)) => self.checkpoints.trigger(id, execution.active_layout(), turn),
            (Effect::Completed(_), Some(execution)) => {
                self.commits.notify(execution.active_layout(), &self.checkpoints.asking(), turn);
                self.checkpoints.end(true, turn.now_ms);
                turn.actions.push(Action::CleanUp(job.id.clone()));
            }
            // The next trigger does it.
            (Effect::Unsuspend, _) => self.checkpoints = Checkpoints::adopted(),
            (Effect::Aborted, _) => self.checkpoints.end(false, turn.now_ms),
            (Effect::Interrupt, _) => {
                self.checkpoints.interrupt();
                self.commits.settle_if_due(turn);
            }
            (Effect::Prepare, Some(execution)) => self.prepare_rescale(execution, turn),
            (Effect::Stage, Some(execution)) => execution.upgrade.iter().for_each(|upgrade| self.stage(upgrade, turn)),
            (Effect::Supersede(taskmanagers), _) => {
                turn.send_for_epoch(Epoch(job.epoch.0 - 1), &taskmanagers, &orders::supersede(job));
                self.forget_freed_slots(job);
            }
            (Effect::Retain(taskmanagers), _) => {
                turn.send(&taskmanagers, &orders::retain(job));
                self.forget_freed_slots(job);
            }
            (Effect::Release(taskmanagers), _) => {
                turn.send(&taskmanagers, &orders::release(job, job.epoch));
                self.checkpoints = Checkpoints::starting(turn.now_ms);
                self.forget_freed_slots(job);
                self.commits.settle_if_due(turn);
                if job.has_ended() {
                    turn.actions.push(Action::CleanUp(job.id.clone()));
                }
            }
            (Effect::Outcomes(_), _) | (_, None) => {}
        }
    }

    fn forget_freed_slots(&mut self, job: &Job) {
        (self.rescale, self.upgrade, self.refusal) = (None, None, None);
        self.autoscaler.reset();
        self.rates.retain(|&(chain, slot), _| has_task(job, chain, slot));
        self.lost.retain(|id, _| job.slots().any(|slot| slot.id == *id));
        for (_, task) in self.reports.extract_if(.., |&(chain, slot), _| !has_task(job, chain, slot)) {
            for (operator, counters) in task.counters {
                *self.past_counters.entry(operator).or_default() += counters;
            }
        }
    }
}

fn has_task(job: &Job, chain: NodeId, slot: SlotId) -> bool {
    job.execution().is_some_and(|execution| execution.has_task(chain, slot))
}
