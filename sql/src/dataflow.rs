//! What dataflows need of SQL: a query to read, a table to write, and their plan in the place of a script.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thalweg_common::{Error, Result, Settings};
use thalweg_connectors::{check_settings, idle_options, validate_sink, validate_source};
use thalweg_plan::{JobPlan, TableSpec};

use crate::script::{Effects, Purpose};
use crate::{CompileOptions, CompiledJob, CompiledScript};

/// A dataflow as text. It is taken wherever a script is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    /// They count as a script's `SET`.
    pub settings: BTreeMap<String, String>,
    /// Its operators.
    pub plan: JobPlan,
}

impl PlanFile {
    /// `None` if the text is SQL, which never starts with a brace.
    pub(crate) fn read(text: &str) -> Option<Result<Self>> {
        let damaged = |error| Error::user(format!("it is no plan that a dataflow has printed: {error}"));
        text.trim_start().starts_with('{').then(|| serde_json::from_str(text).map_err(damaged))
    }

    pub(crate) fn settings(&self, warnings: &mut Vec<String>) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.set_all(&self.settings, warnings)?;
        Ok(settings)
    }

    pub(crate) fn compile(self, options: &CompileOptions) -> Result<CompiledScript> {
        let mut warnings = Vec::new();
        let settings = options.defaults.overlaid(&self.settings(&mut warnings)?).overlaid(&options.overrides);
        let (plan, mut bounded) = (JobPlan { ancestry: Default::default(), ..self.plan }, true);
        plan.check_wiring()?;
        for (node, source) in plan.sources() {
            bounded &= validate_source(&source.table).map_err(|error| Error::from(error).at(&node.name))?.bounded;
        }
        check_settings(&plan, &settings)?;
        warnings.extend(idle_options(&plan));
        Ok(CompiledScript { jobs: vec![CompiledJob { plan, settings, bounded }], answers: Vec::new(), warnings })
    }
}

/// The start of a dataflow.
pub struct Query {
    /// Its last operator is the collector, which the dataflow replaces.
    pub plan: JobPlan,
    /// The column of the result that is event time.
    pub event_time: Option<usize>,
}

/// Compiles a script that ends with its only job, a `SELECT` that never updates.
pub fn query(script: &str, options: &CompileOptions) -> Result<(Query, Vec<String>)> {
    let (Effects { mut jobs, answers, event_time, .. }, warnings) = crate::run(script, options, Purpose::Dataflow)?;
    let job = jobs.pop().filter(|job| jobs.is_empty() && answers.is_empty() && job.plan.collector().is_some());
    let job =
        job.ok_or_else(|| Error::user("the script must define tables and end with one SELECT").at(&options.file_name))?;
    Ok((Query { plan: job.plan, event_time }, warnings))
}

/// Compiles a script that has no job. Gives its last table.
pub fn target(script: &str, options: &CompileOptions) -> Result<(Target, Vec<String>)> {
    let (Effects { target, answers, .. }, warnings) = crate::run(script, options, Purpose::Dataflow)?;
    let refusal = || Error::user("the script must end with CREATE TABLE, and have no query").at(&options.file_name);
    let table = target.filter(|_| answers.is_empty()).ok_or_else(refusal)?;
    Ok((Target { traits: validate_sink(&table, thalweg_plan::ChangelogMode::Append)?, table }, warnings))
}

/// The end of a dataflow.
pub struct Target {
    /// The table.
    pub table: TableSpec,
    /// What its connector asks of the plan.
    pub traits: thalweg_connectors::SinkTraits,
}
