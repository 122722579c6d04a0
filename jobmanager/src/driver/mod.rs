//! The I/O around the pure leader. While this JobManager leads, one task owns the [`Leader`]:
//! it feeds it events, puts its changes to Raft, and carries out its actions.

mod clean_up;
mod copies;
mod policy;
mod settle;
mod splits;
mod term;

use std::sync::Arc;
use std::time::Duration;

use thalweg_common::{Error, Result};
use thalweg_proto::{Downward, Register, to_status};
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

pub use self::policy::Policy;
pub use self::settle::finish_commits;
pub use self::splits::{add_new_splits, first_splits};
use self::term::Term;
#[cfg(test)]
pub use self::{clean_up::Needed, settle::next_restore, term::STALL_MS};
use crate::core::{ClusterState, Command};
use crate::leader::{Leader, SessionId};
use crate::raft::Member;

const QUEUED_REQUESTS: usize = 256;
/// How long a request waits for a leader that is taking over, or is not sure of its majority.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_millis(2500);
const CONFIRM_AGAIN: Duration = Duration::from_millis(50);

/// What a request may see and use.
pub struct View<'a> {
    pub leader: &'a mut Leader,
    pub state: &'a ClusterState,
    pub now_ms: i64,
}

/// The orders for one TaskManager.
pub type Orders = mpsc::UnboundedSender<Result<Downward, Status>>;
type Visit = Box<dyn FnOnce(View) + Send>;
type Proposal = Box<dyn FnOnce(View) -> Result<Command> + Send>;

enum Request {
    Visit(Visit),
    Propose(Proposal, oneshot::Sender<Result<()>>),
    Attach(SessionId, Box<Register>, Orders),
}

/// Runs a [`Term`] whenever this JobManager is the leader.
pub struct Leadership {
    pub member: Arc<Member>,
    policy: Arc<Policy>,
    current: watch::Sender<Option<LeaderHandle>>,
}

impl Leadership {
    pub fn new(member: Arc<Member>, policy: Policy) -> Self {
        Self { member, policy: Arc::new(policy), current: watch::Sender::new(None) }
    }

    /// Returns only if Raft has stopped.
    pub async fn run(&self) -> Error {
        loop {
            let term = match self.member.wait_until_leading().await {
                Ok(term) => term,
                Err(error) => return error,
            };
            let lead = async {
                self.member.catch_up_as_leader().await?;
                tracing::info!(term, "leading");
                let (handle, running) = Term::new(self.member.clone(), term, self.policy.clone());
                self.current.send_replace(Some(handle));
                tokio::select! {
                    ended = running.run() => ended,
                    cause = self.member.wait_until_cut_off() => Err(cause),
                }
            };
            let cause = tokio::select! {
                Err(error) = lead => error,
                cause = self.member.wait_until_deposed(term) => cause,
            };
            self.current.send_replace(None);
            tracing::info!(term, %cause, "no longer leading");
            // Raft's metrics may still show this term for a moment.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The way to the leader for as long as this JobManager takes itself for it.
    pub fn watch(&self) -> watch::Receiver<Option<LeaderHandle>> {
        self.current.subscribe()
    }

    /// The way to the leader, if a majority confirms that this JobManager is it. That makes reads linearizable.
    pub async fn handle(&self) -> Result<LeaderHandle, Status> {
        let mut current = self.current.subscribe();
        let confirmed = async {
            while self.member.is_in_charge() {
                let handle = current.borrow_and_update().clone();
                if handle.is_some() && self.member.confirm_leadership().await {
                    return handle;
                }
                let _ = tokio::time::timeout(CONFIRM_AGAIN, current.changed()).await;
            }
            None
        };
        let handle = tokio::time::timeout(CONFIRMATION_TIMEOUT, confirmed).await;
        handle.ok().flatten().ok_or_else(|| self.member.refusal())
    }
}

/// Reaches the leader's task. Once its term is over, every call fails as UNAVAILABLE.
#[derive(Clone)]
pub struct LeaderHandle {
    pub term: u64,
    pub policy: Arc<Policy>,
    requests: mpsc::Sender<Request>,
    /// Ticks after each change to the replicated state.
    changed: watch::Receiver<()>,
}

impl LeaderHandle {
    /// Runs `visit` on the leader's task and returns its answer.
    pub async fn ask<T: Send + 'static>(
        &self,
        visit: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(move |view| drop(reply.send(visit(view)))).await?;
        answer.await.map_err(|_| deposed())?.map_err(to_status)
    }

    /// Has `visit` run on the leader's task, after everything told before.
    pub async fn tell(&self, visit: impl FnOnce(View) + Send + 'static) -> Result<(), Status> {
        self.send(Request::Visit(Box::new(visit))).await
    }

    /// Waits until `find` has an answer.
    pub async fn wait_for<T: Send + 'static>(
        &self,
        find: impl Fn(&ClusterState) -> Result<Option<T>> + Clone + Send + 'static,
    ) -> Result<T, Status> {
        let mut changed = self.changed.clone();
        loop {
            changed.mark_unchanged();
            let find = find.clone();
            if let Some(found) = self.ask(move |view| find(view.state)).await? {
                return Ok(found);
            }
            changed.changed().await.map_err(|_| deposed())?;
        }
    }

    /// Ticks after each change to the replicated state.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.clone()
    }

    /// Puts to Raft the command that `decide` makes of the state, with nothing in between.
    pub async fn propose(&self, decide: impl FnOnce(View) -> Result<Command> + Send + 'static) -> Result<(), Status> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Propose(Box::new(decide), reply)).await?;
        answer.await.map_err(|_| deposed())?.map_err(to_status)
    }

    pub async fn wait_until_over(&self) -> Status {
        self.requests.closed().await;
        deposed()
    }

    pub async fn attach(&self, session: SessionId, register: Register, orders: Orders) -> Result<(), Status> {
        self.send(Request::Attach(session, Box::new(register), orders)).await
    }

    async fn send(&self, request: Request) -> Result<(), Status> {
        self.requests.send(request).await.map_err(|_| deposed())
    }
}

fn deposed() -> Status {
    Status::unavailable("this JobManager is no longer the leader")
}
