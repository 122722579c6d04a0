//! The daemons under a service manager, and a cluster that is upgraded one daemon at a time.

use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use thalweg_proto::RaftMessage;
use thalweg_proto::raft_client::RaftClient;

use crate::harness::{Site, block_on, curl, free_address, wait_until};
use crate::workloads::{ENDLESS, stop_and_check_sums, windowed_sum};

struct ServiceManager(UnixDatagram);

impl ServiceManager {
    /// It hears from the processes that are started from now on.
    fn of(site: &mut Site, name: &str) -> Self {
        let socket = UnixDatagram::bind(site.path(name)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        site.env = vec![("NOTIFY_SOCKET", site.path(name).display().to_string()), ("WATCHDOG_USEC", "300000".into())];
        Self(socket)
    }

    fn next(&self) -> std::io::Result<String> {
        let mut message = [0; 4096];
        self.0.recv(&mut message).map(|size| String::from_utf8_lossy(&message[..size]).into_owned())
    }

    fn expect(&self, part: &str) -> String {
        std::iter::repeat_with(|| self.next().unwrap()).find(|message| message.contains(part)).unwrap()
    }
}

#[test]
fn daemons_are_ready_without_a_quorum_and_say_what_they_do() {
    let mut site = Site::with_jobmanagers(3);
    let (first, http) = (ServiceManager::of(&mut site, "first"), free_address());
    let _first = site.jobmanager(0, &format!("--http {http}"));
    assert_eq!(first.next().unwrap(), "READY=1\n");
    first.expect("STATUS=no leader has been elected");
    first.expect("WATCHDOG=1");
    assert_eq!([curl(&[&format!("{http}/health")]).0, curl(&[&format!("{http}/ready")]).0], [200, 503]);
    drop(first);

    let manager = ServiceManager::of(&mut site, "taskmanager");
    let mut taskmanager = site.spawn_taskmanager("--data-dir tm");
    assert_eq!(manager.next().unwrap(), "READY=1\n");
    manager.expect("STATUS=not registered");
    site.env.clear();
    let _second = site.jobmanager(1, "");
    manager.expect("STATUS=registered with");
    wait_until("readiness", || curl(&[&format!("{http}/ready")]).0 == 200);
    taskmanager.signal("TERM");
    assert!(manager.expect("STOPPING=1").contains("EXTEND_TIMEOUT_USEC=100000000"));
    assert_eq!(taskmanager.exit_code(), Some(0));
}

#[test]
fn a_leader_that_hangs_feeds_the_watchdog_no_more() {
    let (mut site, http) = (Site::with_jobmanagers(1), free_address());
    site.write("job.sql", windowed_sum(ENDLESS, 1000));
    let manager = ServiceManager::of(&mut site, "notify");
    site.env.push(("THALWEG_FAIL_POINTS", "leader-notice".into()));
    let jobmanager = site.jobmanager(0, &format!("--http {http}"));
    manager.expect("WATCHDOG=1");
    site.env.clear();
    manager.0.set_nonblocking(true).unwrap();
    let hear = || std::iter::from_fn(|| manager.next().ok()).count();
    let _others = [site.spawn_taskmanager("--data-dir tm"), site.spawn("submit job.sql --name sums")];
    wait_until("the fail point", || (hear(), jobmanager.stderr().contains("reached fail point")).1);
    // Each of these takes as long as many of the watchdog's intervals.
    assert_eq!((curl(&[&format!("{http}/health")]).0, hear() <= 2), (503, true));
    assert_eq!((curl(&[&format!("{http}/health")]).0, hear()), (503, 0));
}

#[test]
fn only_what_needs_a_person_stops_the_restarts() {
    let mut site = Site::with_jobmanagers(1);
    let manager = ServiceManager::of(&mut site, "notify");
    site.write("wrong.yaml", "heartbeat.timeot: 5s");
    assert_eq!(site.jobmanager(0, "--config wrong.yaml").exit_code(), Some(78));
    manager.expect("did you mean 'heartbeat.timeout'");
    assert_eq!(site.spawn_taskmanager("--data-dir tm -D security.tokens-file=absent").exit_code(), Some(78));
    let _taken = std::net::TcpListener::bind(&site.jobmanagers[0]).unwrap();
    assert_eq!(site.jobmanager(0, "").exit_code(), Some(1));
}

#[test]
fn logs_suit_the_journal_or_are_json() {
    let site = Site::with_jobmanagers(1);
    let mut json = site.spawn_taskmanager("--data-dir tm --log-format json -D state.backend=a -D taskmanager.host=/");
    assert_eq!(json.exit_code(), Some(1));
    let lines: Vec<Value> = json.stderr().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line["level"].as_str().unwrap()).collect::<Vec<_>>(), ["WARN", "ERROR"]);

    let journal = std::fs::File::create(site.path("journal")).unwrap();
    let file = rustix::fs::fstat(&journal).unwrap();
    let mut daemon = site.command(env!("CARGO_BIN_EXE_thalweg-taskmanager"), "--data-dir tm --config");
    daemon.arg("a\n<0>b").env("JOURNAL_STREAM", format!("{}:{}", file.st_dev, file.st_ino));
    assert!(!daemon.stdout(Stdio::null()).stderr(journal).status().unwrap().success());
    let logged = std::fs::read_to_string(site.path("journal")).unwrap();
    assert!(logged.starts_with("<3>cannot read a\\n<0>b") && logged.lines().count() == 1, "{logged}");
}

#[test]
fn a_rolling_restart_of_every_daemon_restarts_no_job() {
    let site = Site::with_jobmanagers(3);
    site.write("job.sql", windowed_sum(ENDLESS, 5000));
    let mut jobmanagers = [0, 1, 2].map(|index| site.jobmanager(index, ""));
    let names = ["a", "b", "c"];
    let mut taskmanagers = names.map(|name| site.taskmanager(name, 1, ""));
    site.text("submit job.sql --name sums -p 2");
    for (index, jobmanager) in jobmanagers.iter_mut().enumerate() {
        site.wait_for_more_output("out");
        jobmanager.signal("TERM");
        assert_eq!(jobmanager.exit_code(), Some(0));
        let http = free_address();
        *jobmanager = site.jobmanager(index, &format!("--http {http}"));
        wait_until("the JobManager", || curl(&[&format!("{http}/ready")]).0 == 200);
    }
    for (name, taskmanager) in names.into_iter().zip(&mut taskmanagers) {
        site.wait_for_more_output("out");
        taskmanager.signal("TERM");
        assert_eq!(taskmanager.exit_code(), Some(0));
        *taskmanager = site.taskmanager(name, 1, "");
    }
    assert_eq!(stop_and_check_sums(&site)["restarts"], 0);
}

#[test]
fn a_daemon_of_too_distant_a_release_is_refused() {
    let site = Site::with_jobmanagers(1);
    let _jobmanager = site.jobmanager(0, "");
    assert_eq!(site.json("cluster")["version"], thalweg_common::ENGINE_VERSION);
    let probe = |announced: &str| {
        let mut request = tonic::Request::new(RaftMessage::default());
        request.metadata_mut().insert("thalweg-protocol", announced.parse().unwrap());
        block_on(async {
            RaftClient::new(thalweg_proto::endpoint(&site.jobmanagers[0]).unwrap().connect_lazy()).probe(request).await
        })
    };
    let ours = thalweg_proto::PROTOCOL_VERSION;
    probe(&format!("{} {ours} 8.0.0", ours + 1)).unwrap();
    let refusal = probe(&format!("{} {} 9.0.0", ours + 2, ours + 1)).unwrap_err();
    assert!(refusal.message().starts_with("release 9.0.0"), "{refusal}");
}
