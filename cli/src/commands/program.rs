//! The command line of a user's program: what needs its dataflow or its code. `thalweg` does all the rest.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use thalweg_common::{Error, Result};

use super::{explain, run, submit};
use crate::client_flags::{ClientFlags, NAME_A_CLUSTER};
use crate::daemons::{TaskManagerFlags, serve_as_taskmanager};
use crate::logs::Logs;
use crate::output;
use crate::process;
use crate::script::ScriptFlags;

/// A Thalweg dataflow. With no command it runs.
#[derive(Parser)]
struct Flags {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    client: ClientFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the dataflow, or a script with this program's functions; on an embedded cluster if none is named
    Run(run::RunFlags),
    /// Create a deployment, and return once it runs
    Submit(submit::SubmitFlags),
    /// Show the plan and the state that it keeps
    Explain(ScriptFlags),
    /// Print the plan, which every `thalweg` command takes in place of a script
    Plan,
    /// Serve as a TaskManager that offers this program's operators and functions
    Taskmanager(TaskManagerFlags),
}

/// Runs a program with these arguments, which do not include its name. `plan` is asked only if it is needed.
pub fn program_main(name: &str, mut arguments: Vec<OsString>, plan: impl FnOnce() -> Result<String>) -> ExitCode {
    let is_help = |first: &OsString| first == "-h" || first == "--help";
    if arguments.first().is_none_or(|first| first.to_string_lossy().starts_with('-') && !is_help(first)) {
        arguments.insert(0, "run".into());
    }
    let own = format!("{name}.plan");
    let mut usage = Flags::command().no_binary_name(true).bin_name(name).name(name.to_owned());
    for command in ["run", "submit", "explain"] {
        let optional = |file: clap::Arg| file.required(false).default_value(own.clone()).hide_default_value(true);
        usage = usage.mut_subcommand(command, |command| command.mut_arg("file", optional));
    }
    let flags = Flags::from_arg_matches(&usage.clone().get_matches_from(arguments));
    let Flags { client, mut command } = flags.unwrap_or_else(|error| error.exit());
    if let Command::Taskmanager(flags) = command {
        return serve_as_taskmanager(flags);
    }
    if matches!(command, Command::Submit(_)) && client.jobmanager.is_empty() {
        usage.error(ErrorKind::MissingRequiredArgument, NAME_A_CLUSTER).exit();
    }

    // A user's code may start a runtime of its own while it lists its splits, so it runs outside ours.
    let script = match &mut command {
        Command::Run(run::RunFlags { script, .. })
        | Command::Submit(submit::SubmitFlags { script, .. })
        | Command::Explain(script) => Some(script),
        Command::Plan | Command::Taskmanager(_) => None,
    };
    let text = script.as_ref().is_none_or(|script| script.file.as_os_str() == own.as_str()).then(plan).transpose();
    if let (Some(script), Ok(text)) = (script, &text) {
        script.text.clone_from(text);
    }
    process::run(Logs::OFF, async {
        let (text, format) = (text?, client.output);
        match command {
            _ if client.starts_an_application() => Err(Error::user("YARN runs only SQL, with `thalweg run`")),
            Command::Run(flags) => run::run(flags, &client).await,
            Command::Submit(flags) => submit::submit(flags, client.connect().await?, format).await,
            Command::Explain(flags) => explain::explain(&flags, None, format).await,
            Command::Plan | Command::Taskmanager(_) => output::write(&(text.unwrap_or_default() + "\n")).map(drop),
        }
    })
}
