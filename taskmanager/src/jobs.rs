//! The jobs that have tasks here, and how the leader's orders reach those tasks.

mod staged;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use thalweg_common::{CheckpointId, Epoch, Error, JobId, LayoutVersion, NodeId, Result, SlotId};
use thalweg_plan::{Layout, OperatorKind};
use thalweg_proto::{
    Commit, JobDescription, JobReport, Order, Retain, StagedReport, TaskName, TaskReport, Trigger, order,
};
use thalweg_snapshot::{Snapshot, SplitState};

use self::staged::Staged;
use crate::Worker;
use crate::attempt::{Attempt, TaskId, from_json};
use crate::exchange::{Barrier, Command, Farewell, Mailbox, Notice};
use crate::task::{SharedSnapshot, Start, TaskHandle};

const WIND_UP_PATIENCE: Duration = Duration::from_secs(30);

pub struct Jobs {
    worker: Arc<Worker>,
    running: Mutex<HashMap<JobId, RunningJob>>,
    staged: Mutex<HashMap<JobId, Staged>>,
    /// The epochs for which an order could not be understood, until the leader has acted on that.
    refused: Mutex<HashMap<JobId, (Epoch, Error)>>,
}

struct RunningJob {
    attempt: Arc<Attempt>,
    tasks: BTreeMap<TaskId, TaskHandle>,
}

impl Jobs {
    pub fn new(worker: Arc<Worker>) -> Self {
        Self { worker, running: Mutex::default(), staged: Mutex::default(), refused: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.running.lock().is_empty()
    }

    pub fn report(&self) -> Vec<JobReport> {
        let report = |job: &RunningJob| JobReport {
            job: job.attempt.job.to_string(),
            epoch: job.attempt.epoch.0,
            tasks: job.tasks.values().map(TaskHandle::report).collect(),
            refusal: None,
        };
        let mut reports: Vec<_> = self.running.lock().values().map(report).collect();
        for (job, (epoch, error)) in &*self.refused.lock() {
            let (job, refusal) = (job.to_string(), Some(error.clone().into()));
            reports.push(JobReport { job, epoch: epoch.0, tasks: Vec::new(), refusal });
        }
        reports
    }

    /// Each task here, with its job.
    pub fn tasks(&self) -> Vec<(Arc<Attempt>, TaskReport)> {
        let running = self.running.lock();
        running.values().flat_map(|job| job.tasks.values().map(|task| (job.attempt.clone(), task.report()))).collect()
    }

    pub fn report_staged(&self) -> Vec<StagedReport> {
        self.staged.lock().iter().map(|(id, staged)| staged.report(id)).collect()
    }

    /// Only the leader that staged an upgrade goes on with it.
    pub fn drop_staged(&self) {
        self.staged.lock().clear();
    }

    /// Waits until `find` has an answer in the given attempt.
    pub async fn wait_for<T>(&self, job: &JobId, epoch: Epoch, find: impl Fn(&Attempt) -> Option<T>) -> T {
        let mut added = self.worker.tasks_added.subscribe();
        loop {
            let attempt = self.running.lock().get(job).map(|job| job.attempt.clone());
            if let Some(found) = attempt.filter(|attempt| attempt.epoch == epoch).and_then(|attempt| find(&attempt)) {
                return found;
            }
            // The sender lives in `self`, so this cannot fail.
            let _ = added.changed().await;
        }
    }

    /// Carries out an order without blocking. One that cannot be understood fails its job and no other.
    pub fn obey(&self, order: Order) {
        let (id, epoch) = (JobId(order.job.clone()), Epoch(order.epoch));
        if matches!(order.kind, Some(order::Kind::Release(_) | order::Kind::Retain(_))) {
            self.refused.lock().retain(|job, (refused, _)| *job != id || *refused > epoch);
        }
        if let Err(error) = self.carry_out(order) {
            let error = error.at(format_args!("TaskManager {}", self.worker.id));
            tracing::warn!(job = %id, %error, "cannot carry out an order");
            self.refused.lock().insert(id, (epoch, error));
            self.worker.changed.notify_one();
        }
    }

    fn carry_out(&self, order: Order) -> Result<()> {
        let (id, epoch) = (JobId(order.job), Epoch(order.epoch));
        let mut running = self.running.lock();
        match &order.kind {
            Some(order::Kind::Stage(thalweg_proto::Stage { job: Some(description) })) => {
                self.staged.lock().insert(id.clone(), Staged::build(&self.worker, &id, epoch, description)?);
                self.worker.changed.notify_one();
                return Ok(());
            }
            Some(order::Kind::Deploy(deploy)) => {
                let started = self.staged.lock().remove(&id).and_then(|staged| staged.start(deploy));
                if let Some(mut earlier) = started.and_then(|job| running.insert(id.clone(), job)) {
                    earlier.stop_tasks(|_| true, Farewell::default());
                }
            }
            Some(order::Kind::Retain(_) | order::Kind::Release(thalweg_proto::Release { keeps_staged: false, .. })) => {
                self.staged.lock().remove(&id);
            }
            _ => {}
        }
        if let Some(order::Kind::Deploy(thalweg_proto::Deploy { job: Some(description), .. }))
        | Some(order::Kind::Prepare(thalweg_proto::Prepare { job: Some(description), .. })) = &order.kind
            && running.get(&id).is_none_or(|job| job.attempt.epoch < epoch)
        {
            let attempt = Arc::new(Attempt::new(self.worker.clone(), id.clone(), epoch, description)?);
            if let Some(mut earlier) = running.insert(id.clone(), RunningJob { attempt, tasks: BTreeMap::new() }) {
                earlier.stop_tasks(|_| true, Farewell::default());
            }
        }
        let Some(job) = running.get_mut(&id).filter(|job| job.attempt.epoch == epoch) else {
            if let Some(order::Kind::Release(thalweg_proto::Release { ended: true, .. })) = order.kind {
                self.worker.state.forget_job(&id);
            }
            return Ok(());
        };

        match order.kind {
            Some(order::Kind::Deploy(deploy)) => {
                let layout = layout_of(deploy.job.as_ref())?;
                let snapshot = job.read_snapshot(deploy.snapshot, deploy.splits_json);
                job.attempt.forget_peers();
                job.start_tasks(&layout, &layout, &Start::Restore { snapshot, first_slot: SlotId(deploy.first_slot) });
                self.worker.tasks_added.send_replace(());
            }
            Some(order::Kind::Prepare(prepare)) => {
                let next: Arc<Layout> = from_json(&prepare.next_layout_json)?;
                let present = layout_of(prepare.job.as_ref())?;
                job.attempt.forget_peers();
                job.start_tasks(&present, &next, &Start::Standby);
                let command = || Command::Prepare { present: present.clone(), next: next.clone() };
                job.mailboxes().for_each(|mailbox| mailbox.post(command()));
                self.worker.tasks_added.send_replace(());
            }
            Some(order::Kind::Warm(warm)) => job.warm(warm.snapshot),
            Some(order::Kind::Trigger(trigger)) => job.trigger(&trigger)?,
            Some(order::Kind::Commit(commit)) => job.notify(&commit),
            Some(order::Kind::Retain(retain)) => {
                let farewell = retain.completed.map(|id| Farewell { completed: CheckpointId(id), is_certain: true });
                job.stop_tasks(|task| !retains(&retain, task), farewell.unwrap_or_default());
                job.mailboxes().for_each(|mailbox| mailbox.post(Command::DropPrepared));
            }
            Some(order::Kind::Release(release)) => {
                let stopped = job.stop_tasks(
                    |_| true,
                    Farewell { completed: CheckpointId(release.completed), is_certain: release.is_certain },
                );
                let (state, id) = (self.worker.state.clone(), id.clone());
                self.worker.io.spawn(async move {
                    if stopped.await.is_ok() && release.ended {
                        state.forget_job(&id);
                    }
                });
            }
            Some(order::Kind::Stage(_)) | None => {}
        }
        if job.tasks.is_empty() {
            running.remove(&id);
        }
        Ok(())
    }

    /// Ends all tasks, and gives them and those that were ended earlier some time to settle their output.
    pub async fn shut_down(&self) {
        self.drop_staged();
        for (_, mut job) in self.running.lock().drain() {
            job.stop_tasks(|_| true, Farewell::default());
        }
        if tokio::time::timeout(WIND_UP_PATIENCE, self.worker.winding_up.closed()).await.is_err() {
            tracing::warn!("some tasks did not end in time");
        }
    }
}

fn retains(retain: &Retain, task: &TaskId) -> bool {
    match &retain.tasks[..] {
        [] => retain.slots.contains(&task.slot.0),
        tasks => tasks.contains(&TaskName { chain: task.chain.0, slot: task.slot.0 }),
    }
}

fn layout_of(description: Option<&JobDescription>) -> Result<Arc<Layout>> {
    from_json(description.map_or("", |description| &description.layout_json))
}

impl RunningJob {
    /// Starts those tasks of `wanted` that belong here and do not exist yet.
    fn start_tasks(&mut self, current: &Arc<Layout>, wanted: &Layout, start: &Start) {
        let ours = wanted
            .tasks()
            .filter(|(_, slot)| slot.taskmanager == self.attempt.worker.id && slot.id >= start.first_slot());
        let ids = ours.map(|(chain, slot)| TaskId { chain, slot: slot.id }).filter(|id| !self.tasks.contains_key(id));
        let new: Vec<_> = ids.map(|id| (id, Arc::new(Mailbox::default()))).collect();
        // Every mailbox exists before any task looks for one.
        self.attempt.mailboxes.lock().extend(new.iter().cloned());
        for (id, mailbox) in new {
            self.tasks.insert(id, TaskHandle::spawn(self.attempt.clone(), id, mailbox, current.clone(), start.clone()));
        }
    }

    /// Cancels the chosen tasks. The handle resolves once their threads have ended.
    fn stop_tasks(&mut self, chosen: impl Fn(&TaskId) -> bool, farewell: Farewell) -> tokio::task::JoinHandle<()> {
        self.attempt.mailboxes.lock().retain(|id, _| !chosen(id));
        let stopping: Vec<_> = self.tasks.extract_if(.., |id, _| chosen(id)).map(|(_, task)| task).collect();
        stopping.iter().for_each(|task| task.mailbox.cancel(farewell));
        let winding_up = self.attempt.worker.winding_up.subscribe();
        self.attempt.worker.io.spawn_blocking(|| {
            stopping.into_iter().for_each(TaskHandle::join);
            drop(winding_up);
        })
    }

    fn mailboxes(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.tasks.values().map(|task| &task.mailbox)
    }

    /// Passes a notice to the tasks that subscribe or have asked, and to no other.
    fn notify(&self, commit: &Commit) {
        let notice = Notice { completed: CheckpointId(commit.checkpoint), is_last: commit.is_last };
        let wants: fn(&OperatorKind) -> bool =
            if commit.is_last { OperatorKind::gets_last_notice } else { OperatorKind::wants_commit_notices };
        for (id, task) in &self.tasks {
            let has_asked = commit.asking.contains(&TaskName { chain: id.chain.0, slot: id.slot.0 });
            if has_asked || self.attempt.plan.chain_has(id.chain, wants) {
                task.mailbox.post(Command::Commit(notice));
            }
        }
    }

    /// A snapshot, with the splits that each source has gained since.
    fn read_snapshot(&self, name: String, new_splits: BTreeMap<u32, String>) -> SharedSnapshot {
        let attempt = self.attempt.clone();
        let read = async move {
            let mut snapshot = Snapshot::read(&attempt.storage.clone()?, &name).await?;
            snapshot.pass_to(&attempt.plan);
            for (source, json) in new_splits {
                let saved = snapshot.state.operator_mut(&attempt.plan.node(NodeId(source)).state_id);
                saved.splits.extend(from_json::<Vec<SplitState>>(&json)?);
            }
            Ok(Arc::new(snapshot))
        };
        read.boxed().shared()
    }

    fn warm(&self, snapshot: String) {
        let snapshot = self.read_snapshot(snapshot, BTreeMap::new());
        let mailboxes: Vec<_> = self.mailboxes().cloned().collect();
        self.attempt.worker.io.spawn(async move {
            let snapshot = snapshot.await;
            mailboxes.iter().for_each(|mailbox| mailbox.post(Command::Warm(snapshot.clone())));
        });
    }

    fn trigger(&self, trigger: &Trigger) -> Result<()> {
        let barrier = Barrier {
            id: CheckpointId(trigger.barrier),
            cut_to: trigger.cut_to_layout.map(LayoutVersion),
            is_savepoint: trigger.is_savepoint,
        };
        for (source, _) in self.attempt.plan.sources() {
            let NodeId(node) = source.id;
            let splits = trigger.splits_json.get(&node).map(|json| from_json(json)).transpose()?.unwrap_or_default();
            for (_, task) in self.tasks.iter().filter(|(id, _)| id.chain == source.id) {
                task.mailbox.post(Command::Trigger {
                    barrier,
                    discovered: Arc::clone(&splits),
                    suspend: trigger.suspend,
                });
            }
        }
        Ok(())
    }
}
