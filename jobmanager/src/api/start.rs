//! Starting a deployment that has ended, and restarting one that runs.
//!
//! From its latest checkpoint the same job goes on. From anywhere else it becomes a new job with
//! storage of its own, so that no file name is ever used twice.

use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use thalweg_compat::Report;
use thalweg_plan::Shape;
use thalweg_proto::{StartRequest, SubmitReply, to_status};
use thalweg_snapshot::Location;
use thalweg_storage::Storage;
use tonic::Status;

use super::check::{self, From, compatibility};
use super::cluster::{job_named, request_id_or_new};
use super::edit;
use super::savepoint::save;
use super::submit::{Environment, NewJob, Origin, create, invalid};
use super::update::until_adopted;
use crate::core::{Change, Job, Program};
use crate::driver::{LeaderHandle, View};

pub async fn start(leader: &LeaderHandle, cluster: &Settings, request: StartRequest) -> Result<SubmitReply, Status> {
    let (job, request_id) = (job_named(leader, &request.name).await?, request_id_or_new(&request.request_id));
    let mut reply = SubmitReply::default();
    if !job.knows_request(&request_id) {
        let program = edit::program(
            &job,
            &Environment::of(leader, cluster).await?,
            request.edit.clone(),
            &request.settings,
            &mut reply.warnings,
        )
        .await;
        let report = start_with(leader, job, program.map_err(invalid)?, &request, request_id).await?;
        reply.compatibility = report.map(compatibility);
    }
    Ok(SubmitReply { job_id: job_named(leader, &request.name).await?.id.to_string(), ..reply })
}

async fn start_with(
    leader: &LeaderHandle,
    mut job: Job,
    program: Program,
    request: &StartRequest,
    request_id: String,
) -> Result<Option<Report>, Status> {
    leader.policy.admit(&program.plan, &program.settings).map_err(to_status)?;
    let (from, shape) = validate(&job, request, &program).map_err(to_status)?;
    let moves_storage = program.settings.get(&keys::CHECKPOINT_DIR) != job.settings.get(&keys::CHECKPOINT_DIR);
    if request.restart && !job.has_ended() {
        check::of_running(&job, &program).report.admit(request.allow_partial).map_err(to_status)?;
        until_adopted(leader, &job.name).await?;
        let (old, Program { plan, settings, .. }) = (job.clone(), program.clone());
        let has_room = move |view: View| {
            view.leader.check_quota(&old, &settings, shape.slots.len() as u32)?;
            view.leader.check_room_to_restart(&old, &shape, &plan.needs)
        };
        leader.ask(has_room).await?;
        if moves_storage {
            try_writing(&program.settings).await.map_err(to_status)?;
        }
        end(leader, &job, format!("{request_id}-stop")).await?;
        job = job_named(leader, &job.name).await?;
    }
    job.check_ended().map_err(to_status)?;

    let (url, is_settled) = (from.url(&job), from.is_settled(&job));
    if let Some(url) = url.as_ref().filter(|_| from == From::Latest && !moves_storage && request.edit.is_none()) {
        let snapshot = Location::parse(url).read_metadata().await.map_err(to_status)?;
        let succession = check::of_snapshot(&snapshot, is_settled, &program);
        succession.report.admit(request.allow_partial).map_err(to_status)?;
        if succession.changes_nothing {
            leader.add_new_splits(&job).await;
            let resume = Change::Resume { request_id, settings: program.settings };
            leader.propose(move |view| Ok(job.command(resume, view.now_ms))).await?;
            return Ok(Some(succession.report));
        }
    }
    let origin = url.map(|url| Origin { url, is_settled, allow_partial: request.allow_partial });
    create(leader, NewJob { name: job.name, request_id, program, continues_deployment: true }, origin).await
}

/// Refuses what can be refused before a running job is touched.
fn validate(job: &Job, request: &StartRequest, Program { plan, settings, .. }: &Program) -> Result<(From, Shape)> {
    if plan.collector().is_some() {
        return Err(Error::user("a SELECT needs a client to print its rows; use `thalweg run`"));
    }
    let shape = Shape::of(plan, settings)?;
    thalweg_connectors::check_settings(plan, settings)?;
    Storage::open(&settings.get(&keys::CHECKPOINT_DIR).unwrap_or_default())?;
    if request.restart && !matches!(request.from.as_str(), "" | "latest") {
        return Err(Error::user("a restart goes on from the latest state; use stop and start --from"));
    }
    Ok((From::parse(&request.from, job)?, shape))
}

async fn try_writing(settings: &Settings) -> Result<()> {
    let storage = Storage::open(&settings.get(&keys::CHECKPOINT_DIR).unwrap_or_default())?;
    let name = format!(".trial-{}", uuid::Uuid::new_v4());
    storage.put(&name, Default::default()).await?;
    storage.delete(&name).await
}

/// Stops a job at a new checkpoint. One that is not running has nothing newer than its latest.
async fn end(leader: &LeaderHandle, job: &Job, request_id: String) -> Result<(), Status> {
    if job.execution().is_some_and(|execution| execution.started) {
        return save(leader, &job.name, request_id, None, true).await.map(drop);
    }
    let name = job.name.clone();
    leader.propose(move |view| Ok(view.state.job_named(&name)?.command(Change::Cancel, view.now_ms))).await
}
