//! The way from a JobManager's HTTP port to whichever JobManager leads.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thalweg_common::settings::keys;
use thalweg_common::{Result, Settings};
use thalweg_proto::{Dialer, LeaderClient, LeaderSearch, Stub};
use tonic::{Response, Status};

/// Long enough for an election.
const PATIENCE: Duration = Duration::from_secs(5);

/// What Flink's REST paths and the console work with.
#[derive(Clone)]
pub struct Front {
    cluster: Arc<Mutex<LeaderClient>>,
    /// The names under which this machine is known.
    pub(crate) hosts: Vec<String>,
}

impl Front {
    /// For the JobManager that serves gRPC at `address` and HTTP at `http`.
    pub fn new(address: &str, http: &str, dialer: Dialer, settings: &Settings) -> Result<Self> {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let own = match address.rsplit_once(':') {
            // No certificate is for these.
            Some(("0.0.0.0" | "[::]", port)) if dialer.uses_tls() => format!("{machine}:{port}"),
            _ => address.to_owned(),
        };
        let listened = [address, http].into_iter().filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned()));
        let hosts = listened.chain([machine]).chain(settings.get(&keys::ALLOWED_HOSTS)).collect();
        let cluster = LeaderClient::new(LeaderSearch::new(vec![own])?.with_dialer(dialer), PATIENCE, PATIENCE);
        Ok(Self { cluster: Arc::new(Mutex::new(cluster)), hosts })
    }

    pub(crate) async fn call<R: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        request: R,
        method: impl Fn(Stub, R) -> F,
    ) -> Result<T, Status> {
        let mut cluster = self.cluster.lock().clone();
        let outcome = cluster.call(request, method).await;
        // It has found the leader, and the next call need not.
        *self.cluster.lock() = cluster;
        outcome
    }
}

/// Calls the method of this name at the leader.
macro_rules! ask {
    ($front:expr, $method:ident, $request:expr) => {
        $front.call($request, |mut stub, request| async move { stub.$method(request).await }).await
    };
}
pub(crate) use ask;

/// The HTTP status that means what a gRPC status does.
pub(crate) fn http_code(status: &Status) -> axum::http::StatusCode {
    use axum::http::StatusCode;
    use tonic::Code;
    match status.code() {
        Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::FailedPrecondition | Code::AlreadyExists | Code::ResourceExhausted => StatusCode::CONFLICT,
        Code::Unavailable | Code::Aborted => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
