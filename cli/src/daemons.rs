//! `thalweg-jobmanager` and `thalweg-taskmanager`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser};
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use thalweg_jobmanager::{JobManager, OpenStore};
use thalweg_taskmanager::TaskManager;

use crate::logs::LogFormat;
use crate::process::{self, StopSignals};
use crate::setting_flags::{SettingFlags, address, count};
use crate::systemd;

/// Longer than tasks may take to settle their output.
const WIND_UP: Duration = Duration::from_secs(40);

/// Thalweg's JobManager: schedules jobs, coordinates checkpoints and rescales
#[derive(Parser)]
#[command(name = "thalweg-jobmanager", version)]
struct JobManagerFlags {
    /// Holds the Raft log, and checkpoints unless execution.checkpointing.dir is set
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,

    /// Where to serve clients and TaskManagers
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: String,

    /// Where to serve the console, Flink's REST paths, health checks and metrics
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<String>,

    /// The --listen addresses of the JobManagers that found the cluster, this one's included
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = address)]
    peers: Vec<String>,

    /// With an empty data directory, wait for `thalweg cluster add` and never found a cluster
    #[arg(long)]
    join: bool,

    #[command(flatten)]
    serving: ServingFlags,
}

/// Thalweg's TaskManager: offers slots and runs tasks
#[derive(Parser)]
#[command(name = "thalweg-taskmanager", version)]
pub(crate) struct TaskManagerFlags {
    /// Holds its id and local copies of state
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,

    /// The JobManagers' addresses
    #[arg(long, env = "THALWEG_JOBMANAGER", value_name = "A[,B,C]", value_delimiter = ',', value_parser = address, required = true)]
    jobmanager: Vec<String>,

    /// Slots to offer; one holds a subtask of every operator of a job [default: taskmanager.numberOfTaskSlots]
    #[arg(long, value_name = "N", value_parser = count())]
    slots: Option<u32>,

    /// Where to serve other TaskManagers
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value = "127.0.0.1:0")]
    listen: String,

    /// Where to serve health checks and metrics
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<String>,

    #[command(flatten)]
    serving: ServingFlags,
}

/// The flags of anything that listens.
#[derive(Args)]
pub(crate) struct ServingFlags {
    /// Listen beyond loopback although neither tokens nor TLS are set up
    #[arg(long)]
    insecure: bool,

    /// How logs are written [default: journal under systemd, and otherwise text]
    #[arg(long, env = "THALWEG_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    #[command(flatten)]
    settings: SettingFlags,
}

impl ServingFlags {
    /// The settings, if it is safe to listen on these addresses with them.
    pub fn settings_for(&self, listen: &str, http: Option<&str>) -> Result<Settings> {
        let (layers, warnings) = self.settings.load()?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let settings = layers.merged();
        let [has_tokens, has_tls] =
            [&keys::TOKENS_FILE, &keys::TLS_CERTIFICATE].map(|key| settings.text(key).is_some());
        for address in [listen].into_iter().chain(http) {
            match (has_tokens, self.insecure) {
                _ if has_tls || thalweg_proto::is_loopback(address)? => {}
                (true, _) => tracing::warn!(address, "tokens and rows cross the network without TLS"),
                (false, true) => tracing::warn!(address, "whoever reaches this address can run jobs as this user"),
                (false, false) => {
                    return Err(Error::user(format!(
                        "whoever reaches {address} could run jobs as this user; set security.tokens-file or \
                         security.tls.*, or pass --insecure on a trusted network"
                    )));
                }
            }
        }
        Ok(settings)
    }
}

/// The daemons' command lines, for shell completions.
pub(crate) fn commands() -> [clap::Command; 2] {
    [JobManagerFlags::command(), TaskManagerFlags::command()]
}

/// Runs the JobManager daemon until it is told to stop.
pub fn jobmanager_main(store: OpenStore) -> ExitCode {
    let JobManagerFlags { data_dir, listen, http, peers, join, serving } = JobManagerFlags::parse();
    process::run_daemon(serving.log_format, async {
        let (mut signals, settings) = (StopSignals::catch()?, serving.settings_for(&listen, http.as_deref())?);
        let config = thalweg_jobmanager::Config { data_dir, durable: Some(store), listen, http, peers, join, settings };
        let mut jobmanager = JobManager::start(config).await?;
        let supervised = systemd::supervise(jobmanager.vitals());
        tokio::select! {
            error = jobmanager.failure() => return Err(error),
            never = supervised => match never {},
            () = signals.received() => {}
        }
        systemd::stopping("handing any leadership over", WIND_UP);
        jobmanager.shut_down().await;
        Ok(())
    })
}

/// Runs the TaskManager daemon until it is told to stop.
pub fn taskmanager_main() -> ExitCode {
    serve_as_taskmanager(TaskManagerFlags::parse())
}

pub(crate) fn serve_as_taskmanager(flags: TaskManagerFlags) -> ExitCode {
    let TaskManagerFlags { data_dir, jobmanager, slots, listen, http, serving } = flags;
    process::run_daemon(serving.log_format, async {
        let settings = serving.settings_for(&listen, http.as_deref())?;
        let slots = slots.unwrap_or(settings.get(&keys::TASK_SLOTS));
        run_taskmanager(thalweg_taskmanager::Config {
            data_dir,
            jobmanagers: jobmanager,
            slots,
            listen,
            http,
            settings,
        })
        .await
    })
}

pub(crate) async fn run_taskmanager(config: thalweg_taskmanager::Config) -> Result<()> {
    let (mut signals, drain_timeout) = (StopSignals::catch()?, config.settings.get(&keys::DRAIN_TIMEOUT));
    let mut taskmanager = TaskManager::start(config).await?;
    let supervised = systemd::supervise(taskmanager.vitals());
    tokio::select! {
        error = taskmanager.failure() => return Err(error),
        never = supervised => match never {},
        () = signals.received() => {}
    }
    systemd::stopping("moving its work to other TaskManagers", drain_timeout + WIND_UP);
    // A second signal does not wait.
    tokio::select! {
        () = taskmanager.drain() => {}
        () = signals.received() => {}
    }
    taskmanager.shut_down().await;
    Ok(())
}
