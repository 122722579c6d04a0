//! The public API under grpcurl and a generated Python client, and the metrics under Prometheus's own parser.

use serde_json::{Value, json};

use crate::harness::{Process, Site, curl, free_address, in_repository};
use crate::workloads::{ENDLESS, sequence};

const TOKEN: &str = "admin-0123456789abcdef";

fn counts(key: &str) -> String {
    format!(
        "{} CREATE TABLE t (k BIGINT, n BIGINT) WITH ('connector' = 'blackhole');
         INSERT INTO t SELECT {key}, COUNT(*) FROM numbers GROUP BY {key}",
        sequence("numbers", ENDLESS, 1000)
    )
}

fn cluster(flags: &str) -> (Site, [Process; 2]) {
    let mut site = Site::with_jobmanagers(1);
    site.write("tokens", format!("admin {TOKEN}"));
    site.env.push(("THALWEG_TOKEN", TOKEN.into()));
    let secured = "-D security.tokens-file=tokens";
    let daemons = [site.jobmanager(0, &format!("{secured} {flags}")), site.taskmanager("tm", 2, secured)];
    (site, daemons)
}

fn grpcurl(site: &Site, body: &Value, arguments: &str) -> Process {
    let mut command = site.command("grpcurl", "-plaintext -H");
    command.arg(format!("authorization: Bearer {TOKEN}"));
    if !body.is_null() {
        command.args(["-d", &body.to_string()]);
    }
    command.arg(&site.jobmanagers[0]).args(arguments.split(' '));
    site.spawn_command(command)
}

#[test]
fn grpcurl_finds_the_api_and_submits_updates_and_checks() {
    let (site, _daemons) = cluster("");
    let call = |method: &str, body: Value| {
        let mut process = grpcurl(&site, &body, &format!("thalweg.v1.Cluster/{method}"));
        match process.exit_code() {
            Some(0) => Ok(serde_json::from_str::<Value>(&process.stdout()).unwrap()),
            _ => Err(process.stderr().split_once("Code: ").unwrap().1.lines().next().unwrap().to_owned()),
        }
    };
    let mut listed = grpcurl(&site, &Value::Null, "list");
    assert_eq!(listed.exit_code(), Some(0));
    let services = listed.stdout();
    assert_eq!(
        services.lines().filter(|it| !it.contains("reflection")).collect::<Vec<_>>(),
        ["grpc.health.v1.Health", "thalweg.v1.Cluster"]
    );
    let mut health = grpcurl(&site, &json!({ "service": "thalweg.v1.Cluster" }), "grpc.health.v1.Health/Check");
    assert!(health.exit_code() == Some(0) && health.stdout().contains("\"SERVING\""));

    let submit = json!({ "name": "counts", "script": counts("MOD(id, 7)"), "request_id": "one" });
    assert_eq!(call("Submit", submit.clone()).unwrap()["jobId"], call("Submit", submit).unwrap()["jobId"]);
    let mut watch = grpcurl(&site, &json!({ "name": "counts" }), "thalweg.v1.Cluster/Watch");
    crate::harness::wait_until("the watch", || watch.stdout().contains("\"RUNNING\""));
    let parallelism = |count: &str| json!({ "name": "counts", "settings": { "parallelism.default": count } });
    assert_eq!(call("Update", parallelism("2")).unwrap()["applied"], json!(["parallelism.default"]));
    let verdict =
        |key| call("Check", json!({ "name": "counts", "edit": { "script": counts(key) } })).unwrap()["verdict"].clone();
    assert_eq!([verdict("MOD(id, 7)"), verdict("MOD(id, 8)")], ["FULLY_COMPATIBLE", "INCOMPATIBLE"]);

    for (method, body, code) in [
        ("Submit", json!({ "name": "other", "script": "SELEC" }), "InvalidArgument"),
        ("Submit", json!({ "name": "counts", "script": counts("id") }), "AlreadyExists"),
        ("GetStatus", json!({ "name": "absent" }), "NotFound"),
        ("Update", parallelism("many"), "InvalidArgument"),
        ("Update", parallelism("3"), "ResourceExhausted"),
        ("Start", json!({ "name": "counts" }), "FailedPrecondition"),
    ] {
        assert_eq!(call(method, body), Err(code.to_owned()), "{method}");
    }
    call("Cancel", json!({ "name": "counts" })).unwrap();
    assert_eq!(watch.exit_code(), Some(0));
    let seen: Vec<Value> =
        serde_json::Deserializer::from_str(&watch.stdout()).into_iter().map(Result::unwrap).collect();
    assert_eq!(seen.last().map(|last| (&last["state"], &last["parallelism"])), Some((&"CANCELED".into(), &2.into())));
}

#[test]
fn a_generated_python_client_submits_updates_and_checks() {
    let http = free_address();
    let (site, _daemons) = cluster(&format!("--http {http}"));
    let python = |arguments: &[&str]| {
        let mut command = site.command("python", "");
        command.args(arguments).env("PYTHONPATH", ".");
        let mut process = site.spawn_command(command);
        assert_eq!(process.exit_code(), Some(0));
        process.stdout()
    };
    let [protos, client] = ["proto", "examples/client.py"].map(|path| in_repository(path).display().to_string());
    python(&[
        "-m",
        "grpc_tools.protoc",
        "-I",
        &protos,
        "--python_out=.",
        "--grpc_python_out=.",
        "thalweg/v1/cluster.proto",
    ]);
    site.write("job.sql", counts("MOD(id, 7)"));
    let name = r#"a "quoted\ name"#;
    let printed = python(&[&client, &site.jobmanagers[0], name, "job.sql", "job.sql"]);
    assert!(
        printed.contains("RUNNING\napplied parallelism.default") && printed.ends_with("FULLY_COMPATIBLE\n"),
        "{printed}"
    );

    site.write("metrics", curl(&["-H", &format!("Authorization: Bearer {TOKEN}"), &format!("{http}/metrics")]).1);
    let parse = "from prometheus_client.parser import text_string_to_metric_families as families
print(*{s.labels.get('deployment') for f in families(open('metrics').read()) for s in f.samples} - {None})";
    assert_eq!(python(&["-c", parse]).trim_end(), name);
}
