//! A shell's session: statements one at a time, with a catalog and settings that last.
//!
//! A cluster keeps no session, and compiles whole scripts. So each statement is compiled after those that made the
//! catalog and the settings, and that script is what the shell submits. One that fails is not kept, and leaves no trace.

use std::collections::BTreeMap;

use thalweg_common::{Error, Result, units};

use crate::diagnostic::{Diagnostic, Position};
use crate::{CompileOptions, CompiledScript, MAX_SCRIPT_BYTES, script};

const RESULT_MODE: &str = "sql-client.execution.result-mode";
const MAX_ROWS: &str = "sql-client.execution.max-table-result.rows";
const COLUMN_WIDTHS: [&str; 2] = ["table.display.max-column-width", "sql-client.display.max-column-width"];
const DML_SYNC: &str = "table.dml-sync";

/// How a shell shows a query's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultMode {
    /// The rows of the moment, updated in place.
    Table,
    /// The latest changes, in place.
    Changelog,
    /// Each change on a line of its own, as it comes.
    Tableau,
}

/// The settings that a shell reads and no job does.
#[derive(Clone, Debug, Default)]
pub struct ShellSettings(BTreeMap<String, String>);

impl ShellSettings {
    pub(crate) fn has(key: &str) -> bool {
        [RESULT_MODE, MAX_ROWS, DML_SYNC].contains(&key) || COLUMN_WIDTHS.contains(&key)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let checked = match key {
            RESULT_MODE => result_mode(value).map(drop),
            DML_SYNC => units::parse_bool(value).map(drop),
            _ => count(value).map(drop),
        };
        checked.map_err(|error| error.at(format_args!("setting '{key}'")))?;
        self.0.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub(crate) fn reset(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    fn get<T>(&self, key: &str, parse: fn(&str) -> Result<T>) -> Option<T> {
        parse(self.0.get(key)?).ok()
    }

    /// `sql-client.execution.result-mode`, if it is set.
    pub fn result_mode(&self) -> Option<ResultMode> {
        self.get(RESULT_MODE, result_mode)
    }

    /// How many rows of a result are held.
    pub fn max_rows(&self) -> usize {
        self.get(MAX_ROWS, count).unwrap_or(1_000_000)
    }

    /// The width at which a value is cut on the screen.
    pub fn max_column_width(&self) -> usize {
        COLUMN_WIDTHS.iter().find_map(|key| self.get(key, count)).unwrap_or(30)
    }

    /// Whether an `INSERT` is waited for, if that is set.
    pub fn waits_for_inserts(&self) -> Option<bool> {
        self.get(DML_SYNC, units::parse_bool)
    }
}

fn result_mode(text: &str) -> Result<ResultMode> {
    match text.trim().to_uppercase().as_str() {
        "TABLE" => Ok(ResultMode::Table),
        "CHANGELOG" => Ok(ResultMode::Changelog),
        "TABLEAU" => Ok(ResultMode::Tableau),
        _ => Err(Error::user(format!("'{text}' is not one of TABLE, CHANGELOG, TABLEAU"))),
    }
}

fn count(text: &str) -> Result<usize> {
    let count = text.trim().parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| Error::user(format!("'{text}' is not a whole number above 0")))
}

/// One statement, and where its author has it.
#[derive(Clone, Debug)]
pub struct Entered {
    /// The statement, after as many spaces as it has characters before it on its line.
    pub text: String,
    /// The name of its file, for errors.
    pub file_name: String,
    /// Its first line there, from 1.
    pub line: u64,
}

/// A statement that is compiled, and not yet part of its session.
#[derive(Debug)]
pub struct Prepared {
    /// Its job or its answer, if it has one, and its own warnings.
    pub compiled: CompiledScript,
    /// A script of which that job is the only one.
    pub script: String,
    replayed: Entered,
    shell: ShellSettings,
}

/// The statements that have made a shell's catalog and settings.
#[derive(Debug)]
pub struct Session {
    options: CompileOptions,
    kept: Vec<Entered>,
    shell: ShellSettings,
}

impl Session {
    /// A session with nothing in it.
    pub fn new(options: CompileOptions) -> Self {
        Self { options, kept: Vec::new(), shell: ShellSettings::default() }
    }

    /// The shell's own settings.
    pub fn shell(&self) -> &ShellSettings {
        &self.shell
    }

    /// Compiles a statement. The session stays as it is.
    pub fn prepare(&self, entered: Entered) -> Result<Prepared> {
        let entered = Entered { text: crate::with_plain_lines(&entered.text), ..entered };
        let (mut script, mut starts, mut line) = (String::new(), Vec::new(), 1);
        for statement in &self.kept {
            starts.push((line, statement));
            line += statement.text.matches('\n').count() as u64 + 2;
            script.extend([&statement.text, "\n;\n"]);
        }
        script += &entered.text;
        if script.len() as u64 > MAX_SCRIPT_BYTES {
            return Err(Error::user(format!("the session's statements exceed the limit of {MAX_SCRIPT_BYTES} bytes")));
        }
        let place = |at: Position| {
            let earlier = starts.iter().rfind(|(first, _)| at.line < line && *first <= at.line);
            let (first, statement) = earlier.copied().unwrap_or((line, &entered));
            (statement, Position::new(statement.line + at.line.saturating_sub(first), at.column))
        };
        let render = |error: Diagnostic| {
            let (statement, at) = place(error.at);
            let text = "\n".repeat(statement.line.saturating_sub(1) as usize) + &statement.text;
            error.moved_to(at).render(&statement.file_name, &text)
        };
        let shell = script::Purpose::Shell(self.shell.clone(), line);
        let effects = crate::on_large_stack(|| script::compile(&script, &self.options, shell).map_err(render))?;
        let own = effects.warnings.iter().filter(|(at, _)| at.line >= line);
        let warnings = own.map(|(at, text)| crate::warning(&entered.file_name, place(*at).1, text)).collect();
        let replayed = match effects.replayed_as {
            Some(text) => Entered { text, file_name: "SHOW CREATE TABLE".to_owned(), line: 1 },
            None => entered,
        };
        let compiled = CompiledScript { jobs: effects.jobs, answers: effects.answers, warnings };
        Ok(Prepared { compiled, script, replayed, shell: effects.shell.unwrap_or_default() })
    }

    /// Keeps what a statement does to the catalog and the settings.
    pub fn keep(&mut self, prepared: &Prepared) {
        self.shell = prepared.shell.clone();
        self.kept.extend(Some(&prepared.replayed).filter(|it| !it.text.is_empty()).cloned());
    }
}
