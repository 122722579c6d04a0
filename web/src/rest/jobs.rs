//! The cluster and its jobs.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use thalweg_common::{Clock, ENGINE_VERSION};
use thalweg_proto::log_entry::Level;
use thalweg_proto::{Deployment, DeploymentName, DeploymentState, DescribeRequest, LogEntry, Operator, TaskManager};

use super::{Answer, Failure, all_jobs, invalid, job_with_id, max_parallelism, vertices};
use crate::Front;
use crate::front::ask;

const TASK_STATES: [&str; 10] = [
    "created",
    "scheduled",
    "deploying",
    "running",
    "finished",
    "canceling",
    "canceled",
    "failed",
    "reconciling",
    "initializing",
];

fn state(job: &Deployment) -> &'static str {
    match job.state() {
        DeploymentState::Unspecified | DeploymentState::Created | DeploymentState::Pending => "CREATED",
        DeploymentState::Running | DeploymentState::Updating => "RUNNING",
        DeploymentState::Stopped => "FINISHED",
        other => other.as_str_name(),
    }
}

fn task_state(job: &Deployment) -> &'static str {
    if job.state() == DeploymentState::Restarting { "SCHEDULED" } else { state(job) }
}

pub async fn cluster_overview(State(front): State<Front>) -> Answer {
    let (jobs, taskmanagers) = (all_jobs(&front).await?, ask!(front, describe, DescribeRequest {})?.taskmanagers);
    let count = |wanted: &str| jobs.iter().filter(|job| state(job) == wanted).count();
    Ok(Json(json!({
        "taskmanagers": taskmanagers.len(),
        "slots-total": taskmanagers.iter().map(|it| it.slots).sum::<u32>(),
        "slots-available": taskmanagers.iter().map(|it| it.free_slots).sum::<u32>(),
        "jobs-running": jobs.iter().filter(|job| !job.state().has_ended()).count(),
        "jobs-finished": count("FINISHED"),
        "jobs-cancelled": count("CANCELED"),
        "jobs-failed": count("FAILED"),
        "flink-version": format!("thalweg-{ENGINE_VERSION}"),
        "flink-commit": "<unknown>",
    })))
}

pub async fn taskmanagers(State(front): State<Front>) -> Answer {
    let entry = |it: &TaskManager| json!({ "id": it.id, "path": it.address, "slotsNumber": it.slots, "freeSlots": it.free_slots });
    let all = ask!(front, describe, DescribeRequest {})?.taskmanagers;
    Ok(Json(json!({ "taskmanagers": all.iter().map(entry).collect::<Value>() })))
}

pub async fn list(State(front): State<Front>) -> Answer {
    let entry = |job: &Deployment| json!({ "id": job.job_id, "status": state(job) });
    Ok(Json(json!({ "jobs": all_jobs(&front).await?.iter().map(entry).collect::<Value>() })))
}

fn summary(job: &Deployment) -> Value {
    let until_ms = job.ended_at_ms.unwrap_or_else(|| Clock::system().now_ms());
    json!({
        "jid": job.job_id,
        "name": job.name,
        "state": state(job),
        "start-time": job.submitted_at_ms,
        "end-time": job.ended_at_ms.unwrap_or(-1),
        "duration": until_ms - job.submitted_at_ms,
    })
}

pub async fn overview(State(front): State<Front>) -> Answer {
    let entry = |job: &Deployment| {
        let (mut entry, total) = (summary(job), vertices(job).map(|(_, head)| head.parallelism).sum::<u32>());
        let count = |state: &str| if state.eq_ignore_ascii_case(task_state(job)) { total } else { 0 };
        entry["tasks"] = [("total", total)].into_iter().chain(TASK_STATES.map(|state| (state, count(state)))).collect();
        entry["last-modification"] = job.ended_at_ms.unwrap_or(job.submitted_at_ms).into();
        entry
    };
    Ok(Json(json!({ "jobs": all_jobs(&front).await?.iter().map(entry).collect::<Value>() })))
}

pub async fn details(State(front): State<Front>, Path(id): Path<String>) -> Answer {
    let job = job_with_id(&front, &id).await?;
    let rows = |id: &u32| job.operators[*id as usize].counters.map_or(0, |counters| counters.rows);
    let vertex = |(id, head): (String, &Operator)| {
        let chained: Vec<_> = job.operators.iter().filter(|it| it.chain == head.id).map(|it| &*it.name).collect();
        let fed = vertices(&job).flat_map(|(_, other)| &other.inputs);
        let written = fed.filter(|input| job.operators[**input as usize].chain == head.id).map(rows).sum::<u64>();
        json!({
            "id": id,
            "name": chained.join(" -> "),
            "maxParallelism": max_parallelism(&job),
            "parallelism": head.parallelism,
            "status": task_state(&job),
            "metrics": { "read-records": head.inputs.iter().map(rows).sum::<u64>(), "write-records": written },
        })
    };
    let mut details = summary(&job);
    details["now"] = Clock::system().now_ms().into();
    details["job-type"] = "STREAMING".into();
    details["maxParallelism"] = max_parallelism(&job).into();
    details["vertices"] = vertices(&job).map(vertex).collect();
    Ok(Json(details))
}

pub async fn status(State(front): State<Front>, Path(id): Path<String>) -> Answer {
    Ok(Json(json!({ "status": state(&job_with_id(&front, &id).await?) })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Termination {
    mode: Option<String>,
}

pub async fn cancel(
    State(front): State<Front>,
    Path(id): Path<String>,
    Query(Termination { mode }): Query<Termination>,
) -> Result<(StatusCode, Json<Value>), Failure> {
    if mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("cancel")) {
        return Err(invalid("the only mode is cancel; POST to /jobs/:jobid/stop to stop a job"));
    }
    ask!(front, cancel, DeploymentName { name: job_with_id(&front, &id).await?.name })?;
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Limit {
    max_exceptions: Option<usize>,
}

pub async fn exceptions(State(front): State<Front>, Path(id): Path<String>, Query(limit): Query<Limit>) -> Answer {
    let job = job_with_id(&front, &id).await?;
    let log = ask!(front, logs, DeploymentName { name: job.name })?.entries;
    let failures: Vec<_> =
        log.iter().rev().filter(|it| it.level() == Level::Failure && it.at_ms >= job.submitted_at_ms).collect();
    let entry = |it: &&LogEntry| json!({ "exceptionName": "thalweg.Failure", "stacktrace": it.text, "timestamp": it.at_ms, "concurrentExceptions": [] });
    let most = limit.max_exceptions.unwrap_or(20);
    let entries: Value = failures.iter().take(most).map(entry).collect();
    Ok(Json(json!({
        "root-exception": failures.first().map(|it| &it.text),
        "timestamp": failures.first().map(|it| it.at_ms),
        "exceptionHistory": { "entries": entries, "truncated": failures.len() > most },
    })))
}
