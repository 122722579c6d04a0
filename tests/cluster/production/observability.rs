//! Metrics, logs by deployment, and `why`.

use crate::harness::{Process, Site, curl, free_address, wait_for, wait_until};
use crate::workloads::{ENDLESS, sequence, windowed_sum};

/// The sum of the samples of a metric whose labels have `part` in them.
fn metric(address: &str, name: &str, part: &str) -> Option<f64> {
    let text = curl(&[&format!("{address}/metrics")]).1;
    let is_named =
        |line: &&str| line.strip_prefix(&format!("thalweg_{name}")).is_some_and(|it| it.starts_with(['{', ' ']));
    let samples = text.lines().filter(is_named).filter(|line| line.contains(part));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|a, b| a + b)
}

#[test]
fn both_daemons_serve_the_figures_of_a_job() {
    let (site, jobmanager, taskmanager) = (Site::with_jobmanagers(1), free_address(), free_address());
    let _daemons = [
        site.jobmanager(0, &format!("--http {jobmanager}")),
        site.taskmanager("tm", 2, &format!("--http {taskmanager}")),
    ];
    site.write("job.sql", windowed_sum(ENDLESS, 5000));
    site.text("submit job.sql --name sums");
    site.wait_for_more_output("out");
    let pause_ms = site.json("update sums -p 2")["pause_ms"].as_f64().unwrap();
    let of_both = ["records_total", "watermark_seconds", "state_stored_bytes"];
    let of_tasks = ["busy_seconds_total", "idle_seconds_total"]
        .into_iter()
        .chain(of_both)
        .map(|it| (&taskmanager, format!("task_{it}")));
    let of_job = ["checkpoints_completed_total", "checkpoint_time_seconds", "job_running"]
        .map(|it| (&jobmanager, it.to_owned()));
    for (address, name) in of_tasks.chain(of_both.map(|it| (&jobmanager, format!("operator_{it}")))).chain(of_job) {
        wait_until(&name, || metric(address, &name, r#"deployment="sums""#) > Some(0.0));
    }
    assert!((metric(&jobmanager, "update_pause_seconds", "").unwrap() * 1000.0 - pause_ms).abs() < 1e-6);
    for (name, value) in [
        ("raft_is_leader", 1),
        ("job_parallelism", 2),
        ("free_slots", 0),
        ("queue_used_slots", 2),
        ("operator_state_unmigrated_bytes", 0),
    ] {
        assert_eq!(metric(&jobmanager, name, ""), Some(value.into()), "{name}");
    }
    assert!(
        metric(&jobmanager, "operator_lag_records", "").is_some() && metric(&jobmanager, "raft_term", "") >= Some(1.0)
    );
    site.text("cancel sums");
    wait_until("its tasks' figures to go", || metric(&taskmanager, "task_records_total", "").is_none());
}

fn running(script: &str) -> (Site, [Process; 2]) {
    let site = Site::with_jobmanagers(1);
    site.write("job.sql", script);
    site.write("in/1.csv", "2024-01-01 00:00:10,a\nnonsense\n");
    let daemons = [site.jobmanager(0, "-D heartbeat.interval=100ms"), site.taskmanager("tm", 2, "")];
    site.text("submit job.sql --name job");
    (site, daemons)
}

#[track_caller]
fn wait_for_reason(site: &Site, kind: &str, part: &str) -> String {
    wait_for(&format!("{kind} with {part}"), || {
        let why = site.json("why job");
        let reasons = why["reasons"].as_array().unwrap();
        let found = reasons.iter().find(|it| it["kind"] == kind && it["text"].as_str().unwrap().contains(part));
        found.map(|reason| reason["operator"].as_str().unwrap().to_owned())
    })
}

#[test]
fn why_names_the_next_window_late_rows_bad_rows_and_the_awaited_commit() {
    let (site, _daemons) = running(
        "SET 'execution.checkpointing.interval' = '1h';
         CREATE TABLE t (ts TIMESTAMP(3), k STRING, WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = 'in',
           'format' = 'csv', 'scan.bad-rows' = 'skip', 'source.monitor-interval' = '100ms');
         CREATE TABLE counts (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');
         INSERT INTO counts SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
         GROUP BY k, window_start, window_end;",
    );
    wait_for_reason(&site, "WINDOW", "ends at 2024-01-01 00:01:00 UTC, and the watermark is 50.0 s short");
    wait_for_reason(&site, "BAD_ROWS", "1 row could not be read");
    let log = site.text("logs job");
    assert!(log.lines().any(|line| line.contains("tm-") && line.contains("a bad row was left out")), "{log}");
    site.write("in/2.csv", "2024-01-01 00:05:00,a\n");
    wait_for_reason(&site, "COMMIT", "written 1 row and not committed yet, which waits for the next checkpoint");
    site.write("in/3.csv", "2024-01-01 00:00:20,a\n");
    wait_for_reason(&site, "LATE_ROWS", "dropped 1 row as late");
    wait_for_reason(&site, "NO_INPUT", "none in the last seconds");
    site.text("cancel job");
    assert_eq!(site.text("why job"), "it is CANCELED\n");
}

#[test]
fn why_names_a_filter_that_passes_nothing_and_says_when_all_is_well() {
    let script = |condition| {
        let source = sequence("numbers", ENDLESS, 1000);
        format!(
            "{source} CREATE TABLE t (id BIGINT) WITH ('connector' = 'blackhole'); INSERT INTO t SELECT id FROM numbers WHERE {condition}"
        )
    };
    let (site, _daemons) = running(&script("id < 0"));
    wait_for_reason(&site, "NO_RESULTS", "none has met its condition");
    site.write("job.sql", script("id > 0"));
    site.text("upgrade job job.sql --allow-partial");
    wait_for_reason(&site, "FLOWING", "nothing is held back");
}

#[test]
fn why_names_the_bottleneck() {
    let (site, _daemons) = running(&format!(
        "{} CREATE TABLE t (k BIGINT, h STRING) WITH ('connector' = 'blackhole');
         INSERT INTO t SELECT id, SHA512(REPEAT(CAST(MAX(id) AS STRING), 5000)) FROM numbers GROUP BY id",
        sequence("numbers", ENDLESS, 1_000_000)
    ));
    assert!(wait_for_reason(&site, "BOTTLENECK", "`thalweg update -p`").starts_with("GroupAggregate"));
}
