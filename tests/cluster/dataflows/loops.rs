//! Loops: exact through crashes and rescales, bounded in memory, and with watermarks that wait for their records.

use super::{cluster, embedded, operator, printed, sorted};
use crate::harness::{Site, wait_until};
use crate::workloads::assert_same_lines;

const ROWS: u64 = 6000;
const LAPS: u64 = 1000;

/// Waits for two more checkpoints, so that one has been taken since now, and checks that the loop is still full.
fn checkpoint_with_records_in_flight(site: &Site) {
    let before = site.wait_for_state("laps", "RUNNING")["checkpoints"]["completed"].as_u64().unwrap();
    site.wait_for_status("laps", "checkpoints", |status| {
        status["checkpoints"]["completed"].as_u64() > Some(before + 1)
    });
    assert!(site.committed_lines("out").len() < ROWS as usize * 9 / 10);
}

/// The output of the case `laps` after rounds of two rescales and a crash, and the right one.
fn laps_through_faults(rounds: &[[u32; 2]], fail_points: &str) -> (Vec<String>, Vec<String>) {
    let (mut site, _jobmanager) = cluster("laps", &[("ROWS", ROWS), ("LAPS", LAPS)]);
    site.env.push(("THALWEG_FAIL_POINTS", fail_points.to_owned()));
    let mut taskmanagers = ["a", "b"].map(|name| site.program_as_taskmanager(name, 2, ""));
    printed(site.program("submit --name laps -p 1"));
    for (round, parallelisms) in rounds.iter().enumerate() {
        for parallelism in parallelisms {
            checkpoint_with_records_in_flight(&site);
            let restarts = site.json("status laps")["restarts"].clone();
            site.text(&format!("update laps -p {parallelism}"));
            assert_eq!(site.json("status laps")["restarts"], restarts);
        }
        checkpoint_with_records_in_flight(&site);
        taskmanagers.iter_mut().for_each(|taskmanager| taskmanager.kill());
        taskmanagers = ["a", "b"].map(|name| site.program_as_taskmanager(&format!("{name}{round}"), 2, ""));
        site.wait_for_status("laps", "a recovery", |status| status["restarts"].as_u64() > Some(round as u64));
    }
    site.write("go", "");
    site.wait_for_state("laps", "FINISHED");
    assert!(site.file_names("out").iter().all(|name| !name.starts_with('.')));
    (site.committed_lines("out"), sorted((0..ROWS).map(|n| format!("{n},{0},{0}", 1 + n % LAPS))))
}

#[test]
fn a_loop_is_exact_through_crashes_and_rescales_with_records_in_flight() {
    let (lines, expected) = laps_through_faults(&[[4, 2], [3, 1], [2, 3]], "");
    assert_same_lines(&lines, &expected);
}

#[test]
fn without_the_feedback_log_the_same_loop_loses_records() {
    // One crash can empty the loop, and then the job finishes before a second round.
    let (lines, expected) = laps_through_faults(&[[4, 2]], "no-feedback-log");
    assert!(lines.len() < expected.len());
}

#[test]
fn a_stopped_loop_goes_on_from_its_savepoint_at_another_parallelism() {
    let (site, _jobmanager) = cluster("laps", &[("ROWS", ROWS), ("LAPS", LAPS)]);
    let _taskmanager = site.program_as_taskmanager("a", 3, "");
    printed(site.program("submit --name laps -p 3"));
    checkpoint_with_records_in_flight(&site);
    let savepoint = site.text("stop laps");
    site.write("go", "");
    site.text(&format!("start laps -p 2 --from {savepoint}"));
    site.wait_for_state("laps", "FINISHED");
    assert_same_lines(&site.committed_lines("out"), &sorted((0..ROWS).map(|n| format!("{n},{0},{0}", 1 + n % LAPS))));
}

#[test]
fn a_loop_that_multiplies_its_records_spills_them_and_finishes_with_checkpoints() {
    let (site, _jobmanager) = cluster("multiply", &[("ROWS", 3), ("LAPS", 3), ("PADDING", 40)]);
    let _taskmanager = site.program_as_taskmanager("a", 2, "-D taskmanager.memory.process.size=128m");
    printed(site.program("submit --name multiply -p 2"));
    let stored_bytes =
        |status: &serde_json::Value| operator(status, "Loop(multiply)")["state"]["stored_bytes"].as_u64();
    site.wait_for_status("multiply", "the queue to spill", |status| stored_bytes(status) > Some(1 << 20));
    let status = site.wait_for_state("multiply", "FINISHED");
    assert_eq!((&status["restarts"], &status["checkpoints"]["failed"]), (&0.into(), &0.into()));
    assert!(status["checkpoints"]["completed"].as_u64() > Some(1));
    let sum = |digit: u64| (0..300_000).map(|tens| tens * 10 + digit).sum::<u64>();
    assert_eq!(site.committed_lines("out"), sorted((0..10).map(|digit| format!("300000,{}", sum(digit)))));
}

#[test]
fn no_record_turns_late_by_going_round_and_windows_close_meanwhile() {
    let site = embedded("window_after_loop", &[("ROWS", 60_000), ("HOLD_AT", 30_500)]);
    let running = site.program("-p 3");
    wait_until("the windows before the pause", || site.committed_lines("out").len() == 30);
    site.write("go", "");
    printed(running);
    assert_eq!(site.committed_lines("out"), sorted((0..60).map(|second| format!("{},1000", second * 1000))));
}

#[test]
fn a_loop_does_not_end_while_a_record_waits_for_a_timer() {
    let site = embedded("retries", &[("ROWS", 500)]);
    printed(site.program("-p 2"));
    assert_eq!(site.committed_lines("out"), sorted((0..500).map(|number| format!("{number},5"))));
}

#[test]
fn a_loop_over_no_input_ends() {
    let site = embedded("retries", &[("ROWS", 0)]);
    printed(site.program("-p 2"));
    assert!(site.committed_lines("out").is_empty());
}

#[test]
fn a_dataflow_that_cannot_work_is_refused_with_the_reason() {
    let reasons = [
        "the plan has no sink",
        "a stream from outside a loop cannot enter it",
        "the loop 'inner' is inside another",
        "the body of the loop 'outer' must return streams made from its own",
        "two operators have the uid 'numbers'",
        "Loop(outer): a record was fed back after the loop had ended",
    ];
    for (mistake, reason) in reasons.into_iter().enumerate() {
        embedded("misuse", &[("ROWS", 10), ("MISTAKE", mistake as u64)]).program_refusal("", &[reason]);
    }
}
