//! Checking a deployment's saved state against a program.

use thalweg_common::{Error, Result, Settings};
use thalweg_compat::{Report, Saved, Succession, Verdict};
use thalweg_proto::{CheckRequest, Compatibility, OperatorCompatibility, to_status};
use thalweg_snapshot::{Location, Snapshot};
use tonic::Status;

use super::cluster::job_named;
use super::edit;
use super::submit::{Environment, invalid};
use crate::core::{Ending, Job, Phase, Program};
use crate::driver::LeaderHandle;

/// The state that a client names.
#[derive(PartialEq, Eq)]
pub enum From {
    Latest,
    Nothing,
    Snapshot(String),
}

impl From {
    pub fn parse(text: &str, job: &Job) -> Result<Self> {
        match (text, text.parse::<u64>()) {
            ("" | "latest", _) => Ok(Self::Latest),
            ("none", _) => Ok(Self::Nothing),
            (url, Err(_)) => Ok(Self::Snapshot(url.to_owned())),
            (_, Ok(number)) => {
                let checkpoint = job.retained().find(|checkpoint| checkpoint.id.0 == number);
                let refusal = || {
                    Error::user(format!(
                        "checkpoint {number} is not retained; `thalweg snapshots` lists those that are"
                    ))
                };
                checkpoint.map(|checkpoint| Self::Snapshot(job.url_of(checkpoint))).ok_or_else(refusal)
            }
        }
    }

    pub fn url(&self, job: &Job) -> Option<String> {
        match self {
            Self::Latest => Some(job.url_of(&job.latest)),
            Self::Nothing => None,
            Self::Snapshot(url) => Some(url.clone()),
        }
    }

    /// Whether all the output that this state covers is known to be written.
    pub fn is_settled(&self, job: &Job) -> bool {
        let has_stopped = matches!(job.phase, Phase::Ended { ending: Ending::Stopped | Ending::Finished, .. });
        *self == Self::Latest && has_stopped && job.restored_epoch != Some(job.epoch)
    }
}

pub async fn check(leader: &LeaderHandle, cluster: &Settings, request: CheckRequest) -> Result<Compatibility, Status> {
    let (job, mut warnings) = (job_named(leader, &request.name).await?, Vec::new());
    let cluster = Environment::of(leader, cluster).await?;
    let program =
        edit::program(&job, &cluster, request.edit, &request.settings, &mut warnings).await.map_err(invalid)?;
    let report = async {
        let from = From::parse(&request.from, &job)?;
        let url = from.url(&job).ok_or_else(|| Error::user("with no state there is nothing to check"))?;
        if from == From::Latest && !job.has_ended() {
            return Ok(of_running(&job, &program).report);
        }
        let location = Location::parse(&url);
        leader.policy.admit_storage(&location.root_url)?;
        match location.read_metadata().await {
            Ok(snapshot) => Ok(of_snapshot(&snapshot, from.is_settled(&job), &program).report),
            Err(error) => location.unknown_format().await.map(Report::of_unknown_format).ok_or(error),
        }
    };
    let report = report.await.map_err(to_status)?;
    Ok(Compatibility { warnings, ..compatibility(report) })
}

/// A job that runs will stop at a checkpoint of the plan that it has, so no file is read.
pub fn of_running(job: &Job, program: &Program) -> Succession {
    thalweg_compat::check(Saved::at_stop(&job.plan, &job.settings), &program.plan, &program.settings)
}

pub fn of_snapshot(snapshot: &Snapshot, is_settled: bool, program: &Program) -> Succession {
    let Snapshot { plan, settings, engine_version, .. } = snapshot;
    thalweg_compat::check(Saved { plan, settings, engine_version, is_settled }, &program.plan, &program.settings)
}

/// A report as clients get it.
pub fn compatibility(Report { verdict, operators }: Report) -> Compatibility {
    let number = |verdict| {
        i32::from(match verdict {
            Verdict::Full => thalweg_proto::Verdict::FullyCompatible,
            Verdict::Partial => thalweg_proto::Verdict::PartiallyCompatible,
            Verdict::Undetermined => thalweg_proto::Verdict::Undetermined,
            Verdict::Incompatible => thalweg_proto::Verdict::Incompatible,
        })
    };
    let operators = operators.into_iter().map(|finding| OperatorCompatibility {
        name: finding.name,
        verdict: number(finding.verdict),
        reason: finding.reason,
        columns_without_state: finding.columns_without_state,
    });
    let advice = verdict.advice().to_owned();
    Compatibility { verdict: number(verdict), advice, operators: operators.collect(), warnings: Vec::new() }
}
