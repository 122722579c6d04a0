//! Another release of a program goes on with the state of the last: each verdict beside a real restore.

use super::{cluster, operator, printed, sorted};
use crate::harness::{Process, Site};

/// Stops release 0 of the case `totals` half-way, and checks release `edit`, which is then ready to start.
fn edited(edit: u64, verdict: &str, reason: &str) -> (Site, [Process; 2]) {
    let (mut site, jobmanager) = cluster("totals", &[("ROWS", 200), ("HOLD_AT", 100)]);
    let old = site.program_as_taskmanager("old", 2, "");
    printed(site.program("submit --name totals -p 2"));
    site.wait_for_status("totals", "half of the rows", |status| operator(status, "KeyBy")["rows"] == 100);
    site.choose("totals", &[("EDIT", edit)]);
    site.write("new.plan", printed(site.program("plan")));

    let report: serde_json::Value =
        serde_json::from_slice(&site.output("check totals new.plan -o json").stdout).unwrap();
    assert_eq!(report["verdict"], verdict, "{report:#}");
    assert!(report.to_string().contains(reason), "{report:#}");
    if edit == 1 {
        site.refusal("upgrade totals new.plan", &["does not offer the operator totals@", "use start --sql"]);
    }
    site.text("stop totals");
    drop(old);
    site.write("go", "");
    let new = site.program_as_taskmanager("new", 2, "");
    (site, [jobmanager, new])
}

#[track_caller]
fn finish(site: &Site, flags: &str, from: u64, migrated: bool) {
    site.text(&format!("start totals --sql new.plan {flags}"));
    site.wait_for_state("totals", "FINISHED");
    let sum = |digit| (from..200).filter(|number| number % 10 == digit).sum::<u64>();
    assert_eq!(site.committed_lines("out"), sorted((0..10).map(|digit| format!("{digit},{},{migrated}", sum(digit)))));
}

#[test]
fn a_new_version_with_a_migration_keeps_all_state() {
    let (site, _daemons) = edited(1, "FULLY_COMPATIBLE", "goes from version 1 to 2, and is migrated lazily");
    finish(&site, "", 0, true);
}

#[test]
fn a_new_version_without_a_migration_is_undetermined_and_may_work() {
    let (site, _daemons) = edited(3, "UNDETERMINED", "goes from version 1 to 2 with no migration");
    site.refusal("start totals --sql new.plan", &["UNDETERMINED"]);
    finish(&site, "--allow-partial", 0, false);
}

#[test]
fn a_new_version_without_a_migration_fails_by_name_if_its_values_do_not_fit() {
    let (site, _daemons) = edited(2, "UNDETERMINED", "with no migration");
    site.output("start totals --sql new.plan --allow-partial");
    let error = site.wait_for_state("totals", "FAILED")["error"].to_string();
    assert!(error.contains("the migration of 'total' from version 1"), "{error}");
}

#[test]
fn a_state_with_a_new_name_starts_empty() {
    let (site, _daemons) = edited(4, "PARTIALLY_COMPATIBLE", "its state 'renamed' is new");
    finish(&site, "--allow-partial", 100, false);
}

#[test]
fn another_uid_or_another_kind_of_state_is_incompatible() {
    for (edit, reason) in [(5, "whose state is found only by that uid"), (6, "was a value and is now a list")] {
        let (site, _daemons) = edited(edit, "INCOMPATIBLE", reason);
        site.refusal("start totals --sql new.plan --allow-partial", &["INCOMPATIBLE"]);
        finish(&site, "--from none", 0, false);
    }
}
