//! Flink SQL text to a job plan.
//!
//! `syntax` parses a script, `bind` resolves its names into the `logical` plan, which optimizes itself,
//! and `lower` turns that into operators. Types and functions are `thalweg_expr`'s; what a table's
//! options mean is `thalweg_connectors`'.
//!
//! ```
//! let script = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen');
//!               SELECT MOD(n, 2) AS parity, COUNT(*) FROM t GROUP BY MOD(n, 2);";
//! let compiled = thalweg_sql::compile(script, &thalweg_sql::CompileOptions::default())?;
//! assert!(thalweg_sql::explain(&compiled.jobs[0]).to_string().contains("GroupAggregate"));
//! # Ok::<(), thalweg_common::Error>(())
//! ```

mod bind;
pub mod dataflow;
mod diagnostic;
mod explain;
mod limits;
mod logical;
mod lower;
mod script;
mod secrets;
mod session;
mod steps;
mod syntax;

use std::path::PathBuf;

use thalweg_common::{Error, Result, Settings};
use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{JobPlan, OperatorKind};

use self::dataflow::PlanFile;
use self::script::{Effects, Purpose};

pub use diagnostic::text_without_secrets;
pub use explain::{Explanation, explain};
pub use secrets::{script_with_secrets_of, script_without_secrets};
pub use session::{Entered, Prepared, ResultMode, Session, ShellSettings};
pub use syntax::{Split, split};

/// The size of the largest script that is compiled.
pub const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// What a script is compiled with.
#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// The script's name in errors and warnings.
    pub file_name: String,
    /// Settings that a `SET` overrides.
    pub defaults: Settings,
    /// Settings that override a `SET`.
    pub overrides: Settings,
    /// Where relative paths start. Without it they are refused.
    pub working_dir: Option<PathBuf>,
    /// What `CREATE FUNCTION` can name.
    pub functions: Vec<FunctionSignature>,
}

/// A compiled script.
#[derive(Clone, Debug)]
pub struct CompiledScript {
    /// They run in turn, so only the last can be unbounded.
    pub jobs: Vec<CompiledJob>,
    /// In the script's order. A script has at least one job or one answer.
    pub answers: Vec<Answer>,
    /// What has no effect, each with its place in the script.
    pub warnings: Vec<String>,
}

/// The result of a `SHOW`, a `DESCRIBE`, an `EXPLAIN` or a bare `SET`.
#[derive(Clone, Debug)]
pub struct Answer {
    /// How many jobs end before it is shown.
    pub after_jobs: usize,
    /// The columns' names.
    pub columns: Vec<&'static str>,
    /// Strings, booleans and nulls.
    pub rows: Vec<Vec<serde_json::Value>>,
}

/// One `SELECT`, `INSERT` or statement set.
#[derive(Clone, Debug)]
pub struct CompiledJob {
    /// The operators.
    pub plan: JobPlan,
    /// The settings in force at the statement.
    pub settings: Settings,
    /// Whether every source ends.
    pub bounded: bool,
}

/// Compiles a script, or checks the plan of a dataflow. It reads no table, and needs little of the caller's stack.
pub fn compile(script: &str, options: &CompileOptions) -> Result<CompiledScript> {
    let within_limit = Some(script).filter(|script| script.len() as u64 <= MAX_SCRIPT_BYTES);
    if let Some(file) = within_limit.and_then(|script| PlanFile::read(script.trim_start_matches('\u{feff}'))) {
        return file.and_then(|file| file.compile(options)).map_err(|error| error.at(&options.file_name));
    }
    let (Effects { jobs, answers, .. }, warnings) = run(script, options, Purpose::Script)?;
    Ok(CompiledScript { jobs, answers, warnings })
}

/// Compiles a script so that it changes nothing outside: an `INSERT`, or the first of a set, sends its rows to the
/// client, and sources commit no offsets and write no dead letters.
pub fn compile_preview(script: &str, options: &CompileOptions) -> Result<CompiledScript> {
    let (Effects { mut jobs, answers, .. }, warnings) = run(script, options, Purpose::Preview)?;
    for node in jobs.iter_mut().flat_map(|job| &mut job.plan.nodes) {
        if let OperatorKind::Source(source) = &mut node.kind {
            source.dead_letters = None;
            if source.table.options.get("connector").is_some_and(|name| name.to_lowercase().ends_with("kafka")) {
                source.table.options.insert("properties.commit.offsets.on.checkpoint".into(), "false".into());
            }
        }
    }
    Ok(CompiledScript { jobs, answers, warnings })
}

/// What a script comes to, and its warnings as text.
fn run(script: &str, options: &CompileOptions, purpose: Purpose) -> Result<(Effects, Vec<String>)> {
    let file_name = &options.file_name;
    if script.len() as u64 > MAX_SCRIPT_BYTES {
        let message = format!("the script is larger than the limit of {MAX_SCRIPT_BYTES} bytes");
        let error = diagnostic::Diagnostic::new(diagnostic::Position::new(1, 1), message, "split it into several");
        return Err(error.render(file_name, &script[..script.floor_char_boundary(1000)]));
    }
    let script = with_plain_lines(script);
    let run = || script::compile(&script, options, purpose).map_err(|error| error.render(file_name, &script));
    let effects = on_large_stack(run)?;
    let warnings = effects.warnings.iter().map(|(at, text)| warning(file_name, *at, text)).collect();
    Ok((effects, warnings))
}

/// What a script has `SET` at its end. Whatever is wrong with it is left for [`compile`] to find.
pub fn settings_of(script: &str) -> Result<Settings> {
    let script = with_plain_lines(&script[..script.floor_char_boundary(MAX_SCRIPT_BYTES as usize)]);
    if let Some(file) = PlanFile::read(&script) {
        return Ok(file.and_then(|file| file.settings(&mut Vec::new())).unwrap_or_default());
    }
    on_large_stack(|| Ok(script::settings_of(&script)))
}

fn with_plain_lines(script: &str) -> String {
    script.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

fn warning(file_name: &str, at: diagnostic::Position, text: &str) -> String {
    format!("{file_name}:{}:{}: {text}", at.line, at.column)
}

fn on_large_stack<T: Send>(run: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let compiler = std::thread::Builder::new().name("sql-compiler".into()).stack_size(limits::STACK_BYTES);
        let running = compiler.spawn_scoped(scope, run).map_err(|error| Error::io("start the SQL compiler", &error))?;
        running.join().map_err(|_| Error::internal("the SQL compiler failed"))?
    })
}
