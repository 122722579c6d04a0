//! The Configuration tab: edit, save, and then update dynamically, restart or roll back.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use axum::{Extension, Form};
use thalweg_common::settings::{self, Scope, keys};
use thalweg_proto::{ConfigurationVersion, Draft, SaveDraftRequest, UpdatePlan, UpdateReply, UpdateRequest};
use tonic::Status;

use super::actions::{Action, fingerprint};
use super::deployment::{Address, Head};
use super::{Frame, Page, Viewer, refused, render, show};
use crate::Front;
use crate::front::ask;

type Values = BTreeMap<String, String>;

const RESOURCES: [(&str, &str); 3] =
    [("Parallelism", keys::PARALLELISM.name), ("Queue", keys::QUEUE.name), ("Priority", keys::PRIORITY.name)];
const PARAMETERS: [(&str, &str); 3] = [
    ("Checkpoint interval", keys::CHECKPOINT_INTERVAL.name),
    ("Checkpoint timeout", keys::CHECKPOINT_TIMEOUT.name),
    ("Least pause between checkpoints", keys::CHECKPOINT_MIN_PAUSE.name),
];
/// The form's field for all other settings.
const OTHERS: &str = "others";

fn has_a_field(key: &str) -> bool {
    RESOURCES.iter().chain(&PARAMETERS).any(|(_, known)| *known == key)
}

fn is_dynamic(key: &str) -> bool {
    settings::scope(key) == Some(Scope::Dynamic)
}

fn in_force(head: &Head) -> Values {
    let (job, checkpoints) = (&head.status, head.status.checkpoints.clone().unwrap_or_default());
    let duration =
        |millis: u64| if millis.is_multiple_of(1000) { format!("{}s", millis / 1000) } else { format!("{millis}ms") };
    let resources = [job.parallelism.to_string(), job.queue.clone(), job.priority.to_string()];
    let values = resources
        .into_iter()
        .chain([checkpoints.interval_ms, checkpoints.timeout_ms, checkpoints.min_pause_ms].map(duration));
    let keys = RESOURCES.iter().chain(&PARAMETERS).map(|(_, key)| (*key).to_owned());
    keys.zip(values).chain(job.settings.clone()).collect()
}

/// What the job would have after a restart, the draft aside.
fn desired(head: &Head) -> Values {
    in_force(head).into_iter().chain(head.status.pending_restart.clone()).collect()
}

/// Reads lines of `key: value`.
pub fn parse_lines(text: &str) -> Result<Values, Status> {
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let pair = |(number, line): (u32, &str)| {
        let wrong =
            || Status::invalid_argument(format!("Line {number} of the parameters is not of the form key: value."));
        line.split_once([':', '='])
            .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
            .ok_or_else(wrong)
    };
    lines.map(pair).collect()
}

struct Row {
    label: String,
    key: String,
    value: String,
    /// What is saved in its place.
    saved: Option<String>,
    typed: String,
    is_dynamic: bool,
    has_a_field: bool,
}

struct Version {
    number: u64,
    time: String,
    cause: String,
    changes: Values,
    pause: String,
}

#[derive(Template)]
#[template(path = "configuration.html")]
struct ConfigurationPage {
    frame: Frame,
    head: Head,
    sections: [(&'static str, Vec<Row>); 2],
    /// The text of the field for other settings, while it is being edited.
    others: Option<String>,
    /// Why there can be no dynamic update now.
    obstacle: Option<String>,
    needs_restart: bool,
    can_roll_back: bool,
    seen: String,
    versions: Vec<Version>,
}

pub async fn page(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/configuration").await?;
    let typed = (address.edit && viewer.can_change).then(|| form_of(&head));
    Ok(view(frame, head, typed))
}

/// A value of several lines, as a resource plan is, does not fit the form.
fn is_in_others(key: &str, value: &str) -> bool {
    !has_a_field(key) && !value.contains('\n')
}

fn form_of(head: &Head) -> Values {
    let mut form: Values = desired(head).into_iter().chain(head.draft.settings.clone()).collect();
    let others =
        form.iter().filter(|(key, value)| is_in_others(key, value)).map(|(key, value)| format!("{key}: {value}\n"));
    form.insert(OTHERS.to_owned(), others.collect());
    form
}

pub fn view(frame: Frame, head: Head, typed: Option<Values>) -> Response {
    let (in_force, draft) = (in_force(&head), &head.draft.settings);
    let saved: Values = head.status.pending_restart.clone().into_iter().chain(draft.clone()).collect();
    let row = |(label, key): (&str, &str)| Row {
        label: label.to_owned(),
        key: key.to_owned(),
        value: in_force.get(key).map_or("default", String::as_str).to_owned(),
        saved: saved.get(key).cloned(),
        typed: typed.as_ref().and_then(|typed| typed.get(key)).cloned().unwrap_or_default(),
        is_dynamic: is_dynamic(key),
        has_a_field: has_a_field(key),
    };
    let mut others: Vec<_> = in_force.keys().chain(saved.keys()).filter(|key| !has_a_field(key)).collect();
    others.sort();
    others.dedup();
    let parameters = PARAMETERS.into_iter().chain(others.into_iter().map(|key| ("", key.as_str())));
    let sections = [("Resources", RESOURCES.map(row).into()), ("Parameters", parameters.map(row).collect())];
    let obstacle = match head.job.state {
        _ if !frame.viewer.can_change => Some("Your token is read-only.".to_owned()),
        _ if head.job.has_ended => Some("It is not running. Saved changes take effect when you start it.".to_owned()),
        state if !head.job.is_running => Some(format!("It is {state}, and must be RUNNING.")),
        _ if draft.keys().any(|key| is_dynamic(key)) => None,
        _ if saved.is_empty() => {
            Some("No change is saved. Edit the parallelism or a checkpoint setting first.".to_owned())
        }
        _ => Some("None of the saved changes is dynamic. They need a restart.".to_owned()),
    };
    let version = |it: &ConfigurationVersion| Version {
        number: it.version,
        time: show::time(it.at_ms),
        cause: it.cause.clone(),
        changes: it.changes.clone(),
        pause: show::pause(it.timing),
    };
    render(&ConfigurationPage {
        needs_restart: head.job.is_running && saved.keys().any(|key| !is_dynamic(key)),
        can_roll_back: head.job.is_running
            && head.history.iter().any(|it| !it.changes.is_empty() || it.cause == "upgrade"),
        versions: head.history.iter().rev().map(version).collect(),
        others: typed.as_ref().map(|typed| typed.get(OTHERS).cloned().unwrap_or_default()),
        seen: fingerprint(&head),
        frame,
        head,
        sections,
        obstacle,
    })
}

pub async fn save(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
    Form(typed): Form<Values>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/configuration").await?;
    let saved = async {
        let draft = Some(Draft { settings: changes(&head, &typed)?, script: head.draft.script.clone() });
        ask!(front, save_draft, SaveDraftRequest { name: address.name.clone(), draft })
    };
    match saved.await {
        Ok(_) => Action::Save.done("/configuration", &address.name),
        Err(refusal) => {
            refused(&refusal, view(Frame { error: Some(refusal.message().to_owned()), ..frame }, head, Some(typed)))
        }
    }
}

fn changes(head: &Head, typed: &Values) -> Result<Values, Status> {
    let fields =
        typed.iter().filter(|(key, _)| has_a_field(key)).map(|(key, value)| (key.clone(), value.trim().to_owned()));
    let unshown = head.draft.settings.clone().into_iter().filter(|(_, value)| value.contains('\n'));
    let others = parse_lines(typed.get(OTHERS).map_or("", String::as_str))?;
    let (mut wanted, desired): (Values, _) = (unshown.chain(fields).chain(others).collect(), desired(head));
    if let Some((key, _)) = desired.iter().find(|(key, value)| is_in_others(key, value) && !wanted.contains_key(*key)) {
        return Err(Status::invalid_argument(format!("{key} cannot be removed; set it to its default.")));
    }
    wanted.retain(|key, value| desired.get(key) != Some(value));
    Ok(wanted)
}

#[derive(Template)]
#[template(path = "update.html")]
struct UpdatePage {
    frame: Frame,
    head: Head,
    /// Each key, with its value now and after.
    applied: Vec<[String; 3]>,
    deferred: Vec<[String; 3]>,
    reply: UpdateReply,
    plan: UpdatePlan,
    moved: String,
    seen: String,
}

pub async fn confirm(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/configuration").await?;
    let settings = head.draft.settings.clone();
    if !viewer.can_change || !settings.keys().any(|key| is_dynamic(key)) {
        return Ok(view(frame, head, None));
    }
    let reply = match ask!(
        front,
        update,
        UpdateRequest { name: address.name, settings, dry_run: true, ..Default::default() }
    ) {
        Ok(reply) => reply,
        Err(refusal) => {
            return refused(&refusal, view(Frame { error: Some(refusal.message().to_owned()), ..frame }, head, None));
        }
    };
    let (in_force, plan) = (in_force(&head), reply.plan.clone().unwrap_or_default());
    let value = |values: &Values, key| values.get(key).map_or("default", String::as_str).to_owned();
    let [applied, deferred] = [&reply.applied, &reply.needs_restart].map(|keys| {
        keys.iter().map(|key| [key.clone(), value(&in_force, key), value(&head.draft.settings, key)]).collect()
    });
    let (moved, seen) = (show::size(plan.moved_bytes as f64), fingerprint(&head));
    Ok(render(&UpdatePage { frame, head, applied, deferred, reply, plan, moved, seen }))
}
