//! A script, statement by statement: the catalog and the settings change, and each query becomes a job.

mod define;
mod function;
mod inquire;
mod set;

use std::collections::HashSet;

use sqlparser::ast::Ident;
use thalweg_common::settings::keys;
use thalweg_common::{Settings, Zone};
use thalweg_plan::TableSpec;

pub use self::set::settings_of;
use crate::bind::{Binder, Catalog, Namespace, Pipeline};
use crate::diagnostic::{Diagnostic, Position, Result};
use crate::limits::Budget;
use crate::syntax::{Statement, Statements, Syntax};
use crate::{Answer, CompileOptions, CompiledJob, ShellSettings, lower};

const SEE_SETTINGS: &str = "docs/settings.md lists the settings and their values";

/// What a script comes to.
#[derive(Default)]
pub struct Effects {
    pub jobs: Vec<CompiledJob>,
    pub answers: Vec<Answer>,
    pub warnings: Vec<(Position, String)>,
    /// Only a shell has them.
    pub shell: Option<ShellSettings>,
    /// What a shell replays in place of the last statement, if not that statement itself.
    pub replayed_as: Option<String>,
    /// For a dataflow: the column of the `SELECT` that is event time, and the table to write to if there is no job.
    pub event_time: Option<usize>,
    pub target: Option<TableSpec>,
}

/// Who compiles a script.
pub enum Purpose {
    Script,
    /// With the shell's settings, and the line of the statement that is new.
    Shell(ShellSettings, u64),
    /// A dataflow, which reads the script's `SELECT` or writes to its last table.
    Dataflow,
    /// A client that wants the rows of an `INSERT` in place of its table.
    Preview,
}

pub fn compile(script: &str, options: &CompileOptions, purpose: Purpose) -> Result<Effects> {
    let is_for_dataflow = matches!(purpose, Purpose::Dataflow);
    let is_preview = matches!(purpose, Purpose::Preview);
    let (shell, first_new_line) = match purpose {
        Purpose::Shell(settings, line) => (Some(settings), Some(line)),
        Purpose::Script | Purpose::Dataflow | Purpose::Preview => (None, None),
    };
    let syntax = Syntax::read(script)?;
    let mut run = Run {
        script,
        first_new_line: first_new_line.unwrap_or(1),
        options,
        syntax: &syntax,
        catalog: Catalog::default(),
        budget: Budget::default(),
        set: Settings::default(),
        zone: String::new(),
        effects: Effects { shell, ..Effects::default() },
        last_job_at: Position::empty(),
        unused_settings: Vec::new(),
        warned_keys: HashSet::new(),
        is_for_dataflow,
        is_preview,
        last_table: None,
    };
    let mut statements = Statements::new(&syntax);
    while let Some((at, statement)) = statements.read()? {
        // sqlparser has no position for a few empty constructs.
        let placed = |error: Diagnostic| if error.at == Position::empty() { error.moved_to(at) } else { error };
        run.statement(statement, at).map_err(placed)?;
    }
    if let Some(table) = run.last_table.as_ref().filter(|_| is_for_dataflow && run.effects.jobs.is_empty()) {
        run.effects.target = Some(run.binder().appendable(table)?);
    }
    let Run { mut effects, unused_settings, .. } = run;
    effects.warnings.extend(syntax.check_hints(statements.position())?);
    if effects.shell.is_some() || is_for_dataflow {
        return Ok(effects);
    }
    if effects.jobs.is_empty() && effects.answers.is_empty() {
        let hint = "end it with a SELECT or an INSERT";
        return Err(Diagnostic::new(statements.position(), "the script has nothing to run", hint));
    }
    let unused = |(at, what)| (at, format!("{what} has no effect: no SELECT or INSERT follows it"));
    effects.warnings.extend(unused_settings.into_iter().map(unused));
    Ok(effects)
}

struct Run<'a> {
    script: &'a str,
    /// A shell replays what comes before it.
    first_new_line: u64,
    options: &'a CompileOptions,
    syntax: &'a Syntax,
    catalog: Catalog,
    budget: Budget,
    /// What the script has `SET`.
    set: Settings,
    /// The session time zone, as state ids name it.
    zone: String,
    effects: Effects,
    last_job_at: Position,
    /// Each `SET` and `RESET` since the last job.
    unused_settings: Vec<(Position, String)>,
    warned_keys: HashSet<String>,
    is_for_dataflow: bool,
    is_preview: bool,
    last_table: Option<Ident>,
}

impl Run<'_> {
    fn settings(&self) -> Settings {
        self.options.defaults.overlaid(&self.set).overlaid(&self.options.overrides)
    }

    fn binder(&self) -> Binder<'_> {
        Binder {
            syntax: self.syntax,
            catalog: Namespace { catalog: &self.catalog, syntax: self.syntax, database: self.catalog.current() },
            budget: &self.budget,
            working_dir: self.options.working_dir.as_deref(),
            zone: &self.zone,
            cdc_events_duplicate: self.settings().get(&keys::CDC_EVENTS_DUPLICATE),
            outer: None,
        }
    }

    fn statement(&mut self, statement: Statement, at: Position) -> Result<()> {
        self.zone = match self.settings().get(&keys::LOCAL_TIME_ZONE) {
            Zone::Fixed(offset_ms) => offset_ms.to_string(),
            Zone::Named(zone) => zone.name().to_owned(),
        };
        self.effects.replayed_as = None;
        match statement {
            Statement::Define(definition) => self.define(definition),
            Statement::Set { at, key, value } => self.set(&key, &value, at),
            Statement::Reset(key) => self.reset(key, at),
            Statement::Inquire(inquiry) => self.inquire(inquiry),
            Statement::Explain(explained) => {
                let pipelines = self.pipelines(*explained, at)?;
                let job = self.job(pipelines, at)?;
                self.answer(vec!["result"], vec![vec![crate::explain(&job).to_string().into()]])
            }
            Statement::CreateAs(create) if self.is_preview => self.statement(Statement::Select(create.query), at),
            Statement::Inserts(mut inserts) if self.is_preview && !inserts.is_empty() => {
                self.statement(Statement::Select(inserts.swap_remove(0).query), at)
            }
            Statement::CreateAs(create) => {
                let (name, creation) = (create.table.name.clone(), create.creation);
                let (path, (table, pipeline)) = (self.binder().catalog.path(&name), self.binder().create_as(*create)?);
                self.catalog.create(&path, creation, table)?;
                self.add_job(vec![pipeline], at)?;
                let text = self.binder().creation(&path, creation.temporary, self.script, |_, it| it.to_owned())?;
                self.effects.replayed_as = Some(text.replacen("CREATE", "CREATE OR REPLACE", 1));
                Ok(())
            }
            Statement::Select(query) if self.is_for_dataflow => {
                let (pipeline, event_time) = self.binder().result_for_dataflow(&query, at)?;
                self.effects.event_time = event_time;
                self.add_job(vec![pipeline], at)
            }
            Statement::Select(_) | Statement::Inserts(_) => {
                let pipelines = self.pipelines(statement, at)?;
                self.add_job(pipelines, at)
            }
        }
    }

    /// The queries of a statement that is a job.
    fn pipelines(&self, statement: Statement, at: Position) -> Result<Vec<Pipeline>> {
        let binder = self.binder();
        match statement {
            Statement::Select(query) => Ok(vec![binder.result(&query, at)?]),
            Statement::Inserts(inserts) => inserts.iter().map(|insert| binder.insert(insert)).collect(),
            Statement::CreateAs(create) => Ok(vec![binder.create_as(*create)?.1]),
            _ => {
                Err(Diagnostic::new(at, "this statement has no plan", "explain a query, an INSERT or a statement set"))
            }
        }
    }

    fn job(&mut self, pipelines: Vec<Pipeline>, at: Position) -> Result<CompiledJob> {
        let (mut plan, bounded) = lower::lower(pipelines, &self.zone, &self.settings())?;
        plan.needs = self.functions_in(&plan);
        thalweg_connectors::check_settings(&plan, &self.settings())
            .map_err(|error| Diagnostic::from_cause(at, error, SEE_SETTINGS))?;
        self.effects.warnings.extend(thalweg_connectors::idle_options(&plan).into_iter().map(|warning| (at, warning)));
        self.unused_settings.clear();
        Ok(CompiledJob { plan, settings: self.settings(), bounded })
    }

    fn add_job(&mut self, pipelines: Vec<Pipeline>, at: Position) -> Result<()> {
        if self.effects.jobs.last().is_some_and(|job| !job.bounded) {
            let message =
                format!("this statement would never start: the one on line {} never ends", self.last_job_at.line);
            let hint =
                "statements run in turn; to run INSERTs together, write EXECUTE STATEMENT SET BEGIN ...; ...; END";
            return Err(Diagnostic::new(at, message, hint));
        }
        let job = self.job(pipelines, at)?;
        self.effects.jobs.push(job);
        self.effects.replayed_as = Some(String::new());
        self.last_job_at = at;
        Ok(())
    }
}
