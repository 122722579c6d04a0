//! `thalweg bench yahoo`. Its figures are not judged here, only its checks.

use crate::database::Database;
use crate::harness::{Site, wait_until};
use crate::kafka_broker::Broker;

/// Also gives the site the password of Redis.
pub fn yahoo_command(site: &mut Site, redis: &Database, topic: &str) -> String {
    site.env.push(("THALWEG_REDIS_PASSWORD", redis.variable("REDIS_PASSWORD").to_owned()));
    let [kafka, ..] = Broker::shared().addresses();
    let [host, port] = ["REDIS_HOST", "REDIS_PORT"].map(|name| redis.variable(name));
    format!("bench yahoo --kafka {kafka} --redis {host}:{port} --topic {topic} --time 11 --max-latency 1min")
}

#[test]
fn every_count_is_right_through_a_rescale_and_is_in_the_benchmarks_layout() {
    let (redis, topic) = (Database::redis(), crate::kafka_broker::unique_name());
    let mut site = Site::embedded();
    let command = yahoo_command(&mut site, &redis, &topic);
    let report = site.json(&format!(
        "{command} --partitions 3 --generator-parallelism 2 -p 1 --rescale 2 --load 6000 --plot plot.svg"
    ));
    let trial = &report["trials"][0];
    assert!(
        trial["events"] == 66_000 && trial["missing_counts"] == 0 && trial["counts"].as_u64() > Some(0),
        "{report}"
    );
    assert!(
        trial["sustained"] == true && trial["pause_ms"].is_f64() && trial["latency_ms"]["p50"].as_i64() >= Some(0),
        "{report}"
    );
    assert!(std::fs::read_to_string(site.path("plot.svg")).unwrap().contains("3 partitions, 6000 events/s"));

    let one = |command: String| redis.ask(&command).remove(0);
    let campaign = one("SRANDMEMBER campaigns".to_owned());
    let start = one(format!("LINDEX {} 0", one(format!("HGET {campaign} windows"))));
    assert!(one(format!("HGET {} seen_count", one(format!("HGET {campaign} {start}")))).parse::<u64>().unwrap() > 0);

    site.refusal(&format!("{command} --partitions 2"), &["has 3 partitions"]);
    site.refusal(
        &format!("{command} --partitions 3 -n 2 -s 2"),
        &["need 6 slots", "partitions <= TaskManagers x slots / 2"],
    );
    site.refusal(&format!("{command} --partitions 3 --generator-parallelism 4"), &["is above the 3 partitions"]);
}

#[test]
fn a_wrong_count_fails_the_run() {
    let (redis, topic) = (Database::redis(), Broker::shared().topic(1));
    let mut site = Site::embedded();
    let command = yahoo_command(&mut site, &redis, &topic.name);
    let mut run = site.spawn(&format!("{command} --load 1000"));
    wait_until("the ads", || redis.ask("SCARD campaigns") == ["100"]);
    // A window that no event is in.
    redis.ask("HSET ca000000-0000-4000-8000-000000000007 0 stray\nHSET stray seen_count 5 time_updated 0");
    assert!(run.exit_code() == Some(1) && run.stderr().contains("has 5 views in the window from 0, and should have 0"));
}
