//! The SQL of the generator and of the counting job.

use std::collections::BTreeMap;

use super::events::{AD_PREFIX, ADS, MODULUS, MULTIPLIER, partition_keys};
use super::layout::{START_KEY, WINDOW_LIST};
use super::trial::Trial;

type Options = BTreeMap<String, String>;

const EVENT: &str = "user_id STRING, page_id STRING, ad_id STRING, ad_type STRING, event_type STRING, event_time STRING, ip_address STRING";
const IN_UTC: &str = "SET 'table.local-time-zone' = 'UTC';";

fn with(shared: &Options, own: &[(&str, &str)]) -> String {
    let all = shared.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(own.iter().copied());
    let options: Vec<_> =
        all.map(|(key, value)| format!("'{}' = '{}'", key.replace('\'', "''"), value.replace('\'', "''"))).collect();
    format!("WITH ({})", options.join(", "))
}

fn epoch_ms(time: &str) -> String {
    format!("CAST(EXTRACT(EPOCH FROM {time}) * 1000 + MOD(EXTRACT(MILLISECOND FROM {time}), 1000) AS STRING)")
}

/// An event's time is when it fell due, so a generator that is slow shows as latency.
pub fn generator(trial: &Trial, kafka: &Options, redis: &Options) -> String {
    let Trial { partitions, load, topic, .. } = trial;
    let keys: Vec<_> = partition_keys(*partitions).iter().map(|key| format!("'{key}'")).collect();
    let written = [
        ("connector", "kafka"),
        ("topic", topic),
        ("value.format", "json"),
        ("key.format", "raw"),
        ("key.fields", "route"),
        ("value.fields-include", "EXCEPT_KEY"),
    ];
    format!(
        "{IN_UTC}
CREATE TABLE numbers (n BIGINT, due TIMESTAMP_LTZ(3), h AS MOD(CAST(MOD(n, {MODULUS}) AS BIGINT) * {MULTIPLIER}, {MODULUS})) WITH (
  'connector' = 'datagen', 'rows-per-second' = '{load}', 'number-of-splits' = '{partitions}',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '{last}');
CREATE TABLE events (route STRING, {EVENT}) {events};
CREATE TABLE marks (name STRING PRIMARY KEY NOT ENFORCED, time_ms STRING) {marks};
EXECUTE STATEMENT SET BEGIN
INSERT INTO marks SELECT '{START_KEY}', {due_ms} FROM numbers WHERE n = 0;
INSERT INTO events SELECT
  ARRAY[{keys}][CAST(MOD(n, {partitions}) AS INT) + 1],
  '05e70000-0000-4000-8000-' || LPAD(CAST(h AS STRING), 12, '0'),
  '9a6e0000-0000-4000-8000-' || LPAD(CAST(h / 7 AS STRING), 12, '0'),
  '{AD_PREFIX}' || LPAD(CAST(MOD(h, {ADS}) AS STRING), 12, '0'),
  CASE MOD(h / 3000, 5) WHEN 0 THEN 'banner' WHEN 1 THEN 'modal' WHEN 2 THEN 'sponsored-search' WHEN 3 THEN 'mail' ELSE 'mobile' END,
  CASE MOD(h / {ADS}, 3) WHEN 0 THEN 'view' WHEN 1 THEN 'click' ELSE 'purchase' END,
  {due_ms}, '1.2.3.4'
FROM numbers;
END;",
        last = trial.events() - 1,
        events = with(kafka, &written),
        marks = with(redis, &[("sink.buffer-flush.max-rows", "0")]),
        due_ms = epoch_ms("due"),
        keys = keys.join(", "),
    )
}

/// It sets each count, where the original increments it, so a replay counts nothing twice.
pub fn counter(trial: &Trial, kafka: &Options, redis: &Options) -> String {
    let read =
        [("connector", "kafka"), ("topic", &*trial.topic), ("format", "json"), ("scan.startup.mode", "latest-offset")];
    let at_once = ("sink.buffer-flush.max-rows", "0");
    format!(
        "{IN_UTC}
CREATE TABLE events ({EVENT}, ts AS TO_TIMESTAMP_LTZ(CAST(event_time AS BIGINT), 3), now_ts AS PROCTIME(),
  WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND) {events};
CREATE TABLE ads (ad_id STRING PRIMARY KEY NOT ENFORCED, campaign_id STRING) {ads};
CREATE TABLE windows (window_id STRING PRIMARY KEY NOT ENFORCED, seen_count BIGINT, time_updated STRING) {windows};
CREATE TABLE campaigns (campaign_id STRING, start_ms STRING, window_id STRING, PRIMARY KEY (campaign_id, start_ms) NOT ENFORCED) {campaigns};
CREATE TABLE lists (list_id STRING, start_ms STRING) {lists};
CREATE VIEW viewed AS SELECT ads.campaign_id, e.ts
  FROM events AS e JOIN ads FOR SYSTEM_TIME AS OF e.now_ts ON e.ad_id = ads.ad_id WHERE e.event_type = 'view';
CREATE VIEW counted AS SELECT campaign_id, {start_ms} AS start_ms, COUNT(*) AS seen
  FROM TABLE(TUMBLE(TABLE viewed, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY campaign_id, window_start, window_end;
EXECUTE STATEMENT SET BEGIN
INSERT INTO windows SELECT campaign_id || ':' || start_ms, seen, {now_ms} FROM counted;
INSERT INTO campaigns SELECT campaign_id, start_ms, campaign_id || ':' || start_ms FROM counted;
INSERT INTO lists SELECT campaign_id || '{WINDOW_LIST}', start_ms FROM counted;
END;",
        events = with(kafka, &read),
        ads = with(redis, &[("cache", "LRU")]),
        windows = with(redis, &[("mode", "HASHMAP"), ("flattenHash", "true"), at_once]),
        campaigns = with(redis, &[("mode", "HASHMAP"), at_once]),
        lists = with(redis, &[("mode", "LIST"), at_once]),
        start_ms = epoch_ms("window_start"),
        now_ms = epoch_ms("CURRENT_ROW_TIMESTAMP()"),
    )
}
