//! The replicated state machine: `apply(state, command) -> effects`, with no I/O and no clock.
//!
//! It holds decisions only. Every JobManager applies every command, and the leader alone performs
//! the effects. The Raft log stores these types as JSON, so their names are a stored format.

mod checkpoint;
mod command;
mod draft;
mod events;
mod job;
mod lifecycle;
mod region;
mod restart;
mod restore;
mod savepoint;
mod update;
mod upgrade;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thalweg_common::suggest::did_you_mean;
use thalweg_common::{Error, JobId, Refusal, Result};

pub use self::command::{Change, Command, Effect, Place};
pub use self::draft::Draft;
pub use self::events::{Event, Severity};
pub use self::job::{Checkpoint, Ending, Execution, Job, Outcome, Phase, Submission};
pub use self::region::Recovery;
use self::restart::Retries;
pub use self::savepoint::{Savepoint, SavepointRecord};
pub use self::update::{Rescale, RescaleStep, Timing, Update, Version};
pub use self::upgrade::{Program, Replacement, Upgrade, UpgradeStep};

/// Older ones are forgotten, so that the state stays small.
const MAX_ENDED_JOBS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterState {
    /// Tells this cluster's members from those of an earlier one at the same addresses.
    #[serde(default)]
    pub id: Option<String>,
    pub jobs: BTreeMap<JobId, Job>,
}

impl ClusterState {
    /// Applies a command. One that is refused changes nothing.
    pub fn apply(&mut self, command: Command) -> Result<Vec<Effect>> {
        match command {
            Command::Noop => Ok(Vec::new()),
            Command::Identify(id) => {
                self.id.get_or_insert(id);
                Ok(Vec::new())
            }
            Command::Submit(submission) => self.submit(*submission).map(|()| Vec::new()),
            Command::Restore(job) => self.restore(*job).map(|()| Vec::new()),
            Command::Batch(commands) => {
                Ok(vec![Effect::Outcomes(commands.into_iter().map(|command| self.apply(command)).collect())])
            }
            Command::Change { job, epoch, now_ms, change } => {
                if matches!(change, Change::Resume { .. }) {
                    self.check_not_an_origin(&job)?;
                }
                let job = self.jobs.get_mut(&job).filter(|job| job.epoch == epoch);
                let job = job.ok_or_else(|| Error::fenced("the job has moved on to another epoch"))?;
                let (news, had_ended) = (job.news_of(&change), job.has_ended());
                let effects = job.apply(change, now_ms)?;
                news.into_iter().for_each(|(severity, text)| job.record_event(severity, &text, now_ms));
                if !had_ended {
                    job.record_end();
                }
                Ok(effects)
            }
        }
    }

    pub fn job_named(&self, name: &str) -> Result<&Job> {
        self.jobs.values().find(|job| job.name == name).ok_or_else(|| {
            let hint = did_you_mean(name, self.jobs.values().map(|job| job.name.as_str()));
            Error::user(format!("there is no deployment named '{name}'{hint}")).because(Refusal::NotFound)
        })
    }

    /// Returns the job that this very request has made already, if any. Refuses a name that is in use.
    pub fn check_submission(&self, name: &str, request_id: &str) -> Result<Option<&Job>> {
        match self.job_named(name) {
            Ok(job) if job.knows_request(request_id) => Ok(Some(job)),
            Ok(job) if !job.has_ended() => {
                let refusal = format!("a deployment named '{name}' exists; cancel it or choose another name");
                Err(Error::user(refusal).because(Refusal::Exists))
            }
            _ => Ok(None),
        }
    }

    /// Refuses to start from a running job's checkpoint, which it may delete at any moment.
    pub fn check_origin(&self, url: &str) -> Result<()> {
        match self.jobs.values().find(|job| is_storage_of(url, &job.id) && !job.has_ended()) {
            Some(job) => {
                Err(Error::user(format!("that checkpoint is of '{}', which runs; take a savepoint", job.name)))
            }
            None => Ok(()),
        }
    }

    /// The same from the other side: a job may not run again while another needs its checkpoint.
    fn check_not_an_origin(&self, id: &JobId) -> Result<()> {
        match self.jobs.values().find(|job| job.origin_url.as_deref().is_some_and(|url| is_storage_of(url, id))) {
            Some(job) => {
                Err(Error::user(format!("'{}' is still copying this job's checkpoint; try again soon", job.name)))
            }
            None => Ok(()),
        }
    }

    fn submit(&mut self, submission: Submission) -> Result<()> {
        if self.check_submission(&submission.name, &submission.request_id)?.is_some() {
            return Ok(());
        }
        submission.origin_url.as_deref().map(|url| self.check_origin(url)).transpose()?;
        let replaced = self.jobs.extract_if(.., |_, job| job.name == submission.name).next();
        let predecessor = replaced.map(|(_, job)| job).filter(|_| submission.continues_deployment);
        self.jobs.insert(submission.id.clone(), Job::new(submission, predecessor));

        let mut ended: Vec<_> =
            self.jobs.values().filter_map(|job| Some((job.ended_at_ms()?, job.id.clone()))).collect();
        ended.sort();
        for (_, oldest) in ended.iter().rev().skip(MAX_ENDED_JOBS) {
            self.jobs.remove(oldest);
        }
        Ok(())
    }
}

/// A job's folder is named by its id, however the way there is spelt.
fn is_storage_of(url: &str, job: &JobId) -> bool {
    url.rsplit('/').next() == Some(&job.0)
}

impl Job {
    fn apply(&mut self, change: Change, now_ms: i64) -> Result<Vec<Effect>> {
        match change {
            Change::Deploy(places) => self.deploy(places),
            Change::Started => self.mark_started(now_ms),
            Change::Withdraw => self.withdraw(now_ms),
            Change::Fail(error) => self.fail(error, now_ms),
            Change::FailTasks { error, tasks, lost } => self.fail_tasks(error, &tasks, lost, now_ms),
            Change::DeployRegions(places) => self.deploy_regions(places),
            Change::GiveWay => self.give_way(now_ms),
            Change::Cancel => self.end(Ending::Canceled, now_ms),
            Change::Finish => self.end(Ending::Finished, now_ms),
            Change::BeginCheckpoint => self.begin_checkpoint(),
            Change::CompleteCheckpoint { id, is_final } => self.complete_checkpoint(id, is_final, now_ms),
            Change::FailCheckpoint(reason) => self.fail_checkpoint(reason),
            Change::AddSplits { source, splits } => self.add_splits(source, splits),
            Change::Update { update, added } => self.update(update, added, now_ms),
            Change::Move { cause, places } => self.move_slots(cause, places, now_ms),
            Change::DropUpdate(reason) => self.drop_update(&reason, now_ms),
            Change::Decide => self.decide(now_ms),
            Change::CutDone { pause_us } => self.finish_cut(pause_us, now_ms),
            Change::Upgrade { replacement, added } => self.stage(*replacement, added, now_ms),
            Change::DropUpgrade(reason) => self.drop_upgrade(&reason),
            Change::Suspend => self.suspend(now_ms),
            Change::Savepoint { request_id, url, stop } => self.begin_savepoint(request_id, url, stop),
            Change::SavepointDone(outcome) => self.finish_savepoint(outcome, now_ms),
            Change::Resume { request_id, settings } => self.resume(request_id, settings, now_ms),
            Change::SaveDraft(draft) => self.save_draft(draft),
            Change::OriginCopied => {
                self.origin_url = None;
                Ok(Vec::new())
            }
        }
    }
}
