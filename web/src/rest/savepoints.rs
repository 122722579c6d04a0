//! Checkpoints, and savepoints as operations that are triggered and then asked after.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use thalweg_proto::savepoint_progress::Outcome;
use thalweg_proto::{DeploymentName, SavepointQuery, SavepointRequest, SnapshotEntry};

use super::{Answer, Failure, invalid, job_with_id, parse};
use crate::Front;
use crate::front::ask;

type Accepted = Result<(StatusCode, Json<Value>), Failure>;

pub async fn checkpoints(State(front): State<Front>, Path(id): Path<String>) -> Answer {
    let job = job_with_id(&front, &id).await?;
    let counts = job.checkpoints.unwrap_or_default();
    let mut snapshots = ask!(front, list_snapshots, DeploymentName { name: job.name })?.snapshots;
    // The snapshot that a job starts with is no checkpoint of its own.
    snapshots.retain(|it| it.taken_at_ms > job.submitted_at_ms);
    let entry = |it: &SnapshotEntry| {
        let duration_ms = counts.last_duration_ms.filter(|_| it.checkpoint == counts.latest_id);
        json!({
            "className": "completed",
            "id": it.checkpoint,
            "status": "COMPLETED",
            "is_savepoint": it.is_savepoint,
            "checkpoint_type": if it.is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
            "trigger_timestamp": it.taken_at_ms - duration_ms.unwrap_or(0) as i64,
            "latest_ack_timestamp": it.taken_at_ms,
            "end_to_end_duration": duration_ms,
            "external_path": it.url,
            "discarded": false,
        })
    };
    let latest = |is_savepoint| snapshots.iter().rfind(|it| it.is_savepoint == is_savepoint).map(entry);
    let failed = counts.last_failure.as_ref().map(|cause| json!({ "status": "FAILED", "failure_message": cause }));
    Ok(Json(json!({
        "counts": {
            "restored": job.restarts,
            "total": counts.completed + counts.failed + u64::from(counts.under_way),
            "in_progress": u64::from(counts.under_way),
            "completed": counts.completed,
            "failed": counts.failed,
        },
        "latest": { "completed": latest(false), "savepoint": latest(true), "failed": failed, "restored": null },
        "history": snapshots.iter().rev().map(entry).collect::<Value>(),
    })))
}

pub async fn checkpoint_config(State(front): State<Front>, Path(id): Path<String>) -> Answer {
    let checkpoints = job_with_id(&front, &id).await?.checkpoints.unwrap_or_default();
    Ok(Json(json!({
        "mode": "exactly_once",
        "interval": checkpoints.interval_ms,
        "timeout": checkpoints.timeout_ms,
        "min_pause": checkpoints.min_pause_ms,
        "max_concurrent": 1,
        "externalization": { "enabled": true, "delete_on_cancellation": false },
        "unaligned_checkpoints": false,
    })))
}

/// Flink spells the folder in one way for a savepoint, and in another for a stop.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Order {
    #[serde(alias = "target-directory")]
    target_directory: Option<String>,
    #[serde(rename = "cancel-job")]
    cancel_job: Option<bool>,
    drain: Option<bool>,
    format_type: Option<String>,
    trigger_id: Option<String>,
}

pub async fn trigger(State(front): State<Front>, Path(id): Path<String>, body: Bytes) -> Accepted {
    begin(&front, &id, parse(&body)?, false).await
}

pub async fn stop(State(front): State<Front>, Path(id): Path<String>, body: Bytes) -> Accepted {
    begin(&front, &id, parse(&body)?, true).await
}

async fn begin(front: &Front, id: &str, order: Order, stop: bool) -> Accepted {
    if order.drain == Some(true) {
        return Err(invalid("drain is not supported: a stop fires no windows, so that the job can go on"));
    }
    if order.format_type.is_some_and(|format| !matches!(&*format, "CANONICAL" | "NATIVE")) {
        return Err(invalid("formatType is CANONICAL or NATIVE"));
    }
    let request_id = order.trigger_id.filter(|id| !id.is_empty());
    let request_id = request_id.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let request = SavepointRequest {
        name: job_with_id(front, id).await?.name,
        folder: order.target_directory,
        stop: stop || order.cancel_job == Some(true),
        request_id: request_id.clone(),
        detach: true,
    };
    ask!(front, savepoint, request)?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "request-id": request_id }))))
}

pub async fn progress(State(front): State<Front>, Path((id, request_id)): Path<(String, String)>) -> Answer {
    let query = SavepointQuery { name: job_with_id(&front, &id).await?.name, request_id };
    let operation = ask!(front, get_savepoint, query)?.outcome.map(|outcome| match outcome {
        Outcome::Url(url) => json!({ "location": url }),
        Outcome::Failure(cause) => json!({ "failure-cause": { "class": "thalweg.Failure", "stack-trace": cause } }),
    });
    let status = if operation.is_some() { "COMPLETED" } else { "IN_PROGRESS" };
    Ok(Json(json!({ "status": { "id": status }, "operation": operation })))
}
