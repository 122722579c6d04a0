//! One leader's term. It does what `driver/term.rs` and the API do, with the I/O modelled.

use std::collections::{BTreeSet, VecDeque};

use thalweg_common::settings::keys;
use thalweg_common::{CheckpointId, Error, JobId, NodeId, Result};
use thalweg_plan::OperatorKind;
use thalweg_proto::downward::Message;
use thalweg_proto::order::Kind;
use thalweg_proto::{Commit, Order, Welcome, upward};

use super::jobmanagers::Log;
use super::jobs::settings;
use super::outside::{Saved, split};
use super::world::{Sabotage, World};
use crate::core::{Change, ClusterState, Command, Job, Program, Replacement, Update};
use crate::driver::{Needed, STALL_MS, next_restore};
use crate::leader::{Action, Heartbeat, Leader, SessionId};

pub const HEARTBEAT: Heartbeat = Heartbeat { interval_ms: 250, timeout_ms: 2000 };
const MOST_DECISIONS_AT_ONCE: usize = 200;

#[derive(Debug)]
pub enum Request {
    Rescale(JobId, usize),
    /// To the same SQL, at this parallelism.
    Upgrade(JobId, usize),
    Savepoint {
        job: JobId,
        stop: bool,
    },
    Cancel(JobId),
    Start(JobId),
    Drain(String, bool),
}

struct Proposal {
    command: Command,
    is_the_leaders_own: bool,
    is_committed: bool,
    due_ms: i64,
}

/// Background work, with the job as it was when the work began.
enum Work {
    Write(CheckpointId, String, Saved),
    Discover(NodeId),
    CopySavepoint,
    Settle,
    CleanUp,
}

pub struct Term {
    pub number: u64,
    state: ClusterState,
    pub leader: Leader,
    pub requests: VecDeque<Request>,
    pub stalled_until_ms: i64,
    last_tick_ms: i64,
    /// The jobs that this round of decisions has yet to look at.
    unsettled: VecDeque<JobId>,
    proposal: Option<Proposal>,
    background: Vec<(i64, Job, Work)>,
    /// The connections that it has not closed.
    sessions: BTreeSet<SessionId>,
}

impl Term {
    pub fn new(number: u64, state: ClusterState, now_ms: i64) -> Self {
        Self {
            number,
            leader: Leader::new(HEARTBEAT, &state, now_ms),
            state,
            requests: VecDeque::new(),
            stalled_until_ms: 0,
            last_tick_ms: now_ms,
            unsettled: VecDeque::new(),
            proposal: None,
            background: Vec::new(),
            sessions: BTreeSet::new(),
        }
    }

    pub fn uncommitted(&self) -> Option<&Command> {
        self.proposal.as_ref().filter(|proposal| !proposal.is_committed).map(|proposal| &proposal.command)
    }

    pub fn end(self, world: &mut World) {
        let now_ms = world.now_ms;
        let own = world.connections.values_mut().filter(|connection| connection.term == self.number);
        own.for_each(|connection| connection.reset(now_ms, now_ms));
    }

    /// A deposed leader has no log.
    pub fn step(&mut self, mut log: Option<&mut Log>, world: &mut World) {
        let mut has_ticked = false;
        for _ in 0..MOST_DECISIONS_AT_ONCE {
            if world.now_ms < self.stalled_until_ms || !self.await_raft(log.as_deref_mut(), world) {
                return;
            }
            if let Some(job) = self.unsettled.front().map(|id| &self.state.jobs[id]) {
                match self.leader.next_change(job, world.now_ms).map(|change| job.command(change, world.now_ms)) {
                    Some(command) => self.propose(command, true, world),
                    None => drop(self.unsettled.pop_front()),
                }
                continue;
            }
            self.carry_out_actions(world);
            if has_ticked {
                return;
            }
            self.hear_taskmanagers(world);
            self.finish_work(world);
            match self.requests.pop_front() {
                Some(request) => self.serve(request, world),
                None => {
                    self.tick(world);
                    has_ticked = true;
                }
            }
        }
        world.violate(format!("term {} decides without end", self.number));
    }

    fn tick(&mut self, world: &mut World) {
        let gap_ms = world.now_ms - std::mem::replace(&mut self.last_tick_ms, world.now_ms);
        if gap_ms > STALL_MS {
            self.leader.excuse_silence(gap_ms);
        }
        self.leader.on_tick(&self.state, world.now_ms);
        self.carry_out_actions(world);
        self.unsettled = self.state.jobs.values().filter(|job| !job.has_ended()).map(|job| job.id.clone()).collect();
    }

    fn propose(&mut self, command: Command, is_the_leaders_own: bool, world: &mut World) {
        if let (Some(Sabotage::NoticeBeforeRaft), Command::Change { job, epoch, change, .. }) =
            (world.sabotage, &command)
            && let Change::CompleteCheckpoint { id, .. } = change
        {
            let kind = Some(Kind::Commit(Commit { checkpoint: id.0, ..Commit::default() }));
            let notice = Message::Order(Order { job: job.to_string(), epoch: epoch.0, kind });
            self.sessions.iter().for_each(|session| world.send_down(*session, Some(notice.clone())));
        }
        self.proposal = Some(Proposal { command, is_the_leaders_own, is_committed: false, due_ms: world.soon() });
    }

    /// Returns whether no proposal is under way any more. The leader may be deposed before or after the commit.
    fn await_raft(&mut self, log: Option<&mut Log>, world: &mut World) -> bool {
        let Some(proposal) = &mut self.proposal else { return true };
        if let Some(log) = log.filter(|_| !proposal.is_committed && world.now_ms >= proposal.due_ms) {
            log.commit(&proposal.command, world);
            (proposal.is_committed, proposal.due_ms) = (true, world.soon());
        }
        let Some(done) = self.proposal.take_if(|it| it.is_committed && world.now_ms >= it.due_ms) else { return false };
        let Command::Change { job, change, .. } = done.command.clone() else { return true };
        match self.state.apply(done.command) {
            Ok(effects) => {
                let job = &self.state.jobs[&job];
                effects.into_iter().for_each(|effect| self.leader.on_effect(job, effect, world.now_ms));
                self.carry_out_actions(world);
            }
            Err(refusal) if done.is_the_leaders_own => {
                world.violate(format!("{job}: {change:?} is refused: {refusal}"))
            }
            Err(_) => {}
        }
        true
    }

    fn hear_taskmanagers(&mut self, world: &mut World) {
        let now_ms = world.now_ms;
        let mut heard = Vec::new();
        for (&session, connection) in &mut world.connections {
            if connection.term == self.number && now_ms >= connection.cut_until_ms {
                heard.extend(std::iter::from_fn(|| connection.up.receive(now_ms)).map(|message| (session, message)));
            }
        }
        for (session, message) in heard {
            match message {
                Some(upward::Message::Register(register)) => {
                    world.note(|| format!("{} registers in term {}", register.id, self.number));
                    self.sessions.insert(session);
                    let welcome = Welcome { term: self.number, heartbeat_interval_ms: HEARTBEAT.interval_ms as u64 };
                    world.send_down(session, Some(Message::Welcome(welcome)));
                    self.leader.on_register(&self.state, session, register, now_ms);
                }
                Some(upward::Message::Report(report)) => self.leader.on_report(&self.state, session, report, now_ms),
                Some(upward::Message::Acknowledge(done)) => {
                    if world.mishap(0.05) {
                        self.leader.on_acknowledge(&self.state, done.clone(), now_ms);
                    }
                    self.leader.on_acknowledge(&self.state, done, now_ms);
                }
                None => self.leader.on_disconnect(&self.state, session, now_ms),
            }
        }
    }

    fn serve(&mut self, request: Request, world: &mut World) {
        world.note(|| format!("a client asks term {} for {request:?}", self.number));
        let request_id = format!("request-{}-{}", world.now_ms, self.requests.len());
        let (job, change) = match request {
            Request::Drain(name, draining) => return drop(self.leader.set_draining(&self.state, &name, draining)),
            Request::Rescale(id, parallelism) => {
                let job = &self.state.jobs[&id];
                let desired = job.desired.overlaid(&settings(&[(keys::PARALLELISM.name, &parallelism.to_string())]));
                let update = Update { request_id, desired, keys: Vec::new(), cause: "update".to_owned() };
                let Ok(change) = self.leader.plan_update(job, update) else { return };
                (id, change)
            }
            Request::Upgrade(id, parallelism) => {
                let job = &self.state.jobs[&id];
                let settings = job.desired.overlaid(&settings(&[(keys::PARALLELISM.name, &parallelism.to_string())]));
                let saved = thalweg_compat::Saved::at_stop(&job.plan, &job.settings);
                let plan = thalweg_compat::check(saved, &job.plan, &settings).plan.into();
                let replacement = Replacement {
                    request_id,
                    cause: "upgrade".to_owned(),
                    program: Program { script: String::new(), working_dir: None, plan, settings },
                    after_version: job.version(),
                    first_splits: Default::default(),
                };
                let Ok(change) = self.leader.plan_upgrade(job, replacement) else { return };
                (id, change)
            }
            Request::Savepoint { job, stop } => (job, Change::Savepoint { request_id, url: None, stop }),
            Request::Cancel(job) => (job, Change::Cancel),
            Request::Start(job) => {
                let settings = self.state.jobs[&job].desired.clone();
                (job, Change::Resume { request_id, settings })
            }
        };
        self.propose(self.state.jobs[&job].command(change, world.now_ms), false, world);
    }

    fn carry_out_actions(&mut self, world: &mut World) {
        for action in self.leader.take_actions() {
            let (job, work) = match action {
                Action::Send(session, message) => {
                    self.send(session, message, world);
                    continue;
                }
                Action::Disconnect(session) => {
                    self.sessions.remove(&session);
                    world.send_down(session, None);
                    continue;
                }
                Action::WriteSnapshot { job, id, file, snapshot } => {
                    (job, Work::Write(id, file, Saved::unpack(&snapshot.state)))
                }
                Action::Discover { job, source } => (job, Work::Discover(source)),
                Action::CopySavepoint(job) => (job, Work::CopySavepoint),
                Action::Settle(job) => (job, Work::Settle),
                Action::CleanUp(job) => (job, Work::CleanUp),
                Action::CopyOrigin(job) => unreachable!("{job} was not started from a snapshot"),
            };
            let due_ms = if world.mishap(0.03) { world.in_ms(0..3000) } else { world.soon() };
            self.background.push((due_ms, self.state.jobs[&job].clone(), work));
        }
    }

    fn send(&self, session: SessionId, mut message: Message, world: &mut World) {
        if let (Some(Sabotage::StaleTasksCommit), Message::Order(order)) = (world.sabotage, &mut message)
            && let Some(Kind::Release(release)) = &mut order.kind
        {
            release.completed = self.state.jobs[&JobId(order.job.clone())].latest.id.0;
        }
        if self.sessions.contains(&session) {
            world.send_down(session, Some(message));
        }
    }

    fn finish_work(&mut self, world: &mut World) {
        let now_ms = world.now_ms;
        for (_, job, work) in self.background.extract_if(.., |(due_ms, ..)| now_ms >= *due_ms) {
            let stored: Result<()> = if world.mishap(0.05) { Err(Error::retryable("storage is down")) } else { Ok(()) };
            let read = |world: &World, file: &str| {
                let saved = world.outside[&job.id].files.get(file).map(|(_, saved)| saved.clone());
                stored.clone().and(saved.ok_or_else(|| Error::corrupt(format!("{file} is missing"))))
            };
            match work {
                Work::Write(id, file, saved) => {
                    // A write that fails may have been made all the same.
                    if stored.is_ok() || world.chance(0.5) {
                        world.act_outside(&job.id, |outside| outside.files.insert(file, (id, saved)));
                    }
                    self.leader.on_snapshot_written(&job.id, id, stored);
                }
                Work::Discover(source) => {
                    let found = read(world, &job.latest.file).map(|saved| {
                        let on_their_way = job.new_splits.iter().flat_map(|new| &new.splits).map(|split| split.ordinal);
                        let known: BTreeSet<u64> = saved.splits.into_keys().chain(on_their_way).collect();
                        (known.len() as u64..world.outside[&job.id].splits_at(now_ms)).map(|n| split(n, 0)).collect()
                    });
                    self.leader.on_discovered(&job, source, found);
                }
                Work::CopySavepoint => {
                    let savepoint = job.execution().and_then(|execution| execution.savepoint.as_ref()).unwrap();
                    let copied = read(world, &savepoint.checkpoint.as_ref().unwrap().file).map(drop);
                    self.leader.on_savepoint_copied(&job.id, &savepoint.request_id, copied);
                }
                Work::Settle => {
                    let settled = read(world, &job.latest.file).map(|saved| {
                        for sink in job.plan.nodes.iter().filter(|node| matches!(node.kind, OperatorKind::Sink(_))) {
                            let (chain, (epoch, survivors)) =
                                (job.plan.chain_of(sink.id), next_restore(&job, &sink.state_id));
                            world.act_outside(&job.id, |outside| outside.recover(&saved, chain, epoch, survivors));
                        }
                    });
                    self.leader.on_settled(&job, settled, now_ms);
                }
                Work::CleanUp => {
                    let needed = Needed::by(&job);
                    world.act_outside(&job.id, |outside| {
                        outside.files.retain(|file, _| !needed.is_spent_metadata(file))
                    });
                }
            }
        }
    }
}
