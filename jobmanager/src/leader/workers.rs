//! The TaskManagers that are connected: registration, heartbeats, loss, and adoption of their tasks.

use std::collections::BTreeSet;

use thalweg_common::resources::Resources;
use thalweg_common::settings::keys;
use thalweg_common::{Epoch, Error, JobId, Result, Settings, TaskManagerId};
use thalweg_plan::custom::FunctionSignature;
use thalweg_proto::order::Kind;
use thalweg_proto::{JobLogEntry, Order, Register, Release, Report, TaskReport, downward};

use super::ledger::Room;
use super::{Action, Leader, commits, orders};
use crate::core::{ClusterState, Job};

/// TaskManagers that are up find a new leader within this time.
const GATHERING_MS: i64 = 1500;

/// One connection of a TaskManager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub interval_ms: i64,
    pub timeout_ms: i64,
}

impl Heartbeat {
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let [interval_ms, timeout_ms] =
            [&keys::HEARTBEAT_INTERVAL, &keys::HEARTBEAT_TIMEOUT].map(|key| settings.get(key).as_millis() as i64);
        if timeout_ms <= interval_ms {
            return Err(Error::user("heartbeat.timeout must be longer than heartbeat.interval"));
        }
        Ok(Self { interval_ms, timeout_ms })
    }
}

pub struct Worker {
    pub session: SessionId,
    pub address: String,
    pub slots: u32,
    pub capacity: Resources,
    /// The names of the users' code that it can run.
    pub offers: BTreeSet<String>,
    pub functions_json: Vec<String>,
    pub version: String,
    /// It was ordered to drain.
    pub draining: bool,
    /// It wants to stop.
    pub leaving: bool,
    heard_at_ms: i64,
}

impl Worker {
    pub fn takes_work(&self) -> bool {
        !self.draining && !self.leaving
    }
}

impl Leader {
    /// Compares what a TaskManager runs with what it should, and adopts what agrees.
    pub fn on_register(&mut self, state: &ClusterState, session: SessionId, register: Register, now_ms: i64) {
        let Register { id, address, slots, report, cpu_micros, memory_bytes, offers, functions_json, version } =
            register;
        let (id, report) = (TaskManagerId(id), report.unwrap_or_default());
        if let Some(earlier) = self.workers.get(&id) {
            self.lose(state, earlier.session, "connected anew", now_ms);
        }
        tracing::info!(%id, address, slots, "TaskManager registered");
        let (capacity, Report { draining, leaving, .. }) = (Resources { cpu_micros, memory_bytes }, &report);
        let worker = Worker {
            session,
            address,
            slots,
            capacity,
            offers: offers.into_iter().collect(),
            functions_json,
            version,
            draining: *draining,
            leaving: *leaving,
            heard_at_ms: now_ms,
        };
        self.workers.insert(id.clone(), worker);
        self.sessions.insert(session, id.clone());
        self.update_offer(&id);
        let only_it = BTreeSet::from([id.clone()]);

        for running in &report.jobs {
            let Some(job) = state.jobs.get(&JobId(running.job.clone())) else {
                let kind = Some(Kind::Release(Release { ended: true, ..Release::default() }));
                let order = Order { job: running.job.clone(), epoch: running.epoch, kind };
                self.actions.push(Action::Send(session, downward::Message::Order(order)));
                continue;
            };
            let epoch = Epoch(running.epoch);
            self.coordinate(job, now_ms, |_, turn| match job.execution().filter(|_| epoch == job.epoch) {
                None => turn.send_for_epoch(epoch, &only_it, &orders::release(job, epoch)),
                // The last leader may have died before it sent these.
                Some(execution) => {
                    if execution.rescale.is_none() || !job.taskmanagers().contains(&id) {
                        turn.send(&only_it, &orders::retain(job));
                    }
                    turn.send(&only_it, &commits::notice(job, &BTreeSet::new()));
                }
            });
        }
        for job in self.jobs_on(state, &id) {
            let running = report.jobs.iter().find(|running| running.job == job.id.0 && running.epoch == job.epoch.0);
            self.miss_tasks(job, &id, running.map_or(&[][..], |running| &running.tasks), now_ms);
        }
        self.on_report(state, session, report, now_ms);
    }

    /// Notes which of the job's tasks a TaskManager should have and has not.
    fn miss_tasks(&mut self, job: &Job, id: &TaskManagerId, running: &[TaskReport], now_ms: i64) {
        let Some(execution) = job.execution() else { return };
        let (layout, mut lost) = (&execution.layout, Vec::new());
        for &chain in layout.chains.keys() {
            let here =
                layout.subtasks(chain).iter().zip(layout.hosts(chain)).filter(|(slot, _)| slot.taskmanager == *id);
            for (slot, host) in here.filter(|(slot, _)| execution.has_task(chain, slot.id)) {
                if running.iter().any(|task| (task.chain, task.slot) == (chain.0, slot.id.0)) {
                    continue;
                }
                if self.adopt_until_ms.is_some() && execution.is_starting(slot.id) {
                    self.undelivered.insert(job.id.clone());
                } else {
                    lost.push(host.id);
                }
            }
        }
        let reserved = job.slots().filter(|slot| slot.taskmanager == *id && !layout.slots.contains(slot));
        lost.extend(reserved.map(|slot| slot.id).filter(|slot| running.iter().all(|task| task.slot != slot.0)));
        for slot in lost {
            let reason = format!("TaskManager {id} no longer has its tasks");
            self.coordinate(job, now_ms, |coordinator, _| coordinator.lose(slot, reason));
        }
    }

    pub fn on_report(&mut self, state: &ClusterState, session: SessionId, report: Report, now_ms: i64) {
        let Some(id) = self.sessions.get(&session).cloned() else { return };
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.heard_at_ms = now_ms;
        if std::mem::replace(&mut worker.leaving, report.leaving) != report.leaving {
            self.update_offer(&id);
        }
        for JobLogEntry { job, entry } in report.log {
            if let Some((job, entry)) = state.jobs.get(&JobId(job)).zip(entry) {
                self.coordinate(job, now_ms, |coordinator, _| coordinator.log(entry));
            }
        }
        for staged in report.staged {
            if let Some(job) = state.jobs.get(&JobId(staged.job.clone())) {
                self.coordinate(job, now_ms, |coordinator, _| coordinator.record_staged(job, &id, staged));
            }
        }
        for running in report.jobs {
            if let Some(job) = state.jobs.get(&JobId(running.job.clone())).filter(|job| job.epoch.0 == running.epoch) {
                self.coordinate(job, now_ms, |coordinator, _| coordinator.record(job, &id, running));
            }
        }
    }

    pub fn on_disconnect(&mut self, state: &ClusterState, session: SessionId, now_ms: i64) {
        self.lose(state, session, "closed its connection", now_ms);
    }

    /// The functions that some TaskManager offers.
    pub fn offered_functions(&self) -> Vec<FunctionSignature> {
        let all: BTreeSet<_> = self.workers.values().flat_map(|worker| &worker.functions_json).collect();
        all.into_iter().filter_map(|json| serde_json::from_str(json).ok()).collect()
    }

    pub fn has_all_workers_of(&self, job: &Job) -> bool {
        job.slots().all(|slot| self.workers.contains_key(&slot.taskmanager))
    }

    /// Whether this leader is so new that spare TaskManagers may still be on their way to it.
    pub fn is_gathering_workers(&self, now_ms: i64) -> bool {
        now_ms - self.began_ms < GATHERING_MS
    }

    /// Tells the ledger what a TaskManager offers, after any change to that.
    pub(super) fn update_offer(&mut self, id: &TaskManagerId) {
        let offer = self.workers.get(id).map(|worker| {
            let whole = Room::whole(worker.capacity, worker.slots);
            if worker.takes_work() { whole } else { whole.none() }
        });
        self.ledger.offer(id, offer);
    }

    /// The leader itself was held up for this long, so the silence says nothing about the TaskManagers.
    pub fn excuse_silence(&mut self, stalled_ms: i64) {
        self.workers.values_mut().for_each(|worker| worker.heard_at_ms += stalled_ms);
        self.adopt_until_ms = self.adopt_until_ms.map(|until_ms| until_ms + stalled_ms);
    }

    pub(super) fn expire_workers(&mut self, state: &ClusterState, now_ms: i64) {
        let silent = self.workers.values().filter(|worker| now_ms - worker.heard_at_ms > self.heartbeat.timeout_ms);
        for session in silent.map(|worker| worker.session).collect::<Vec<_>>() {
            self.lose(state, session, &format!("sent no heartbeat for {} ms", self.heartbeat.timeout_ms), now_ms);
        }
        if self.adopt_until_ms.take_if(|until_ms| now_ms >= *until_ms).is_some() {
            let absent = self.ledger.holders().filter(|id| !self.workers.contains_key(*id));
            for id in absent.cloned().collect::<Vec<_>>() {
                self.lose_slots(state, &id, "did not come back to the new leader", now_ms);
            }
        }
    }

    fn lose(&mut self, state: &ClusterState, session: SessionId, how: &str, now_ms: i64) {
        let Some(id) = self.sessions.remove(&session) else { return };
        self.workers.remove(&id);
        self.update_offer(&id);
        tracing::info!(%id, "TaskManager {how}");
        self.actions.push(Action::Disconnect(session));
        self.lose_slots(state, &id, how, now_ms);
    }

    fn lose_slots(&mut self, state: &ClusterState, id: &TaskManagerId, how: &str, now_ms: i64) {
        for job in self.jobs_on(state, id) {
            for slot in job.slots().filter(|slot| slot.taskmanager == *id) {
                let reason = format!("TaskManager {id} at {} {how}", slot.address);
                self.coordinate(job, now_ms, |coordinator, _| coordinator.lose(slot.id, reason));
            }
        }
    }

    fn jobs_on<'a>(&self, state: &'a ClusterState, id: &TaskManagerId) -> Vec<&'a Job> {
        self.ledger.jobs_on(id).filter_map(|job| state.jobs.get(job)).collect()
    }
}
