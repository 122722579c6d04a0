//! A deployment's SQL as clients see it, and the changes that they save for later.

use thalweg_common::Settings;
use thalweg_proto::{Edit, Program, SaveDraftRequest};
use thalweg_sql::script_without_secrets;
use tonic::Status;

use super::cluster::job_named;
use super::edit;
use super::submit::{Environment, invalid};
use super::update::job_settings;
use crate::core::{Change, Draft, Job};
use crate::driver::LeaderHandle;

pub fn program(job: &Job) -> Program {
    // A dataflow's plan has its tables' options in a form of its own.
    let is_plan = |script: &str| script.trim_start_matches('\u{feff}').trim_start().starts_with('{');
    let shown = |script: &str| if is_plan(script) { String::new() } else { script_without_secrets(script) };
    let Draft { settings, script } = &job.draft;
    let draft = thalweg_proto::Draft { settings: settings.to_map(), script: script.as_deref().map(shown) };
    Program { script: shown(&job.script), draft: Some(draft) }
}

/// Only what could run is saved.
pub async fn save(leader: &LeaderHandle, cluster: &Settings, request: SaveDraftRequest) -> Result<Program, Status> {
    let (job, given) = (job_named(leader, &request.name).await?, request.draft.unwrap_or_default());
    let (cluster, mut warnings) = (Environment::of(leader, cluster).await?, Vec::new());
    let settings = job_settings(&given.settings, &mut warnings).map_err(invalid)?;
    if let Some(warning) = warnings.pop() {
        return Err(Status::invalid_argument(warning));
    }
    let edited = given.script.map(|script| Edit { script, ..Edit::default() });
    let changed =
        edit::program(&job, &cluster, edited.clone(), &given.settings, &mut warnings).await.map_err(invalid)?;
    if given.settings.len() + edited.iter().count() > 0 {
        leader.policy.admit(&changed.plan, &changed.settings).map_err(invalid)?;
    }
    let (name, change) = (job.name, Change::SaveDraft(Draft { settings, script: edited.map(|_| changed.script) }));
    leader.propose(move |view| Ok(view.state.job_named(&name)?.command(change, view.now_ms))).await?;
    job_named(leader, &request.name).await.map(|job| program(&job))
}
