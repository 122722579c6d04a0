//! The console. Each page is rendered here from answers of the public API, and `assets/console.js` keeps it fresh.

mod actions;
mod chart;
mod cluster;
mod configuration;
mod create;
mod deployment;
mod deployments;
mod graph;
mod records;
pub mod session;
mod show;
mod sql;
mod start;

use askama::Template;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use tonic::{Code, Status};

use crate::Front;
use crate::access::Door;
use crate::front::http_code;

/// The largest script, percent-encoded.
const MAX_FORM_BYTES: usize = 4 << 20;

pub fn routes(door: Door) -> Router<Front> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let signing = Router::new().route(session::SIGN_IN, get(session::form).post(session::sign_in));
    Router::new()
        .route("/", get(deployments::page))
        .route("/new", get(create::form).post(create::send))
        .route("/deployment", get(deployment::overview).post(actions::act))
        .route("/deployment/checkpoints", get(records::checkpoints))
        .route("/deployment/events", get(records::events))
        .route("/deployment/configuration", get(configuration::page).post(configuration::save))
        .route("/deployment/update", get(configuration::confirm))
        .route("/deployment/sql", get(sql::page).post(sql::save))
        .route("/deployment/start", get(start::dialog).post(start::send))
        .route("/cluster", get(cluster::page).post(cluster::drain))
        .merge(signing.route("/sign-out", post(session::sign_out)).with_state(door))
        .route("/assets/console.css", asset("text/css; charset=utf-8", include_str!("../../assets/console.css")))
        .route("/assets/console.js", asset("text/javascript; charset=utf-8", include_str!("../../assets/console.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
}

/// Who is looking.
#[derive(Clone, Copy, Default)]
pub struct Viewer {
    pub can_change: bool,
    pub is_signed_in: bool,
}

/// What `base.html` puts around every page.
#[derive(Default)]
struct Frame {
    title: String,
    viewer: Viewer,
    /// Where to fetch the page again, if it has parts that are live.
    refresh: Option<String>,
    notice: Option<String>,
    error: Option<String>,
}

impl Frame {
    fn new(title: impl Into<String>, viewer: Viewer) -> Self {
        Self { title: title.into(), viewer, ..Self::default() }
    }
}

type Page = Result<Response, Trouble>;

fn render(page: &impl Template) -> Response {
    page.render().map(Html).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())).into_response()
}

/// A page that shows why what was sent to it is refused.
fn refused(refusal: &Status, page: Response) -> Page {
    Ok((http_code(refusal), page).into_response())
}

fn new_request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// What is shown in place of a page.
pub struct Trouble(pub Viewer, pub Status);

impl From<Status> for Trouble {
    fn from(status: Status) -> Self {
        Self(Viewer::default(), status)
    }
}

#[derive(Template)]
#[template(path = "trouble.html")]
struct TroublePage {
    frame: Frame,
    message: String,
    may_pass: bool,
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let Self(viewer, status) = self;
        let title = match status.code() {
            Code::NotFound => "Not found",
            Code::Unavailable => "The cluster has no leader",
            Code::PermissionDenied | Code::Unauthenticated => "Not allowed",
            _ => "That did not work",
        };
        let (frame, message) = (Frame::new(title, viewer), status.message().to_owned());
        (http_code(&status), render(&TroublePage { frame, message, may_pass: status.code() == Code::Unavailable }))
            .into_response()
    }
}
