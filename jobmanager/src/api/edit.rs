//! The program that a deployment would have with other SQL or other settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use thalweg_common::{Error, Result, Settings};
use thalweg_proto::Edit;
use thalweg_sql::CompileOptions;

use super::submit::{Environment, compile_one};
use super::update::job_settings;
use crate::core::{Job, Program};

pub async fn program(
    job: &Job,
    cluster: &Environment<'_>,
    edit: Option<Edit>,
    given: &BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<Program> {
    let given = job_settings(given, warnings)?;
    let Some(Edit { script, file_name, working_dir }) = edit else {
        return Ok(Program {
            script: job.script.clone(),
            working_dir: job.working_dir.clone(),
            plan: job.plan.clone(),
            settings: job.desired.overlaid(&given),
        });
    };
    let earlier = [job.draft.script.as_deref().unwrap_or_default(), &job.script];
    let (script, working_dir) =
        (thalweg_sql::script_with_secrets_of(&script, &earlier)?, working_dir.or(job.working_dir.clone()));
    let scripts = [job.script.clone(), script.clone()];
    let read = tokio::task::spawn_blocking(move || scripts.map(|script| thalweg_sql::settings_of(&script)));
    let [before, now] = read.await.map_err(Error::internal)?;
    let (defaults, kept) = layers(&job.desired, &before?, &now?)?;
    let options = CompileOptions {
        file_name,
        defaults: cluster.defaults.for_jobs().overlaid(&defaults),
        overrides: kept.overlaid(&given),
        working_dir: working_dir.clone().map(Into::into),
        functions: cluster.functions.clone(),
    };
    let compiled = compile_one(thalweg_sql::compile, &script, options, None, warnings).await?;
    Ok(Program { script, working_dir, plan: Arc::new(compiled.plan), settings: compiled.settings })
}

/// The job's settings as defaults and overrides for a script that sets `now` where the last set `before`.
///
/// A `SET` that is unchanged does not undo a flag or an update, and one that is gone takes its value with it.
fn layers(job: &Settings, before: &Settings, now: &Settings) -> Result<(Settings, Settings)> {
    let (before, now) = (before.to_map(), now.to_map());
    let (mut defaults, mut overrides) = (job.clone(), Settings::default());
    for (key, value) in job.iter() {
        match (before.get(key), now.get(key)) {
            (Some(before), Some(now)) if before == now => drop(overrides.set(key, value)?),
            (Some(before), None) if before == value => defaults.reset(key),
            _ => {}
        }
    }
    Ok((defaults, overrides))
}
