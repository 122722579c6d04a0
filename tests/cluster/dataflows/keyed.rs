//! State, timers, windows, notices and tables.

use super::{cluster, embedded, operator, printed, sorted};
use crate::harness::wait_until;

#[test]
fn windows_have_the_bounds_of_sql_and_drop_what_is_late() {
    let site = embedded("windows", &[]);
    // The first six rows bring the watermark to 20 s, and a barrier parts them from the last.
    site.write("in.csv", "a,1000\na,5000\nb,-1\na,3000\na,7001\nb,30000\na,2000\n");
    let mut process = site.program("-p 2");
    assert_eq!(process.exit_code(), Some(0));
    let expected = "tumbling a 0..4000 [1000, 3000]
        tumbling a 4000..8000 [5000, 7001]
        tumbling b -4000..0 [-1]
        tumbling b 28000..32000 [30000]
        sliding a -2000..2000 [1000]
        sliding a 0..4000 [1000, 3000]
        sliding a 2000..6000 [3000, 5000]
        sliding a 4000..8000 [5000, 7001]
        sliding a 6000..10000 [7001]
        sliding b -4000..0 [-1]
        sliding b -2000..2000 [-1]
        sliding b 28000..32000 [30000]
        sliding b 30000..34000 [30000]
        session a 1000..7000 [1000, 3000, 5000]
        session a 7001..9001 [7001]
        session b -1..1999 [-1]
        session b 30000..32000 [30000]";
    assert_eq!(site.committed_lines("out"), sorted(expected.lines().map(str::trim)));
    assert_eq!(process.stderr().matches("dropped 1 rows that came after their window").count(), 3);
}

#[test]
fn timers_fire_once_and_in_order_whatever_they_set_or_delete() {
    assert_eq!(printed(embedded("timers", &[]).program("")), "EventTime(10)\nEventTime(25)\nEventTime(30)\nEnd\n");
}

#[test]
fn every_kind_of_state_follows_its_key_and_fixed_operators_stay() {
    let (site, _jobmanager) = cluster("states", &[("ROWS", 60_000), ("HOLD_AT", 30_000)]);
    let mut taskmanager = site.program_as_taskmanager("a", 4, "-D taskmanager.memory.process.size=128m");
    printed(site.program("submit --name states -p 1"));
    site.wait_for_status("states", "half of the rows", |status| operator(status, "KeyBy")["rows"] == 30_000);
    let update = site.json("update states -p 4");
    assert_eq!(update["fixed_operators"], serde_json::json!(["Map", "KeyBy", "Sink(out)"]));
    let status = site.json("status states");
    let parallelism = |name| operator(&status, name)["parallelism"].as_u64().unwrap();
    assert_eq!(["Source(numbers)", "Map", "Process(collect)", "Sink(out)"].map(parallelism), [4, 2, 4, 1]);
    taskmanager.kill();
    let _replacement = site.program_as_taskmanager("b", 4, "");
    site.write("go", "");
    site.wait_for_state("states", "FINISHED");
    let sum = |digit: u64| (0..6000).map(|tens| tens * 10 + digit).sum::<u64>();
    assert_eq!(site.committed_lines("out"), sorted((0..10).map(|digit| format!("{digit},6000,{}", sum(digit)))));
}

#[test]
fn only_those_that_declare_it_hear_of_checkpoints() {
    let (site, _jobmanager) = cluster("notices", &[("ROWS", 100), ("HOLD_AT", 50)]);
    let taskmanager = site.program_as_taskmanager("a", 1, "");
    printed(site.program("submit --name notices"));
    wait_until("several notices", || taskmanager.stdout().matches("subscriber was told").count() > 5);
    wait_until("the answer", || taskmanager.stdout().contains("asked, and is covered: true"));
    let notices = |status: &serde_json::Value, name| operator(status, name)["notices"].as_u64().unwrap();
    let status = site.wait_for_status("notices", "the counts", |status| notices(status, "Process(subscriber)") > 5);
    assert_eq!(["Process(asker)", "Process(deaf)"].map(|name| notices(&status, name)), [1, 0]);
    assert!(!taskmanager.stdout().contains("asker was told") && !taskmanager.stdout().contains("deaf was told"));
}

const ITEMS: &str = "CREATE FUNCTION twice AS 'com.example.Repeat';
    CREATE TABLE items (name STRING, price DECIMAL(5, 2), tags ARRAY<STRING>, seen TIMESTAMP(3))
    WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'in.json');";

fn target(columns: &str) -> String {
    format!("CREATE TABLE doubled ({columns}) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out')")
}

#[test]
fn rows_become_records_and_records_rows() {
    let site = embedded("tables", &[]);
    site.write(
        "in.json",
        r#"{"name": "é,'x", "price": 1.25, "tags": ["a", "b"], "seen": "2026-01-02 03:04:05.678"}
           {"price": 2, "tags": [], "seen": "2026-01-02 03:04:05"}"#,
    );
    site.write("query.sql", format!("{ITEMS} SELECT seen, tags, price, twice(name, 2) AS name FROM items"));
    site.write("target.sql", target("name STRING, price DECIMAL(6, 2), tags ARRAY<STRING>, seen TIMESTAMP(3)"));
    printed(site.program("-p 2"));
    let expected = [
        "{name:null,price:4,tags:[],seen:2026-01-02 03:04:05}",
        "{name:é,'xé,'x,price:2.5,tags:[a,b],seen:2026-01-02 03:04:05.678}",
    ];
    assert_eq!(site.committed_lines("out"), expected);
}

#[test]
fn rows_and_records_that_do_not_fit_are_named() {
    let site = embedded("tables", &[]);
    site.write("in.json", r#"{"name": "x", "tags": [], "seen": "2026-01-02 03:04:05"}"#);
    let refused = |query: &str, columns: &str, parts: &[&str]| {
        site.write("query.sql", format!("{ITEMS}\n{query}"));
        site.write("target.sql", target(columns));
        site.program_refusal("", parts);
    };
    let priced = "SELECT name, 1.5 AS price, tags, seen FROM items";
    refused("SELECT name AS nmae, price, tags, seen FROM items", "name STRING", &["no column 'name'", "'nmae'"]);
    refused("SELECT nmae FROM items", "name STRING", &["the script of query():4:8", "nmae"]);
    refused("SELECT COUNT(*) FROM items", "name STRING", &["the query updates its results"]);
    refused("", "name STRING", &["must define tables and end with one SELECT"]);
    refused("SELECT * FROM items", "name STRING", &["FromRow", r#""price":null"#, "expected f64"]);
    refused(priced, "name INT", &["is no row of the table", "name"]);
    refused(priced, "name STRING, weight INT", &["is no row of the table", "weight"]);
}
