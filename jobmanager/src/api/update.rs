//! Dynamic updates, rollbacks and the history of a deployment's settings.

use std::time::{Duration, Instant};

use thalweg_common::settings::{self, Scope, keys};
use thalweg_common::{Error, Result, Settings};
use thalweg_compat::{Saved, Verdict};
use thalweg_connectors::custom::is_custom;
use thalweg_plan::{Node, OperatorKind, Shape, SinkSpec, SourceSpec};
use thalweg_proto::{ConfigurationVersion, FixedOperator, HistoryReply, UpdateReply, UpdateRequest, to_status};
use tonic::Status;

use super::cluster::{job_named, outcome, request_id_or_new};
use super::submit::invalid;
use super::{check, upgrade};
use crate::core::{Command, Job, Outcome, Program, Timing, Update};
use crate::driver::{LeaderHandle, View};

const SLOT_POLL: Duration = Duration::from_millis(100);
/// How long an update waits for the containers that an elastic cluster asks for.
const CONTAINER_PATIENCE: Duration = Duration::from_secs(300);
const WISH_MS: i64 = 5000;

/// What a client asks for, before it is laid over the job's settings as they are at that moment.
#[derive(Clone)]
struct Wish {
    name: String,
    request_id: String,
    /// `None` is a rollback.
    changes: Option<Settings>,
}

impl Wish {
    fn for_job(&self, job: &Job) -> Result<Update> {
        let (desired, changes, cause) = match &self.changes {
            Some(changes) => (job.desired.overlaid(changes), changes.to_map(), "update"),
            None => {
                let previous = job.previous_settings()?;
                (previous.clone(), job.desired.changes_in(previous), "rollback")
            }
        };
        Ok(Update {
            request_id: self.request_id.clone(),
            desired,
            keys: changes.into_keys().collect(),
            cause: cause.into(),
        })
    }
}

pub async fn update(leader: &LeaderHandle, request: UpdateRequest) -> Result<UpdateReply, Status> {
    let mut warnings = Vec::new();
    let changes = job_settings(&request.settings, &mut warnings).map_err(invalid)?;
    if request.rollback && !request.settings.is_empty() {
        return Err(Status::invalid_argument("a rollback takes no settings"));
    }
    let request_id = request_id_or_new(&request.request_id);
    let wish = Wish { name: request.name, request_id, changes: (!request.rollback).then_some(changes) };

    until_adopted(leader, &wish.name).await?;
    let job = job_named(leader, &wish.name).await?;
    if let Some(program) =
        job.before_upgrade.clone().filter(|_| request.rollback && !job.knows_request(&wish.request_id))
    {
        return undo_upgrade(leader, &job, *program, &wish.request_id, (request.dry_run, request.allow_partial)).await;
    }
    let began = Instant::now();
    let planned = loop {
        let wish = wish.clone();
        let may_find_slots = request.wait_for_slots && !request.dry_run || is_gathering(leader).await?;
        let is_patient = request.wait_for_slots || began.elapsed() < CONTAINER_PATIENCE;
        let may_grow = leader.policy.capacity.is_elastic && !request.dry_run && is_patient;
        let planned = leader.ask(move |View { leader, state, .. }| {
            let job = state.job_named(&wish.name)?;
            let plan = |update: Update| Ok((leader.describe_update(job, &update)?, update));
            (!job.knows_request(&wish.request_id)).then(|| wish.for_job(job).and_then(plan)).transpose()
        });
        match planned.await? {
            Some((plan, _))
                if plan.missing_slots > 0 && may_grow && ask_for(leader, &job, plan.added_slots).await? =>
            {
                tokio::time::sleep(SLOT_POLL).await;
            }
            Some((plan, _)) if plan.missing_slots > 0 && may_find_slots => {
                tokio::time::sleep(SLOT_POLL).await;
            }
            planned => break planned,
        }
    };
    let (plan, update) = planned.unzip();
    if let Some(Update { desired, keys, .. }) = update.filter(|_| request.dry_run) {
        let reply = describe(&job_named(leader, &wish.name).await?, &desired, keys, warnings).map_err(to_status)?;
        return Ok(UpdateReply { plan, ..reply });
    }

    let Wish { name, request_id, .. } = wish.clone();
    leader
        .propose(move |View { leader, state, now_ms }| {
            let job = state.job_named(&wish.name)?;
            if job.knows_request(&wish.request_id) {
                return Ok(Command::Noop);
            }
            Ok(job.command(leader.plan_update(job, wish.for_job(job)?)?, now_ms))
        })
        .await?;
    let Outcome::Updated { keys, timing } = outcome(leader, &name, &request_id).await? else {
        return Err(Status::failed_precondition("this request id was used for something other than an update"));
    };
    let job = job_named(leader, &name).await?;
    let reply = describe(&job, &job.desired, keys, warnings).map_err(to_status)?;
    Ok(UpdateReply { plan, timing: timing.map(to_message), ..reply })
}

/// Returns to the SQL before an upgrade, with the state as it is now. So that is checked like any edit.
async fn undo_upgrade(
    leader: &LeaderHandle,
    job: &Job,
    program: Program,
    request_id: &str,
    (dry_run, consent): (bool, bool),
) -> Result<UpdateReply, Status> {
    let applied = job.settings.changes_in(&program.settings).into_keys().collect();
    let (report, timing) = if dry_run {
        (check::of_running(job, &program).report, None)
    } else {
        let report = upgrade::begin(leader, job, program, (request_id, "rollback of the SQL"), consent).await?;
        match outcome(leader, &job.name, request_id).await? {
            Outcome::Updated { timing, .. } => (report, timing.map(to_message)),
            _ => (report, None),
        }
    };
    Ok(UpdateReply { applied, timing, compatibility: Some(check::compatibility(report)), ..UpdateReply::default() })
}

/// A new leader cannot change a job before its TaskManagers have come back, or been given up.
pub async fn until_adopted(leader: &LeaderHandle, name: &str) -> Result<(), Status> {
    loop {
        let name = name.to_owned();
        if leader.ask(move |view| Ok(view.leader.has_all_workers_of(view.state.job_named(&name)?))).await? {
            return Ok(());
        }
        tokio::time::sleep(SLOT_POLL).await;
    }
}

/// Has an elastic cluster grow by a job's `added` slots. Returns whether its quota allows them.
async fn ask_for(leader: &LeaderHandle, job: &Job, added: u32) -> Result<bool, Status> {
    let name = job.name.clone();
    let ask = move |View { leader, state, now_ms }: View| {
        let job = state.job_named(&name)?;
        let slots = job.shape.slots.len() as u32 + added;
        Ok(leader
            .check_quota(job, &job.settings, slots)
            .map(|()| leader.wish(&job.id, slots, now_ms + WISH_MS))
            .is_ok())
    };
    leader.ask(ask).await
}

async fn is_gathering(leader: &LeaderHandle) -> Result<bool, Status> {
    leader.ask(|view| Ok(view.leader.is_gathering_workers(view.now_ms))).await
}

/// Checks settings that a client gives for a job that exists.
pub fn job_settings(
    given: &std::collections::BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.set_all(given, warnings)?;
    if let Some((key, _)) = settings.iter().find(|(key, _)| settings::scope(key) == Some(Scope::Daemon)) {
        return Err(Error::user(format!("'{key}' is a daemon's setting, not a job's")));
    }
    Ok(settings)
}

/// What it means for the job that `keys` get their values in `desired`.
fn describe(job: &Job, desired: &Settings, keys: Vec<String>, mut warnings: Vec<String>) -> Result<UpdateReply> {
    let in_force = job.settings.with_dynamic_of(desired);
    let pending = in_force.changes_in(desired);
    let (needs_restart, applied): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| pending.contains_key(key));
    let restarted = thalweg_compat::check(Saved::at_stop(&job.plan, &in_force), &job.plan, desired).report;
    match restarted.verdict {
        Verdict::Full => {}
        Verdict::Incompatible => warnings.push(format!("a restart will be refused: {}", restarted.summary())),
        _ => warnings.push(format!("a restart will need --allow-partial: {}", restarted.summary())),
    }

    let mut fixed_operators = Vec::new();
    if applied.iter().any(|key| key == keys::PARALLELISM.name) {
        let shape = Shape::of(&job.plan, &in_force)?;
        fixed_operators.extend(job.plan.nodes.iter().filter_map(|node| {
            Some(FixedOperator {
                name: node.name.clone(),
                parallelism: node.parallelism?,
                reason: why_fixed(job, node),
            })
        }));
        for (node, _) in job.plan.sources() {
            let (splits, subtasks) = (job.split_counts[&node.id], shape.parallelism(&job.plan, node.id));
            if splits < u64::from(subtasks) {
                warnings.push(format!(
                    "{} has {splits} splits, so only {splits} of its {subtasks} subtasks are busy",
                    node.name
                ));
            }
        }
    }
    Ok(UpdateReply { applied, needs_restart, fixed_operators, warnings, ..UpdateReply::default() })
}

fn why_fixed(job: &Job, node: &Node) -> String {
    const SET_BY_PROGRAM: &str = "its program fixes it, or its input, with set_parallelism";
    let own_reason = |node: &Node| match &node.kind {
        OperatorKind::Custom(_) | OperatorKind::LoopHead { .. } => Some(SET_BY_PROGRAM),
        OperatorKind::Source(SourceSpec { table, .. }) | OperatorKind::Sink(SinkSpec { table, .. })
            if is_custom(table) =>
        {
            Some(SET_BY_PROGRAM)
        }
        OperatorKind::Source(_) => Some("its table sets scan.parallelism"),
        OperatorKind::Sink(spec) if spec.table.options.contains_key("sink.parallelism") => {
            Some("its table sets sink.parallelism")
        }
        OperatorKind::Aggregate { spec, .. } if spec.keys.is_empty() => {
            Some("it aggregates all rows, with no key to divide them by")
        }
        OperatorKind::Collect => Some("it sends the rows to the one client"),
        _ => None,
    };
    let mut chain = job.plan.nodes.iter().filter(|other| job.plan.chain_of(other.id) == job.plan.chain_of(node.id));
    let chained =
        chain.find(|other| own_reason(other).is_some()).map(|other| format!("it is chained to {}", other.name));
    own_reason(node)
        .map(str::to_owned)
        .or(chained)
        .unwrap_or_else(|| "it keeps the parallelism of its input".to_owned())
}

pub fn history(job: &Job) -> HistoryReply {
    let befores = job.history.front().into_iter().chain(&job.history);
    let versions = job.history.iter().zip(befores).map(|(version, before)| ConfigurationVersion {
        version: version.number,
        at_ms: version.at_ms,
        cause: version.cause.clone(),
        changes: before.desired.changes_in(&version.desired),
        timing: version.timing.map(to_message),
    });
    HistoryReply { versions: versions.collect() }
}

pub fn to_message(Timing { pause_us, warm_ms, cut_ms, release_ms }: Timing) -> thalweg_proto::Timing {
    thalweg_proto::Timing { pause_ms: pause_us as f64 / 1000.0, warm_ms, cut_ms, release_ms }
}
