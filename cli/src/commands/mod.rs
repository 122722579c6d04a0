//! The `thalweg` command line. Each command has a file.

mod backup;
mod changelog;
mod check;
mod cluster;
mod explain;
mod local;
mod program;
mod rows;
mod run;
mod snapshots;
mod start;
mod status;
mod submit;
mod update;
mod upgrade;

use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use thalweg_common::Result;
use thalweg_common::units::parse_duration;
use thalweg_jobmanager::OpenStore;
use thalweg_proto::DrainRequest;

pub use self::changelog::read as read_rows;
pub use self::cluster::describe;
pub use self::program::program_main;
pub use self::rows::print as print_rows;
pub use self::run::{report, watch_rows};
pub use self::submit::{Patience, follow};
use crate::client::Client;
use crate::output::Format;
use crate::process::{self, DAEMON_LOGS};
use crate::script::ScriptFlags;
use crate::setting_flags::{address, place};
use crate::shell;

/// Runs Flink SQL, exactly once, and changes running jobs in milliseconds
#[derive(Parser)]
#[command(name = "thalweg", version)]
struct Flags {
    #[command(flatten)]
    client: ClientFlags,

    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct ClientFlags {
    /// The cluster's JobManagers
    #[arg(long, global = true, env = "THALWEG_JOBMANAGER", value_name = "A[,B,C]", value_delimiter = ',', value_parser = address)]
    jobmanager: Vec<String>,

    /// How long to look for a leader before giving up
    #[arg(long, global = true, env = "THALWEG_CONNECT_TIMEOUT", value_name = "DURATION", value_parser = parse_duration, default_value = "3s")]
    connect_timeout: Duration,

    /// How results are printed
    #[arg(long, short, global = true, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

const NAME_A_CLUSTER: &str =
    "name a cluster with --jobmanager HOST:PORT or THALWEG_JOBMANAGER; `thalweg local` starts one";

impl ClientFlags {
    fn connect(&self) -> Result<Client> {
        Client::new(self.jobmanager.clone(), self.connect_timeout)
    }

    fn connect_if_named(&self) -> Result<Option<Client>> {
        (!self.jobmanager.is_empty()).then(|| self.connect()).transpose()
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run a script and wait for its end; on an embedded cluster if none is named
    Run(run::RunFlags),
    /// Enter statements in a shell; on an embedded cluster if none is named
    Sql(shell::ShellFlags),
    /// Keep an embedded cluster running
    Local(local::LocalFlags),
    /// Show a script's plan and the state that it keeps; needs no cluster
    Explain(ScriptFlags),
    /// Create a deployment, and return once it runs
    Submit(submit::SubmitFlags),
    /// Show all deployments
    List,
    /// Show one deployment
    Status {
        /// The deployment
        name: String,
    },
    /// Show the JobManagers and TaskManagers; change the JobManagers; back up or restore what they know
    Cluster {
        #[command(subcommand)]
        action: Option<cluster::Action>,
    },
    /// Change a running job's parallelism or checkpoint settings in place, and save other settings for a restart
    Update(update::UpdateFlags),
    /// Tell whether saved state can serve other SQL; exits with 0 only if it is fully compatible
    Check(check::CheckFlags),
    /// Check other SQL, and then replace a running job's with it
    Upgrade(upgrade::UpgradeFlags),
    /// Return a running job to its settings or its SQL before the last update or upgrade
    Rollback(update::RollbackFlags),
    /// Show a deployment's changes of settings, with the pause of each
    History {
        /// The deployment
        name: String,
    },
    /// Save a running job's state to a folder that is self-contained and never cleaned up
    Savepoint(snapshots::SavepointFlags),
    /// Take a savepoint, and end the job there
    Stop(snapshots::SavepointFlags),
    /// Start a deployment that has ended, at any parallelism or with other SQL
    Start(start::StartFlags),
    /// Stop a job at a new checkpoint and start it again, with the settings that waited for that
    Restart(start::RestartFlags),
    /// Show a deployment's savepoints and retained checkpoints
    Snapshots {
        /// The deployment
        name: String,
    },
    /// Show what a savepoint or checkpoint holds; needs no cluster
    Inspect {
        /// Its path or URL
        #[arg(value_parser = place)]
        snapshot: String,
    },
    /// Move all work off a TaskManager, with no recovery, and give it no more
    Drain {
        /// Its id or address
        taskmanager: String,
        /// Let it take work again
        #[arg(long)]
        undo: bool,
    },
    /// End a deployment; output that no checkpoint covers is discarded
    Cancel {
        /// The deployment
        name: String,
    },
}

/// Runs the `thalweg` command.
pub fn client_main(store: OpenStore) -> ExitCode {
    let Flags { client, command } = Flags::parse();
    let stands_alone = matches!(
        command,
        Command::Run(_)
            | Command::Sql(_)
            | Command::Local(_)
            | Command::Explain(_)
            | Command::Inspect { .. }
            | Command::Check(check::CheckFlags { old: Some(_), .. })
    );
    if client.jobmanager.is_empty() && !stands_alone {
        Flags::command().error(ErrorKind::MissingRequiredArgument, NAME_A_CLUSTER).exit();
    }
    let logs = if matches!(command, Command::Local(_)) { DAEMON_LOGS } else { "off" };
    process::run(logs, dispatch(command, client, store))
}

async fn dispatch(command: Command, cluster: ClientFlags, store: OpenStore) -> Result<()> {
    let (client, format) = (|| cluster.connect(), cluster.output);
    match command {
        Command::Run(flags) => run::run(flags, cluster.connect_if_named()?, format).await,
        Command::Sql(flags) => shell::shell(flags, cluster.connect_if_named()?, format).await,
        Command::Local(flags) => local::local(flags, store, format).await,
        Command::Explain(flags) => explain::explain(&flags, cluster.connect_if_named()?, format).await,
        Command::Submit(flags) => submit::submit(flags, client()?, format).await,
        Command::List => status::list(client()?, format).await,
        Command::Status { name } => status::print(&client()?.status(&name).await?, format),
        Command::Cluster { action } => cluster::cluster(action, client()?, format).await,
        Command::Update(flags) => update::update(flags, client()?, format).await,
        Command::Check(flags) => check::check(flags, client, format).await,
        Command::Upgrade(flags) => upgrade::upgrade(flags, client()?, format).await,
        Command::Rollback(flags) => update::rollback(flags, client()?, format).await,
        Command::History { name } => update::history(name, client()?, format).await,
        Command::Savepoint(flags) => snapshots::savepoint(flags, false, client()?, format).await,
        Command::Stop(flags) => snapshots::savepoint(flags, true, client()?, format).await,
        Command::Start(flags) => start::start(flags, client()?, format).await,
        Command::Restart(flags) => start::restart(flags, client()?, format).await,
        Command::Snapshots { name } => snapshots::list(name, client()?, format).await,
        Command::Inspect { snapshot } => snapshots::inspect(&snapshot, format).await,
        Command::Drain { taskmanager, undo } => {
            cluster::drain(DrainRequest { taskmanager, undo }, client()?, format).await
        }
        Command::Cancel { name } => status::print_state(&client()?.cancel(&name).await?, format),
    }
}
