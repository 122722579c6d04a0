//! The `thalweg` command line. Each command has a file.

mod backup;
mod changelog;
mod check;
mod cluster;
mod diagnose;
mod draft;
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

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use thalweg_common::Result;
use thalweg_jobmanager::OpenStore;
use thalweg_proto::DrainRequest;

pub use self::changelog::read as read_rows;
pub use self::cluster::describe;
pub use self::program::program_main;
pub use self::rows::print as print_rows;
pub use self::run::{report, watch_rows};
pub use self::submit::{Patience, follow};
use crate::client_flags::{ClientFlags, NAME_A_CLUSTER};
use crate::logs::Logs;
use crate::script::ScriptFlags;
use crate::setting_flags::place;
use crate::{bench, daemons, output, process, shell, yarn};

/// Runs Flink SQL, exactly once, and changes running jobs in milliseconds
#[derive(Parser)]
#[command(name = "thalweg", version)]
struct Flags {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    client: ClientFlags,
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
    /// Explain what holds a deployment's output back
    Why {
        /// The deployment
        name: String,
    },
    /// Show what has happened to a deployment, and what its tasks have logged
    Logs {
        /// The deployment
        name: String,
        /// Go on until it ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Wait for a deployment's end, as `run` does; Ctrl-C leaves it running
    Attach {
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
    /// Print a deployment's SQL, with stars in place of secrets; an edit may keep them
    Script {
        /// The deployment
        name: String,
    },
    /// Show or add to the changes that are saved for the console's Dynamic update, Upgrade and Start
    Draft(draft::DraftFlags),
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
    /// Measure a cluster
    Bench {
        #[command(subcommand)]
        benchmark: bench::Benchmark,
    },
    /// Start, list and end clusters on Hadoop YARN
    Yarn {
        #[command(subcommand)]
        action: yarn::Action,
    },
    /// Print a shell's completions for one of the three programs
    Completions {
        /// The shell
        shell: clap_complete::Shell,
        /// The program
        #[arg(default_value = "thalweg", value_parser = ["thalweg", "thalweg-jobmanager", "thalweg-taskmanager"])]
        program: String,
    },
}

/// Runs the `thalweg` command.
pub fn client_main(store: OpenStore) -> ExitCode {
    let Flags { client, command } = Flags::parse_from(yarn::respell(std::env::args_os()));
    let stands_alone = matches!(
        command,
        Command::Run(_)
            | Command::Sql(_)
            | Command::Local(_)
            | Command::Explain(_)
            | Command::Inspect { .. }
            | Command::Bench { .. }
            | Command::Yarn { .. }
            | Command::Completions { .. }
            | Command::Check(check::CheckFlags { old: Some(_), .. })
    );
    if client.jobmanager.is_empty() && !stands_alone {
        Flags::command().error(ErrorKind::MissingRequiredArgument, NAME_A_CLUSTER).exit();
    }
    let logs = match &command {
        Command::Local(flags) => Logs::of_daemon(flags.serving.log_format),
        Command::Yarn { action } if action.is_daemon() => Logs::of_daemon(None),
        _ => Logs::OFF,
    };
    process::run(logs, dispatch(command, client, store))
}

async fn dispatch(command: Command, cluster: ClientFlags, store: OpenStore) -> Result<()> {
    let (client, format) = (async || cluster.connect().await, cluster.output);
    match command {
        Command::Run(flags) => run::run(flags, &cluster).await,
        Command::Sql(flags) => shell::shell(flags, cluster.connect_if_named().await?, format).await,
        Command::Local(flags) => local::local(flags, store, format).await,
        Command::Explain(flags) => explain::explain(&flags, cluster.connect_if_named().await?, format).await,
        Command::Submit(flags) => submit::submit(flags, client().await?, format).await,
        Command::List => status::list(client().await?, format).await,
        Command::Status { name } => status::print(&client().await?.status(&name).await?, format),
        Command::Why { name } => diagnose::why(name, client().await?, format).await,
        Command::Logs { name, follow } => diagnose::logs(&name, follow, client().await?, format).await,
        Command::Attach { name } => run::attach(&name, client().await?, format).await,
        Command::Bench { benchmark } => bench::bench(benchmark, &cluster).await,
        Command::Yarn { action } => yarn::yarn(action, format).await,
        Command::Completions { shell, program } => completions(shell, &program),
        Command::Cluster { action } => cluster::cluster(action, client().await?, format).await,
        Command::Update(flags) => update::update(flags, client().await?, format).await,
        Command::Check(flags) => check::check(flags, client(), format).await,
        Command::Upgrade(flags) => upgrade::upgrade(flags, client().await?, format).await,
        Command::Rollback(flags) => update::rollback(flags, client().await?, format).await,
        Command::Script { name } => draft::script(&name, client().await?, format).await,
        Command::Draft(flags) => draft::draft(flags, client().await?, format).await,
        Command::History { name } => update::history(name, client().await?, format).await,
        Command::Savepoint(flags) => snapshots::savepoint(flags, false, client().await?, format).await,
        Command::Stop(flags) => snapshots::savepoint(flags, true, client().await?, format).await,
        Command::Start(flags) => start::start(flags, client().await?, format).await,
        Command::Restart(flags) => start::restart(flags, client().await?, format).await,
        Command::Snapshots { name } => snapshots::list(name, client().await?, format).await,
        Command::Inspect { snapshot } => snapshots::inspect(&snapshot, format).await,
        Command::Drain { taskmanager, undo } => {
            cluster::drain(DrainRequest { taskmanager, undo }, client().await?, format).await
        }
        Command::Cancel { name } => status::print_state(&client().await?.cancel(&name).await?, format),
    }
}

fn completions(shell: clap_complete::Shell, program: &str) -> Result<()> {
    let daemon = daemons::commands().into_iter().find(|daemon| daemon.get_name() == program);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut daemon.unwrap_or_else(Flags::command), program, &mut script);
    output::write(&String::from_utf8_lossy(&script)).map(drop)
}
