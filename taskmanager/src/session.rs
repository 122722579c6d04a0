//! The connection to the leading JobManager. Tasks run on while it is down, for the next leader to adopt.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use thalweg_proto::control_client::ControlClient;
use thalweg_proto::{
    Acknowledge, LeaderSearch, MAX_MESSAGE_BYTES, Register, Report, Upward, downward, to_status, upward,
};
use tokio::sync::mpsc;
use tokio::time::{self, MissedTickBehavior};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::Worker;
use crate::jobs::Jobs;

const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A leader accepts or refuses within this time, so one that does neither is frozen or cut off.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// Hanging up on a leader that has accepted costs the tasks here a recovery, and it may only be waiting for its log.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a TaskManager that wants to stop waits for an election.
const ELECTION_PATIENCE: Duration = Duration::from_secs(3);
/// Longer than it takes to give up a leader that has frozen.
const LONGEST_TURN: Duration = Duration::from_secs(45);
const QUEUED_MESSAGES: usize = 64;

/// A TaskManager's wish to stop, and the answer.
#[derive(Default)]
pub struct Departure {
    pub wanted: CancellationToken,
    /// Its work has been moved, or there is no point in waiting for that.
    pub settled: CancellationToken,
}

/// What the session shows of itself to health checks.
pub struct Presence {
    /// The leader that it is registered with, or why there is none.
    pub leader: Result<String, String>,
    pub is_draining: bool,
    /// By then its loop will have turned again, unless it hangs.
    pub due: Instant,
}

impl Default for Presence {
    fn default() -> Self {
        Self { leader: Err("it is starting".to_owned()), is_draining: false, due: Instant::now() + LONGEST_TURN }
    }
}

pub struct Session {
    worker: Arc<Worker>,
    jobs: Arc<Jobs>,
    offer: Register,
    acknowledged: mpsc::UnboundedReceiver<Acknowledge>,
    departure: Arc<Departure>,
    draining: bool,
    leaving: bool,
    highest_term: u64,
    leaderless_since: Option<Instant>,
}

impl Session {
    pub fn new(
        worker: Arc<Worker>,
        jobs: Arc<Jobs>,
        offer: Register,
        acknowledged: mpsc::UnboundedReceiver<Acknowledge>,
        departure: Arc<Departure>,
    ) -> Self {
        let (draining, leaving) = (false, false);
        Self {
            worker,
            jobs,
            offer,
            acknowledged,
            departure,
            draining,
            leaving,
            highest_term: 0,
            leaderless_since: None,
        }
    }

    pub async fn run(mut self, mut search: LeaderSearch) -> thalweg_common::Error {
        let mut refusals = BTreeSet::new();
        loop {
            let jobmanager = search.current().to_owned();
            let Err(status) = self.attach(&jobmanager, &mut search).await;
            self.jobs.drop_staged();
            let cause = thalweg_proto::describe(&status);
            // A refusal needs a person, so it must not hide behind an earlier cause that passed.
            let is_refusal =
                matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied | Code::FailedPrecondition);
            if (is_refusal && refusals.insert(cause.clone())) || self.leaderless_since.is_none() {
                tracing::warn!(jobmanager, cause, "no leader; trying again");
            }
            self.show(Err(format!("{jobmanager}: {cause}")), Duration::ZERO);
            let leaderless = self.leaderless_since.get_or_insert_with(Instant::now).elapsed();
            if self.departure.wanted.is_cancelled() && (self.jobs.is_empty() || leaderless >= ELECTION_PATIENCE) {
                self.departure.settled.cancel();
            }
            search.move_on(&status);
            time::sleep(RETRY_DELAY).await;
        }
    }

    async fn attach(
        &mut self,
        jobmanager: &str,
        search: &mut LeaderSearch,
    ) -> Result<std::convert::Infallible, Status> {
        let channel = self.worker.dialer.channel(jobmanager).map_err(to_status)?;
        let mut client = ControlClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let (upward, outbound) = mpsc::channel(QUEUED_MESSAGES);
        let send = async |message| upward.send(Upward { message: Some(message) }).await.map_err(|_| closed());
        send(upward::Message::Register(Register { report: Some(self.state()), ..self.offer.clone() })).await?;

        let silent = |_| Status::unavailable("it does not answer");
        let accepted = time::timeout(ANSWER_TIMEOUT, client.attach(ReceiverStream::new(outbound))).await;
        let mut orders = accepted.map_err(silent)??.into_inner();
        let first = time::timeout(WELCOME_TIMEOUT, orders.message()).await.map_err(silent)??;
        let Some(downward::Message::Welcome(welcome)) = first.and_then(|first| first.message) else {
            return Err(closed());
        };
        // With no tasks there is nothing to fence, and a cluster that was set up afresh starts at a low term.
        if welcome.term < self.highest_term && !self.jobs.is_empty() {
            return Err(Status::unavailable("it leads an earlier term than the one that started the tasks here"));
        }
        self.highest_term = welcome.term;
        self.leaderless_since = None;
        tracing::info!(jobmanager, term = welcome.term, "registered");

        let mut heartbeat = time::interval(Duration::from_millis(welcome.heartbeat_interval_ms.max(1)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut superseded = pin!(search.until_superseded(welcome.term));
        loop {
            self.show(Ok(jobmanager.to_owned()), heartbeat.period());
            let message = tokio::select! {
                refusal = &mut superseded => return Err(refusal),
                order = orders.message() => {
                    self.obey(order?.ok_or_else(closed)?.message);
                    continue;
                }
                Some(acknowledge) = self.acknowledged.recv() => upward::Message::Acknowledge(acknowledge),
                () = self.worker.changed.notified() => upward::Message::Report(self.report()),
                () = self.departure.wanted.cancelled(), if !self.leaving => {
                    self.leaving = true;
                    self.leave_if_idle();
                    upward::Message::Report(self.report())
                }
                _ = heartbeat.tick() => upward::Message::Report(self.report()),
            };
            send(message).await?;
        }
    }

    fn obey(&mut self, message: Option<downward::Message>) {
        match message {
            Some(downward::Message::Order(order)) => self.jobs.obey(order),
            Some(downward::Message::Drain(draining)) => self.draining = draining,
            Some(downward::Message::CannotDrain(reason)) if self.leaving => {
                tracing::warn!(
                    reason,
                    "the work here cannot be moved, so its jobs will recover from their checkpoints"
                );
                self.departure.settled.cancel();
            }
            _ => {}
        }
        self.leave_if_idle();
    }

    fn leave_if_idle(&self) {
        if self.leaving && self.jobs.is_empty() {
            self.departure.settled.cancel();
        }
    }

    fn show(&self, leader: Result<String, String>, wait: Duration) {
        let (is_draining, due) = (self.draining || self.leaving, Instant::now() + wait + LONGEST_TURN);
        *self.worker.presence.lock() = Presence { leader, is_draining, due };
    }

    fn report(&self) -> Report {
        Report { log: self.worker.log.take(), ..self.state() }
    }

    fn state(&self) -> Report {
        Report {
            log: Vec::new(),
            jobs: self.jobs.report(),
            staged: self.jobs.report_staged(),
            draining: self.draining,
            leaving: self.leaving,
        }
    }
}

fn closed() -> Status {
    Status::unavailable("it closed the connection")
}
