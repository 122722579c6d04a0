//! A daemon's gRPC port: its services behind the guard, and the standard ones.

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use thalweg_common::{Error, Result};
use tokio::net::TcpListener;
use tonic::Status;
use tonic::service::Routes;
use tonic_health::server::HealthReporter;
use tonic_reflection::server::Builder;

use crate::guard::role_for;
use crate::{Guard, Peer, Role, Security, server, version};

const PUBLIC_API: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.bin"));

/// Adds `grpc.health.v1.Health`, and gives the way to set its answers.
pub fn health_service(routes: Routes) -> (Routes, HealthReporter) {
    let (reporter, service) = tonic_health::server::health_reporter();
    (routes.add_service(service), reporter)
}

/// Adds both versions of reflection, which tell of the public API and of health.
pub fn reflection_services(routes: Routes) -> Result<Routes> {
    let described = || {
        let builder = Builder::configure().register_encoded_file_descriptor_set(PUBLIC_API);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = routes.add_service(described().build_v1().map_err(Error::internal)?);
    Ok(routes.add_service(described().build_v1alpha().map_err(Error::internal)?))
}

/// Returns only if it cannot go on.
pub async fn serve(listener: TcpListener, security: Security, routes: Routes) -> Error {
    let guarded = routes.into_axum_router().layer(middleware::from_fn_with_state(security.guard.clone(), guard));
    let outcome = server().add_routes(guarded.into()).serve_with_incoming(security.accept(listener, "h2")).await;
    Error::retryable(format!("the gRPC server has stopped: {:?}", outcome.err()))
}

async fn guard(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    match admit(&guard, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_http(),
    }
}

fn admit(guard: &Guard, request: &Request) -> Result<(), Status> {
    let Some(needed) = role_for(request.uri().path()) else { return Ok(()) };
    let peer = request.extensions().get::<Peer>().copied().unwrap_or_default();
    guard.admit(peer, Guard::bearer(request.headers()), needed)?;
    if needed == Role::Daemon {
        let announced = request.headers().get(version::PROTOCOL_METADATA).map(|it| it.to_str().unwrap_or_default());
        version::check(announced).map_err(Status::failed_precondition)?;
    }
    Ok(())
}
