//! The allow-lists of paths and secrets.

use crate::harness::Site;

fn copy(from: &str, to: &str) -> String {
    let table = |name, path| {
        format!("CREATE TABLE {name} (n INT) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{path}');")
    };
    format!("{} {} INSERT INTO b SELECT n FROM a;", table("a", from), table("b", to))
}

fn lists(site: &Site) -> String {
    let [data, secrets] = ["data", "secrets"].map(|name| site.path(name).display().to_string());
    format!("-D security.allowed-paths={data} -D security.allowed-secrets=env:JOB_*,file:{secrets}")
}

#[test]
fn jobs_reach_only_the_paths_and_secrets_that_are_allowed() {
    let site = Site::with_jobmanagers(1);
    ["data/in/1.csv", "private/1.csv"].into_iter().for_each(|name| site.write(name, "1\n"));
    std::os::unix::fs::symlink(site.path("private"), site.path("data/link")).unwrap();
    let _daemons = [site.jobmanager(0, &lists(&site)), site.taskmanager("tm", 1, "")];
    site.write("job.sql", copy("data/in", "data/out"));
    site.text("run job.sql --name copy");
    assert_eq!(site.committed_lines("data/out"), ["1"]);

    let private = site.path("private").display().to_string();
    let outside = ["is outside this cluster's security.allowed-paths"];
    site.refusal(&format!("run job.sql -D execution.checkpointing.dir={private}"), &outside);
    site.refusal("submit job.sql --name other --from private", &outside);
    site.refusal("check copy job.sql --from private", &outside);
    site.refusal("savepoint copy --dir private", &outside);
    for (from, to) in [
        ("private", "data/x"),
        ("data/in", "private"),
        ("data/link", "data/x"),
        ("data/../private", "data/x"),
        ("checkpoints", "data/x"),
    ] {
        site.write("job.sql", copy(from, to));
        site.refusal("run job.sql", &["option 'path'", outside[0]]);
        site.refusal("start copy --from none --sql job.sql", &outside);
    }
    assert_eq!(site.file_names("private"), ["1.csv"]);

    let url = "jdbc:postgresql://127.0.0.1:1/db";
    for (options, reason) in [
        (format!("'url' = '{url}', 'username' = 'u', 'password' = '${{env:HOME}}'"), "security.allowed-secrets"),
        (
            format!("'url' = '{url}', 'username' = 'u', 'password' = '${{file:{private}/1.csv}}'"),
            "security.allowed-secrets",
        ),
        (format!("'url' = '{url}?sslmode=verify-ca&sslrootcert={private}/1.csv'"), "security.allowed-paths"),
    ] {
        let table = format!("CREATE TABLE t (n INT) WITH ('connector' = 'jdbc', 'table-name' = 't', {options});");
        site.write("job.sql", format!("{table} INSERT INTO t VALUES (1);"));
        site.refusal("run job.sql", &["table 't'", reason]);
    }
}

#[test]
fn a_taskmanager_keeps_to_its_own_lists() {
    let site = Site::with_jobmanagers(1);
    site.write("private/1.csv", "1\n");
    let _daemons = [site.jobmanager(0, ""), site.taskmanager("tm", 1, &lists(&site))];
    site.write("job.sql", copy("private", "data/out"));
    site.refusal("run job.sql", &["TaskManager", "security.allowed-paths"]);
}
