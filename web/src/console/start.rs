//! Starting a deployment that has ended, or upgrading one that runs, after the check of its state.

use askama::Template;
use axum::extract::{Query, State};
use axum::{Extension, Form};
use serde::Deserialize;
use thalweg_proto::{CheckRequest, Compatibility, Edit, StartRequest, UpgradeRequest, Verdict};
use tonic::Status;

use super::actions::{Action, check_unchanged, fingerprint};
use super::deployment::{Address, Head};
use super::records::{Snapshot, snapshots};
use super::{Frame, Page, Viewer, new_request_id, refused, render, sql};
use crate::Front;
use crate::front::ask;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// `latest`, `snapshot` or `none`.
    state: String,
    snapshot: String,
    check: bool,
    consent: bool,
    upgrade: bool,
    seen: Option<String>,
}

impl Choice {
    fn from(&self) -> String {
        if self.state == "snapshot" { &self.snapshot } else { &self.state }.clone()
    }
}

#[derive(Template)]
#[template(path = "start.html")]
struct StartPage {
    frame: Frame,
    head: Head,
    choice: Choice,
    snapshots: Vec<Snapshot>,
    has_changed: bool,
    difference: Vec<(&'static str, String)>,
    checked: Option<Compatibility>,
    seen: String,
}

impl StartPage {
    fn words(&self, verdict: Verdict) -> &'static str {
        match verdict {
            Verdict::FullyCompatible => "Fully compatible",
            Verdict::PartiallyCompatible => "Partially compatible",
            Verdict::Undetermined | Verdict::Unspecified => "Undetermined",
            Verdict::Incompatible => "Incompatible",
        }
    }

    /// The API's own names the command line's flags.
    fn advice(&self, verdict: Verdict) -> &'static str {
        match (verdict, self.choice.upgrade) {
            (Verdict::FullyCompatible, _) => "All results go on exactly.",
            (Verdict::PartiallyCompatible, _) => {
                "What is named below lacks history, and the rest is exact. Go on knowingly, or start without state."
            }
            (Verdict::Incompatible, false) => "Choose another snapshot, or start without state.",
            (Verdict::Incompatible, true) => "Stop the job, and start it from another snapshot or without state.",
            _ => "Only a start can tell. Keep a savepoint, go on, and watch the results.",
        }
    }

    fn needs_consent(&self) -> bool {
        self.checked
            .as_ref()
            .is_some_and(|it| matches!(it.verdict(), Verdict::PartiallyCompatible | Verdict::Undetermined))
    }
}

fn edit(head: &Head) -> Option<Edit> {
    head.draft.script.clone().map(|script| Edit { script, ..Edit::default() })
}

pub async fn dialog(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
    Query(choice): Query<Choice>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "").await?;
    view(&front, frame, head, choice).await
}

async fn view(front: &Front, mut frame: Frame, head: Head, mut choice: Choice) -> Page {
    if choice.state.is_empty() {
        "latest".clone_into(&mut choice.state);
    }
    choice.upgrade = !head.job.has_ended;
    let mut checked = None;
    if (choice.check || choice.upgrade) && choice.state != "none" {
        let (name, settings) = (head.job.name.clone(), head.draft.settings.clone());
        match ask!(front, check, CheckRequest { name, edit: edit(&head), settings, from: choice.from() }) {
            Ok(compatibility) => checked = Some(compatibility),
            Err(refusal) => frame.error = Some(refusal.message().to_owned()),
        }
    }
    let has_changed = head.draft != Default::default() || !head.status.pending_restart.is_empty();
    let (snapshots, difference, seen) = (snapshots(front, &head).await?, sql::difference(&head), fingerprint(&head));
    Ok(render(&StartPage { frame, head, choice, snapshots, has_changed, difference, checked, seen }))
}

pub async fn send(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
    Form(choice): Form<Choice>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "").await?;
    if choice.check {
        return view(&front, frame, head, choice).await;
    }
    match begin(&front, &head, &choice).await {
        Ok(action) => action.done("", &address.name),
        Err(refusal) => {
            let frame = Frame { error: Some(refusal.message().to_owned()), ..frame };
            refused(&refusal, view(&front, frame, head, Choice { check: true, ..choice }).await?)
        }
    }
}

async fn begin(front: &Front, head: &Head, choice: &Choice) -> Result<Action, Status> {
    check_unchanged(head, choice.seen.as_deref())?;
    let (name, settings, edit) = (head.job.name.clone(), head.draft.settings.clone(), edit(head));
    let (request_id, allow_partial) = (new_request_id(), choice.consent);
    if choice.upgrade {
        return ask!(front, upgrade, UpgradeRequest { name, edit, settings, allow_partial, request_id })
            .map(|_| Action::Upgrade);
    }
    let request = StartRequest { name, from: choice.from(), settings, restart: false, request_id, edit, allow_partial };
    ask!(front, start, request).map(|_| Action::Start)
}
