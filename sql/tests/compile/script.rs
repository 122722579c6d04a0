//! Jobs, settings, names and literals.

use thalweg_common::settings::keys;
use thalweg_plan::{ExprKind, Literal, OperatorKind};

use crate::{TABLES, compile, compile_with, options, plan};

fn names(sql: &str) -> String {
    let plan = plan(sql);
    plan.collector().unwrap().schema.fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(" ")
}

fn expression(sql: &str) -> ExprKind {
    match plan(&format!("SELECT {sql} FROM orders")).nodes.swap_remove(1).kind {
        OperatorKind::Calc { mut projection, .. } => projection.swap_remove(0).kind,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_job_has_the_settings_in_force_at_its_statement() {
    let mut options = options();
    options.defaults.set_all([("parallelism.default", "2"), ("pipeline.name", "default")], &mut Vec::new()).unwrap();
    options.overrides.set("pipeline.name", "override").unwrap();
    let select = "SELECT id FROM orders;";
    let script = format!(
        "{TABLES} {select} SET 'parallelism.default' = '3'; SET 'pipeline.name' = 'script'; {select}
         RESET 'parallelism.default'; {select} SET parallelism.default = 5; {select} RESET; {select}"
    );
    let jobs = compile_with(&script, &options).unwrap().jobs;
    assert_eq!(jobs.iter().map(|job| job.settings.get(&keys::PARALLELISM)).collect::<Vec<_>>(), [2, 3, 2, 5, 2]);
    assert!(jobs.iter().all(|job| job.bounded && job.settings.text(&keys::PIPELINE_NAME) == Some("override")));
}

#[test]
fn settings_without_effect_are_warned_of() {
    let script = "SET 'state.backend' = 'rocksdb';\nSET 'state.backend' = 'forst';\nSET 'heartbeat.timeout' = '1s';
SELECT id FROM orders;\nSET 'parallelism.default' = '3';";
    let warnings = compile(script).unwrap().warnings;
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert_eq!(warnings[2], "test.sql:6:5: SET 'parallelism.default' has no effect: no SELECT or INSERT follows it");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for query in ["SELECT 'a\nb' -- note\nFROM orders", "SELECT\n  nothing\nFROM orders"] {
        let script = format!("{TABLES}{query}");
        let outcome = |script: &str| compile_with(script, &options()).map(|mut compiled| compiled.jobs.remove(0).plan);
        assert_eq!(outcome(&format!("\u{feff}{}", script.replace('\n', "\r\n"))), outcome(&script));
    }
}

#[test]
fn columns_are_named_as_in_flink() {
    assert_eq!(
        names("SELECT id, id, 1, orders.id, item AS id, (buyer), CURRENT_DATE, id AS ID, +id FROM orders"),
        "id id0 EXPR$2 id1 id2 buyer CURRENT_DATE ID EXPR$8"
    );
    assert_eq!(names("SELECT *, item, 1 FROM items"), "item price label item0 EXPR$4");
    let join =
        "SELECT * FROM (SELECT item, pt FROM orders) o JOIN items FOR SYSTEM_TIME AS OF o.pt ON o.item = items.item";
    assert_eq!(names(&format!("SELECT item0, `EXPR$1` FROM (SELECT item0, 1 FROM ({join}))")), "item0 EXPR$1");
}

#[test]
fn keywords_of_other_dialects_are_plain_names() {
    let sql = "CREATE TABLE top (top INT, div INT, format INT, `order` INT, first INT) WITH ('connector' = 'datagen');
               SELECT top, div sort, format AS `select`, sample.`order`, first view FROM default_database.top sample";
    assert_eq!(names(sql), "top sort select order view");
    assert_eq!(names("SELECT COUNT(*) filter, x'1f' bytes FROM orders"), "filter bytes");
}

#[test]
fn operators_bind_as_in_calcite() {
    for (bare, explicit) in [
        ("id = 1 IS NULL", "(id = 1) IS NULL"),
        ("NOT id IS NULL", "NOT (id IS NULL)"),
        ("FALSE = id IN (2, 3)", "FALSE = (id IN (2, 3))"),
        ("FALSE = item LIKE 'b'", "FALSE = (item LIKE 'b')"),
        ("item || 'a' LIKE 'b' || item", "(item || 'a') LIKE ('b' || item)"),
        ("id BETWEEN 0 AND 2 = TRUE", "(id BETWEEN 0 AND 2) = TRUE"),
        ("FALSE = id BETWEEN 2 AND 3", "FALSE = (id BETWEEN 2 AND 3)"),
        ("id IS DISTINCT FROM 1 = TRUE", "(id IS DISTINCT FROM 1) = TRUE"),
        ("id IS DISTINCT FROM 1 AND id > 2", "(id IS DISTINCT FROM 1) AND (id > 2)"),
        ("id > 1 OR id > 2 AND NOT id = 3", "(id > 1) OR ((id > 2) AND (NOT (id = 3)))"),
        ("-id * 2 - 1 - id % 2", "(((-id) * 2) - 1) - (id % 2)"),
        ("item LIKE 'a' ESCAPE '!' AND id > 1", "(item LIKE 'a' ESCAPE '!') AND (id > 1)"),
        ("TRIM(item)", "TRIM(BOTH ' ' FROM item)"),
        ("SUBSTRING(item FROM 1 FOR 2)", "SUBSTRING(item, 1, 2)"),
        ("item || 'a'\n'b'", "item || 'ab'"),
    ] {
        assert_eq!(expression(bare), expression(explicit), "{bare}");
    }
}

#[test]
fn intervals_count_milliseconds_or_months() {
    for (interval, length) in [
        ("'5' SECONDS", 5000),
        ("'0.25' SECOND(1, 3)", 250),
        ("'-4' MINUTE", -240_000),
        ("-'1' DAY", -86_400_000),
        ("2 WEEKS", 1_209_600_000),
        ("'1 02:03:04.5' DAY TO SECOND", 93_784_500),
        ("'-1:30' HOUR TO MINUTE", -5_400_000),
        ("'100' DAY(3)", 8_640_000_000),
        ("'1-6' YEAR TO MONTH", 18),
        ("'2' QUARTER", 6),
    ] {
        assert_eq!(
            expression(&format!("INTERVAL {interval}")),
            ExprKind::Literal(Literal::Integer(length)),
            "{interval}"
        );
    }
}

#[test]
fn a_view_reads_the_table_that_has_the_name_when_it_is_used() {
    let view = "CREATE VIEW v AS SELECT * FROM items;";
    let hiding = "CREATE TEMPORARY TABLE items (other INT) WITH ('connector' = 'datagen');";
    assert_eq!(names(&format!("{view} {hiding} SELECT * FROM v")), "other");
    assert_eq!(names(&format!("{view} {hiding} DROP TEMPORARY TABLE items; SELECT * FROM v")), "item price label");
    assert_eq!(
        names("CREATE TABLE IF NOT EXISTS items (x INT); DROP VIEW IF EXISTS v; SELECT * FROM items"),
        "item price label"
    );
}

#[test]
fn an_explanation_is_also_json() {
    let compiled = compile("INSERT INTO screen SELECT 'n', COUNT(DISTINCT n) FROM numbers").unwrap();
    let json = serde_json::to_value(thalweg_sql::explain(&compiled.jobs[0])).unwrap();
    let (aggregate, sink) = (&json["operators"][1], &json["operators"][3]);
    assert_eq!((&json["bounded"], &aggregate["state"]["bounded"]), (&false.into(), &false.into()));
    assert_eq!((&aggregate["input"]["distribution"], &aggregate["parallelism"]), (&"single".into(), &1.into()));
    assert_eq!(
        (&sink["chain"], &sink["changelog"], &sink["gets_commit_notices"]),
        (&2.into(), &"retract".into(), &false.into())
    );
}

#[test]
fn no_truncation_of_a_script_fails_without_a_position() {
    let plans = include_str!("../expected/plans/general.txt").split_terminator("\n====\n");
    for sql in plans.map(|case| case.split("\n----\n").next().unwrap()) {
        for (end, _) in sql.match_indices([' ', '(', ')']).step_by(3) {
            if let Err(error) = compile(&sql[..end]) {
                assert!(
                    error.message().starts_with("test.sql:") && !error.message().starts_with("test.sql:1:1:"),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn a_preview_writes_nowhere_and_commits_no_offsets() {
    let script = "CREATE TABLE rejected (reason STRING) WITH ('connector' = 'print');
        CREATE TABLE t (n INT) WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'csv', 'properties.group.id' = 'g',
          'properties.bootstrap.servers' = 'broker:9092', 'scan.bad-rows.table' = 'rejected');
        CREATE TABLE copies (n INT) WITH ('connector' = 'print');
        EXECUTE STATEMENT SET BEGIN INSERT INTO copies SELECT n AS m FROM t; INSERT INTO copies VALUES (1); END";
    let plan = thalweg_sql::compile_preview(script, &crate::options()).unwrap().jobs.remove(0).plan;
    assert_eq!((plan.sinks().count(), &*plan.collector().unwrap().schema.fields[0].name), (0, "m"));
    assert_eq!(plan.sources().next().unwrap().1.table.options["properties.commit.offsets.on.checkpoint"], "false");
}
