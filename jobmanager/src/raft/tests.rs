//! The store under openraft's suite and `kill -9`, and members that talk gRPC in one process.

use std::time::Instant;

use openraft::StorageError;
use openraft::testing::{StoreBuilder, Suite};
use tempfile::TempDir;
use thalweg_common::{JobId, Settings};
use thalweg_proto::raft_server::RaftServer;
use tokio::runtime::Runtime;
use tonic::transport::server::TcpIncoming;

use super::*;
use crate::core::{Change, Place};
use crate::sim::jobs::{PLANS, submission};

struct Builder {
    durable: bool,
}

impl StoreBuilder<Types, Log, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, StateMachine), StorageError<MemberId>> {
        let folder = tempfile::tempdir().unwrap();
        let store = open_store(self.durable.then(|| (thalweg_rocks::open as _, folder.path()))).unwrap();
        Ok((folder, Log::new(store.clone()), StateMachine::open(store).unwrap()))
    }
}

#[test]
fn the_store_in_memory_passes_openrafts_suite() {
    Suite::test_all(Builder { durable: false }).unwrap();
}

#[test]
fn the_store_on_disk_passes_openrafts_suite() {
    Suite::test_all(Builder { durable: true }).unwrap();
}

/// The number of barriers of the one job, which counts the commands that [`count_one`] has had applied.
fn count(member: &Member) -> u64 {
    member.read(|state| state.jobs.values().next().map_or(0, |job| job.last_barrier.0))
}

async fn count_one(member: &Member) -> Result<()> {
    let id = JobId("counter".into());
    if member.read(|state| state.jobs.is_empty()) {
        member.propose(Command::Submit(Box::new(submission(&id.0, &PLANS[0], Settings::default())))).await??;
    }
    let command = |change| member.read(|state| state.jobs[&id].command(change, 0));
    if member.read(|state| state.jobs[&id].execution().is_none()) {
        member.propose(command(Change::Deploy(vec![Place::default()]))).await??;
    }
    member.propose(command(Change::BeginCheckpoint)).await?.map(drop)
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Each has a loopback host to itself, so that nothing takes its port while the member is down.
fn free_addresses(hosts: [u8; 3]) -> [String; 3] {
    let [.., high, low] = std::process::id().to_be_bytes();
    let bind = |host| std::net::TcpListener::bind((format!("127.{}.{low}.{host}", high | 1), 0)).unwrap();
    hosts.map(|host| bind(host).local_addr().unwrap().to_string())
}

/// A member with a runtime of its own, so that dropping it ends all its connections.
struct Node {
    runtime: Runtime,
    member: Arc<Member>,
}

impl Node {
    fn start(store: Arc<dyn Store>, address: &str, peers: &[String]) -> Self {
        let runtime = Runtime::new().unwrap();
        let (listener, address) = runtime.block_on(thalweg_proto::listen(address)).unwrap();
        let member =
            Arc::new(runtime.block_on(Member::start(store, &address, peers, false, Default::default())).unwrap());
        let (server, running) = (RaftServer::new(RaftService::new(member.clone())), member.clone());
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        runtime.spawn(thalweg_proto::server().add_service(server).serve_with_incoming(incoming));
        runtime.spawn(async move { running.run().await });
        Self { runtime, member }
    }

    /// Whether it is a voter of a cluster that has had a leader. One that started late is first taken in.
    fn votes(&self) -> bool {
        let is_voter = |seat: &Seat| self.member.state_machine.settled_voters().contains(&seat.id);
        self.member.standing().is_of_a_founded_cluster() && self.member.seat.get().is_some_and(is_voter)
    }

    fn metrics(&self) -> openraft::RaftMetrics<MemberId, BasicNode> {
        self.member.seat.get().unwrap().raft.metrics().borrow().clone()
    }
}

/// This test runs itself as the process that is killed, and that one reports each write once it is acknowledged.
#[test]
fn no_acknowledged_write_is_lost_when_the_process_is_killed() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    const FOLDER: &str = "THALWEG_TEST_RAFT_FOLDER";
    let open = |folder: &std::path::Path| {
        let node = Node::start(open_store(Some((thalweg_rocks::open, folder))).unwrap(), "127.0.0.1:0", &[]);
        node.runtime.block_on(node.member.wait_until_leading()).unwrap();
        node.runtime.block_on(node.member.catch_up_as_leader()).unwrap();
        node
    };
    if let Some(folder) = std::env::var_os(FOLDER) {
        let node = open(folder.as_ref());
        loop {
            node.runtime.block_on(count_one(&node.member)).unwrap();
            println!("\nacknowledged {}", count(&node.member));
        }
    }

    let folder = tempfile::tempdir().unwrap();
    // Before the first snapshot, as it is written and the log purged, and after it.
    for enough in [20, ENTRIES_BETWEEN_SNAPSHOTS - 8, ENTRIES_BETWEEN_SNAPSHOTS + 100] {
        let mut writer = std::process::Command::new(std::env::current_exe().unwrap());
        writer.args(["--nocapture", "no_acknowledged_write_is_lost"]).env(FOLDER, folder.path());
        let mut writer = writer.stdout(Stdio::piped()).spawn().unwrap();
        let mut acknowledged = 0;
        for line in BufReader::new(writer.stdout.take().unwrap()).lines() {
            acknowledged = line.unwrap().strip_prefix("acknowledged ").map_or(acknowledged, |n| n.parse().unwrap());
            if acknowledged >= enough {
                writer.kill().unwrap();
            }
        }
        writer.wait().unwrap();
        let found = count(&open(folder.path()).member);
        assert!(acknowledged >= enough && (acknowledged..=acknowledged + 1).contains(&found), "{acknowledged} {found}");
    }
    // A kill between a snapshot and its purge leaves the purge to the next snapshot.
    let node = open(folder.path());
    wait_until("the log to be purged", || {
        (0..100).for_each(|_| node.runtime.block_on(count_one(&node.member)).unwrap());
        node.metrics().purged.is_some()
    });
    let written = count(&node.member);
    drop(node);
    assert_eq!(count(&open(folder.path()).member), written);
}

#[test]
fn a_member_whose_entries_were_purged_catches_up_from_a_snapshot() {
    let peers = free_addresses([251, 252, 253]);
    let stores = [(); 3].map(|()| open_store(None).unwrap());
    let start = |index: usize| Node::start(stores[index].clone(), &peers[index], &peers);
    let mut nodes: Vec<_> = (0..3).map(start).collect();
    let count_up_to = |nodes: &[Node], goal| {
        wait_until("the count", || {
            let Some(node) = nodes.iter().find(|node| node.member.is_in_charge()) else { return false };
            while count(&node.member) < goal && node.runtime.block_on(count_one(&node.member)).is_ok() {}
            count(&node.member) >= goal
        });
    };
    count_up_to(&nodes, 10);
    wait_until("three voters with the log", || nodes.iter().all(|node| node.votes() && count(&node.member) >= 10));

    let had = nodes.pop().unwrap().metrics().last_log_index;
    count_up_to(&nodes, ENTRIES_BETWEEN_SNAPSHOTS + 100);
    // A purge that a replication has held up may be left to the next snapshot.
    wait_until("both logs to be purged", || {
        count_up_to(&nodes, count(&nodes[0].member) + 10);
        nodes.iter().all(|node| node.metrics().purged.map(|it| it.index) > had)
    });
    let returned = start(2);
    wait_until("the same state", || returned.member.read(Clone::clone) == nodes[0].member.read(Clone::clone));
    wait_until("a snapshot", || returned.metrics().snapshot.is_some());
}

#[test]
fn a_member_without_a_majority_asks_for_votes_and_raises_no_term() {
    let peers = free_addresses([248, 249, 250]);
    let mut nodes: Vec<_> =
        peers.iter().map(|address| Node::start(open_store(None).unwrap(), address, &peers)).collect();
    wait_until("three voters", || nodes.iter().all(Node::votes));
    let follower = nodes.iter().position(|node| node.metrics().state == ServerState::Follower).unwrap_or(0);
    let alone = nodes.swap_remove(follower);
    drop(nodes);

    let term_after_a_canvass = || {
        alone.member.heard.lock().missing.clear();
        wait_until("a canvass", || alone.member.missing_members().len() == 2);
        alone.metrics().current_term
    };
    let terms = [(); 4].map(|()| term_after_a_canvass());
    assert_eq!(terms, [terms[0]; 4]);
}
