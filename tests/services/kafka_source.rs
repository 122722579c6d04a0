//! Reading Kafka topics.

use rdkafka::producer::Producer;
use serde_json::Value;

use crate::fed_job::reports;
use crate::harness::{Site, wait_until};
use crate::kafka_broker::{
    BOUNDED, Broker, EARLIEST, EXACTLY_ONCE, PATIENCE, Topic, refusal, run, sorted, submit, unique_name,
};

const OUT: &str =
    "CREATE TABLE copies (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');";

fn select_ids(topic: &Topic, options: &str) -> String {
    topic.table("t (id INT)", &format!("'format' = 'csv', {options}")) + "SELECT id FROM t;"
}

fn copy_ids(topic: &Topic, options: &str) -> String {
    topic.table("t (id INT)", &format!("'format' = 'csv', {options}")) + OUT + "INSERT INTO copies SELECT id FROM t;"
}

fn wait_for_copies(site: &Site, expected: impl IntoIterator<Item = i32>) {
    let expected = sorted(expected);
    site.wait_for_status("job", "the copies", |_| site.committed_lines("out").len() >= expected.len());
    assert_eq!(site.committed_lines("out"), expected);
}

fn source(status: &Value) -> &Value {
    &status["operators"][0]
}

/// Partition 0 has 0 to 4 and partition 1 has 10 to 14, each stamped with its offset plus 1 in seconds.
fn two_partitions(broker: &Broker) -> Topic {
    let topic = broker.topic(2);
    let ids: Vec<_> = (0..5).chain(10..15).map(|id| (id, id.to_string())).collect();
    topic.send_all(
        ids.iter()
            .map(|(id, text)| topic.record(id / 10).payload(text.as_bytes()).timestamp(i64::from(id % 10 + 1) * 1000)),
    );
    topic
}

#[test]
fn each_startup_and_bounded_mode_gives_its_range() {
    let topic = two_partitions(&Broker::shared());
    let group = unique_name();
    topic.set_group_offsets(&group, &[(0, 3), (1, 1)]);
    let in_group = format!("'properties.group.id' = '{group}', 'properties.commit.offsets.on.checkpoint' = 'false'");
    let mode = |side: &str, mode: &str| match mode.split_once(' ') {
        Some(("timestamp", ms)) => format!("'scan.{side}.mode' = 'timestamp', 'scan.{side}.timestamp-millis' = '{ms}'"),
        Some((_, at)) => format!("'scan.{side}.mode' = 'specific-offsets', 'scan.{side}.specific-offsets' = '{at}'"),
        None => format!("'scan.{side}.mode' = '{mode}'"),
    };
    for (start, end, expected) in [
        ("earliest-offset", "latest-offset", &[0, 1, 2, 3, 4, 10, 11, 12, 13, 14][..]),
        ("latest-offset", "latest-offset", &[]),
        ("group-offsets", "timestamp 99000", &[3, 4, 11, 12, 13, 14]),
        ("timestamp 1500", "timestamp 4000", &[1, 2, 11, 12]),
        ("timestamp 99000", "latest-offset", &[]),
        ("earliest-offset", "group-offsets", &[0, 1, 2, 10]),
        ("offsets partition:0,offset:4", "latest-offset", &[4, 11, 12, 13, 14]),
        ("earliest-offset", "offsets partition:1,offset:2", &[10, 11]),
    ] {
        let options = format!("{in_group}, {}, {}", mode("startup", start), mode("bounded", end));
        assert_eq!(run(&select_ids(&topic, &options)), sorted(expected), "from {start} to {end}");
    }
    assert_eq!(topic.group_offsets(&group), [Some(3), Some(1)]);
}

#[test]
fn a_group_without_offsets_follows_auto_offset_reset_and_then_gets_the_next_to_read() {
    let topic = two_partitions(&Broker::shared());
    let group = unique_name();
    topic.set_group_offsets(&group, &[(0, 3)]);
    let options = format!("'properties.group.id' = '{group}', 'scan.bounded.mode' = 'latest-offset'");
    refusal(&select_ids(&topic, &options), &[&group, "no offset for topic", "partition 1", "auto.offset.reset"]);
    let options = options + ", 'properties.auto.offset.reset' = 'earliest'";
    assert_eq!(run(&select_ids(&topic, &options)), sorted([3, 4, 10, 11, 12, 13, 14]));
    assert_eq!(topic.group_offsets(&group), [Some(5), Some(5)]);
}

#[test]
fn offsets_are_committed_after_each_checkpoint_or_at_a_pace_of_their_own() {
    let topic = Broker::shared().topic(1);
    topic.send(0, [0]);
    let (eager, slow) = (unique_name(), unique_name());
    let table = |name: &str, group: &str, more: &str| {
        topic.table(name, &format!("'format' = 'csv', {EARLIEST}, 'properties.group.id' = '{group}'{more}"))
    };
    let script = table("eager (id INT)", &eager, "")
        + &table("slow (id INT)", &slow, ", 'scan.commit-offsets.interval' = '1h'")
        + OUT
        + "CREATE TABLE nowhere (id INT) WITH ('connector' = 'blackhole');
           EXECUTE STATEMENT SET BEGIN INSERT INTO nowhere SELECT id FROM eager; INSERT INTO copies SELECT id FROM slow; END;";
    let (site, _daemons) = submit(&script, "");
    wait_until("the first commit", || topic.group_offsets(&slow) == [Some(1)]);
    topic.send(0, 1..8);
    wait_for_copies(&site, 0..8);
    wait_until("the eager commit", || topic.group_offsets(&eager) == [Some(8)]);
    assert_eq!(topic.group_offsets(&slow), [Some(1)]);
    site.text("stop job");
    wait_until("the last commit", || topic.group_offsets(&slow) == [Some(8)]);
}

#[test]
fn only_committed_transactions_are_read_and_their_markers_do_not_hold_up_the_end() {
    let topic = Broker::shared().topic(1);
    let producer = topic.producer(&[("transactional.id", &unique_name()), ("transaction.timeout.ms", "600000")]);
    producer.init_transactions(PATIENCE).unwrap();
    for (value, commits) in [("1", Some(true)), ("2", Some(false)), ("3", Some(true)), ("4", Some(false)), ("5", None)]
    {
        producer.begin_transaction().unwrap();
        producer.send(topic.record(0).payload(value.as_bytes())).unwrap();
        producer.flush(PATIENCE).unwrap();
        match commits {
            Some(true) => producer.commit_transaction(PATIENCE).unwrap(),
            Some(false) => producer.abort_transaction(PATIENCE).unwrap(),
            None => {}
        }
    }
    let group = unique_name();
    assert_eq!(run(&select_ids(&topic, &format!("{BOUNDED}, 'properties.group.id' = '{group}'"))), ["1", "3"]);
    assert_eq!(topic.group_offsets(&group), [Some(8)]);
    let all = format!("{BOUNDED}, 'properties.isolation.level' = 'read_uncommitted'");
    assert_eq!(run(&select_ids(&topic, &all)), sorted(1..=5));
}

#[test]
fn keys_values_and_metadata_become_columns() {
    let topic = Broker::shared().topic(2);
    let record = |time_ms| topic.record(1).timestamp(time_ms);
    topic.send_all([
        record(1000).key(br#"{"id":1,"zone":"a"}"#).payload(br#"{"id":10}"#),
        record(2000).key(br#"{"id":2,"zone":"b"}"#),
        record(3000).payload(br#"{"id":30}"#),
        record(4500).key(br#"{"id":4,"zone":"d"}"#).payload(br#"[{"id":40},{"id":41}]"#),
    ]);
    let columns = "t (k_id INT, id INT, k_zone STRING, topic STRING METADATA, p INT METADATA FROM 'partition',
        o BIGINT METADATA FROM 'offset', ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
        kind STRING METADATA FROM 'timestamp-type', epoch INT METADATA FROM 'leader-epoch')";
    let options = format!(
        "{BOUNDED}, 'key.format' = 'json', 'key.fields' = 'k_zone;k_id', 'key.fields-prefix' = 'k_',
         'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY'"
    );
    let table = topic.table(columns, &options);
    let row =
        |columns, offset, time| format!("{columns},{},1,{offset},1970-01-01 00:00:0{time},CreateTime,0", topic.name);
    let expected = [
        row("1,10,a", 0, "1.000"),
        row("4,40,d", 3, "4.500"),
        row("4,41,d", 3, "4.500"),
        row("null,30,null", 2, "3.000"),
    ];
    assert_eq!(run(&format!("{table} SELECT * FROM t;")), expected);
    assert_eq!(run(&format!("{table} SELECT COUNT(*) FROM t;")), ["4"]);
}

#[test]
fn every_compression_is_read() {
    let topic = Broker::shared().topic(1);
    for (id, codec) in ["gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let producer = topic.producer(&[("compression.type", codec)]);
        producer.send(topic.record(0).payload(format!("{{\"id\":{id}{:1000}}}", "").as_bytes())).unwrap();
        producer.flush(PATIENCE).unwrap();
    }
    assert_eq!(run(&select_ids(&topic, BOUNDED).replace("'csv'", "'json'")), sorted(0..4));
}

#[test]
fn a_broken_message_is_named_and_harms_no_neighbour() {
    let topic = Broker::shared().topic(1);
    let values: [&[u8]; 5] = [br#"{"s":"a"}"#, br#"{"s":"b"#, br#"{"s":"c"}"#, b"{\"s\":\"\xFF\"}", br#"{"s":"e"}"#];
    topic.send_all(values.map(|value| topic.record(0).payload(value)));
    let select = |more: &str| {
        topic.table("t (s STRING, o BIGINT METADATA FROM 'offset')", &format!("'format' = 'json', {BOUNDED}{more}"))
            + "SELECT s, o FROM t;"
    };
    refusal(&select(""), &[&format!("topic {}, partition 0, offset 1", topic.name), "scan.bad-rows"]);
    assert_eq!(run(&select(", 'scan.bad-rows' = 'skip'")), ["a,0", "c,2", "e,4"]);
}

#[test]
fn dead_letters_have_their_message_and_can_go_to_a_topic() {
    let broker = Broker::shared();
    let (topic, rejected) = (broker.topic(1), broker.topic(1));
    topic.send(0, ["1,a", "x,b", ",c", "4,d"]);
    let script = rejected
        .table("rejected (origin STRING, content STRING)", &format!("'format' = 'json', {EXACTLY_ONCE}"))
        + &topic.table(
            "t (id INT NOT NULL, s STRING)",
            &format!("'format' = 'csv', {BOUNDED}, 'scan.bad-rows.table' = 'rejected'"),
        );
    assert_eq!(run(&(script + "SELECT * FROM t;")), ["1,a", "4,d"]);
    let letter = |offset, content| {
        format!(r#"{{"origin":"topic {}, partition 0, offset {offset}","content":"{content}"}}"#, topic.name)
    };
    assert_eq!(rejected.wait_for_values(2), [letter(1, "x,b"), letter(2, ",c")]);
}

#[test]
fn later_partitions_and_topics_are_read_from_their_start_and_latest_is_resolved_once() {
    let broker = Broker::shared();
    let mut topic = broker.topic(1);
    topic.send(0, [-1]);
    let script =
        copy_ids(&topic, "'scan.startup.mode' = 'latest-offset', 'scan.topic-partition-discovery.interval' = '200ms'")
            .replace(&format!("'topic' = '{}'", topic.name), &format!(r"'topic-pattern' = '{}(\.more)?'", topic.name));
    let (site, mut daemons) = submit(&script, "-p 2 -D execution.checkpointing.interval=10min");

    // There has been no checkpoint, and "latest" must not move.
    daemons[1].kill();
    topic.send(0, [0]);
    daemons[1] = site.taskmanager("tm", 3, "");
    site.wait_for_status("job", "a recovery", |status| status["restarts"] != 0 && status["state"] == "RUNNING");
    site.text("update job -D execution.checkpointing.interval=200ms");
    wait_for_copies(&site, [0]);

    broker.topic_named(&format!("{}.more.not", topic.name), 1).send(0, [-2]);
    broker.topic_named(&format!("{}.more", topic.name), 1).send(0, [1]);
    wait_for_copies(&site, 0..2);
    site.text("stop job");
    topic.grow(2);
    topic.send(1, [2, 3]);
    site.text("start job");
    wait_for_copies(&site, 0..4);
}

#[test]
fn an_offset_lost_to_retention_stops_the_job_until_its_loss_is_accepted() {
    let topic = Broker::shared().topic(1);
    topic.send(0, 0..3);
    // The reset applies to a group's offsets, and never excuses a gap.
    let (site, _daemons) =
        submit(&copy_ids(&topic, &format!("{EARLIEST}, 'properties.auto.offset.reset' = 'earliest'")), "");
    wait_for_copies(&site, 0..3);
    site.text("stop job");
    topic.send(0, 3..10);
    topic.delete_before(0, 7);

    site.output("start job");
    let status = site.wait_for_state("job", "FAILED");
    let partition = format!("topic {}, partition 0", topic.name);
    assert!(reports(&status, &[&partition, "offsets 3 to 6 were deleted", "kafka.skip-lost-offsets"]), "{status:#}");
    site.text("start job -D kafka.skip-lost-offsets=true");
    wait_for_copies(&site, (0..3).chain(7..10));
}

/// Counts the numbers by second, taking each as its own time in milliseconds.
fn count_by_second(topic: &Topic, options: &str) -> String {
    let columns = "t (id BIGINT, ts AS TO_TIMESTAMP_LTZ(id, 3), WATERMARK FOR ts AS ts)";
    topic.table(columns, &format!("'format' = 'csv', {options}"))
        + OUT
        + "INSERT INTO copies SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND))
           GROUP BY window_start, window_end;"
}

#[test]
fn a_silent_partition_holds_time_back_until_it_is_idle_and_a_subtask_without_one_does_not() {
    let topic = Broker::shared().topic(2);
    topic.send(0, [100, 200, 5000]);
    let (site, _daemons) = submit(&count_by_second(&topic, EARLIEST), "-p 3");
    let status = site.wait_for_status("job", "the rows", |status| source(status)["splits"][1]["watermark_ms"] == 5000);
    assert_eq!(source(&status)["splits"][0]["id"], format!("topic {}, partition 1", topic.name));
    let why = site.text("why job");
    assert!(why.contains("partition 1 has had no row") && why.contains("table.exec.source.idle-timeout"), "{why}");
    topic.send(1, [300, 1500]);
    wait_for_copies(&site, [3]);

    let (site, _daemons) =
        submit(&count_by_second(&topic, &format!("{EARLIEST}, 'scan.watermark.idle-timeout' = '1s'")), "");
    wait_for_copies(&site, [3, 1]);
}

#[test]
fn what_is_unread_shows_as_lag() {
    const ROWS: u64 = 600;
    let topic = Broker::shared().topic(1);
    let producer = topic.producer(&[("batch.num.messages", "1")]);
    (0..ROWS).for_each(|_| producer.send(topic.record(0).payload(b"1")).unwrap());
    producer.flush(PATIENCE).unwrap();
    // Each fetch waits in vain for more bytes than it may bring, and so the job reads five rows a second.
    let slowly = "'properties.max.partition.fetch.bytes' = '1', 'properties.fetch.min.bytes' = '1000000',
        'properties.fetch.max.wait.ms' = '200'";
    let (site, _daemons) = submit(&copy_ids(&topic, &format!("{EARLIEST}, {slowly}")), "");
    site.wait_for_status("job", "the lag", |status| {
        let [lag, rows] = ["lag_rows", "rows"].map(|name| source(status)[name].as_u64().unwrap_or(0));
        lag > 0 && rows > 0 && lag + rows == ROWS
    });
}
