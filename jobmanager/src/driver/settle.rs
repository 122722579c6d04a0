//! Doing for tasks that have ended what their next restore would do to their sinks.
//!
//! Their last checkpoint is known for good. That makes this safe at any later time: beside their
//! successors, and from a deposed leader.

use std::sync::Arc;
use std::time::Duration;

use thalweg_common::settings::keys;
use thalweg_common::{Epoch, Error, ErrorKind, JobId, Result, Settings, SlotId, StateId};
use thalweg_connectors::{SinkContext, Survivors, custom, secret};
use thalweg_plan::{JobPlan, Node, OperatorKind, TableSpec};
use thalweg_proto::to_status;
use thalweg_snapshot::{OperatorState, Snapshot};
use thalweg_storage::Storage;
use tonic::Status;

use super::LeaderHandle;
use crate::core::Job;
use crate::leader::may_leave_output;

const PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl LeaderHandle {
    /// Gives the output of a job that has just ended a moment to be settled. Its status tells if it is not.
    pub async fn wait_until_settled(&self, name: &str) {
        let _ = tokio::time::timeout(PATIENCE, self.outcome_of_settling(name)).await;
    }

    /// Waits for the end of any try that is under way, and tells how the last one went.
    async fn outcome_of_settling(&self, name: &str) -> Result<Result<()>, Status> {
        loop {
            let name = name.to_owned();
            let outcome = self.ask(move |view| {
                let id = &view.state.job_named(&name)?.id;
                Ok((!view.leader.is_settling(id)).then(|| view.leader.settlement_failure(id).map_or(Ok(()), Err)))
            });
            match outcome.await? {
                Some(outcome) => return Ok(outcome),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Settles the ended job of this name, if it needs that. The job that replaces it has another id, and cannot.
    ///
    /// `is_started` says that its user goes on with it here, so that a job out of a backup runs nowhere else.
    pub async fn settle_before_replacing(&self, name: &str, is_started: bool) -> Result<(), Status> {
        // A try that is under way may have begun before its user mended the cause.
        self.wait_until_settled(name).await;
        let wanted = name.to_owned();
        let ended = self.ask(move |view| {
            let job = view.state.job_named(&wanted).ok().filter(|job| job.has_ended());
            Ok(job.map(|job| (job.clone(), view.leader.hurry_settlement(job, view.now_ms))))
        });
        let Some((job, is_unsettled)) = ended.await? else { return Ok(()) };
        let has_output = job.checkpoints_completed > 0;
        let outcome = if is_unsettled {
            self.outcome_of_settling(name).await?
        } else if is_started && job.restored_epoch == Some(job.epoch) && may_leave_output(&job) {
            settle(Arc::new(job)).await
        } else {
            Ok(())
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Retryable && has_output => Err(to_status(Error::user(format!(
                "'{name}' cannot be replaced while its last output may be uncommitted: {error}; \
                 try again once that is mended, or use another name"
            )))),
            _ => Ok(()),
        }
    }
}

/// Commits what the job's latest checkpoint covers, removes the rest, and tells the leader how it went.
pub async fn output(leader: LeaderHandle, job: Job) {
    let job = Arc::new(job);
    let outcome = settle(job.clone()).await;
    // If the term is over, the next leader does it again.
    let _ = leader.tell(move |view| view.leader.on_settled(&job, outcome, view.now_ms)).await;
}

/// The epoch and the survivors with which a sink's next restore would begin.
pub fn next_restore(job: &Job, sink: &StateId) -> (Epoch, Survivors) {
    let Some(execution) = job.execution() else { return (Epoch(job.epoch.0 + 1), Survivors::default()) };
    let writes = |node: &&Node| match &node.kind {
        OperatorKind::Source(source) => {
            source.dead_letters.as_ref().is_some_and(|it| it.state_id(&node.state_id) == *sink)
        }
        _ => node.state_id == *sink,
    };
    let slots = job.plan.nodes.iter().filter(writes).flat_map(|node| execution.subtasks(job.plan.chain_of(node.id)));
    (job.epoch, Survivors { slots: slots.map(|slot| slot.id).collect(), first_new_slot: SlotId(job.slots_issued + 1) })
}

async fn settle(job: Arc<Job>) -> Result<()> {
    let outcome = recover_sinks(job.clone()).await;
    outcome.inspect_err(|error| tracing::warn!(job = job.name, %error, "cannot settle its last output"))
}

async fn recover_sinks(job: Arc<Job>) -> Result<()> {
    let snapshot = Snapshot::read(&Storage::open(&job.storage_url)?, &job.latest.file).await?;
    let settle_all = move || {
        let (nothing, mut outcome) = (OperatorState::default(), Ok(()));
        // Only a task can run a user's sink, so that one's output waits for the next restore.
        let settled = job.plan.sinks().filter(|(_, sink)| !sink.commits_nothing && !custom::is_custom(&sink.table));
        for (operator, spec) in settled {
            let saved = snapshot.operator(&operator).unwrap_or(&nothing);
            let (epoch, survivors) = next_restore(&job, &operator);
            let (settings, zone) = (job.settings.clone(), job.settings.get(&keys::LOCAL_TIME_ZONE));
            let context =
                SinkContext { job: job.id.clone(), operator, epoch, slot: SlotId(0), zone, settings, survivors };
            outcome = outcome.and(recover(&spec.table, &context, saved));
        }
        outcome
    };
    tokio::task::spawn_blocking(settle_all).await.map_err(Error::internal)?
}

/// Commits what a snapshot holds of the sinks that have no heir in the plan of the new `job`.
pub async fn finish_commits(snapshot: &Snapshot, plan: &JobPlan, settings: &Settings, job: &JobId) -> Result<()> {
    let has_heir = |id: &StateId| plan.ancestry.heirs.values().any(|heritage| heritage.parent == *id);
    for (operator, spec) in snapshot.plan.sinks().filter(|(id, _)| !has_heir(id)) {
        let pending =
            snapshot.operator(&operator).filter(|it| !it.committables.is_empty() || !it.sink_state.is_empty());
        let Some(saved) = pending.cloned() else { continue };
        let (job, settings, zone) = (job.clone(), settings.clone(), snapshot.settings.get(&keys::LOCAL_TIME_ZONE));
        let (epoch, slot, survivors) = (Epoch(1), SlotId(0), Survivors::default());
        let (context, table) =
            (SinkContext { job, operator, epoch, slot, zone, settings, survivors }, spec.table.clone());
        let commit = move || recover(&table, &context, &saved);
        let outcome = tokio::task::spawn_blocking(commit).await.map_err(Error::internal)?;
        outcome
            .map_err(|error| error.at(format_args!("the last output to the removed table '{}'", spec.table.name)))?;
    }
    Ok(())
}

fn recover(table: &TableSpec, context: &SinkContext, saved: &OperatorState) -> Result<()> {
    let sink = thalweg_connectors::sink(table, context);
    let outcome = sink.and_then(|mut sink| sink.recover(&saved.committables, &saved.sink_state));
    outcome.map_err(|error| secret::hide_in([table], &error))
}
