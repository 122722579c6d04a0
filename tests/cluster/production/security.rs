//! Tokens and certificates, on every port.

use thalweg_proto::cluster_client::ClusterClient;
use thalweg_proto::control_client::ControlClient;
use thalweg_proto::exchange_client::ExchangeClient;
use thalweg_proto::raft_client::RaftClient;
use thalweg_proto::{ClientTls, CollectRequest, DeploymentName, Dialer, Frame, RaftMessage, Upward};
use tonic::Code;

use crate::harness::{Process, Site, block_on, curl, free_address, in_repository, wait_until};
use crate::workloads::{ENDLESS, stop_and_check_sums, windowed_sum};

const ADMIN: &str = "admin-0123456789abcdef";
const READER: &str = "reader-0123456789abcdef";
const NAME: &str = "cluster.test";

#[derive(Clone, Copy)]
struct Caller {
    token: Option<&'static str>,
    /// The folder of the authority that signed its certificate.
    certificate: Option<&'static str>,
}

const NOBODY: Caller = Caller { token: None, certificate: None };
const FOREIGNER: Caller = Caller { token: Some(ADMIN), certificate: Some("foreign") };

fn with_token(token: &'static str) -> Caller {
    Caller { token: Some(token), ..NOBODY }
}

/// Three JobManagers and two TaskManagers.
struct Secured {
    site: Site,
    uses_tls: bool,
    jobmanager_http: Vec<String>,
    taskmanager_http: String,
    _daemons: Vec<Process>,
}

fn make_certificates(site: &Site, folder: &str, host: &str) {
    let make = site.command(in_repository("deploy/make-certificates").to_str().unwrap(), &format!("{folder} {host}"));
    assert_eq!(site.spawn_command(make).exit_code(), Some(0));
}

fn tls_flags(folder: &str) -> String {
    let files = ["ca", "certificate", "key"].map(|file| format!("-D security.tls.{file}={folder}/{NAME}/{file}.pem"));
    format!("{} -D security.tls.server-name={NAME}", files.join(" "))
}

impl Secured {
    fn start(uses_tls: bool) -> Self {
        let mut site = Site::with_jobmanagers(3);
        site.write("tokens", format!("admin {ADMIN}\nread-only {READER}\n"));
        site.env.push(("THALWEG_TOKEN", ADMIN.into()));
        let mut flags = "-D security.tokens-file=tokens ".to_owned();
        if uses_tls {
            ["own", "foreign"].into_iter().for_each(|folder| make_certificates(&site, folder, NAME));
            site.env.extend([("THALWEG_TLS_CA", "own/ca.pem".into()), ("THALWEG_TLS_SERVER_NAME", NAME.into())]);
            flags += &tls_flags("own");
        }
        let (jobmanager_http, taskmanager_http) = (Vec::from([(); 3].map(|()| free_address())), free_address());
        let jobmanager = |(index, http)| site.jobmanager(index, &format!("{flags} --http {http}"));
        let mut daemons: Vec<_> = jobmanager_http.iter().enumerate().map(jobmanager).collect();
        daemons.push(site.taskmanager("a", 1, &format!("{flags} --http {taskmanager_http}")));
        daemons.push(site.taskmanager("b", 2, &flags));
        Self { site, uses_tls, jobmanager_http, taskmanager_http, _daemons: daemons }
    }

    fn dialer(&self, caller: Caller) -> Dialer {
        let file = |folder: &str, name: &str| self.site.path(&format!("{folder}/{NAME}/{name}.pem"));
        let identity = caller.certificate.map(|folder| (file(folder, "certificate"), file(folder, "key")));
        let tls = ClientTls { authority: file("own", "ca"), identity, server_name: Some(NAME.into()) };
        Dialer::new(self.uses_tls.then_some(&tls), caller.token).unwrap()
    }

    /// The codes for a change at each JobManager and a SELECT's rows, and those for each internal service.
    /// `None` is a connection that was refused.
    fn grpc_codes(&self, caller: Caller) -> [Vec<Option<Code>>; 2] {
        fn code<T>(outcome: Result<T, tonic::Status>) -> Option<Code> {
            let Err(status) = outcome else { return Some(Code::Ok) };
            std::error::Error::source(&status).is_none().then(|| status.code())
        }
        let taskmanager = self.site.json("cluster")["taskmanagers"][0]["address"].as_str().unwrap().to_owned();
        block_on(async {
            let (channel, [mut public, mut internal]) =
                (|to: &str| self.dialer(caller).channel(to).unwrap(), [vec![], vec![]]);
            for address in &self.site.jobmanagers {
                public.push(code(
                    ClusterClient::new(channel(address)).cancel(DeploymentName { name: "sums".into() }).await,
                ));
                internal.push(code(RaftClient::new(channel(address)).probe(RaftMessage::default()).await));
                internal.push(code(ControlClient::new(channel(address)).attach(tokio_stream::empty::<Upward>()).await));
            }
            let mut exchange = ExchangeClient::new(channel(&taskmanager));
            public.push(code(exchange.collect(tokio_stream::empty::<CollectRequest>()).await));
            internal.push(code(exchange.link(tokio_stream::empty::<Frame>()).await));
            [public, internal]
        })
    }

    fn http(&self, caller: Caller, method: &str, address: &str, path: &str) -> u16 {
        let file =
            |folder: &str, name: &str| self.site.path(&format!("{folder}/{NAME}/{name}.pem")).display().to_string();
        let mut arguments = vec![format!("-X{method}"), format!("http://{address}{path}")];
        if self.uses_tls {
            arguments[1] = format!("https://{NAME}{path}");
            arguments.extend(["--connect-to".into(), format!("::{address}"), "--cacert".into(), file("own", "ca")]);
            arguments.push("-HHost: localhost".into());
        }
        arguments.extend(caller.token.map(|token| format!("-HAuthorization: Bearer {token}")));
        if let Some(folder) = caller.certificate {
            arguments.extend(["--cert".into(), file(folder, "certificate"), "--key".into(), file(folder, "key")]);
        }
        curl(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).0
    }

    /// The statuses for metrics on each port, and for a change at each JobManager.
    fn http_codes(&self, caller: Caller) -> [Vec<u16>; 2] {
        let job = format!("/jobs/{}", self.site.json("status sums")["job_id"].as_str().unwrap());
        let all = self.jobmanager_http.iter().chain([&self.taskmanager_http]);
        let read = all.map(|address| self.http(caller, "GET", address, "/metrics"));
        [read.collect(), self.jobmanager_http.iter().map(|address| self.http(caller, "PATCH", address, &job)).collect()]
    }
}

fn strangers_are_turned_away_while_a_job_runs(uses_tls: bool) {
    let cluster = Secured::start(uses_tls);
    let site = &cluster.site;
    site.write("job.sql", windowed_sum(ENDLESS, 5000));
    site.text("submit job.sql --name sums -p 3");
    let all = |code| [vec![code; 4], vec![code; 7]];
    for stranger in [NOBODY, with_token("wrong-0123456789abcdef")] {
        assert_eq!(cluster.grpc_codes(stranger), all(Some(Code::Unauthenticated)));
        assert_eq!(cluster.http_codes(stranger), [vec![401; 4], vec![401; 3]]);
    }
    assert_eq!(cluster.grpc_codes(with_token(READER)), all(Some(Code::PermissionDenied)));
    assert_eq!(cluster.http_codes(with_token(READER)), [vec![200; 4], vec![403; 3]]);
    assert_eq!(cluster.http(NOBODY, "GET", &cluster.taskmanager_http, "/health"), 200);
    for address in &cluster.jobmanager_http {
        assert_eq!(cluster.http(with_token(READER), "GET", address, "/jobs"), 200);
    }
    if uses_tls {
        assert_eq!(cluster.grpc_codes(FOREIGNER), all(None));
        assert_eq!(cluster.http_codes(FOREIGNER), [vec![0; 4], vec![0; 3]]);
        let probe = |dialer: Dialer| {
            block_on(async {
                RaftClient::new(dialer.channel(&site.jobmanagers[0]).unwrap()).probe(RaftMessage::default()).await
            })
        };
        assert_eq!(probe(cluster.dialer(with_token(ADMIN))).unwrap_err().code(), Code::PermissionDenied);
        assert!(probe(Dialer::new(None, Some(ADMIN)).unwrap()).is_err());
        probe(cluster.dialer(Caller { certificate: Some("own"), ..NOBODY })).unwrap();

        let foreign = site.spawn_taskmanager(&format!("--data-dir foreign-tm {}", tls_flags("foreign")));
        wait_until("its refusal", || foreign.stderr().contains("invalid peer certificate"));
        assert_eq!(site.json("cluster")["taskmanagers"].as_array().unwrap().len(), 2);
    }

    site.write("reader", format!("{READER}\r\n"));
    site.text("status sums --token-file reader");
    site.refusal("update sums -p 1 --token-file reader", &["the token is read-only"]);
    site.refusal("cluster backup copy --token-file reader", &["the token is read-only"]);
    site.write("tokens", format!("admin {ADMIN}\n"));
    wait_until("the revocation", || !site.output("list --token-file reader").status.success());
    site.text("update sums -p 2");
    site.write("select.sql", "SELECT 1 AS one");
    assert_eq!(site.json("run select.sql")["row"]["one"], 1);
    assert_eq!(stop_and_check_sums(site)["restarts"], 0);
}

#[test]
fn with_tls_every_port_turns_away_a_missing_token_a_read_only_one_and_a_foreign_certificate() {
    strangers_are_turned_away_while_a_job_runs(true);
}

#[test]
fn without_tls_every_port_turns_away_a_missing_token_and_a_read_only_one() {
    strangers_are_turned_away_while_a_job_runs(false);
}

#[test]
fn a_certificate_must_name_its_host_and_may_stand_for_a_token() {
    let site = Site::with_jobmanagers(1);
    let host = site.jobmanagers[0].split(':').next().unwrap();
    make_certificates(&site, "own", host);
    let files = ["ca", "certificate", "key"].map(|file| format!("-D security.tls.{file}=own/{host}/{file}.pem"));
    let _jobmanager = site.jobmanager(0, &files.join(" "));
    site.refusal("list --tls-ca own/ca.pem", &["asks for a client certificate"]);
    let identity =
        format!("list --tls-ca own/ca.pem --tls-cert own/{host}/certificate.pem --tls-key own/{host}/key.pem");
    site.text(&identity);
    site.refusal(&format!("{identity} --tls-server-name other.test --connect-timeout 1s"), &["not valid for name"]);
    site.refusal("list --connect-timeout 1s", &["whether it needs --tls-ca"]);
}

#[test]
fn a_daemon_that_would_be_open_or_cannot_use_its_files_does_not_start() {
    let site = Site::with_jobmanagers(1);
    ["own", "foreign"].into_iter().for_each(|folder| make_certificates(&site, folder, NAME));
    site.write("readers", format!("read-only {READER}"));
    let own = tls_flags("own");
    for (flags, reason) in [
        ("--listen 0.0.0.0:0".to_owned(), "pass --insecure"),
        ("--http 0.0.0.0:0".to_owned(), "pass --insecure"),
        ("-D security.tls.ca=own/ca.pem".to_owned(), "TLS needs all of"),
        ("-D security.tokens-file=readers".to_owned(), "the file has none"),
        (format!("{own} -D security.tls.ca=foreign/ca.pem"), "must be signed by foreign/ca.pem"),
        (format!("{own} -D security.tls.key=own/ca-key.pem"), "it is not the key of"),
        (format!("{own} -D security.tls.certificate=readers"), "holds no whole PEM certificate"),
    ] {
        let mut daemon = site.spawn_taskmanager(&format!("--data-dir tm {flags}"));
        assert!(daemon.exit_code() == Some(1) && daemon.stderr().contains(reason), "{flags}");
    }
    assert!(site.jobmanager_at("jm", "0.0.0.0:0", "").exit_code() == Some(1));
    site.refusal("local --http 0.0.0.0:0", &["pass --insecure"]);
}
