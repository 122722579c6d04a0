//! The TaskManager: it offers slots, and runs the tasks that the leading JobManager puts in them.
//!
//! It decides nothing. [`session`] passes the leader's orders to [`jobs`] and reports back; each
//! [`task`] runs a chain of operators on a thread of its own; [`exchange`] connects the tasks.

mod attempt;
mod collect;
mod data_dir;
mod exchange;
mod huge_pages;
mod job_log;
mod jobs;
mod memory;
mod session;
mod task;
mod vitals;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thalweg_common::resources::CORE;
use thalweg_common::settings::keys;
use thalweg_common::{Clock, ENGINE_VERSION, Error, Result, Settings, TaskManagerId};
use thalweg_connectors::Confinement;
use thalweg_proto::exchange_server::ExchangeServer;
use thalweg_proto::{Acknowledge, Dialer, LeaderSearch, MAX_MESSAGE_BYTES, Register, Security};
use thalweg_state::{RuntimeConfig, StateRuntime};
use thalweg_web::Vitals;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tonic::service::Routes;

use crate::data_dir::DataDir;
pub use crate::data_dir::ID_FILE;
use crate::exchange::ExchangeService;
pub use crate::exchange::{decode_rows, encode_rows};
pub use crate::huge_pages::postpone_huge_pages;
use crate::job_log::JobLog;
pub use crate::job_log::TaskLogs;
use crate::jobs::Jobs;
use crate::session::{Departure, Presence, Session};
use crate::vitals::TaskManagerVitals;

/// How to run a TaskManager.
#[derive(Clone, Debug)]
pub struct Config {
    /// Holds its id and its local copies of state.
    pub data_dir: PathBuf,
    /// The JobManagers' addresses.
    pub jobmanagers: Vec<String>,
    /// How many slots it offers.
    pub slots: u32,
    /// Where it serves other TaskManagers. Port 0 takes a free one.
    pub listen: String,
    /// Where it serves health checks and metrics.
    pub http: Option<String>,
    /// Its settings.
    pub settings: Settings,
}

/// What all tasks of one TaskManager share.
struct Worker {
    id: TaskManagerId,
    clock: Clock,
    io: Handle,
    state: StateRuntime,
    /// Asks for a report to be sent before the next heartbeat.
    changed: Notify,
    /// Ticks when tasks are added, for peers whose orders came sooner than ours.
    tasks_added: watch::Sender<()>,
    acknowledgements: mpsc::UnboundedSender<Acknowledge>,
    /// Has a receiver for as long as tasks that were ended still settle their output.
    winding_up: watch::Sender<()>,
    /// What the connectors of one slot may hold in buffers.
    slot_buffer_bytes: u64,
    dialer: Dialer,
    confinement: Confinement,
    log: JobLog,
    presence: Mutex<Presence>,
}

/// A running TaskManager.
pub struct TaskManager {
    jobs: Arc<Jobs>,
    vitals: Arc<dyn Vitals>,
    services: JoinSet<Error>,
    departure: Arc<Departure>,
    drain_timeout: Duration,
    _data_dir: DataDir,
}

impl TaskManager {
    /// Starts serving, and keeps trying to reach the leader in the background.
    pub async fn start(config: Config) -> Result<Self> {
        let security = Security::from_settings(&config.settings)?;
        let search = LeaderSearch::new(config.jobmanagers)?.with_dialer(security.dialer.clone());
        let data_dir = DataDir::open(&config.data_dir)?;
        let (listener, bound) = thalweg_proto::listen(&config.listen).await?;
        let address = advertised(&bound, config.settings.get(&keys::TASKMANAGER_HOST))?;

        let (acknowledgements, acknowledged) = mpsc::unbounded_channel();
        let state = StateRuntime::new(RuntimeConfig {
            local_dir: config.data_dir.join("state"),
            memory_bytes: memory::state_budget_bytes(&config.settings)?,
            io: Handle::current(),
        })?;
        let worker = Arc::new(Worker {
            id: data_dir.id().clone(),
            clock: Clock::system(),
            io: Handle::current(),
            state,
            changed: Notify::new(),
            tasks_added: watch::Sender::new(()),
            acknowledgements,
            winding_up: watch::Sender::new(()),
            slot_buffer_bytes: memory::buffer_budget_bytes(&config.settings)? / u64::from(config.slots.max(1)),
            dialer: security.dialer.clone(),
            confinement: Confinement::from_settings(&config.settings)?,
            log: JobLog::default(),
            presence: Mutex::default(),
        });
        tracing::info!(id = %worker.id, address, slots = config.slots, "TaskManager started");

        let jobs = Arc::new(Jobs::new(worker.clone()));
        let exchange = ExchangeServer::new(ExchangeService::new(jobs.clone()));
        let routes = Routes::new(exchange.max_decoding_message_size(MAX_MESSAGE_BYTES));
        let vitals = Arc::new(TaskManagerVitals { worker: worker.clone(), jobs: jobs.clone(), slots: config.slots });
        let mut services = JoinSet::new();
        services.spawn(thalweg_proto::serve(listener, security.clone(), thalweg_proto::health_service(routes).0));
        if let Some(http) = &config.http {
            let (listener, _) = thalweg_proto::listen(http).await?;
            services.spawn(thalweg_web::serve(listener, security, vitals.clone(), None));
        }
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let offer = Register {
            id: worker.id.to_string(),
            address,
            slots: config.slots,
            cpu_micros: config.settings.get(&keys::TASKMANAGER_CPU).unwrap_or(cores * CORE),
            memory_bytes: memory::process_bytes(&config.settings)?,
            report: None,
            version: ENGINE_VERSION.to_owned(),
            offers: offered_code(),
            functions_json: thalweg_expr::custom::offered().iter().map(attempt::to_json).collect::<Result<_>>()?,
        };
        let departure = Arc::new(Departure::default());
        services.spawn(Session::new(worker, jobs.clone(), offer, acknowledged, departure.clone()).run(search));
        let drain_timeout = config.settings.get(&keys::DRAIN_TIMEOUT);
        Ok(Self { jobs, vitals, services, departure, drain_timeout, _data_dir: data_dir })
    }

    /// What health checks and a service manager ask.
    pub fn vitals(&self) -> Arc<dyn Vitals> {
        self.vitals.clone()
    }

    /// Resolves only if the TaskManager cannot go on.
    pub async fn failure(&mut self) -> Error {
        match self.services.join_next().await {
            Some(outcome) => outcome.unwrap_or_else(Error::internal),
            None => Error::fenced("the TaskManager has stopped"),
        }
    }

    /// Asks the leader to move the work here elsewhere. Returns once it has, or cannot.
    pub async fn drain(&self) {
        self.departure.wanted.cancel();
        if tokio::time::timeout(self.drain_timeout, self.departure.settled.cancelled()).await.is_err() {
            tracing::warn!("the work here was not moved within {}", keys::DRAIN_TIMEOUT.name);
        }
    }

    /// Leaves the cluster and waits for the tasks to end. Any jobs left here recover elsewhere.
    pub async fn shut_down(mut self) {
        self.services.shutdown().await;
        self.jobs.shut_down().await;
    }
}

/// The names of all users' code in this process.
fn offered_code() -> Vec<String> {
    use thalweg_connectors::custom::{SINKS, SOURCES};
    let functions = thalweg_expr::custom::offered().into_iter().map(|function| function.code());
    let operators = thalweg_operators::custom::OPERATORS.all().into_keys();
    operators.chain(SOURCES.all().into_keys()).chain(SINKS.all().into_keys()).chain(functions).collect()
}

/// The address that other daemons are told.
fn advertised(bound: &str, host: Option<String>) -> Result<String> {
    match (bound.rsplit_once(':'), host) {
        (Some((_, port)), Some(host)) => thalweg_proto::check_address(&format!("{host}:{port}")),
        (Some(("0.0.0.0" | "[::]", _)), None) => Err(Error::user(format!(
            "other daemons cannot connect to {bound}; listen on this machine's address, or set taskmanager.host"
        ))),
        _ => Ok(bound.to_owned()),
    }
}
