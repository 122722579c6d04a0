//! The HTTP ports. Both daemons serve health and metrics; a JobManager adds Flink's REST paths and the console.
//!
//! Those two are clients of the public gRPC API. So any JobManager serves them, and they can do nothing that it cannot.

mod access;
mod console;
mod front;
mod metrics;
mod rest;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use thalweg_common::{ENGINE_VERSION, Error};
use thalweg_proto::{Peer, Security};
use tokio::net::TcpListener;

use crate::access::Door;
pub use crate::front::Front;
pub use crate::metrics::Metrics;

const LIVENESS_TIMEOUT: Duration = Duration::from_secs(5);

/// How a daemon is doing.
#[tonic::async_trait]
pub trait Vitals: Send + Sync {
    /// Whether its main loops turn. If one hangs, this may too.
    async fn is_alive(&self) -> bool;

    /// A line on what it does, as an error if it can take no work now.
    fn readiness(&self) -> Result<String, String>;

    /// More fields for `/health`.
    fn facts(&self) -> Value;

    /// Adds its figures.
    async fn measure(&self, metrics: &mut Metrics);
}

/// Serves HTTP, and returns only if it cannot go on.
pub async fn serve(listener: TcpListener, security: Security, vitals: Arc<dyn Vitals>, front: Option<Front>) -> Error {
    let door = Door::new(&security, front.as_ref());
    let mut routes = Router::new()
        .route("/health", get(health))
        .route("/healthz", get(health))
        .route("/ready", get(ready))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(vitals);
    if let Some(front) = front {
        routes = routes.merge(rest::routes().merge(console::routes(door.clone())).with_state(front));
    }
    let routes = routes.fallback(access::not_found).layer(middleware::from_fn_with_state(door, access::guard));
    let service = routes.into_make_service_with_connect_info::<Peer>();
    let outcome = axum::serve(security.accept(listener, "http/1.1"), service).await;
    Error::retryable(format!("the HTTP server has stopped: {:?}", outcome.err()))
}

fn code(is_well: bool) -> StatusCode {
    if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn health(State(vitals): State<Arc<dyn Vitals>>) -> impl IntoResponse {
    let is_alive = tokio::time::timeout(LIVENESS_TIMEOUT, vitals.is_alive()).await.unwrap_or(false);
    let mut answer = json!({ "status": if is_alive { "ok" } else { "stopped" }, "version": ENGINE_VERSION });
    vitals.facts().as_object().into_iter().flatten().for_each(|(key, value)| answer[key] = value.clone());
    (code(is_alive), Json(answer))
}

async fn ready(State(vitals): State<Arc<dyn Vitals>>) -> impl IntoResponse {
    let readiness = vitals.readiness();
    let (Ok(detail) | Err(detail)) = &readiness;
    (code(readiness.is_ok()), Json(json!({ "ready": readiness.is_ok(), "detail": detail })))
}

async fn metrics(State(vitals): State<Arc<dyn Vitals>>) -> impl IntoResponse {
    let mut metrics = Metrics::default();
    metrics.gauge("build_info", "1, with its release", &[("version", ENGINE_VERSION)], 1);
    metrics.process();
    vitals.measure(&mut metrics).await;
    let text = metrics.into_text().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}
