//! Quotas, priorities, and runs that are detached or attached.

use super::endless;
use crate::harness::{Process, Site};
use crate::workloads::windowed_sum;

fn cluster(slots: u32) -> (Site, [Process; 2]) {
    let site = Site::with_jobmanagers(1);
    site.write("job.sql", endless());
    let daemons = [site.jobmanager(0, "-D scheduler.queues=etl=3,adhoc=1"), site.taskmanager("tm", slots, "")];
    (site, daemons)
}

fn wait_until_pending(site: &Site, name: &str, reason: &str) {
    site.wait_for_status(name, reason, |it| {
        it["state"] == "PENDING" && it["detail"].as_str().unwrap().contains(reason)
    });
}

#[test]
fn a_queue_holds_no_more_than_its_quota() {
    let (site, _daemons) = cluster(8);
    site.refusal("submit job.sql --name a --queue etk", &["no queue 'etk'", "did you mean 'etl'"]);
    site.refusal("submit job.sql --name a --queue etl -p 4", &["needs 4 slots, and the quota of the queue 'etl' is 3"]);
    site.text("submit job.sql --name a --queue etl -p 2");
    site.text("run job.sql --name b --queue etl -p 2 -d");
    wait_until_pending(&site, "b", "the queue 'etl' uses 2 of its 3 slots");
    site.text("submit job.sql --name c --queue adhoc");
    site.refusal("update c -p 2", &["the job is unchanged", "the queue 'adhoc' uses 1 of its 1 slots"]);
    site.refusal("restart c --queue etl -p 2", &["the queue 'etl' uses 2 of its 3 slots"]);
    let etl = serde_json::json!({ "name": "etl", "quota": 3, "used_slots": 2, "waiting_jobs": 1 });
    assert_eq!(site.json("cluster")["queues"][2], etl);
    site.text("update a -p 1");
    site.wait_for_state("b", "RUNNING");
}

#[test]
fn the_highest_priority_goes_first_and_is_not_starved_by_small_jobs() {
    let (site, _daemons) = cluster(3);
    site.text("submit job.sql --name first -p 2");
    site.text("submit job.sql --name early -p 3 -d");
    site.text("submit job.sql --name urgent -p 3 -d --priority 5");
    // It could never run here, so it holds nobody up.
    site.text("submit job.sql --name huge -p 9 -d --priority 9");
    site.text("submit job.sql --name small -d");
    wait_until_pending(&site, "small", "'urgent', of priority 5, goes first");
    site.text("cancel first");
    site.wait_for_state("urgent", "RUNNING");
    wait_until_pending(&site, "early", "3 needed, 0 free");
    site.text("cancel urgent");
    site.wait_for_state("early", "RUNNING");
}

#[test]
fn a_job_that_recovers_keeps_its_place() {
    let (site, [_jobmanager, mut taskmanager]) = cluster(2);
    site.text("submit job.sql --name running --queue adhoc");
    site.text("submit job.sql --name urgent --queue adhoc --priority 9 -d");
    taskmanager.kill();
    let _spare = site.taskmanager("spare", 2, "");
    site.wait_for_status("running", "a recovery", |it| it["state"] == "RUNNING" && it["restarts"] == 1);
    wait_until_pending(&site, "urgent", "uses 1 of its 1 slots");
}

#[test]
fn a_detached_run_can_be_attached_to_and_has_a_log() {
    let (site, _daemons) = cluster(1);
    site.write("sums.sql", windowed_sum(3000, 3000));
    site.text("submit job.sql --name blocker");
    assert_eq!(site.json("run sums.sql --name sums -d")["state"], "PENDING");
    let (mut attached, mut following) = (site.spawn("attach sums"), site.spawn("logs sums --follow"));
    site.text("cancel blocker");
    assert_eq!((attached.exit_code(), attached.stdout()), (Some(0), "sums is FINISHED\n".to_owned()));
    assert_eq!((following.exit_code(), following.stdout()), (Some(0), site.text("logs sums")));
    let log = following.stdout();
    assert!(log.contains("running from checkpoint 0") && log.ends_with("finished\n"), "{log}");
    site.refusal("attach blocker", &["blocker is CANCELED"]);
    site.write("select.sql", "SELECT 1");
    site.refusal("run select.sql -d", &["a SELECT needs a client"]);
}
