//! `thalweg savepoint`, `stop`, `snapshots` and `inspect`.

use clap::Args;
use serde_json::{Value, json};
use thalweg_common::Result;
use thalweg_proto::{DeploymentName, SavepointRequest, SnapshotEntry};
use thalweg_snapshot::Location;

use crate::client::{Client, new_request_id};
use crate::output::{self, Format};
use crate::setting_flags::place;

#[derive(Args)]
pub struct SavepointFlags {
    /// The deployment
    name: String,

    /// Where to make the savepoint's folder [default: execution.checkpointing.savepoint-dir]
    #[arg(long, value_name = "URL", value_parser = place)]
    dir: Option<String>,
}

/// Prints only the savepoint's URL, so that a script can take it.
pub async fn savepoint(flags: SavepointFlags, stop: bool, mut client: Client, format: Format) -> Result<()> {
    let request = SavepointRequest {
        name: flags.name.clone(),
        folder: flags.dir,
        stop,
        request_id: new_request_id(),
        detach: false,
    };
    let reply = client.call(request, |mut stub, request| async move { stub.savepoint(request).await }).await?;
    if stop {
        output::note(format_args!("{} is STOPPED", flags.name));
    }
    format.print(&json!({ "name": flags.name, "savepoint": reply.url, "stopped": stop }), || format!("{}\n", reply.url))
}

pub async fn list(name: String, mut client: Client, format: Format) -> Result<()> {
    let list =
        client.call(DeploymentName { name }, |mut stub, name| async move { stub.list_snapshots(name).await }).await?;
    let kind = |it: &SnapshotEntry| if it.is_savepoint { "savepoint" } else { "checkpoint" };
    let to_json =
        |it| json!({ "kind": kind(it), "checkpoint": it.checkpoint, "taken_at_ms": it.taken_at_ms, "url": it.url });
    format.print(&list.snapshots.iter().map(to_json).collect(), || {
        let row = |it| [kind(it).to_owned(), it.checkpoint.to_string(), output::time(it.taken_at_ms), it.url.clone()];
        output::headed(["KIND", "CHECKPOINT", "TAKEN", "URL"], list.snapshots.iter().map(row))
    })
}

/// What a snapshot holds of one operator.
struct Held<'a> {
    name: &'a str,
    stored_bytes: u64,
    splits: usize,
    pending_commits: usize,
    watermark_ms: Option<i64>,
}

pub async fn inspect(url: &str, format: Format) -> Result<()> {
    let snapshot = Location::parse(url).read().await?;
    let operators = snapshot.plan.nodes.iter().filter_map(|node| {
        let state = snapshot.operator(&node.state_id)?;
        Some(Held {
            name: &node.name,
            stored_bytes: state.tables.iter().map(|table| table.stored_bytes()).sum(),
            splits: state.splits.len(),
            pending_commits: state.committables.len(),
            watermark_ms: state.watermark_ms.filter(|time_ms| ![i64::MIN, i64::MAX].contains(time_ms)),
        })
    });
    let to_json = |it: Held| {
        json!({
            "name": it.name,
            "stored_bytes": it.stored_bytes,
            "splits": it.splits,
            "pending_commits": it.pending_commits,
            "watermark_ms": it.watermark_ms,
        })
    };
    let json = json!({
        "checkpoint": snapshot.id,
        "taken_at_ms": snapshot.taken_at_ms,
        "engine_version": snapshot.engine_version,
        "segments": snapshot.segments().len(),
        "settings": snapshot.settings,
        "operators": operators.clone().map(to_json).collect::<Value>(),
    });
    format.print(&json, || {
        let facts = [
            ("Checkpoint", snapshot.id.to_string()),
            ("Taken", output::time(snapshot.taken_at_ms)),
            ("Release", snapshot.engine_version.clone()),
            ("Segments", format!("{}, all present", snapshot.segments().len())),
        ];
        let rows = operators.map(|it| {
            let watermark = it.watermark_ms.map(output::time).unwrap_or_default();
            [
                it.name.to_owned(),
                output::size(it.stored_bytes),
                it.splits.to_string(),
                it.pending_commits.to_string(),
                watermark,
            ]
        });
        output::facts(facts.map(|(label, value)| (label, Some(value))))
            + "\n"
            + &output::headed(["OPERATOR", "STATE", "SPLITS", "PENDING COMMITS", "WATERMARK"], rows)
    })
}
