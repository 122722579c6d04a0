//! The paths of Flink's REST API that automation calls most, with Flink's fields and status codes.

mod jobs;
mod resources;
mod savepoints;

use axum::body::Bytes;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use thalweg_proto::{Deployment, ListRequest, Operator};
use tonic::Status;

use crate::Front;
use crate::front::{ask, http_code};

type Answer = Result<Json<Value>, Failure>;

pub fn routes() -> Router<Front> {
    let routes = Router::new()
        .route("/overview", get(jobs::cluster_overview))
        .route("/taskmanagers", get(jobs::taskmanagers))
        .route("/jobs", get(jobs::list))
        .route("/jobs/overview", get(jobs::overview))
        .route("/jobs/{job}", get(jobs::details).patch(jobs::cancel))
        .route("/jobs/{job}/status", get(jobs::status))
        .route("/jobs/{job}/exceptions", get(jobs::exceptions))
        .route("/jobs/{job}/checkpoints", get(savepoints::checkpoints))
        .route("/jobs/{job}/checkpoints/config", get(savepoints::checkpoint_config))
        .route("/jobs/{job}/savepoints", post(savepoints::trigger))
        .route("/jobs/{job}/savepoints/{trigger}", get(savepoints::progress))
        .route("/jobs/{job}/stop", post(savepoints::stop))
        .route("/jobs/{job}/resource-requirements", get(resources::read).put(resources::change));
    routes.clone().nest("/v1", routes)
}

pub struct Failure(pub Status);

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (http_code(&self.0), Json(json!({ "errors": [self.0.message()] }))).into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn invalid(why: impl Into<String>) -> Failure {
    Failure(Status::invalid_argument(why))
}

/// As in Flink, the content type does not matter, and an empty body is an empty object.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Failure> {
    let json = Some(body.trim_ascii()).filter(|json| !json.is_empty()).unwrap_or(b"{}");
    serde_json::from_slice(json).map_err(|error| invalid(format!("the request's body: {error}")))
}

async fn all_jobs(front: &Front) -> Result<Vec<Deployment>, Failure> {
    Ok(ask!(front, list, ListRequest {})?.deployments)
}

async fn job_with_id(front: &Front, id: &str) -> Result<Deployment, Failure> {
    let job = all_jobs(front).await?.into_iter().find(|job| job.job_id.eq_ignore_ascii_case(id));
    job.ok_or_else(|| Failure(Status::not_found(format!("Job {id} not found"))))
}

/// Flink's vertices are chains. This gives the first operator of each, with the vertex's id.
fn vertices(job: &Deployment) -> impl Iterator<Item = (String, &Operator)> {
    job.operators
        .iter()
        .filter(|operator| operator.id == operator.chain)
        .map(|head| (format!("{:032x}", head.id), head))
}

fn max_parallelism(job: &Deployment) -> u32 {
    let mut settings = thalweg_common::Settings::default();
    // They were checked when they were set.
    drop(settings.set_all(&job.settings, &mut Vec::new()));
    settings.get(&thalweg_common::settings::keys::KEY_GROUPS)
}
