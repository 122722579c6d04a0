//! `thalweg update`, `rollback` and `history`.

use std::time::Duration;

use clap::{ArgGroup, Args};
use serde_json::{Value, json};
use thalweg_common::Result;
use thalweg_proto::{ConfigurationVersion, DeploymentName, DeploymentState, Timing, UpdateReply, UpdateRequest};

use super::check;
use crate::client::{Client, new_request_id};
use crate::output::{self, Format};
use crate::setting_flags::JobFlags;

/// Most updates are over before their progress is worth showing.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
#[command(group(ArgGroup::new("change").args(["parallelism", "defined", "config", "resource_plan", "queue", "priority"]).required(true).multiple(true)))]
pub struct UpdateFlags {
    #[command(flatten)]
    manner: Manner,

    #[command(flatten)]
    settings: JobFlags,
}

#[derive(Args)]
struct Manner {
    /// The deployment
    name: String,

    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Wait for slots that are missing, instead of giving up
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub struct RollbackFlags {
    #[command(flatten)]
    manner: Manner,

    /// Return to earlier SQL although some of its columns or operators lack history
    #[arg(long)]
    allow_partial: bool,
}

impl From<Manner> for UpdateRequest {
    fn from(Manner { name, dry_run, wait }: Manner) -> Self {
        Self { name, dry_run, wait_for_slots: wait, request_id: new_request_id(), ..Self::default() }
    }
}

pub async fn update(flags: UpdateFlags, client: Client, format: Format) -> Result<()> {
    send(UpdateRequest { settings: flags.settings.read_for_deployment()?, ..flags.manner.into() }, client, format).await
}

pub async fn rollback(flags: RollbackFlags, client: Client, format: Format) -> Result<()> {
    send(UpdateRequest { rollback: true, allow_partial: flags.allow_partial, ..flags.manner.into() }, client, format)
        .await
}

async fn send(request: UpdateRequest, mut client: Client, format: Format) -> Result<()> {
    let progress = show_progress(client.clone(), &request.name, request.wait_for_slots);
    let reply = tokio::select! {
        reply = client.call(request.clone(), |mut stub, request| async move { stub.update(request).await }) => reply?,
        never = progress => match never {},
    };
    output::warn_all(&reply.warnings);
    format.print(&to_json(&reply, request.dry_run), || to_text(&reply, &request))
}

pub async fn show_progress(mut client: Client, name: &str, waits_for_slots: bool) -> std::convert::Infallible {
    let mut shown = String::new();
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let phase = match client.status(name).await {
            Ok(deployment) if deployment.state() == DeploymentState::Updating => deployment.detail,
            Ok(_) if waits_for_slots && shown.is_empty() => "waiting for slots".to_owned(),
            _ => continue,
        };
        if phase != shown {
            output::note(format_args!("{phase}..."));
            shown = phase;
        }
    }
}

fn to_json(reply: &UpdateReply, dry_run: bool) -> Value {
    let fixed = reply.fixed_operators.iter();
    let plan = reply.plan.as_ref().map(|plan| {
        json!({
            "touched_operators": plan.touched_operators,
            "moved_key_groups": plan.moved_key_groups,
            "moved_bytes": plan.moved_bytes,
            "added_slots": plan.added_slots,
            "freed_slots": plan.freed_slots,
            "missing_slots": plan.missing_slots,
        })
    });
    json!({
        "applied": reply.applied,
        "needs_restart": reply.needs_restart,
        "fixed_operators": fixed.clone().map(|it| it.name.as_str()).collect::<Value>(),
        "fixed_reasons": fixed.map(|it| (it.name.as_str(), it.reason.as_str())).collect::<Value>(),
        "pause_ms": reply.timing.map(|timing| timing.pause_ms),
        "phases_ms": reply.timing.map(phases),
        "dry_run": dry_run,
        "plan": plan,
        "compatibility": reply.compatibility.as_ref().map(check::to_json),
        "warnings": reply.warnings,
    })
}

pub fn phases(Timing { warm_ms, cut_ms, release_ms, .. }: Timing) -> Value {
    json!({ "warm": warm_ms, "cut": cut_ms, "release": release_ms })
}

fn to_text(reply: &UpdateReply, request: &UpdateRequest) -> String {
    let setting = |key: &String| request.settings.get(key).map_or(key.clone(), |value| format!("{key} = {value}"));
    let mut lines = Vec::new();
    lines.extend(
        reply.applied.iter().map(|key| (if request.dry_run { "Would apply" } else { "Applied" }, setting(key))),
    );
    lines.extend(reply.needs_restart.iter().map(|key| ("At restart", setting(key))));
    lines.extend(
        reply
            .fixed_operators
            .iter()
            .map(|it| ("Fixed", format!("{} stays at {}: {}", it.name, it.parallelism, it.reason))),
    );
    if let Some(plan) = reply.plan.as_ref().filter(|plan| !plan.touched_operators.is_empty()) {
        lines.extend(plan.touched_operators.iter().filter(|_| request.dry_run).map(|name| ("Touches", name.clone())));
        lines.push((
            "State",
            format!("{} key groups move, about {}", plan.moved_key_groups, output::size(plan.moved_bytes)),
        ));
        let (added, missing, freed) = (plan.added_slots, plan.missing_slots, plan.freed_slots);
        lines.extend(
            request.dry_run.then(|| ("Slots", format!("{added} more, of which {missing} missing; {freed} freed"))),
        );
    }
    match reply.timing {
        Some(timing) if timing == Timing::default() => lines.push(("Pause", "none".to_owned())),
        Some(Timing { pause_ms, warm_ms, cut_ms, release_ms }) => {
            lines.push(("Phases", format!("warm {warm_ms} ms, cut {cut_ms} ms, release {release_ms} ms")));
            lines.push(("Pause", format!("{pause_ms:.2} ms")));
        }
        None if request.dry_run => {}
        None => lines.push(("Pause", "not measured: the job recovered during the cut".to_owned())),
    }
    let verdict = reply.compatibility.as_ref().map(check::to_text).unwrap_or_default();
    verdict + &output::table(lines.into_iter().map(|(label, text)| [label.to_owned(), text]))
}

pub async fn history(name: String, mut client: Client, format: Format) -> Result<()> {
    let reply = client.call(DeploymentName { name }, |mut stub, name| async move { stub.history(name).await }).await?;
    let to_json = |it: &ConfigurationVersion| {
        json!({
            "version": it.version,
            "at_ms": it.at_ms,
            "cause": it.cause,
            "changes": it.changes,
            "pause_ms": it.timing.map(|timing| timing.pause_ms),
            "phases_ms": it.timing.map(phases),
        })
    };
    format.print(&reply.versions.iter().map(to_json).collect(), || {
        let rows = reply.versions.iter().map(|it| {
            let changes: Vec<_> = it.changes.iter().map(|(key, value)| format!("{key} = {value}")).collect();
            let pause = it.timing.map(|timing| format!("{:.2} ms", timing.pause_ms)).unwrap_or_default();
            [it.version.to_string(), output::time(it.at_ms), pause, changes.join(", "), it.cause.clone()]
        });
        output::headed(["VERSION", "TIME", "PAUSE", "CHANGES", "CAUSE"], rows)
    })
}
