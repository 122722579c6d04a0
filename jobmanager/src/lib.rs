//! The JobManager: it schedules jobs, coordinates their checkpoints and changes them as they run.
//!
//! Decisions are made in two pure layers. [`core`] is the state that Raft replicates, and [`leader`]
//! is what the leader knows besides and what it concludes from that. [`driver`] does their I/O, and
//! [`api`] serves clients and TaskManagers.

mod api;
mod core;
mod demand;
mod driver;
mod leader;
mod raft;
#[cfg(test)]
mod sim;

use std::path::PathBuf;
use std::sync::Arc;

use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use thalweg_proto::cluster_server::ClusterServer;
use thalweg_proto::control_server::ControlServer;
use thalweg_proto::raft_server::RaftServer;
use thalweg_proto::{Dialer, MAX_MESSAGE_BYTES, Security};
pub use thalweg_storage::ordered::OpenStore;
use thalweg_storage::ordered::Store;
use thalweg_web::{Front, Vitals};
use tokio::task::JoinSet;
use tonic::service::Routes;

pub use crate::api::compatibility;
use crate::api::{ClusterService, ControlService, JobManagerVitals};
pub use crate::demand::Demand;
use crate::driver::{Leadership, Policy};
use crate::raft::{Member, RaftService};

/// How to run a JobManager.
#[derive(Clone, Debug)]
pub struct Config {
    /// Holds the Raft log, and the checkpoints of jobs that name no other place.
    pub data_dir: PathBuf,
    /// What keeps the Raft log on disk. A temporary cluster has no use for that.
    pub durable: Option<OpenStore>,
    /// Where it serves gRPC. Port 0 takes a free one.
    pub listen: String,
    /// Where it serves HTTP.
    pub http: Option<String>,
    /// Every founding JobManager's `listen` address, its own included. Empty for a single one.
    pub peers: Vec<String>,
    /// With an empty data directory it waits to be added to a cluster, and never founds one.
    pub join: bool,
    /// Its own settings, and the defaults for jobs.
    pub settings: Settings,
}

/// A running JobManager.
pub struct JobManager {
    address: String,
    http_address: Option<String>,
    dialer: Dialer,
    leadership: Arc<Leadership>,
    services: JoinSet<Error>,
}

impl JobManager {
    /// Opens the data directory and starts serving. It does not wait for a leader to be elected.
    pub async fn start(config: Config) -> Result<Self> {
        Self::start_on(config, None).await
    }

    /// The same for a cluster whose TaskManagers come and go by its [`Demand`], with `store` for its Raft log.
    pub async fn start_elastic(config: Config, store: Arc<dyn Store>) -> Result<Self> {
        Self::start_on(config, Some(store)).await
    }

    async fn start_on(config: Config, elastic: Option<Arc<dyn Store>>) -> Result<Self> {
        let (job_defaults, security) = (job_defaults(&config)?, Security::from_settings(&config.settings)?);
        let dialer = security.dialer.clone();
        let policy = Policy::new(&config.settings, &job_defaults, dialer.clone(), elastic.is_some())?;
        let store = match elastic {
            Some(store) => raft::check_format(store)?,
            None => raft::open_store(config.durable.zip(Some(&*config.data_dir.join("raft"))))?,
        };
        let (listener, address) = thalweg_proto::listen(&config.listen).await?;
        let member = Arc::new(Member::start(store, &address, &config.peers, config.join, dialer.clone()).await?);
        let leadership = Arc::new(Leadership::new(member.clone(), policy));

        let mut services = JoinSet::new();
        let mut http_address = None;
        if let Some(http) = &config.http {
            let (listener, bound) = thalweg_proto::listen(http).await?;
            let front = Front::new(&address, &bound, dialer.clone(), &config.settings)?;
            let vitals = Arc::new(JobManagerVitals(leadership.clone()));
            services.spawn(thalweg_web::serve(listener, security.clone(), vitals, Some(front)));
            http_address = Some(bound);
        }
        let control = ControlServer::new(ControlService::new(leadership.clone()));
        let routes = Routes::new(ClusterServer::new(ClusterService::new(leadership.clone(), job_defaults)))
            .add_service(control.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(
                RaftServer::new(RaftService::new(member.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES),
            );
        let (routes, health) = thalweg_proto::health_service(thalweg_proto::reflection_services(routes)?);
        services.spawn(thalweg_proto::serve(listener, security, routes));
        services.spawn(api::report_health(leadership.clone(), health));
        let leading = leadership.clone();
        services.spawn(async move { leading.run().await });
        let raft = member.clone();
        services.spawn(async move { raft.run().await });
        tracing::info!(address, http = http_address, "JobManager started");
        Ok(Self { address, http_address, dialer, leadership, services })
    }

    /// Where it serves gRPC.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Where it serves HTTP.
    pub fn http_address(&self) -> Option<&str> {
        self.http_address.as_deref()
    }

    /// The same as a URL.
    pub fn http_url(&self) -> Option<String> {
        Some(format!("http{}://{}", if self.dialer.uses_tls() { "s" } else { "" }, self.http_address()?))
    }

    /// How it connects to daemons, itself included.
    pub fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    /// What health checks and a service manager ask.
    pub fn vitals(&self) -> Arc<dyn Vitals> {
        Arc::new(JobManagerVitals(self.leadership.clone()))
    }

    /// Resolves only if the JobManager cannot go on, as when its log cannot be written.
    pub async fn failure(&mut self) -> Error {
        match self.services.join_next().await {
            Some(outcome) => outcome.unwrap_or_else(Error::internal),
            None => Error::fenced("the JobManager has stopped"),
        }
    }

    /// Hands any leadership over, and stops. Jobs run on, and are adopted by the next leader.
    pub async fn shut_down(mut self) {
        self.leadership.member.hand_over().await;
        self.services.shutdown().await;
        self.leadership.member.shut_down().await;
    }
}

fn job_defaults(config: &Config) -> Result<Settings> {
    let mut defaults = config.settings.for_jobs();
    match defaults.get(&keys::CHECKPOINT_DIR) {
        Some(url) => drop(thalweg_storage::Storage::open(&url)?),
        None => {
            let folder = std::fs::create_dir_all(&config.data_dir).and_then(|()| config.data_dir.canonicalize());
            let folder = folder.map_err(|error| {
                Error::io(format_args!("use the data directory {}", config.data_dir.display()), &error)
            })?;
            defaults.set(keys::CHECKPOINT_DIR.name, &folder.join("checkpoints").to_string_lossy())?;
        }
    }
    Ok(defaults)
}
