//! What a deployment's buttons do.

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use serde::Deserialize;
use thalweg_proto::{SaveDraftRequest, SavepointRequest, StartRequest, UpdateRequest};
use tonic::Status;

use super::deployment::{Address, Head, overview_of};
use super::{Frame, Page, Viewer, configuration, new_request_id, refused, show};
use crate::Front;
use crate::front::ask;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Savepoint,
    Stop,
    Cancel,
    Restart,
    Update,
    Rollback,
    Discard,
    Save,
    Start,
    Upgrade,
}

impl Action {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Savepoint => ("savepoint", "The savepoint is taken."),
            Self::Stop => ("stop", "Stopped at a savepoint."),
            Self::Cancel => ("cancel", "Canceled. Its last checkpoint is kept."),
            Self::Restart => ("restart", "Restarted from a new checkpoint."),
            Self::Update => ("update", "The update is done."),
            Self::Rollback => ("rollback", "Rolled back."),
            Self::Discard => ("discard", "The saved changes are discarded."),
            Self::Save => ("save", "Saved. The job is unchanged so far."),
            Self::Start => ("start", "Accepted. Its state below shows how the start goes."),
            Self::Upgrade => ("upgrade", "The new SQL is running."),
        }
    }

    pub fn word(self) -> &'static str {
        self.words().0
    }

    pub fn notice(self) -> &'static str {
        self.words().1
    }

    pub fn is_an_update(self) -> bool {
        matches!(self, Self::Update | Self::Rollback | Self::Upgrade)
    }

    /// Leads to a page that says that it is done, and can be reloaded.
    pub fn done(self, page: &str, name: &str) -> Page {
        Ok(Redirect::to(&format!("{}&done={}", show::link(page, name), self.word())).into_response())
    }
}

#[derive(Deserialize)]
pub struct Pressed {
    action: Action,
    /// The [`fingerprint`] of what a confirmation showed.
    seen: Option<String>,
}

/// Stands for a deployment's configuration and its draft, so that nobody confirms what somebody else has changed since.
pub fn fingerprint(head: &Head) -> String {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    (head.history.last().map(|last| last.version), &head.draft.settings, &head.draft.script).hash(&mut hasher);
    hasher.finish().to_string()
}

pub fn check_unchanged(head: &Head, seen: Option<&str>) -> Result<(), Status> {
    let refusal =
        || Status::failed_precondition("The configuration has changed since that page was shown. Look again.");
    (seen == Some(&fingerprint(head))).then_some(()).ok_or_else(refusal)
}

pub async fn act(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(Address { name, .. }): Query<Address>,
    Form(pressed): Form<Pressed>,
) -> Page {
    let page = match pressed.action {
        Action::Update | Action::Rollback | Action::Discard | Action::Restart => "/configuration",
        Action::Savepoint => "/checkpoints",
        _ => "",
    };
    let (_, head) = Head::read(&front, viewer, &Address::of(&name), page).await?;
    let Err(refusal) = perform(&front, &head, &pressed).await else { return pressed.action.done(page, &name) };
    let page = if page == "/configuration" { page } else { "" };
    let (frame, head) = Head::read(&front, viewer, &Address::of(&name), page).await?;
    let frame = Frame { error: Some(refusal.message().to_owned()), ..frame };
    refused(
        &refusal,
        if page.is_empty() { overview_of(&front, frame, head).await? } else { configuration::view(frame, head, None) },
    )
}

async fn perform(front: &Front, head: &Head, Pressed { action, seen }: &Pressed) -> Result<(), Status> {
    let (name, request_id) = (head.job.name.clone(), new_request_id());
    if matches!(action, Action::Update | Action::Rollback | Action::Restart) {
        check_unchanged(head, seen.as_deref())?;
    }
    let settings = head.draft.settings.clone();
    match action {
        Action::Savepoint | Action::Stop => {
            let request = SavepointRequest { name, request_id, stop: *action == Action::Stop, ..Default::default() };
            ask!(front, savepoint, request).map(drop)
        }
        Action::Cancel => ask!(front, cancel, head.name()).map(drop),
        Action::Restart => {
            ask!(front, start, StartRequest { name, request_id, settings, restart: true, ..Default::default() })
                .map(drop)
        }
        Action::Update => {
            ask!(front, update, UpdateRequest { name, request_id, settings, ..Default::default() }).map(drop)
        }
        Action::Rollback => {
            ask!(front, update, UpdateRequest { name, request_id, rollback: true, ..Default::default() }).map(drop)
        }
        Action::Discard => ask!(front, save_draft, SaveDraftRequest { name, draft: None }).map(drop),
        Action::Save | Action::Start | Action::Upgrade => Err(Status::invalid_argument("that has a page of its own")),
    }
}
