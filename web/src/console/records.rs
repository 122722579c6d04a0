//! What a deployment has left behind: its snapshots, its failures and its events.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use thalweg_proto::log_entry::Level;
use thalweg_proto::{Checkpoints, LogEntry, SnapshotEntry};

use super::deployment::{Address, Head};
use super::{Frame, Page, Viewer, render, show};
use crate::Front;
use crate::front::ask;

pub struct Snapshot {
    pub kind: &'static str,
    pub number: u64,
    pub time: String,
    pub url: String,
    pub encoded_url: String,
}

/// Newest first.
pub async fn snapshots(front: &Front, head: &Head) -> Result<Vec<Snapshot>, tonic::Status> {
    let snapshot = |SnapshotEntry { is_savepoint, checkpoint, taken_at_ms, url }| Snapshot {
        kind: if is_savepoint { "Savepoint" } else { "Checkpoint" },
        number: checkpoint,
        time: show::time(taken_at_ms),
        encoded_url: show::encoded(&url),
        url,
    };
    Ok(ask!(front, list_snapshots, head.name())?.snapshots.into_iter().rev().map(snapshot).collect())
}

#[derive(Template)]
#[template(path = "checkpoints.html")]
struct CheckpointsPage {
    frame: Frame,
    head: Head,
    totals: [(&'static str, String); 4],
    last_failure: Option<String>,
    snapshots: Vec<Snapshot>,
}

pub async fn checkpoints(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/checkpoints").await?;
    let Checkpoints { completed, failed, last_failure, last_duration_ms, interval_ms, .. } =
        head.status.checkpoints.clone().unwrap_or_default();
    let totals = [
        ("Completed", completed.to_string()),
        ("Failed", failed.to_string()),
        ("Last duration", last_duration_ms.map_or(show::NOTHING.to_owned(), |millis| show::span(millis as f64))),
        ("Interval", show::span(interval_ms as f64)),
    ];
    Ok(render(&CheckpointsPage { snapshots: snapshots(&front, &head).await?, frame, head, totals, last_failure }))
}

struct Event {
    time: String,
    level: &'static str,
    source: String,
    text: String,
}

#[derive(Template)]
#[template(path = "events.html")]
struct EventsPage {
    frame: Frame,
    head: Head,
    failures: Vec<Event>,
    events: Vec<Event>,
}

pub async fn events(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/events").await?;
    let entries = ask!(front, logs, head.name())?.entries;
    let event = |entry: &LogEntry| Event {
        time: show::time(entry.at_ms),
        level: entry.level().as_str_name(),
        source: if entry.taskmanager.is_empty() { "JobManager".to_owned() } else { entry.taskmanager.clone() },
        text: entry.text.clone(),
    };
    let failures = entries.iter().rev().filter(|entry| entry.level() == Level::Failure).take(5).map(event).collect();
    Ok(render(&EventsPage { frame, head, failures, events: entries.iter().rev().map(event).collect() }))
}
