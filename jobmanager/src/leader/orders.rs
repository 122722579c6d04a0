//! Orders to TaskManagers, built from a job as it now is.

use std::collections::{BTreeMap, BTreeSet};

use thalweg_common::{CheckpointId, Epoch, LayoutVersion, Settings, TaskManagerId};
use thalweg_plan::{JobPlan, Layout, OperatorKind};
use thalweg_proto::downward::Message;
use thalweg_proto::order::Kind;
use thalweg_proto::{JobDescription, Order, Release, Retain, TaskName, Trigger};

use super::Action;
use super::workers::Worker;
use crate::core::{Ending, Job, Phase};

/// One moment of acting on one job.
pub struct Turn<'a> {
    pub job: &'a Job,
    pub now_ms: i64,
    pub workers: &'a BTreeMap<TaskManagerId, Worker>,
    pub actions: &'a mut Vec<Action>,
}

impl Turn<'_> {
    /// Sends an order. A TaskManager that is away is set right when it registers.
    pub fn send(&mut self, taskmanagers: &BTreeSet<TaskManagerId>, kind: &Kind) {
        self.send_for_epoch(self.job.epoch, taskmanagers, kind);
    }

    pub fn send_for_epoch(&mut self, epoch: Epoch, taskmanagers: &BTreeSet<TaskManagerId>, kind: &Kind) {
        for worker in taskmanagers.iter().filter_map(|id| self.workers.get(id)) {
            let order = Order { job: self.job.id.to_string(), epoch: epoch.0, kind: Some(kind.clone()) };
            self.actions.push(Action::Send(worker.session, Message::Order(order)));
        }
    }

    /// Sends an order to every TaskManager on which the job has a slot.
    pub fn send_to_all(&mut self, kind: &Kind) {
        self.send(&self.job.taskmanagers(), kind);
    }

    /// Sends an order only to where an operator of the given kind runs.
    pub fn send_to_operators(&mut self, layout: &Layout, chosen: fn(&OperatorKind) -> bool, kind: &Kind) {
        let tasks = layout.tasks().filter(|(chain, _)| self.job.plan.chain_has(*chain, chosen));
        self.send(&tasks.map(|(_, slot)| slot.taskmanager.clone()).collect(), kind);
    }

    /// Injects a barrier at the sources. A checkpoint's barrier brings them the new splits.
    pub fn trigger(&mut self, layout: &Layout, barrier: CheckpointId, cut_to: Option<LayoutVersion>) {
        let savepoint = self.job.execution().and_then(|execution| execution.savepoint.as_ref());
        let trigger = Trigger {
            barrier: barrier.0,
            suspend: savepoint.is_some_and(|savepoint| savepoint.stop),
            is_savepoint: savepoint.is_some_and(|savepoint| savepoint.checkpoint.is_none()),
            cut_to_layout: cut_to.map(|version| version.0),
            splits_json: if cut_to.is_none() { new_splits(self.job) } else { BTreeMap::new() },
        };
        self.send_to_operators(layout, |kind| matches!(kind, OperatorKind::Source(_)), &Kind::Trigger(trigger));
    }
}

/// By source, the splits that are in no checkpoint yet.
pub fn new_splits(job: &Job) -> BTreeMap<u32, String> {
    let mut splits: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    job.new_splits.iter().for_each(|new| splits.entry(new.source.0).or_default().extend(&new.splits));
    splits.into_iter().map(|(source, splits)| (source, json(&splits))).collect()
}

pub fn describe(job: &Job, layout: &Layout) -> JobDescription {
    describe_plan(job, &job.plan, &job.settings, layout)
}

pub fn describe_plan(job: &Job, plan: &JobPlan, settings: &Settings, layout: &Layout) -> JobDescription {
    JobDescription {
        plan_json: json(plan),
        settings: settings.to_map(),
        origin_url: job.origin_url.clone(),
        storage_url: job.storage_url.clone(),
        layout_json: json(layout),
        name: job.name.clone(),
    }
}

pub fn retain(job: &Job) -> Kind {
    let tasks = job.execution().into_iter().flat_map(|execution| {
        execution.tasks().chain(execution.rescale.iter().flat_map(|rescale| rescale.target.tasks()))
    });
    let tasks = tasks.map(|(chain, slot)| TaskName { chain: chain.0, slot: slot.id.0 }).collect();
    Kind::Retain(Retain { slots: job.slots().map(|slot| slot.id.0).collect(), tasks, completed: Some(job.latest.id.0) })
}

/// Ends the tasks of `epoch`. They may commit only if the latest checkpoint is their own, and abort only if
/// it is not a later epoch's, which no longer tells how far theirs came.
pub fn release(job: &Job, epoch: Epoch) -> Kind {
    let latest_epoch = thalweg_snapshot::epoch_of_file(&job.latest.file);
    let (is_theirs, is_certain) = (latest_epoch == Some(epoch), latest_epoch <= Some(epoch) && epoch <= job.epoch);
    // A job that is started again finds its segments still on the TaskManagers' disks.
    let ended = matches!(job.phase, Phase::Ended { ending: Ending::Finished, .. });
    Kind::Release(Release {
        completed: if is_theirs { job.latest.id.0 } else { 0 },
        ended,
        is_certain,
        keeps_staged: false,
    })
}

/// Ends the tasks that an upgrade replaces. They have committed all that their last checkpoint covers.
pub fn supersede(job: &Job) -> Kind {
    Kind::Release(Release { completed: job.latest.id.0, ended: false, is_certain: true, keeps_staged: true })
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plans, layouts and splits are plain data")
}
