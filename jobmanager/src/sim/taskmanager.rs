//! A TaskManager: its session with the leader, and how orders reach its tasks.

use std::collections::BTreeMap;
use std::rc::Rc;

use thalweg_common::{Epoch, Error, JobId, NodeId, SlotId};
use thalweg_plan::Layout;
use thalweg_proto::order::Kind;
use thalweg_proto::{
    Acknowledge, Deploy, JobDescription, JobReport, Order, Register, Report, StagedReport, TaskName, downward, upward,
};

use super::jobmanagers::JobManagers;
use super::task::{Attempt, Command, Task};
use super::term::HEARTBEAT;
use super::world::{Connection, Sabotage, World};
use crate::leader::SessionId;

/// Fewer than the widest job needs, so that some jobs lose only a part of their tasks with a TaskManager.
pub const SLOTS: u32 = 2;
const RETRY_DELAY_MS: i64 = 100;

type Tasks = BTreeMap<(NodeId, SlotId), Task>;

#[derive(Default)]
pub struct TaskManager {
    pub id: String,
    pub jobs: BTreeMap<JobId, (Rc<Attempt>, Tasks)>,
    /// The layouts of upgrades. Their tasks do nothing before they are deployed, so they are not modelled.
    pub staged: BTreeMap<JobId, u64>,
    pub draining: bool,
    /// It is down or frozen.
    pub still_until_ms: i64,
    /// It runs, but reaches no JobManager.
    cut_until_ms: i64,
    session: Option<SessionId>,
    is_welcome: bool,
    attach_ms: i64,
    has_tried_a_deposed_leader: bool,
    highest_term: u64,
    reported: Report,
    heartbeat_ms: i64,
    /// With the time at which each one's state is durable.
    acknowledgements: Vec<(i64, Acknowledge)>,
}

impl TaskManager {
    pub fn new(index: usize) -> Self {
        Self { id: format!("tm{index}"), ..Self::default() }
    }

    pub fn crash(&mut self, until_ms: i64, world: &mut World) {
        self.break_connection(world);
        *self = Self { id: self.id.clone(), still_until_ms: until_ms, ..Self::default() };
    }

    pub fn cut_off(&mut self, until_ms: i64, world: &mut World) {
        self.cut_until_ms = until_ms;
        if let Some(connection) = self.session.and_then(|session| world.connections.get_mut(&session)) {
            connection.cut_until_ms = until_ms;
        }
    }

    pub fn break_connection(&self, world: &mut World) {
        let (up_ms, down_ms) = (world.soon(), world.soon());
        if let Some(connection) = self.session.and_then(|session| world.connections.get_mut(&session)) {
            connection.reset(up_ms, down_ms);
        }
    }

    pub fn fail_a_task(&mut self, world: &mut World) {
        let mut tasks: Vec<_> = self.jobs.values_mut().flat_map(|(_, tasks)| tasks.values_mut()).collect();
        if !tasks.is_empty() {
            let chosen = world.below(tasks.len());
            tasks[chosen].fail(Error::retryable("a disk is full"));
        }
    }

    pub fn step(&mut self, jobmanagers: &JobManagers, world: &mut World) {
        if world.now_ms < self.still_until_ms {
            return;
        }
        let is_reachable = world.now_ms >= self.cut_until_ms;
        match self.session {
            Some(session) if is_reachable => self.listen(session, jobmanagers, world),
            None if is_reachable && world.now_ms >= self.attach_ms => self.attach(jobmanagers, world),
            _ => {}
        }
        for task in self.jobs.values_mut().flat_map(|(_, tasks)| tasks.values_mut()) {
            for acknowledge in task.step(world) {
                let due_ms = if world.mishap(0.02) { world.in_ms(0..2000) } else { world.soon() };
                self.acknowledgements.push((due_ms, acknowledge));
            }
        }
        let Some(session) = self.session.filter(|_| self.is_welcome) else { return };
        let now_ms = world.now_ms;
        for (_, acknowledge) in self.acknowledgements.extract_if(.., |(due_ms, _)| now_ms >= *due_ms) {
            world.send_up(session, Some(upward::Message::Acknowledge(acknowledge)));
        }
        let report = self.report();
        if report != self.reported || now_ms >= self.heartbeat_ms {
            (self.reported, self.heartbeat_ms) = (report.clone(), now_ms + HEARTBEAT.interval_ms);
            world.send_up(session, Some(upward::Message::Report(report)));
        }
    }

    fn report(&self) -> Report {
        let report = |(attempt, tasks): &(Rc<Attempt>, Tasks)| JobReport {
            job: attempt.job.to_string(),
            epoch: attempt.epoch.0,
            tasks: tasks.values().map(|task| task.report.clone()).collect(),
            refusal: None,
        };
        let ready =
            |(job, &layout): (&JobId, &u64)| StagedReport { job: job.to_string(), layout, ready: true, failure: None };
        let (jobs, staged) = (self.jobs.values().map(report).collect(), self.staged.iter().map(ready).collect());
        Report { jobs, staged, draining: self.draining, ..Report::default() }
    }

    fn attach(&mut self, jobmanagers: &JobManagers, world: &mut World) {
        let deposed = jobmanagers.deposed.first().filter(|_| !self.has_tried_a_deposed_leader && world.chance(0.5));
        self.has_tried_a_deposed_leader = deposed.is_some();
        let Some(term) = deposed.map(|(term, _)| term).or(jobmanagers.sitting.as_ref()) else { return };
        world.sessions_opened += 1;
        let session = SessionId(world.sessions_opened);
        world.connections.insert(session, Connection::to(term.number));
        (self.session, self.reported) = (Some(session), self.report());
        let report = Some(self.reported.clone());
        let register = Register { id: self.id.clone(), slots: SLOTS, report, ..Register::default() };
        world.send_up(session, Some(upward::Message::Register(register)));
    }

    fn listen(&mut self, session: SessionId, jobmanagers: &JobManagers, world: &mut World) {
        let term = world.connections[&session].term;
        if jobmanagers.sitting.as_ref().is_some_and(|sitting| sitting.number > term) && world.chance(0.3) {
            return self.hang_up(session, world);
        }
        while let Some(message) = world.connections.get_mut(&session).unwrap().down.receive(world.now_ms) {
            match message {
                Some(downward::Message::Welcome(welcome)) => {
                    if welcome.term < self.highest_term && !self.jobs.is_empty() {
                        return self.hang_up(session, world);
                    }
                    (self.highest_term, self.is_welcome) = (welcome.term, true);
                }
                Some(downward::Message::Order(order)) => self.obey(order, jobmanagers, world),
                Some(downward::Message::Drain(draining)) => self.draining = draining,
                Some(_) => {}
                None => return self.hang_up(session, world),
            }
        }
    }

    fn hang_up(&mut self, session: SessionId, world: &mut World) {
        world.send_up(session, None);
        self.staged.clear();
        (self.session, self.is_welcome, self.attach_ms) = (None, false, world.now_ms + RETRY_DELAY_MS);
        if world.sabotage == Some(Sabotage::TasksEndWithTheirLeader) {
            self.jobs.clear();
        }
    }

    fn obey(&mut self, order: Order, jobmanagers: &JobManagers, world: &mut World) {
        let (id, epoch, Some(kind)) = (JobId(order.job), Epoch(order.epoch), order.kind) else { return };
        world.note(|| format!("{} obeys {id} e{epoch} {}", self.id, brief(&kind)));
        let layout_of = |json: &str| Rc::new(serde_json::from_str::<Layout>(json).unwrap());
        match &kind {
            Kind::Stage(stage) => {
                self.staged.insert(id.clone(), layout_of(&stage.job.as_ref().unwrap().layout_json).version.0);
            }
            Kind::Release(release) if release.keeps_staged => {}
            Kind::Deploy(_) | Kind::Retain(_) | Kind::Release(_) => drop(self.staged.remove(&id)),
            _ => {}
        }
        if matches!(kind, Kind::Deploy(_) | Kind::Prepare(_))
            && self.jobs.get(&id).is_none_or(|(attempt, _)| attempt.epoch < epoch)
        {
            // Reading the order's own copy of the plan would take most of a run's time.
            let plan = jobmanagers.log.state.jobs[&id].plan.clone();
            self.jobs.insert(id.clone(), (Rc::new(Attempt { job: id.clone(), epoch, plan }), Tasks::new()));
        }
        let Some((attempt, tasks)) = self.jobs.get_mut(&id).filter(|(attempt, _)| attempt.epoch == epoch) else {
            return;
        };
        let present = |description: Option<JobDescription>| layout_of(&description.unwrap().layout_json);
        let mut start = |present: &Rc<Layout>, wanted: &Layout, deploy: Option<Deploy>| {
            let first_slot = deploy.as_ref().map_or(0, |deploy| deploy.first_slot);
            for (chain, slot) in wanted.tasks().filter(|(_, it)| it.taskmanager.0 == self.id && it.id.0 >= first_slot) {
                let task = || Task::new(attempt.clone(), chain, slot.id, present.clone(), deploy.clone());
                tasks.entry((chain, slot.id)).or_insert_with(task);
            }
        };
        let command = match kind {
            Kind::Deploy(mut deploy) => {
                let layout = present(deploy.job.take());
                return start(&layout, &layout, Some(deploy));
            }
            Kind::Prepare(prepare) => {
                let (present, next) = (present(prepare.job), layout_of(&prepare.next_layout_json));
                start(&present, &next, None);
                Command::Prepare { present, next }
            }
            Kind::Stage(_) => return,
            Kind::Warm(warm) => Command::Warm(warm.snapshot),
            Kind::Trigger(trigger) => Command::Trigger(trigger),
            Kind::Commit(commit) => Command::Commit(commit.checkpoint),
            Kind::Retain(retain) => {
                let is_kept = |&(chain, slot): &(NodeId, SlotId)| {
                    retain.tasks.contains(&TaskName { chain: chain.0, slot: slot.0 })
                };
                let ended = tasks.extract_if(.., |name, _| !is_kept(name));
                ended.for_each(|(_, task)| task.end(retain.completed(), true, world));
                Command::DropPrepared
            }
            Kind::Release(release) => {
                std::mem::take(tasks)
                    .into_values()
                    .for_each(|task| task.end(release.completed, release.is_certain, world));
                Command::DropPrepared
            }
        };
        tasks.values_mut().for_each(|task| task.commands.push_back(command.clone()));
        if tasks.is_empty() {
            self.jobs.remove(&id);
        }
    }
}

fn brief(kind: &Kind) -> String {
    match kind {
        Kind::Deploy(deploy) => format!("Deploy({})", deploy.snapshot),
        Kind::Prepare(_) => "Prepare".to_owned(),
        Kind::Stage(_) => "Stage".to_owned(),
        Kind::Trigger(trigger) => format!("Trigger({}, cut to {:?})", trigger.barrier, trigger.cut_to_layout),
        other => format!("{other:?}"),
    }
}
