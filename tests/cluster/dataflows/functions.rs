//! A program's scalar functions in SQL.

use super::{cluster, embedded, printed};

const CREATE: &str = "CREATE TEMPORARY SYSTEM FUNCTION rep AS 'com.example.Repeat' LANGUAGE JAVA;
    CREATE FUNCTION or_zero AS 'or_zero'; CREATE FUNCTION hundred_over AS 'hundred_over' LANGUAGE RUST;
    CREATE FUNCTION IF NOT EXISTS or_zero AS 'parse'; CREATE FUNCTION parse AS 'parse';
    CREATE VIEW t (s, n) AS VALUES ('ab', 2), ('x', CAST(NULL AS INT)), ('', 0);\n";

const QUERY: &str = "SELECT REP(s, n) AS r, or_zero(n) AS z, CASE WHEN n > 0 THEN hundred_over(n) END AS h FROM t";
const ROWS: &str = r#"{"op":"+I","row":{"r":"abab","z":2,"h":50}}
{"op":"+I","row":{"r":null,"z":0,"h":null}}
{"op":"+I","row":{"r":"","z":0,"h":null}}
"#;

#[test]
fn a_script_calls_the_functions_that_a_taskmanager_offers() {
    let (site, _jobmanager) = cluster("functions", &[]);
    site.write("job.sql", format!("{CREATE}{QUERY}"));
    let _plain = site.taskmanager("plain", 4, "");
    site.refusal("run job.sql", &["job.sql:1:41: no TaskManager offers a function 'com.example.Repeat'"]);
    let _offering = site.program_as_taskmanager("offering", 1, "");
    assert_eq!(site.text("run job.sql -o json"), ROWS);
    assert!(site.text("explain job.sql").contains("`com.example.Repeat`("));
    assert!(site.text("sql -f job.sql").contains("abab"));
    site.refusal(
        "run job.sql -p 2 --slot-timeout 1s",
        &["does not offer the function com.example.Repeat(STRING, BIGINT)"],
    );
}

#[test]
fn a_program_runs_a_script_by_itself_and_names_what_is_wrong_with_a_call() {
    let site = embedded("functions", &[]);
    site.write("job.sql", format!("{CREATE}{QUERY}"));
    assert_eq!(printed(site.program("run job.sql -o json")), ROWS);
    let refusals = [
        ("SELECT rep(n, s) FROM t", "cannot apply 'rep' to (INT, VARCHAR(2))"),
        ("SELECT or_zero(1, 2)", "it takes (BIGINT)"),
        ("SELECT parse(s) FROM t", "the function 'parse': invalid float literal"),
        ("SELECT hundred_over(0)", "the function 'hundred_over': panicked: attempt to divide by zero"),
        ("DROP FUNCTION rep; SELECT rep(s, n) FROM t", "unknown function"),
        ("CREATE FUNCTION rep AS 'parse'", "'rep' exists already"),
        ("CREATE FUNCTION upper AS 'parse'", "'upper' is a built-in function"),
        ("CREATE FUNCTION f AS 'or_zeor'", "did you mean 'or_zero'?"),
        ("CREATE FUNCTION f AS 'parse' USING JAR 'f.jar'", "USING JAR is not supported yet"),
    ];
    for (statements, reason) in refusals {
        site.write("job.sql", format!("{CREATE}{statements}"));
        site.program_refusal("run job.sql", &[reason]);
    }
}
