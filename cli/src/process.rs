//! What all three programs do alike: the runtime, logs, signals and the exit status.

use std::process::ExitCode;
use std::time::Duration;

use thalweg_common::{Error, Result};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::logs::{LogFormat, Logs};
use crate::{output, systemd};

/// The threads for file I/O take work in turn, so with a longer life a burst's extra ones would never end.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(100);

pub fn run(logs: Logs, program: impl Future<Output = Result<()>>) -> ExitCode {
    finish(logs, program).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The same for a daemon, which tells a service manager when starting it again is no use.
pub fn run_daemon(format: Option<LogFormat>, program: impl Future<Output = Result<()>>) -> ExitCode {
    finish(Logs::of_daemon(format), program).map_or_else(|error| systemd::exit_code(&error), |()| ExitCode::SUCCESS)
}

fn finish(logs: Logs, program: impl Future<Output = Result<()>>) -> Result<()> {
    let outcome = logs.start().and_then(|()| {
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
    outcome.inspect_err(|error| match logs.format {
        LogFormat::Journal | LogFormat::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{error}"),
        _ => output::note(format_args!("error: {error}")),
    })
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
