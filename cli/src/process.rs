//! What all three programs do alike: the runtime, logs, signals and the exit status.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use thalweg_common::{Error, Result};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output;

/// The logs of a program that keeps running. openraft reports each failed heartbeat as an error.
pub const DAEMON_LOGS: &str = "warn,thalweg=info,openraft=off";

/// The threads for file I/O take work in turn, so with a longer life a burst's extra ones would never end.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(100);

/// Runs a program. `THALWEG_LOG` overrides `default_logs`.
pub fn run(default_logs: &str, program: impl Future<Output = Result<()>>) -> ExitCode {
    let outcome = start_logs(default_logs).and_then(|()| {
        // Each local segment is an open file, and the usual soft limit is 1024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let runtime = Builder::new_multi_thread().enable_all().thread_keep_alive(IDLE_THREAD_LIFE).build();
        let runtime = runtime.map_err(|error| Error::io("start threads", &error))?;
        let outcome = runtime.block_on(program);
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn start_logs(default: &str) -> Result<()> {
    let wanted = std::env::var("THALWEG_LOG").unwrap_or_else(|_| default.to_owned());
    let targets: Targets = wanted.parse().map_err(|error| Error::user(format!("THALWEG_LOG: {error}")))?;
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    // A user's program may have set up its own.
    tracing_subscriber::registry()
        .with(lines.with_target(false).log_internal_errors(false))
        .with(targets)
        .try_init()
        .ok();
    Ok(())
}

/// SIGINT and SIGTERM. From when this is made, they no longer end the process by themselves.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(|error| Error::io("catch signals", &error));
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub async fn received(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
