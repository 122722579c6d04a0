//! Calls to the cluster, with its answers as the errors of a command.

use std::time::Duration;

use thalweg_common::{Error, Result};
use thalweg_proto::{Deployment, DeploymentName, Dialer, LeaderClient, LeaderSearch};
pub use thalweg_proto::{Stub, is_connection_trouble};
use tonic::{Code, Response, Status};

use crate::yarn;

/// Once the cluster has answered, a command waits out a JobManager's restart.
const LATER_CONTACT: Duration = Duration::from_secs(30);
const YARN_CONTACT: Duration = Duration::from_secs(5);
/// YARN may take this many of those to notice that a JobManager has gone.
const YARN_TRIES: u32 = 12;
const EMBEDDED_CONTACT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    pub cluster: LeaderClient,
    /// The YARN application that the cluster is.
    pub application: Option<String>,
}

impl Client {
    /// It looks for a leader for as long as `patience`.
    pub fn new(addresses: Vec<String>, dialer: Dialer, patience: Duration) -> Result<Self> {
        let search = LeaderSearch::new(addresses)?.with_dialer(dialer);
        Ok(Self { cluster: LeaderClient::new(search, patience, LATER_CONTACT), application: None })
    }

    /// For a JobManager that YARN may start again elsewhere.
    pub fn of_application(id: &str, address: String, dialer: Dialer) -> Result<Self> {
        let search = LeaderSearch::new(vec![address])?.with_dialer(dialer);
        Ok(Self { cluster: LeaderClient::new(search, YARN_CONTACT, YARN_CONTACT), application: Some(id.to_owned()) })
    }

    /// For a JobManager in this process, which can only be late because the machine is busy.
    pub fn of_embedded(jobmanager: &thalweg_jobmanager::JobManager) -> Result<Self> {
        Self::new(vec![jobmanager.address().to_owned()], jobmanager.dialer().clone(), EMBEDDED_CONTACT)
    }

    /// See [`LeaderClient::call`]. The error is retryable if no leader was found.
    pub async fn call<R: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &mut self,
        request: R,
        method: impl Fn(Stub, R) -> F,
    ) -> Result<T> {
        let mut outcome = self.cluster.call(request.clone(), &method).await;
        for _ in 0..YARN_TRIES {
            let is_lost = outcome.as_ref().is_err_and(|status| status.code() == Code::Unavailable);
            let Some(id) = self.application.as_ref().filter(|_| is_lost) else { break };
            *self = Self::of_application(id, yarn::address_of(id).await?, self.cluster.dialer().clone())?;
            outcome = self.cluster.call(request.clone(), &method).await;
        }
        outcome.map_err(|status| match status.code() {
            Code::Unavailable => Error::retryable(status.message()),
            Code::Unauthenticated => {
                Error::user(format!("{}; see --token-file, THALWEG_TOKEN and --tls-cert", status.message()))
            }
            _ => Error::user(status.message()),
        })
    }

    pub async fn status(&mut self, name: &str) -> Result<Deployment> {
        let request = DeploymentName { name: name.to_owned() };
        self.call(request, |mut stub, request| async move { stub.get_status(request).await }).await
    }

    pub async fn cancel(&mut self, name: &str) -> Result<Deployment> {
        let request = DeploymentName { name: name.to_owned() };
        self.call(request, |mut stub, request| async move { stub.cancel(request).await }).await
    }
}

/// Makes a request safe to repeat.
pub fn new_request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
