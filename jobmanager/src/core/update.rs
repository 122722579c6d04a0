//! The decisions of a dynamic update (validate, reserve, decide, release), and the history that they leave.

use serde::{Deserialize, Serialize};
use thalweg_common::settings::keys;
use thalweg_common::{CheckpointId, Error, Result, Settings, SlotId};
use thalweg_plan::{Layout, Shape, Slot};

use super::{Effect, Job, Outcome, Place};

const REMEMBERED_VERSIONS: usize = 50;

/// A request for other settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub request_id: String,
    /// All the job's settings as they should be.
    pub desired: Settings,
    /// Those that the request is about.
    pub keys: Vec<String>,
    /// Who asked, for the history.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rescale {
    pub update: Update,
    pub target: Layout,
    pub step: RescaleStep,
    step_began_ms: i64,
    timing: Timing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RescaleStep {
    /// Standby tasks start and warm. The job is untouched.
    Reserved,
    /// The cut is due at this barrier.
    Decided(CheckpointId),
    /// The job runs under the target, and a checkpoint will free the old slots.
    Cut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// The longest time for which a task was held.
    pub pause_us: u64,
    pub warm_ms: u64,
    pub cut_ms: u64,
    pub release_ms: u64,
}

/// One entry of a job's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub at_ms: i64,
    pub cause: String,
    pub desired: Settings,
    pub timing: Option<Timing>,
}

impl Rescale {
    /// Moves on, and returns how long the last step took.
    fn enter(&mut self, step: RescaleStep, now_ms: i64) -> u64 {
        self.step = step;
        (now_ms - std::mem::replace(&mut self.step_began_ms, now_ms)).max(0) as u64
    }
}

impl Job {
    /// The shape that the job gets from the dynamic part of `desired`, or why it cannot be updated so.
    pub fn check_update(&self, desired: &Settings) -> Result<Shape> {
        self.check_undisturbed().map_err(|error| error.at("cannot update"))?;
        if self.has_resource_plan() && desired.get(&keys::PARALLELISM) != self.settings.get(&keys::PARALLELISM) {
            return Err(Error::user(
                "parallelism.default cannot change dynamically, since the job's resource plan gives each operator its \
                 parallelism; update the plan (--resource-plan) and restart",
            ));
        }
        // What is saved for a restart must be able to run, too.
        Shape::of(&self.plan, desired)?;
        Shape::of(&self.plan, &self.settings.with_dynamic_of(desired))
    }

    /// The number of the last entry of the history.
    pub fn version(&self) -> u64 {
        self.history.back().map_or(0, |last| last.number)
    }

    /// The settings before the last change to them.
    pub fn previous_settings(&self) -> Result<&Settings> {
        let earlier = self.history.iter().rev().map(|version| &version.desired).find(|it| **it != self.desired);
        earlier.ok_or_else(|| Error::user(format!("'{}' has no earlier configuration to return to", self.name)))
    }

    pub fn update(&mut self, update: Update, added: Vec<Place>, now_ms: i64) -> Result<Vec<Effect>> {
        if self.knows_request(&update.request_id) {
            return Ok(Vec::new());
        }
        let shape = self.check_update(&update.desired)?;
        if shape.slots.len().saturating_sub(self.shape.slots.len()) != added.len() {
            return Err(Error::fenced("the update needs other slots than these"));
        }
        if shape == self.shape {
            let is_news = update.desired != self.desired;
            self.adopt_settings(&update.desired)?;
            self.conclude(update, Some(Timing::default()), is_news, now_ms);
            return Ok(Vec::new());
        }
        let kept = self.execution_mut()?.layout.slots.clone();
        let slots = kept.into_iter().chain(self.issue_slots(added)).take(shape.slots.len()).collect();
        self.reserve(update, &shape, slots, now_ms)
    }

    pub(super) fn move_slots(
        &mut self,
        cause: String,
        places: Vec<(SlotId, Place)>,
        now_ms: i64,
    ) -> Result<Vec<Effect>> {
        let mut slots = self.check_undisturbed()?.layout.slots.clone();
        let (old, places): (Vec<_>, _) = places.into_iter().unzip();
        for (old, new) in old.into_iter().zip(self.issue_slots(places)) {
            slots.iter_mut().filter(|slot| slot.id == old).for_each(|slot| *slot = new.clone());
        }
        let update = Update { request_id: String::new(), desired: self.desired.clone(), keys: Vec::new(), cause };
        self.reserve(update, &self.shape.clone(), slots, now_ms)
    }

    fn reserve(&mut self, update: Update, shape: &Shape, slots: Vec<Slot>, now_ms: i64) -> Result<Vec<Effect>> {
        let version = self.next_layout_version();
        let present = self.execution_mut()?.layout.clone();
        let (mut target, step) = (present.rescaled(version, shape, slots), RescaleStep::Reserved);
        self.name_tasks(&present, &mut target);
        self.execution_mut()?.rescale =
            Some(Rescale { update, target, step, step_began_ms: now_ms, timing: Timing::default() });
        Ok(vec![Effect::Prepare])
    }

    pub(super) fn drop_update(&mut self, reason: &str, now_ms: i64) -> Result<Vec<Effect>> {
        self.rescale_at(|step| step == RescaleStep::Reserved)?;
        Ok(self.settle_rescale(reason, now_ms).into_iter().collect())
    }

    /// The settings change here, so that a recovery from now on uses the new parallelism.
    pub(super) fn decide(&mut self, now_ms: i64) -> Result<Vec<Effect>> {
        let desired = self.rescale_at(|step| step == RescaleStep::Reserved)?.update.desired.clone();
        self.adopt_settings(&desired)?;
        let barrier = self.next_barrier();
        let rescale = self.rescale_at(|_| true)?;
        rescale.timing.warm_ms = rescale.enter(RescaleStep::Decided(barrier), now_ms);
        Ok(Vec::new())
    }

    pub(super) fn finish_cut(&mut self, pause_us: u64, now_ms: i64) -> Result<Vec<Effect>> {
        let rescale = self.rescale_at(|step| matches!(step, RescaleStep::Decided(_)))?;
        (rescale.timing.pause_us, rescale.timing.cut_ms) = (pause_us, rescale.enter(RescaleStep::Cut, now_ms));
        Ok(Vec::new())
    }

    /// Ends any rescale where it stands, and frees the slots that are left over. An undecided one
    /// is dropped for `reason`.
    pub(super) fn settle_rescale(&mut self, reason: &str, now_ms: i64) -> Option<Effect> {
        let taskmanagers = self.taskmanagers();
        let execution = self.execution_mut().ok()?;
        let mut rescale = execution.rescale.take()?;
        match rescale.step {
            RescaleStep::Reserved => {
                self.answer(rescale.update.request_id, Outcome::Failed(format!("the update was dropped: {reason}")));
            }
            RescaleStep::Decided(_) => self.conclude(rescale.update, None, true, now_ms),
            RescaleStep::Cut => {
                rescale.timing.release_ms = rescale.enter(RescaleStep::Cut, now_ms);
                execution.layout = rescale.target;
                self.conclude(rescale.update, Some(rescale.timing), true, now_ms);
            }
        }
        Some(Effect::Retain(taskmanagers))
    }

    fn adopt_settings(&mut self, desired: &Settings) -> Result<()> {
        let settings = self.settings.with_dynamic_of(desired);
        self.shape = Shape::of(&self.plan, &settings)?;
        self.before_upgrade.take_if(|_| *desired != self.desired);
        (self.settings, self.desired) = (settings, desired.clone());
        Ok(())
    }

    fn conclude(&mut self, update: Update, timing: Option<Timing>, is_news: bool, now_ms: i64) {
        if is_news {
            self.record_version(update.cause, timing, now_ms);
        }
        self.answer(update.request_id, Outcome::Updated { keys: update.keys, timing });
    }

    pub(super) fn record_version(&mut self, cause: String, timing: Option<Timing>, at_ms: i64) {
        self.prune_draft();
        let number = self.version() + 1;
        self.history.push_back(Version { number, at_ms, cause, desired: self.desired.clone(), timing });
        if self.history.len() > REMEMBERED_VERSIONS {
            self.history.pop_front();
        }
    }

    fn rescale_at(&mut self, expected: impl Fn(RescaleStep) -> bool) -> Result<&mut Rescale> {
        let rescale = self.execution_mut()?.rescale.as_mut().filter(|rescale| expected(rescale.step));
        rescale.ok_or_else(|| Error::fenced("the rescale has moved on"))
    }
}
