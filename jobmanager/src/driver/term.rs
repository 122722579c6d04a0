//! One term of leadership. Dropping it ends its background work and its TaskManagers' streams.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use thalweg_common::{Clock, Error, JobId, Result, fail_point};
use thalweg_proto::{Downward, Welcome, downward, order};
use thalweg_storage::Storage;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::clean_up::{self, Needed};
use super::{LeaderHandle, Orders, Policy, QUEUED_REQUESTS, Request, View, copies, settle, splits};
use crate::core::{Change, Command, Effect, Job, Severity};
use crate::leader::{Action, Leader, SessionId};
use crate::raft::Member;

/// As fine as the shortest checkpoint interval.
const BUSY_TICK: Duration = Duration::from_millis(10);
const IDLE_TICK: Duration = Duration::from_millis(250);
/// A longer gap between ticks means that this process, or its log, was held up.
pub const STALL_MS: i64 = 1000;
/// After a stall this long, TaskManagers may have hung up with nothing wrong. So they are adopted afresh.
const LONG_STALL_MS: i64 = 10_000;

pub struct Term {
    member: Arc<Member>,
    term: u64,
    leader: Leader,
    /// The wall clock at the start, which then runs on evenly, so that no timeout feels a clock being set.
    began: (i64, Instant),
    handle: LeaderHandle,
    requests: mpsc::Receiver<Request>,
    changed: watch::Sender<()>,
    sessions: HashMap<SessionId, Orders>,
    cleaners: HashMap<JobId, watch::Sender<Needed>>,
    background: JoinSet<()>,
}

impl Term {
    pub fn new(member: Arc<Member>, term: u64, policy: Arc<Policy>) -> (LeaderHandle, Self) {
        let (sender, requests) = mpsc::channel(QUEUED_REQUESTS);
        let changed = watch::Sender::new(());
        let handle = LeaderHandle { term, policy: policy.clone(), requests: sender, changed: changed.subscribe() };
        let began = (Clock::system().now_ms(), Instant::now());
        let leader = member.read(|state| Leader::new(policy.heartbeat, state, began.0));
        let leader = leader.with_capacity(policy.capacity.clone());
        let running = Self {
            member,
            term,
            leader,
            began,
            handle: handle.clone(),
            requests,
            changed,
            sessions: HashMap::new(),
            cleaners: HashMap::new(),
            background: JoinSet::new(),
        };
        (handle, running)
    }

    /// Runs until Raft refuses a proposal.
    pub async fn run(mut self) -> Result<std::convert::Infallible> {
        let mut last_tick_ms = self.now_ms();
        loop {
            if self.now_ms() - last_tick_ms > LONG_STALL_MS {
                return Err(Error::fenced("this JobManager was held up"));
            }
            let live = self.view(|view| {
                if view.now_ms - last_tick_ms > STALL_MS {
                    view.leader.excuse_silence(view.now_ms - last_tick_ms);
                }
                last_tick_ms = view.now_ms;
                view.leader.on_tick(view.state, view.now_ms);
                view.leader.sample_jobs(view.state, view.now_ms);
                let live = view.state.jobs.values().filter(|job| !job.has_ended());
                live.map(|job| (Leader::rank(job), job.id.clone())).collect::<BTreeSet<_>>()
            });
            // Actions read their job as it is, so they go before a decision can change it.
            self.carry_out_actions();
            self.decide(live.iter().map(|(_, job)| job).collect()).await?;
            let fail_point = self.leader.peek_actions().iter().find_map(fail_point_after);
            self.carry_out_actions();
            hang_at(fail_point).await;
            while self.background.try_join_next().is_some() {}

            let tick = if live.is_empty() { IDLE_TICK } else { BUSY_TICK };
            if let Ok(Some(request)) = tokio::time::timeout(tick, self.requests.recv()).await {
                self.serve(request).await?;
            }
            // A round of decisions looks at every job, so a large cluster cannot afford one for each heartbeat.
            let batch_began = Instant::now();
            while batch_began.elapsed() < BUSY_TICK
                && let Ok(request) = self.requests.try_recv()
            {
                self.serve(request).await?;
            }
        }
    }

    fn now_ms(&self) -> i64 {
        self.began.0 + self.began.1.elapsed().as_millis() as i64
    }

    fn view<T>(&mut self, visit: impl FnOnce(View) -> T) -> T {
        let now_ms = self.now_ms();
        self.member.read(|state| visit(View { leader: &mut self.leader, state, now_ms }))
    }

    async fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Visit(visit) => self.view(visit),
            Request::Propose(decide, reply) => {
                let outcome = match self.view(decide) {
                    Ok(command) => self.propose(vec![command]).await?.into_iter().collect(),
                    Err(refusal) => Err(refusal),
                };
                // The client may have gone.
                let _ = reply.send(outcome);
            }
            Request::Attach(session, register, orders) => {
                self.sessions.insert(session, orders);
                let welcome =
                    Welcome { term: self.term, heartbeat_interval_ms: self.handle.policy.heartbeat.interval_ms as u64 };
                self.send(session, downward::Message::Welcome(welcome));
                self.view(|view| view.leader.on_register(view.state, session, *register, view.now_ms));
            }
        }
        Ok(())
    }

    /// Makes every decision that is due. Those about different jobs share a write to the log where they can.
    async fn decide(&mut self, mut jobs: Vec<&JobId>) -> Result<()> {
        while !jobs.is_empty() {
            let (mut batch, mut outcomes) = (Vec::new(), Vec::new());
            for id in jobs {
                let next = self.view(|View { leader, state, now_ms }| {
                    let job = state.jobs.get(id)?;
                    Some(job.command(leader.next_change(job, now_ms)?, now_ms))
                });
                match next {
                    Some(command) if command.takes_slots() => {
                        outcomes.extend([id].into_iter().zip(self.propose(vec![command]).await?));
                    }
                    next => batch.extend(next.map(|command| (id, command))),
                }
            }
            let (ids, commands): (Vec<_>, _) = batch.into_iter().unzip();
            outcomes.extend(ids.into_iter().zip(self.propose(commands).await?));
            jobs = Vec::new();
            for (id, outcome) in outcomes {
                match outcome {
                    Ok(()) => jobs.push(id),
                    Err(refusal) => tracing::warn!(job = %id, %refusal, "a decision was refused"),
                }
            }
        }
        Ok(())
    }

    /// Puts at most one command for each job to Raft. The outer error ends the term; an inner one is a refusal.
    async fn propose(&mut self, mut commands: Vec<Command>) -> Result<Vec<Result<()>>> {
        let (mut jobs, mut fail_point, mut completes) = (Vec::new(), None, false);
        for command in &commands {
            let Command::Change { job, change, .. } = command else {
                jobs.push(None);
                continue;
            };
            self.of_job(job, |job| log(job, change));
            jobs.push(Some(job.clone()));
            match change {
                Change::Update { .. } => fail_point = Some("leader-reserved"),
                Change::Decide => fail_point = Some("leader-decided"),
                Change::Upgrade { .. } => fail_point = Some("leader-staged"),
                Change::Suspend => fail_point = Some("leader-suspending"),
                Change::Started if self.of_job(job, Job::is_on_trial) == Some(true) => {
                    fail_point = Some("leader-on-trial")
                }
                Change::CutDone { .. } => fail_point = Some("leader-cut"),
                Change::CompleteCheckpoint { .. } => completes = true,
                _ => {}
            }
        }
        let outcomes = match commands.len() {
            0 => return Ok(Vec::new()),
            1 => vec![self.member.propose(commands.remove(0)).await?],
            _ => match self.member.propose(Command::Batch(commands)).await??.pop() {
                Some(Effect::Outcomes(outcomes)) => outcomes,
                _ => return Err(Error::internal("a batch had no outcomes")),
            },
        };
        let any_applied = outcomes.iter().any(Result::is_ok);
        hang_at((any_applied && completes).then_some("leader-notice")).await;
        let outcomes = self.view(|view| {
            let perform = |(job, outcome): (Option<JobId>, Result<Vec<Effect>>)| {
                let effects = outcome?;
                if let Some(job) = job.and_then(|id| view.state.jobs.get(&id)) {
                    effects.into_iter().for_each(|effect| view.leader.on_effect(job, effect, view.now_ms));
                }
                Ok(())
            };
            jobs.into_iter().zip(outcomes).map(perform).collect()
        });
        self.carry_out_actions();
        self.changed.send_replace(());
        hang_at(fail_point.filter(|_| any_applied)).await;
        Ok(outcomes)
    }

    fn carry_out_actions(&mut self) {
        for action in self.leader.take_actions() {
            let handle = self.handle.clone();
            match action {
                Action::Send(session, message) => self.send(session, message),
                Action::Disconnect(session) => drop(self.sessions.remove(&session)),
                Action::WriteSnapshot { job, id, file, snapshot } => {
                    let Some(url) = self.of_job(&job, |job| job.storage_url.clone()) else { continue };
                    self.background.spawn(async move {
                        let outcome = async { snapshot.write(&Storage::open(&url)?, &file).await }.await;
                        let _ = handle.tell(move |view| view.leader.on_snapshot_written(&job, id, outcome)).await;
                    });
                }
                Action::Discover { job, source } => {
                    let Some(job) = self.of_job(&job, Job::clone) else { continue };
                    self.background.spawn(async move {
                        let found = splits::discover_new(&job, source).await;
                        if let Err(error) = &found {
                            tracing::warn!(job = job.name, %error, "cannot look for new splits");
                        }
                        let _ = handle.tell(move |view| view.leader.on_discovered(&job, source, found)).await;
                    });
                }
                Action::CopySavepoint(job) => {
                    let Some(job) = self.of_job(&job, Job::clone) else { continue };
                    self.background.spawn(copies::savepoint(handle, job));
                }
                Action::CopyOrigin(job) => drop(self.background.spawn(copies::origin(handle, job))),
                Action::Settle(job) => {
                    // A leader that was deposed meanwhile may see the next tasks, whose output is not to be touched.
                    let idle =
                        self.of_job(&job, Job::clone).filter(|job| job.has_ended() || job.waits_until_ms().is_some());
                    let Some(job) = idle else { continue };
                    self.background.spawn(settle::output(handle, job));
                }
                Action::CleanUp(job) => self.clean_up(job),
            }
        }
    }

    fn clean_up(&mut self, job: JobId) {
        let Some((needed, has_ended)) = self.of_job(&job, |job| (Needed::by(job), job.has_ended())) else { return };
        let cleaner = self.cleaners.entry(job.clone()).or_insert_with(|| {
            let (cleaner, requests) = watch::channel(needed.clone());
            self.background.spawn(clean_up::serve(requests));
            cleaner
        });
        cleaner.send_replace(needed);
        if has_ended {
            self.cleaners.remove(&job);
        }
    }

    fn of_job<T>(&self, id: &JobId, read: impl FnOnce(&Job) -> T) -> Option<T> {
        self.member.read(|state| state.jobs.get(id).map(read))
    }

    /// A stream that has closed reports its own end.
    fn send(&self, session: SessionId, message: downward::Message) {
        if let Some(orders) = self.sessions.get(&session) {
            let _ = orders.send(Ok(Downward { message: Some(message) }));
        }
    }
}

fn fail_point_after(action: &Action) -> Option<&'static str> {
    let Action::Send(_, downward::Message::Order(order)) = action else { return None };
    match order.kind.as_ref()? {
        order::Kind::Warm(_) => Some("leader-warming"),
        order::Kind::Trigger(trigger) => trigger.cut_to_layout.map(|_| "leader-cutting"),
        _ => None,
    }
}

async fn hang_at(fail_point: Option<&str>) {
    if fail_point.is_some_and(fail_point::fires) {
        std::future::pending::<()>().await;
    }
}

fn log(job: &Job, change: &Change) {
    let (name, epoch) = (&job.name, job.epoch.0);
    match (job.news_of(change), change) {
        (Some((Severity::Info, text)), _) => tracing::info!(job = name, epoch, "{text}"),
        (Some((Severity::Warning, text)), _) => tracing::warn!(job = name, epoch, "{text}"),
        (Some((Severity::Failure, error)), _) => tracing::warn!(job = name, epoch, error, "failed"),
        (None, Change::Finish) => tracing::info!(job = name, "finished"),
        (None, Change::Cancel) => tracing::info!(job = name, "canceled"),
        (None, _) => {}
    }
}
