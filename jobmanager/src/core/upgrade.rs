//! The decisions of an upgrade, which replaces the SQL of a running job: stage, suspend, switch, and keep or go back.
//!
//! The switch is a stop and a restore in one command. The new plan starts the next epoch from the old plan's last
//! checkpoint. Until it has completed one of its own, that checkpoint is still the latest, so whatever ends its tasks
//! brings the old plan back with nothing lost or repeated.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thalweg_common::settings::keys;
use thalweg_common::{Error, NodeId, Result, Settings};
use thalweg_plan::{JobPlan, Layout, Node, Shape, Slot};
use thalweg_snapshot::SplitState;

use super::job::NewSplits;
use super::{Effect, Execution, Job, Outcome, Phase, Place, Savepoint, Timing};

/// SQL, and what it was compiled to and with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub script: String,
    /// Where the relative paths of the script start.
    #[serde(default)]
    pub working_dir: Option<String>,
    pub plan: Arc<JobPlan>,
    pub settings: Settings,
}

/// A request for another program, whose plan is the next edition of the job's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub request_id: String,
    /// Who asked, for the history.
    pub cause: String,
    pub program: Program,
    /// The entry of the job's history against which it was checked.
    pub after_version: u64,
    /// Those of the sources that inherit none.
    pub first_splits: BTreeMap<NodeId, Vec<SplitState>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    pub replacement: Replacement,
    pub target: Layout,
    pub step: UpgradeStep,
    step_began_ms: i64,
    timing: Timing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UpgradeStep {
    /// The new tasks are being built. The job is untouched.
    Staged,
    /// The sources stop at the next checkpoint, and its output is committed.
    Suspended,
    /// The new plan runs, and has no checkpoint yet.
    OnTrial(Box<Standing>),
}

/// All of a job that depends on its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    program: Program,
    desired: Settings,
    shape: Shape,
    split_counts: BTreeMap<NodeId, u64>,
    new_splits: Vec<NewSplits>,
}

impl Upgrade {
    pub fn is_on_trial(&self) -> bool {
        matches!(self.step, UpgradeStep::OnTrial(_))
    }

    /// Returns how long it is since the last step began.
    fn lap_ms(&mut self, now_ms: i64) -> u64 {
        (now_ms - std::mem::replace(&mut self.step_began_ms, now_ms)).max(0) as u64
    }
}

impl Execution {
    pub fn is_on_trial(&self) -> bool {
        self.upgrade.as_deref().is_some_and(Upgrade::is_on_trial)
    }

    /// The slots that an upgrade needs beyond the job's.
    pub fn slots_for_upgrade(&self) -> &[Slot] {
        let added = self.upgrade.as_ref().and_then(|upgrade| upgrade.target.slots.get(self.layout.slots.len()..));
        added.unwrap_or_default()
    }
}

fn parent_of<'a>(node: &Node, plan: &JobPlan, old: &'a JobPlan) -> Option<&'a Node> {
    let heritage = plan.ancestry.heirs.get(&node.state_id)?;
    old.nodes.iter().find(|parent| parent.state_id == heritage.parent)
}

impl Job {
    pub fn is_on_trial(&self) -> bool {
        self.execution().is_some_and(Execution::is_on_trial)
    }

    /// The shape of a program that is to replace the job's, or why it cannot do so while the job runs.
    pub fn check_upgrade(&self, Program { plan, settings, .. }: &Program) -> Result<Shape> {
        let refuse = |why: &str| Err(Error::user(format!("cannot upgrade: {why}; stop the job, and use start --sql")));
        if self.has_ended() {
            return Err(Error::user(format!("'{}' has ended; use start --sql to go on with other SQL", self.name)));
        }
        self.check_undisturbed().map_err(|error| error.at("cannot upgrade"))?;
        let shape = Shape::of(plan, settings)?;
        if settings.get(&keys::CHECKPOINT_DIR) != self.settings.get(&keys::CHECKPOINT_DIR) {
            return refuse("the checkpoints would move to another folder");
        }
        if shape.slots.iter().zip(&self.shape.slots).any(|(wanted, held)| wanted != held) {
            return refuse("the resource plan asks for slots of other sizes");
        }
        Ok(shape)
    }

    pub(super) fn stage(&mut self, replacement: Replacement, added: Vec<Place>, now_ms: i64) -> Result<Vec<Effect>> {
        if self.knows_request(&replacement.request_id) {
            return Ok(Vec::new());
        }
        let (program, shape) = (&replacement.program, self.check_upgrade(&replacement.program)?);
        if replacement.after_version != self.version() {
            return Err(Error::user(format!("'{}' was changed while the new SQL was checked; try again", self.name)));
        }
        if shape.slots.len().saturating_sub(self.shape.slots.len()) != added.len() {
            return Err(Error::fenced("the upgrade needs other slots than these"));
        }
        // The slots get new ids, so that the two plans' tasks share no link, file or transaction.
        let present = self.execution_mut()?.layout.clone();
        let held = (present.slots.iter().cloned()).map(|Slot { taskmanager, address, resources, .. }| Place {
            taskmanager,
            address,
            resources,
        });
        let slots = self.issue_slots(held.chain(added).take(shape.slots.len()).collect());
        let (version, plan) = (self.next_layout_version(), &program.plan);
        let mut target = Layout::new(version, plan, &shape, program.settings.get(&keys::KEY_GROUPS), slots);
        for node in plan.nodes.iter().filter(|node| node.kind.is_keyed()) {
            if let Some(earlier) = parent_of(node, plan, &self.plan).and_then(|parent| present.chains.get(&parent.id)) {
                target.keep_ownership(node.id, earlier);
            }
        }
        let (step, timing) = (UpgradeStep::Staged, Timing::default());
        let upgrade = Upgrade { replacement, target, step, step_began_ms: now_ms, timing };
        self.execution_mut()?.upgrade = Some(Box::new(upgrade));
        Ok(vec![Effect::Stage])
    }

    pub(super) fn suspend(&mut self, now_ms: i64) -> Result<Vec<Effect>> {
        let (after_barrier, execution) = (self.last_barrier, self.execution_mut()?);
        let upgrade = execution.upgrade.as_mut().filter(|upgrade| upgrade.step == UpgradeStep::Staged);
        let upgrade = upgrade.ok_or_else(moved_on)?;
        (upgrade.step, upgrade.timing.warm_ms) = (UpgradeStep::Suspended, upgrade.lap_ms(now_ms));
        execution.savepoint = Some(Savepoint::stop(upgrade.replacement.request_id.clone(), after_barrier));
        Ok(Vec::new())
    }

    /// Starts the new plan, once the old has stopped at a checkpoint and committed all its output.
    pub(super) fn switch(&mut self) -> Result<Vec<Effect>> {
        let upgrade = self.execution_mut()?.upgrade.as_deref().ok_or_else(moved_on)?.clone();
        let (taskmanagers, standing) = (self.taskmanagers(), self.standing_under(&upgrade.replacement)?);
        let step = UpgradeStep::OnTrial(Box::new(self.take_up(standing)));
        self.epoch.0 += 1;
        let execution = Execution::starting(upgrade.target.clone());
        let upgrade = Some(Box::new(Upgrade { step, ..upgrade }));
        self.phase = Phase::Deployed(Box::new(Execution { upgrade, ..execution }));
        Ok(vec![Effect::Supersede(taskmanagers), Effect::Deploy])
    }

    fn standing_under(&self, Replacement { program, first_splits, .. }: &Replacement) -> Result<Standing> {
        let (mut split_counts, mut new_splits) = (BTreeMap::new(), Vec::new());
        for (node, _) in program.plan.sources() {
            let source = node.id;
            if let Some(parent) = parent_of(node, &program.plan, &self.plan) {
                split_counts.insert(source, self.split_counts.get(&parent.id).copied().unwrap_or(0));
                let inherited = self.new_splits.iter().filter(|new| new.source == parent.id);
                new_splits.extend(inherited.map(|new| NewSplits { source, ..new.clone() }));
            } else {
                let splits = first_splits.get(&source).cloned().unwrap_or_default();
                split_counts.insert(source, splits.len() as u64);
                new_splits.push(NewSplits { source, splits, after_barrier: self.last_barrier });
            }
        }
        let (shape, desired) = (Shape::of(&program.plan, &program.settings)?, program.settings.clone());
        Ok(Standing { program: program.clone(), desired, shape, split_counts, new_splits })
    }

    /// Returns the standing that the job had.
    fn take_up(&mut self, mut standing: Standing) -> Standing {
        std::mem::swap(&mut self.script, &mut standing.program.script);
        std::mem::swap(&mut self.working_dir, &mut standing.program.working_dir);
        std::mem::swap(&mut self.plan, &mut standing.program.plan);
        std::mem::swap(&mut self.settings, &mut standing.program.settings);
        std::mem::swap(&mut self.desired, &mut standing.desired);
        std::mem::swap(&mut self.shape, &mut standing.shape);
        std::mem::swap(&mut self.split_counts, &mut standing.split_counts);
        std::mem::swap(&mut self.new_splits, &mut standing.new_splits);
        standing
    }

    pub(super) fn note_switched(&mut self, now_ms: i64) {
        if let Some(upgrade) = self.execution_mut().ok().and_then(|execution| execution.upgrade.as_mut()) {
            upgrade.timing.cut_ms = upgrade.lap_ms(now_ms);
            upgrade.timing.pause_us = upgrade.timing.cut_ms * 1000;
        }
    }

    /// Keeps a plan that was on trial, now that it has completed a checkpoint.
    pub(super) fn end_trial(&mut self, now_ms: i64) {
        let on_trial = self.execution_mut().ok().and_then(|it| it.upgrade.take_if(|upgrade| upgrade.is_on_trial()));
        let Some(mut upgrade) = on_trial else { return };
        let timing = Some(Timing { release_ms: upgrade.lap_ms(now_ms), ..upgrade.timing });
        if let UpgradeStep::OnTrial(before) = upgrade.step {
            self.before_upgrade = Some(Box::new(before.program));
        }
        self.record_version(upgrade.replacement.cause, timing, now_ms);
        self.answer(upgrade.replacement.request_id, Outcome::Updated { keys: Vec::new(), timing });
    }

    /// Gives up an upgrade before its switch. The old plan has not stopped, and goes on.
    pub(super) fn drop_upgrade(&mut self, reason: &str) -> Result<Vec<Effect>> {
        let upgrade = self.execution_mut()?.upgrade.as_ref().filter(|upgrade| !upgrade.is_on_trial());
        let unsuspend = (upgrade.ok_or_else(moved_on)?.step == UpgradeStep::Suspended).then_some(Effect::Unsuspend);
        let taskmanagers = self.taskmanagers();
        self.give_up_upgrade(reason);
        Ok([Effect::Retain(taskmanagers)].into_iter().chain(unsuspend).collect())
    }

    /// Ends any upgrade, and leaves the job with its old plan.
    pub(super) fn give_up_upgrade(&mut self, reason: &str) {
        let Ok(execution) = self.execution_mut() else { return };
        let Some(upgrade) = execution.upgrade.take() else { return };
        execution.savepoint = None;
        let outcome = match upgrade.step {
            UpgradeStep::OnTrial(before) => {
                self.take_up(*before);
                format!("the new SQL did not reach its first checkpoint, so the job has its old SQL again: {reason}")
            }
            _ => format!("the upgrade was dropped, and the job keeps its SQL: {reason}"),
        };
        self.answer(upgrade.replacement.request_id, Outcome::Failed(outcome));
    }
}

fn moved_on() -> Error {
    Error::fenced("the upgrade has moved on")
}
