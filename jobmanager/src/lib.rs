//! The JobManager: it schedules jobs, coordinates their checkpoints and changes them as they run.
//!
//! Decisions are made in two pure layers. [`core`] is the state that Raft replicates, and [`leader`]
//! is what the leader knows besides and what it concludes from that. [`driver`] does their I/O, and
//! [`api`] serves clients and TaskManagers.

mod api;
mod core;
mod driver;
mod leader;
mod raft;
#[cfg(test)]
mod sim;

use std::path::PathBuf;
use std::sync::Arc;

use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use thalweg_proto::MAX_MESSAGE_BYTES;
use thalweg_proto::cluster_server::ClusterServer;
use thalweg_proto::control_server::ControlServer;
use thalweg_proto::raft_server::RaftServer;
pub use thalweg_storage::ordered::OpenStore;
use tokio::task::JoinSet;
use tonic::transport::server::TcpIncoming;

pub use crate::api::compatibility;
use crate::api::{ClusterService, ControlService};
use crate::driver::Leadership;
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
    /// Where it answers health checks.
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
    member: Arc<Member>,
    services: JoinSet<Error>,
}

impl JobManager {
    /// Opens the data directory and starts serving. It does not wait for a leader to be elected.
    pub async fn start(config: Config) -> Result<Self> {
        let job_defaults = job_defaults(&config)?;
        let heartbeat = leader::Heartbeat::from_settings(&config.settings)?;
        let store = raft::open_store(config.durable.zip(Some(&*config.data_dir.join("raft"))))?;
        let (listener, address) = thalweg_proto::listen(&config.listen).await?;
        let member = Arc::new(Member::start(store, &address, &config.peers, config.join).await?);
        let leadership = Arc::new(Leadership::new(member.clone(), heartbeat));

        let mut services = JoinSet::new();
        let mut http_address = None;
        if let Some(http) = &config.http {
            let (listener, address) = thalweg_proto::listen(http).await?;
            http_address = Some(address);
            services.spawn(api::serve_http(listener, member.clone()));
        }
        let control = ControlServer::new(ControlService::new(leadership.clone()));
        let server = thalweg_proto::server()
            .add_service(ClusterServer::new(ClusterService::new(leadership.clone(), job_defaults)))
            .add_service(control.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(RaftServer::new(RaftService::new(member.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
        services.spawn(async { Error::retryable(format!("the gRPC server has stopped: {:?}", server.await.err())) });
        services.spawn(async move { leadership.run().await });
        let raft = member.clone();
        services.spawn(async move { raft.run().await });
        tracing::info!(address, http = http_address, "JobManager started");
        Ok(Self { address, http_address, member, services })
    }

    /// Where it serves gRPC.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Where it answers health checks.
    pub fn http_address(&self) -> Option<&str> {
        self.http_address.as_deref()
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
        self.member.hand_over().await;
        self.services.shutdown().await;
        self.member.shut_down().await;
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
