//! This JobManager as a member of the Raft group. One node runs the same code as three.
//!
//! openraft replicates the log. Around it, [`founding`] decides who an empty JobManager is,
//! [`election`] when it campaigns, and [`membership`] who else belongs.

mod election;
mod founding;
mod log;
mod membership;
mod network;
mod state_machine;
mod store;
#[cfg(test)]
mod tests;

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use openraft::{BasicNode, ServerState, SnapshotPolicy};
use parking_lot::Mutex;
use thalweg_common::{Error, Result};
use thalweg_proto::{Dialer, LeaderNews};
use tokio::sync::{SetOnce, mpsc, watch};
use tonic::Status;

use self::election::Heard;
use self::log::Log;
pub use self::membership::Changed;
use self::network::Peers;
pub use self::network::RaftService;
use self::state_machine::StateMachine;
use self::store::Store;
pub use self::store::{check_format, open_store};
use crate::core::{ClusterState, Command, Effect};

/// What the state machine made of a command.
type Applied = Result<Vec<Effect>>;
type MemberId = u64;
type Membership = openraft::Membership<MemberId, BasicNode>;

openraft::declare_raft_types!(
    pub Types: D = Command, R = Applied, NodeId = MemberId, Node = BasicNode
);

const MEMBER_ID_KEY: &[u8] = b"member-id";
const ENTRIES_BETWEEN_SNAPSHOTS: u64 = 2000;
/// A follower that is no further behind than this catches up from the log.
const ENTRIES_KEPT: u64 = 500;
/// How often the leader sends heartbeats, and the others check that it does.
const BEAT: Duration = Duration::from_millis(100);
/// A leader that a majority has not answered for this long stops acting as one.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);
/// Whether a leader lives changes with no event.
const NEWS_INTERVAL: Duration = Duration::from_millis(500);

pub struct Member {
    address: String,
    /// `--peers` in order, so that all agree on each one's place.
    founders: Vec<String>,
    store: Arc<dyn Store>,
    state_machine: StateMachine,
    peers: Peers,
    /// Empty until it is known which member this is.
    seat: SetOnce<Seat>,
    heard: Mutex<Heard>,
    /// It is handing its leadership over.
    resigning: watch::Sender<bool>,
    changing_members: tokio::sync::Mutex<()>,
}

struct Seat {
    id: MemberId,
    raft: openraft::Raft<Types>,
}

impl Seat {
    fn members(&self) -> Membership {
        self.raft.server_metrics().borrow().membership_config.membership().clone()
    }

    /// Whether it won the last election that it knows of.
    fn is_elected(&self) -> bool {
        self.raft.server_metrics().borrow().state == ServerState::Leader
    }

    fn is_only_voter(&self) -> bool {
        self.members().voter_ids().eq([self.id])
    }
}

impl Member {
    /// Opens the log. An old one knows its group. A new one founds a group with `peers`, unless it `joins` one.
    pub async fn start(
        store: Arc<dyn Store>,
        address: &str,
        peers: &[String],
        joins: bool,
        dialer: Dialer,
    ) -> Result<Self> {
        let state_machine = StateMachine::open(store.clone())?;
        let member = Self {
            address: address.to_owned(),
            founders: founding::founders(address, peers)?,
            store,
            peers: Peers::new(state_machine.clone(), dialer),
            state_machine,
            seat: SetOnce::new(),
            heard: Mutex::default(),
            resigning: watch::Sender::new(false),
            changing_members: tokio::sync::Mutex::default(),
        };
        if let Some(id) = member.store.read(MEMBER_ID_KEY)?.or_else(|| member.id_without_asking(joins)) {
            member.take_seat(id).await?;
        }
        Ok(member)
    }

    /// Takes part in the group. Returns only if it cannot.
    pub async fn run(&self) -> Error {
        if !self.seat.initialized()
            && let Err(error) = self.take_seat(self.ask_for_id().await).await
        {
            return error;
        }
        let seat = self.seat.wait().await;
        tokio::select! {
            never = self.hold_elections(seat) => match never {},
            never = self.tend_members(seat) => match never {},
        }
    }

    async fn take_seat(&self, id: MemberId) -> Result<()> {
        self.store.save(MEMBER_ID_KEY, &id)?;
        // Heartbeats and elections are `election`'s. What is left of openraft's timers is how long an
        // append may take, how long a vote may, and for how long after an append no vote is granted.
        let config = openraft::Config {
            cluster_name: "thalweg".to_owned(),
            enable_heartbeat: false,
            enable_elect: false,
            heartbeat_interval: 600,
            election_timeout_min: 650,
            election_timeout_max: 700,
            max_payload_entries: 64,
            install_snapshot_timeout: 10_000,
            snapshot_max_chunk_size: 256 << 10,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_BETWEEN_SNAPSHOTS),
            max_in_snapshot_log_to_keep: ENTRIES_KEPT,
            ..openraft::Config::default()
        };
        let config = Arc::new(config.validate().map_err(Error::internal)?);
        let (log, state_machine) = (Log::new(self.store.clone()), self.state_machine.clone());
        let raft = openraft::Raft::new(id, config, self.peers.clone(), log, state_machine).await;
        let raft = raft.map_err(|error| Error::corrupt(format!("the Raft log cannot be opened: {error}")))?;
        let seat = Seat { id, raft };
        self.found_or_check_group(&seat).await?;
        self.seat.set(seat).map_err(|_| Error::internal("a member took two seats"))
    }

    /// Commits and applies a command. The outer error means that this member no longer leads.
    pub async fn propose(&self, command: Command) -> Result<Applied> {
        let written = self.seat.wait().await.raft.client_write(command).await;
        written.map(|response| response.data).map_err(|error| Error::fenced(error.to_string()))
    }

    /// Commits an entry, after which everything that earlier leaders committed has been applied here.
    pub async fn catch_up_as_leader(&self) -> Result<()> {
        let first = match self.peers.cluster() {
            Some(_) => Command::Noop,
            None => Command::Identify(uuid::Uuid::new_v4().to_string()),
        };
        self.propose(first).await?.map(drop)
    }

    /// Whether a majority follows this member now. If so, a read from here on misses no earlier write.
    pub async fn confirm_leadership(&self) -> bool {
        self.seat.wait().await.raft.ensure_linearizable().await.is_ok()
    }

    /// Looks at the state as applied here.
    pub fn read<T>(&self, read: impl FnOnce(&ClusterState) -> T) -> T {
        self.state_machine.read(read)
    }

    /// Returns the term for which this member is elected, or the error that has stopped Raft.
    pub async fn wait_until_leading(&self) -> Result<u64> {
        self.wait_until_resigning(false).await;
        let mut metrics = self.seat.wait().await.raft.metrics();
        let metrics = metrics.wait_for(|now| now.state == ServerState::Leader || now.running_state.is_err()).await;
        let metrics = metrics.map_err(|_| Error::fenced("Raft has stopped"))?;
        metrics.running_state.clone().map_err(|error| Error::retryable(format!("Raft has stopped: {error}")))?;
        Ok(metrics.current_term)
    }

    /// Returns why `term` is over.
    pub async fn wait_until_deposed(&self, term: u64) -> Error {
        let mut metrics = self.seat.wait().await.raft.metrics();
        // An error means that Raft has stopped, which ends the term too.
        let deposed = async {
            drop(metrics.wait_for(|now| now.state != ServerState::Leader || now.current_term != term).await);
        };
        tokio::select! {
            () = deposed => Error::fenced("another term has begun"),
            () = self.wait_until_resigning(true) => Error::fenced("it hands the leadership over"),
        }
    }

    pub async fn wait_until_cut_off(&self) -> Error {
        let seat = self.seat.wait().await;
        while self.has_quorum(seat) {
            tokio::time::sleep(BEAT).await;
        }
        Error::fenced("a majority of the JobManagers does not answer")
    }

    async fn wait_until_resigning(&self, wanted: bool) {
        drop(self.resigning.subscribe().wait_for(|resigning| *resigning == wanted).await);
    }

    /// Whether this member leads, or is sure to in a moment.
    pub fn is_in_charge(&self) -> bool {
        self.seat.get().is_some_and(|seat| seat.is_only_voter() || self.leads(seat))
    }

    fn leads(&self, seat: &Seat) -> bool {
        seat.is_elected() && !*self.resigning.borrow() && self.has_quorum(seat)
    }

    fn has_quorum(&self, seat: &Seat) -> bool {
        is_quorum(&seat.members(), |id| self.is_followed_by(seat, id))
    }

    fn is_followed_by(&self, seat: &Seat, id: MemberId) -> bool {
        id == seat.id || self.peers.has_followed_within(id, QUORUM_TIMEOUT)
    }

    /// Whether Raft's own task answers. If that hangs, so does this.
    pub async fn is_running(&self) -> bool {
        match self.seat.get() {
            Some(seat) => seat.members_now().await.is_ok(),
            None => true,
        }
    }

    /// Its term, the last index in its log, and the last that it has applied.
    pub fn progress(&self) -> Option<[u64; 3]> {
        let now = self.seat.get()?.raft.metrics().borrow().clone();
        Some([now.current_term, now.last_log_index.unwrap_or(0), now.last_applied.map_or(0, |id| id.index)])
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The answer to a request that only a leader can serve.
    pub fn refusal(&self) -> Status {
        match self.leader_address().filter(|leader| *leader != self.address) {
            Some(leader) => thalweg_proto::not_leader(&leader),
            None => thalweg_proto::no_leader(&self.missing_members()),
        }
    }

    /// Tells of the leader and the members, now and after each change.
    pub async fn tell_news(&self, listener: &mpsc::Sender<Result<LeaderNews, Status>>) {
        let seat = self.seat.wait().await;
        let (mut changes, mut told) = (seat.raft.server_metrics(), None);
        loop {
            let now = changes.borrow_and_update().clone();
            let news = LeaderNews {
                // The leftover of an earlier cluster has a leader and a term too, but no living one.
                leader: self.living_leader(seat).filter(|_| !changes.has_changed().unwrap_or(true)),
                term: now.vote.leader_id.term,
                jobmanagers: now.membership_config.nodes().map(|(id, node)| self.address_of(seat, *id, node)).collect(),
            };
            if told.replace(news.clone()).as_ref() != Some(&news) && listener.send(Ok(news)).await.is_err() {
                return;
            }
            if let Ok(Err(_)) = tokio::time::timeout(NEWS_INTERVAL, changes.changed()).await {
                return;
            }
        }
    }

    pub async fn shut_down(&self) {
        if let Some(seat) = self.seat.get()
            && let Err(error) = seat.raft.shutdown().await
        {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }

    /// A single JobManager is never dialled, so it may have moved.
    fn address_of(&self, seat: &Seat, id: MemberId, node: &BasicNode) -> String {
        if id == seat.id { self.address.clone() } else { node.addr.clone() }
    }
}

/// While the members change, it takes a majority of the old and one of the new.
fn is_quorum(members: &Membership, agrees: impl Fn(MemberId) -> bool) -> bool {
    let groups = members.get_joint_config();
    !groups.is_empty() && groups.iter().all(|group| 2 * group.iter().filter(|id| agrees(**id)).count() > group.len())
}
