//! A new deployment: the editor, the plan, and a preview of the results.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::{Extension, Form};
use serde::Deserialize;
use thalweg_common::settings::keys;
use thalweg_proto::{DeploymentName, DeploymentState, Plan, ResultRow, ResultsRequest, Stub, SubmitRequest};
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::actions::Action;
use super::configuration::parse_lines;
use super::sql::Editor;
use super::{Frame, Page, Trouble, Viewer, new_request_id, refused, render, show};
use crate::Front;
use crate::front::ask;

pub const PREVIEW_PREFIX: &str = "console-preview-";
const PREVIEW_ROWS: usize = 50;
const PREVIEW_CELL_CHARS: usize = 500;
/// How long the first row is waited for, and then the rest.
const PREVIEW_TIMES: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(2)];
const EXAMPLE: &str = include_str!("../../assets/example.sql");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Typed {
    name: String,
    parallelism: String,
    parameters: String,
    script: String,
    /// `plan`, `preview` or `deploy`.
    action: String,
    /// The browser's, as a client gives its own.
    zone: String,
}

struct Preview {
    columns: Vec<String>,
    /// Each one's kind and cells.
    rows: Vec<(String, Vec<String>)>,
    /// Why there are no more.
    ending: String,
}

#[derive(Template)]
#[template(path = "new.html")]
struct NewPage {
    frame: Frame,
    typed: Typed,
    editor: Editor,
    plan: Option<Plan>,
    preview: Option<Preview>,
}

impl NewPage {
    fn new(viewer: Viewer, typed: Typed) -> Self {
        let editor = Editor { script: show::typed(&typed.script), fault: None };
        Self { frame: Frame::new("New deployment", viewer), typed, editor, plan: None, preview: None }
    }

    fn request(&self, name: &str) -> Result<SubmitRequest, Status> {
        let Typed { parallelism, parameters, zone, .. } = &self.typed;
        let mut overrides = parse_lines(parameters)?;
        overrides
            .extend((!parallelism.trim().is_empty()).then(|| (keys::PARALLELISM.name.to_owned(), parallelism.clone())));
        Ok(SubmitRequest {
            name: name.to_owned(),
            script: self.editor.script.clone(),
            overrides,
            request_id: new_request_id(),
            client_time_zone: Some(zone.clone()).filter(|zone| thalweg_common::Zone::parse(zone).is_ok()),
            ..SubmitRequest::default()
        })
    }
}

pub async fn form(Extension(viewer): Extension<Viewer>) -> Page {
    if !viewer.can_change {
        return Err(Trouble(viewer, Status::permission_denied("the token is read-only")));
    }
    Ok(render(&NewPage::new(viewer, Typed { script: EXAMPLE.to_owned(), ..Typed::default() })))
}

pub async fn send(State(front): State<Front>, Extension(viewer): Extension<Viewer>, Form(typed): Form<Typed>) -> Page {
    let mut page = NewPage::new(viewer, typed);
    match act(&front, &mut page).await {
        Ok(()) if page.typed.action == "deploy" => Action::Start.done("", page.typed.name.trim()),
        Ok(()) => Ok(render(&page)),
        Err(refusal) => {
            page.editor.blame(refusal.message(), &mut page.frame);
            refused(&refusal, render(&page))
        }
    }
}

async fn act(front: &Front, page: &mut NewPage) -> Result<(), Status> {
    let trial = format!("{PREVIEW_PREFIX}{:.8}", new_request_id());
    match page.typed.action.as_str() {
        "deploy" => {
            let request = page.request(page.typed.name.trim())?;
            if !ask!(front, explain, request.clone())?.columns.is_empty() {
                return Err(Status::invalid_argument(
                    "A SELECT has nowhere to write. Preview it, or INSERT INTO a table.",
                ));
            }
            ask!(front, submit, request)?;
        }
        "preview" => {
            let mut request = SubmitRequest { preview: true, ..page.request(&trial)? };
            request.overrides.insert(keys::PARALLELISM.name.to_owned(), "1".to_owned());
            // On a task of its own, so that the job is canceled even if the browser has gone.
            let previewed = tokio::spawn(preview(front.clone(), request)).await;
            page.preview = Some(previewed.map_err(|error| Status::internal(error.to_string()))??);
        }
        _ => page.plan = Some(ask!(front, explain, page.request(&trial)?)?),
    }
    Ok(())
}

async fn preview(front: Front, request: SubmitRequest) -> Result<Preview, Status> {
    let (name, columns) =
        (DeploymentName { name: request.name.clone() }, ask!(front, explain, request.clone())?.columns);
    ask!(front, submit, request)?;
    let (mut rows, mut deadline) = (Vec::new(), Instant::now() + PREVIEW_TIMES[0]);
    let open = |mut stub: Stub, request| async move { stub.results(tokio_stream::once(request)).await };
    let mut batches = front.call(ResultsRequest { name: name.name.clone(), after_slot: None }, open).await;
    while let Ok(stream) = &mut batches
        && rows.len() < PREVIEW_ROWS
        && let Ok(Ok(Some(batch))) = timeout_at(deadline, stream.message()).await
    {
        if rows.is_empty() && !batch.rows.is_empty() {
            deadline = Instant::now() + PREVIEW_TIMES[1];
        }
        rows.extend(batch.rows.into_iter().take(PREVIEW_ROWS - rows.len()).map(cells));
    }
    let status = ask!(front, get_status, name.clone());
    // It may have ended by itself.
    drop(ask!(front, cancel, name));
    let status = status?;
    let ending = match status.state() {
        DeploymentState::Failed => return Err(Status::failed_precondition(status.error.unwrap_or_default())),
        DeploymentState::Pending => {
            return Err(Status::resource_exhausted(format!("A preview needs a slot: {}", status.detail)));
        }
        DeploymentState::Finished if rows.len() < PREVIEW_ROWS => "The input has ended.".to_owned(),
        _ if rows.is_empty() => status.error.unwrap_or_else(|| "No row came within 15 seconds.".to_owned()),
        _ => "These are the first.".to_owned(),
    };
    Ok(Preview { columns, rows, ending })
}

fn cells(ResultRow { op, values }: ResultRow) -> (String, Vec<String>) {
    let cell = |json: String| serde_json::from_str(&json).unwrap_or(json).chars().take(PREVIEW_CELL_CHARS).collect();
    (op, values.into_iter().map(cell).collect())
}
