//! `thalweg status` and `thalweg list`.

use serde_json::{Value, json};
use thalweg_common::Result;
use thalweg_proto::{Counters, Deployment, ListRequest, Operator, SplitStatus, StateSize};

use crate::client::Client;
use crate::output::{self, Format};

const SHOWN_SPLITS: usize = 8;

pub async fn list(mut client: Client, format: Format) -> Result<()> {
    let reply = client.call(ListRequest {}, |mut stub, request| async move { stub.list(request).await }).await?;
    format.print(&reply.deployments.iter().map(to_json).collect(), || {
        let rows = reply.deployments.iter().map(|it| {
            let completed = it.checkpoints.as_ref().map_or(0, |checkpoints| checkpoints.completed);
            let [parallelism, restarts, completed] =
                [it.parallelism.into(), it.restarts, completed].map(|n| n.to_string());
            [
                it.name.clone(),
                state(it).to_owned(),
                parallelism,
                restarts,
                completed,
                it.queue.clone(),
                it.detail.clone(),
            ]
        });
        output::headed(["NAME", "STATE", "PARALLELISM", "RESTARTS", "CHECKPOINTS", "QUEUE", "DETAIL"], rows)
    })
}

pub fn print(deployment: &Deployment, format: Format) -> Result<()> {
    format.print(&to_json(deployment), || {
        let checkpoints = deployment.checkpoints.clone().unwrap_or_default();
        let facts = [
            ("Name", Some(deployment.name.clone())),
            ("State", Some(state_in_detail(deployment))),
            ("Parallelism", Some(deployment.parallelism.to_string())),
            ("Queue", Some(format!("{}, priority {}", deployment.queue, deployment.priority))),
            ("Restarts", Some(deployment.restarts.to_string())),
            ("Last error", deployment.error.clone()),
            ("Checkpoints", Some(format!("{} completed, {} failed", checkpoints.completed, checkpoints.failed))),
            ("Last failed", checkpoints.last_failure),
            ("Latest", Some(checkpoints.latest)),
            ("Still needs", deployment.needs_snapshot.clone()),
            ("Autoscaler", deployment.autoscaler.clone()),
        ];
        let operators = deployment.operators.iter().map(|operator| {
            let Counters { rows, late_rows, bad_rows, .. } = operator.counters.unwrap_or_default();
            let [parallelism, rows, late, bad] =
                [operator.parallelism.into(), rows, late_rows, bad_rows].map(|n| n.to_string());
            let state = operator.state.map(|StateSize { stored_bytes, unloaded_bytes, unmigrated_bytes, .. }| {
                let left = [(unloaded_bytes, "load"), (unmigrated_bytes, "migrate")]
                    .into_iter()
                    .filter(|(bytes, _)| *bytes > 0);
                left.fold(output::size(stored_bytes), |text, (bytes, verb)| {
                    format!("{text}, {} to {verb}", output::size(bytes))
                })
            });
            let lag = operator.lag_rows.map(|rows| rows.to_string()).unwrap_or_default();
            [operator.name.clone(), parallelism, rows, late, bad, lag, state.unwrap_or_default()]
        });
        let pending =
            deployment.pending_restart.iter().map(|(key, value)| ("At restart", Some(format!("{key} = {value}"))));
        output::facts(facts.into_iter().chain(pending))
            + "\n"
            + &output::headed(["OPERATOR", "PARALLELISM", "ROWS", "LATE", "BAD", "LAG", "STATE"], operators)
            + &deployment.operators.iter().map(source_details).collect::<String>()
    })
}

/// A source's splits that are furthest behind, and its first bad rows.
fn source_details(source: &Operator) -> String {
    let mut text = String::new();
    if !source.splits.is_empty() {
        let splits = source.splits.iter().take(SHOWN_SPLITS).map(|split| {
            let (watermark, idle) = (split.watermark_ms.map(output::time), if split.idle { "yes" } else { "no" });
            [split.id.clone(), watermark.unwrap_or_default(), idle.to_owned(), split.lag_rows.to_string()]
        });
        text += &format!("\nSplits of {}, furthest behind first:\n", output::printable(&source.name));
        text += &output::headed(["SPLIT", "WATERMARK", "IDLE", "LAG"], splits);
        if source.splits.len() > SHOWN_SPLITS {
            text += "--output json lists the others\n";
        }
    }
    if !source.bad_row_sample.is_empty() {
        text += &format!("\nFirst bad rows of {}:\n", output::printable(&source.name));
        text.extend(source.bad_row_sample.iter().map(|row| output::printable(row) + "\n"));
    }
    text
}

/// The answer to a command that changes a deployment's state: one line, or the whole status as JSON.
pub fn print_state(deployment: &Deployment, format: Format) -> Result<()> {
    format.print(&to_json(deployment), || format!("{} is {}\n", output::printable(&deployment.name), state(deployment)))
}

/// The same for a job that may still wait, with the YARN application that has it.
pub fn print_accepted(deployment: &Deployment, client: &Client, format: Format) -> Result<()> {
    let mut json = to_json(deployment);
    json["application"] = client.application.clone().into();
    let place = client.application.as_ref().map(|id| format!(" in {id}")).unwrap_or_default();
    format.print(&json, || {
        output::printable(&format!("{} is {}{place}", deployment.name, state_in_detail(deployment))) + "\n"
    })
}

pub fn state_in_detail(deployment: &Deployment) -> String {
    match deployment.detail.as_str() {
        "" => state(deployment).to_owned(),
        detail => format!("{} ({detail})", state(deployment)),
    }
}

fn state(deployment: &Deployment) -> &'static str {
    deployment.state().as_str_name()
}

fn to_json(deployment: &Deployment) -> Value {
    let checkpoints = deployment.checkpoints.clone().unwrap_or_default();
    let operator = |operator: &Operator| {
        let Operator { name, parallelism, counters, state, lag_rows, splits, bad_row_sample, .. } = operator;
        let split = |SplitStatus { id, watermark_ms, idle, lag_rows }: &SplitStatus| json!({ "id": id, "watermark_ms": watermark_ms, "idle": idle, "lag_rows": lag_rows });
        let state = state.map(|StateSize { memory_bytes, stored_bytes, unloaded_bytes, unmigrated_bytes }| {
            json!({
                "memory_bytes": memory_bytes,
                "stored_bytes": stored_bytes,
                "unloaded_bytes": unloaded_bytes,
                "unmigrated_bytes": unmigrated_bytes,
            })
        });
        let Counters { rows, late_rows, bad_rows, acknowledgements, notices, unmatched_retractions } =
            counters.unwrap_or_default();
        json!({
            "name": name,
            "parallelism": parallelism,
            "rows": rows,
            "late_rows": late_rows,
            "unmatched_retractions": unmatched_retractions,
            "bad_rows": bad_rows,
            "bad_row_sample": bad_row_sample,
            "lag_rows": lag_rows,
            "splits": splits.iter().map(split).collect::<Value>(),
            "acknowledgements": acknowledgements,
            "notices": notices,
            "state": state,
            "watermark_ms": operator.watermark_ms,
            "rows_per_second": operator.rows_per_second,
            "busy": operator.busy,
            "backpressured": operator.backpressured,
            "skew": operator.skew,
        })
    };
    json!({
        "name": deployment.name,
        "state": state(deployment),
        "detail": deployment.detail,
        "parallelism": deployment.parallelism,
        "restarts": deployment.restarts,
        "error": deployment.error,
        "checkpoints": {
            "completed": checkpoints.completed,
            "failed": checkpoints.failed,
            "latest": checkpoints.latest,
            "last_duration_ms": checkpoints.last_duration_ms,
            "last_failure": checkpoints.last_failure,
        },
        "pending_restart": deployment.pending_restart,
        "needs_snapshot": deployment.needs_snapshot,
        "autoscaler": deployment.autoscaler,
        "queue": deployment.queue,
        "priority": deployment.priority,
        "job_id": deployment.job_id,
        "submitted_at_ms": deployment.submitted_at_ms,
        "ended_at_ms": deployment.ended_at_ms,
        "slots": deployment.slots,
        "settings": deployment.settings,
        "operators": deployment.operators.iter().map(operator).collect::<Value>(),
    })
}
