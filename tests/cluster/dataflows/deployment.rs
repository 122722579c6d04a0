//! Where a program's tasks go, and what its failures touch.

use super::{cluster, embedded, printed};
use crate::workloads::{ENDLESS, stop_and_check_sums, windowed_sum};

#[test]
fn tasks_go_only_where_their_operators_are_offered() {
    let (site, _jobmanager) = cluster("states", &[("ROWS", 1000), ("HOLD_AT", 500)]);
    let _plain = site.taskmanager("plain", 8, "");
    let missing =
        ["does not offer the operator states@", "Source(numbers)", "start the job's program as a TaskManager"];
    site.program_refusal("submit --name states --slot-timeout 1s", &missing);

    let mut first = site.program_as_taskmanager("first", 2, "");
    site.write("states.plan", printed(site.program("plan")));
    site.text("submit states.plan --name states");
    site.refusal("update states -p 3", &missing);
    let id = site.json("status states")["slots"][0].as_str().unwrap().to_owned();
    site.refusal(&format!("drain {id}"), &missing);

    // A new build with the same operators takes over with no recovery.
    let _second = site.program_as_taskmanager("second", 2, "");
    site.text(&format!("drain {id}"));
    first.kill();
    site.write("go", "");
    assert_eq!(site.wait_for_state("states", "FINISHED")["restarts"], 0);
    assert_eq!(site.committed_lines("out").len(), 10);
}

#[test]
fn a_panic_fails_its_job_with_the_message_and_nothing_else() {
    let (mut site, _jobmanager) = cluster("panics", &[]);
    site.write("sums.sql", windowed_sum(ENDLESS, 2000));
    for (place, operator) in [(1, "Map > KeyBy"), (2, "Process(fragile)"), (3, "Process(fragile)"), (4, "Sink(last)")] {
        site.choose("panics", &[("PLACE", place)]);
        let mut taskmanager = site.program_as_taskmanager(&format!("place{place}"), 2, "");
        site.text(if place == 1 { "submit sums.sql --name sums" } else { "start sums" });
        site.program_refusal("run --name fragile", &[&format!("{operator}: panicked: the number 7 is unlucky")]);
        let status = site.json("status fragile");
        assert_eq!((&status["state"], &status["restarts"]), (&"FAILED".into(), &0.into()));
        assert!(taskmanager.is_alive());
        assert_eq!(stop_and_check_sums(&site)["restarts"], 0);
        taskmanager.signal("TERM");
        assert_eq!(taskmanager.exit_code(), Some(0));
    }
}

#[test]
fn an_error_that_may_pass_recovers_the_job() {
    let site = embedded("panics", &[("PLACE", 5)]);
    printed(site.program(""));
    assert!(site.path("has-failed").exists());
}

#[test]
fn a_damaged_plan_is_refused() {
    let site = embedded("states", &[]);
    let plan = printed(site.program("plan"));
    let refused = |text: &str, reason| {
        site.write("job.plan", text);
        site.refusal("explain job.plan", &["job.plan", reason]);
    };
    refused(&plan[..plan.len() / 2], "it is no plan that a dataflow has printed");
    refused(&plan.replace(r#""from":1"#, r#""from":9"#), "it is out of order");
    refused(&plan.replace(r#""Hash":[2]"#, r#""Hash":[3]"#), "its input lacks a column of its key");
    refused(&plan.replace(r#""format_version":1"#, r#""format_version":99"#), "format version 99");
    site.write("job.plan", format!("\u{feff}\r\n{plan}\r\n"));
    assert!(site.text("explain job.plan").contains("the list 'list' (version 1)"));
}
