//! Raft's messages between JobManagers, over gRPC.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse, VoteRequest,
    VoteResponse,
};
use openraft::{BasicNode, RaftNetwork, RaftNetworkFactory, Vote};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thalweg_proto::raft_client::RaftClient;
use thalweg_proto::{Channel, Dialer, RaftMessage, to_status};
use tonic::{Request, Response, Status};

use super::election::Standing;
use super::state_machine::StateMachine;
use super::{Member, MemberId, Seat, Types};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(200);

type Reply = Result<Response<RaftMessage>, Status>;
type RpcResult<T, E = openraft::error::Infallible> = Result<T, RPCError<MemberId, BasicNode, RaftError<MemberId, E>>>;

fn pack(value: &impl Serialize) -> Result<RaftMessage, Status> {
    let json = serde_json::to_vec(value).map_err(|error| Status::internal(error.to_string()))?;
    Ok(RaftMessage { json: json.into(), ..RaftMessage::default() })
}

fn unpack<T: DeserializeOwned>(message: &RaftMessage) -> Result<T, Status> {
    serde_json::from_slice(&message.json).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// The other JobManagers: one lasting connection to each, and when each last followed this one.
#[derive(Clone)]
pub struct Peers {
    state_machine: StateMachine,
    dialer: Dialer,
    clients: Arc<Mutex<HashMap<String, RaftClient<Channel>>>>,
    followed: Arc<Mutex<HashMap<MemberId, Instant>>>,
}

impl Peers {
    pub fn new(state_machine: StateMachine, dialer: Dialer) -> Self {
        Self { state_machine, dialer, clients: Arc::default(), followed: Arc::default() }
    }

    pub fn cluster(&self) -> Option<String> {
        self.state_machine.read(|state| state.id.clone())
    }

    pub fn is_foreign(&self, cluster: Option<&str>) -> bool {
        self.state_machine.read(|state| state.id.as_deref().zip(cluster).is_some_and(|(ours, theirs)| ours != theirs))
    }

    pub fn last_followed(&self, id: MemberId) -> Option<Instant> {
        self.followed.lock().get(&id).copied()
    }

    pub fn has_followed_within(&self, id: MemberId, time: Duration) -> bool {
        self.last_followed(id).is_some_and(|at| at.elapsed() < time)
    }

    pub async fn probe(&self, address: &str) -> Result<Standing, Status> {
        let mut client = self.client(address)?;
        let reply = tokio::time::timeout(PROBE_TIMEOUT, client.probe(RaftMessage::default())).await;
        unpack(reply.map_err(|_| Status::unavailable("it does not answer"))??.get_ref())
    }

    pub async fn tell_to_take_over(&self, id: MemberId, address: &str) -> Result<(), Status> {
        let (mut client, message) = (self.client(address)?, self.message_to(id, &())?);
        client.take_over(message).await.map(drop)
    }

    fn message_to(&self, to: MemberId, body: &impl Serialize) -> Result<RaftMessage, Status> {
        Ok(RaftMessage { to, cluster: self.cluster(), ..pack(body)? })
    }

    fn client(&self, address: &str) -> Result<RaftClient<Channel>, Status> {
        let mut clients = self.clients.lock();
        if !clients.contains_key(address) {
            let channel = self.dialer.channel(address).map_err(to_status)?;
            clients.insert(address.to_owned(), RaftClient::new(channel));
        }
        Ok(clients[address].clone())
    }
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: MemberId, node: &BasicNode) -> Peer {
        Peer { id, address: node.addr.clone(), peers: self.clone() }
    }
}

pub struct Peer {
    id: MemberId,
    address: String,
    peers: Peers,
}

impl Peer {
    async fn call<T: DeserializeOwned, E: std::error::Error + DeserializeOwned, F: Future<Output = Reply>>(
        &self,
        request: impl Serialize,
        method: impl FnOnce(RaftClient<Channel>, RaftMessage) -> F,
    ) -> RpcResult<T, E> {
        let unreachable = |status: Status| Unreachable::new(&status);
        let client = self.peers.client(&self.address).map_err(unreachable)?;
        let request = self.peers.message_to(self.id, &request).map_err(unreachable)?;
        let reply = method(client, request).await.map_err(unreachable)?;
        let outcome: Result<T, RaftError<MemberId, E>> = unpack(reply.get_ref()).map_err(unreachable)?;
        outcome.map_err(|error| RemoteError::new(self.id, error).into())
    }
}

impl RaftNetwork<Types> for Peer {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<MemberId>> {
        let reply = self.call(request, |mut client, message| async move { client.append_entries(message).await }).await;
        if !matches!(reply, Err(_) | Ok(AppendEntriesResponse::HigherVote(_))) {
            self.peers.followed.lock().insert(self.id, Instant::now());
        }
        reply
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<InstallSnapshotResponse<MemberId>, InstallSnapshotError> {
        self.call(request, |mut client, message| async move { client.install_snapshot(message).await }).await
    }

    async fn vote(&mut self, request: VoteRequest<MemberId>, _: RPCOption) -> RpcResult<VoteResponse<MemberId>> {
        self.call(request, |mut client, message| async move { client.vote(message).await }).await
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(RETRY_DELAY))
    }
}

pub struct RaftService(Arc<Member>);

impl RaftService {
    pub fn new(member: Arc<Member>) -> Self {
        Self(member)
    }

    /// Refuses a message that is meant for an earlier member at this address, or comes from another cluster.
    fn seat_for(&self, message: &RaftMessage) -> Result<&Seat, Status> {
        let is_ours = !self.0.peers.is_foreign(message.cluster.as_deref());
        let seat = self.0.seat.get().filter(|seat| is_ours && seat.id == message.to);
        seat.ok_or_else(|| Status::failed_precondition("this JobManager is not that member"))
    }

    /// On arrival, so that a slow disk here is not taken for the leader's silence.
    fn hear_leader(&self, seat: &Seat, vote: &Vote<MemberId>) {
        if *vote >= seat.raft.server_metrics().borrow().vote {
            self.0.heard.lock().from_leader = Some(Instant::now());
        }
    }
}

#[tonic::async_trait]
impl thalweg_proto::raft_server::Raft for RaftService {
    async fn append_entries(&self, request: Request<RaftMessage>) -> Reply {
        let seat = self.seat_for(request.get_ref())?;
        let request: AppendEntriesRequest<Types> = unpack(request.get_ref())?;
        self.hear_leader(seat, &request.vote);
        pack(&seat.raft.append_entries(request).await).map(Response::new)
    }

    async fn vote(&self, request: Request<RaftMessage>) -> Reply {
        let seat = self.seat_for(request.get_ref())?;
        let request: VoteRequest<MemberId> = unpack(request.get_ref())?;
        let reply = seat.raft.vote(request).await;
        if reply.as_ref().is_ok_and(|reply| reply.vote_granted) {
            self.0.heard.lock().gave_vote = Some(Instant::now());
        }
        pack(&reply).map(Response::new)
    }

    async fn install_snapshot(&self, request: Request<RaftMessage>) -> Reply {
        let seat = self.seat_for(request.get_ref())?;
        let request: InstallSnapshotRequest<Types> = unpack(request.get_ref())?;
        self.hear_leader(seat, &request.vote);
        pack(&seat.raft.install_snapshot(request).await).map(Response::new)
    }

    async fn probe(&self, _: Request<RaftMessage>) -> Reply {
        pack(&self.0.standing()).map(Response::new)
    }

    async fn take_over(&self, request: Request<RaftMessage>) -> Reply {
        let seat = self.seat_for(request.get_ref())?;
        seat.raft.trigger().elect().await.map_err(|error| Status::unavailable(error.to_string()))?;
        pack(&()).map(Response::new)
    }
}
