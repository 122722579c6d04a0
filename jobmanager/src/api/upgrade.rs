//! Replacing the SQL of a running job.

use std::sync::Arc;

use thalweg_common::{Error, Result, Settings};
use thalweg_compat::{Report, Succession};
use thalweg_proto::{Compatibility, UpgradeReply, UpgradeRequest, to_status};
use tonic::Status;

use super::check::{self, compatibility};
use super::cluster::{job_named, outcome, request_id_or_new};
use super::edit;
use super::submit::{Environment, invalid};
use super::update::{to_message, until_adopted};
use crate::core::{Command, Job, Outcome, Program, Replacement};
use crate::driver::{self, LeaderHandle, View};

pub async fn upgrade(
    leader: &LeaderHandle,
    cluster: &Settings,
    request: UpgradeRequest,
) -> Result<UpgradeReply, Status> {
    let UpgradeRequest { name, edit, settings, allow_partial, request_id } = request;
    let (job, request_id) = (job_named(leader, &name).await?, request_id_or_new(&request_id));
    let mut verdict = None;
    if !job.knows_request(&request_id) {
        let (edit, mut warnings) = (edit.ok_or_else(|| Status::invalid_argument("an upgrade needs SQL"))?, Vec::new());
        let cluster = Environment::of(leader, cluster).await?;
        let program = edit::program(&job, &cluster, Some(edit), &settings, &mut warnings).await.map_err(invalid)?;
        let report = begin(leader, &job, program, (&request_id, "upgrade"), allow_partial).await?;
        verdict = Some(Compatibility { warnings, ..compatibility(report) });
    }
    match outcome(leader, &name, &request_id).await? {
        Outcome::Updated { timing, .. } => Ok(UpgradeReply { compatibility: verdict, timing: timing.map(to_message) }),
        _ => Err(Status::failed_precondition("this request id was used for something other than an upgrade")),
    }
}

/// Checks a program against the job's state, and has it replace the job's if the verdict and the `consent` allow.
pub async fn begin(
    leader: &LeaderHandle,
    job: &Job,
    program: Program,
    (request_id, cause): (&str, &str),
    consent: bool,
) -> Result<Report, Status> {
    leader.policy.admit(&program.plan, &program.settings).map_err(to_status)?;
    let Succession { report, plan, .. } = admit(job, &program, consent).map_err(to_status)?;
    let first_splits = driver::first_splits(&plan, &program.settings).await.map_err(to_status)?;
    let replacement = Replacement {
        request_id: request_id.to_owned(),
        cause: cause.to_owned(),
        program: Program { plan: Arc::new(plan), ..program },
        after_version: job.version(),
        first_splits,
    };
    until_adopted(leader, &job.name).await?;
    let id = job.id.clone();
    let decide = move |View { leader, state, now_ms }: View| {
        let job = state.jobs.get(&id).ok_or_else(|| Error::user("the deployment was replaced meanwhile"))?;
        if job.knows_request(&replacement.request_id) {
            return Ok(Command::Noop);
        }
        Ok(job.command(leader.plan_upgrade(job, replacement)?, now_ms))
    };
    leader.propose(decide).await.map(|()| report)
}

fn admit(job: &Job, program: &Program, consent: bool) -> Result<Succession> {
    if job.plan.collector().or(program.plan.collector()).is_some() {
        return Err(Error::user("a SELECT prints to its client, and cannot be upgraded; INSERT INTO a table"));
    }
    job.check_upgrade(program)?;
    let succession = check::of_running(job, program);
    succession.report.admit(consent).map(|()| succession)
}
