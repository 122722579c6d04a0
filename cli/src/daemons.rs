//! `thalweg-jobmanager` and `thalweg-taskmanager`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use thalweg_common::settings::keys;
use thalweg_jobmanager::{JobManager, OpenStore};
use thalweg_taskmanager::TaskManager;

use crate::process::{self, DAEMON_LOGS, StopSignals};
use crate::setting_flags::{SettingFlags, address, count};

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

    /// Where to answer GET /health
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<String>,

    /// The --listen addresses of the JobManagers that found the cluster, this one's included
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = address)]
    peers: Vec<String>,

    /// With an empty data directory, wait for `thalweg cluster add` and never found a cluster
    #[arg(long)]
    join: bool,

    #[command(flatten)]
    settings: SettingFlags,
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

    #[command(flatten)]
    settings: SettingFlags,
}

/// Runs the JobManager daemon until it is told to stop.
pub fn jobmanager_main(store: OpenStore) -> ExitCode {
    let JobManagerFlags { data_dir, listen, http, peers, join, settings } = JobManagerFlags::parse();
    process::run(DAEMON_LOGS, async {
        let (mut signals, settings) = (StopSignals::catch()?, settings.read()?.merged());
        let config = thalweg_jobmanager::Config { data_dir, durable: Some(store), listen, http, peers, join, settings };
        let mut jobmanager = JobManager::start(config).await?;
        tokio::select! {
            error = jobmanager.failure() => return Err(error),
            () = signals.received() => jobmanager.shut_down().await,
        }
        Ok(())
    })
}

/// Runs the TaskManager daemon until it is told to stop.
pub fn taskmanager_main() -> ExitCode {
    serve_as_taskmanager(TaskManagerFlags::parse())
}

pub(crate) fn serve_as_taskmanager(flags: TaskManagerFlags) -> ExitCode {
    let TaskManagerFlags { data_dir, jobmanager, slots, listen, settings } = flags;
    process::run(DAEMON_LOGS, async {
        let (mut signals, settings) = (StopSignals::catch()?, settings.read()?.merged());
        let slots = slots.unwrap_or(settings.get(&keys::TASK_SLOTS));
        let config = thalweg_taskmanager::Config { data_dir, jobmanagers: jobmanager, slots, listen, settings };
        let taskmanager = TaskManager::start(config).await?;
        signals.received().await;
        // A second signal does not wait.
        tokio::select! {
            () = taskmanager.drain() => {}
            () = signals.received() => {}
        }
        taskmanager.shut_down().await;
        Ok(())
    })
}
