//! `thalweg submit`, and how it and `run` follow a deployment.

use std::time::Duration;

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::units::parse_duration;
use thalweg_common::{Error, Result};
use thalweg_proto::{Deployment, DeploymentState, SubmitRequest};
use tokio::time::{self, Instant};

use super::{check, status};
use crate::client::Client;
use crate::output::{self, Format};
use crate::script::{Script, ScriptFlags};
use crate::setting_flags::place;

const SLOT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(50);
/// A TaskManager that is just registering is not worth a message.
const QUIET_WAIT: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct SubmitFlags {
    #[command(flatten)]
    pub script: ScriptFlags,

    /// The deployment's name
    #[arg(long)]
    name: String,

    /// A savepoint or checkpoint to go on from
    #[arg(long, value_name = "SNAPSHOT", value_parser = place)]
    from: Option<String>,

    /// Go on from it although it is only partially compatible, or undetermined
    #[arg(long, requires = "from")]
    allow_partial: bool,

    /// Return as soon as it is accepted, although it may wait for slots
    #[arg(long, short, conflicts_with = "slot_timeout")]
    detached: bool,

    #[command(flatten)]
    patience: Patience,
}

#[derive(Args, Clone, Copy)]
pub struct Patience {
    /// How long to wait for free slots before the deployment is cancelled [default: 10s; for ever with a queue, a
    /// priority or YARN]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    slot_timeout: Option<Duration>,
}

impl Patience {
    pub const ENDLESS: Self = Self { slot_timeout: Some(Duration::MAX) };

    fn limit(self, client: &Client, deployment: &Deployment) -> Duration {
        let is_in_line =
            [keys::QUEUE.name, keys::PRIORITY.name].iter().any(|key| deployment.settings.contains_key(*key));
        let default = if is_in_line || client.application.is_some() { Duration::MAX } else { SLOT_TIMEOUT };
        self.slot_timeout.unwrap_or(default).max(QUIET_WAIT)
    }
}

pub async fn submit(flags: SubmitFlags, mut client: Client, format: Format) -> Result<()> {
    let script = flags.script.compile_for(Some(&mut client)).await?;
    check_deployable(&script)?;
    deploy(
        &mut client,
        &script,
        SubmitRequest {
            from_snapshot: flags.from,
            allow_partial: flags.allow_partial,
            ..script.request(&flags.name, None)
        },
    )
    .await?;
    if flags.detached {
        return status::print_accepted(&client.status(&flags.name).await?, &client, format);
    }
    print_once_running(client, &flags.name, flags.patience, format).await
}

/// Refuses a script that needs its client to stay.
pub fn check_deployable(script: &Script) -> Result<()> {
    if script.jobs.iter().any(|job| job.plan.collector().is_some()) {
        return Err(Error::user(
            "a SELECT needs a client to print its rows; use `thalweg run` and wait, or INSERT INTO a table",
        ));
    }
    if script.jobs.is_empty() {
        return Err(Error::user("the script has no INSERT to deploy"));
    }
    if !script.answers.is_empty() {
        output::note("warning: only `thalweg run` and `thalweg sql` print what SHOW, DESCRIBE and EXPLAIN answer");
    }
    Ok(())
}

pub async fn print_once_running(mut client: Client, name: &str, patience: Patience, format: Format) -> Result<()> {
    let runs =
        |state| matches!(state, DeploymentState::Running | DeploymentState::Updating | DeploymentState::Finished);
    let deployment = follow(&mut client, name, patience, runs).await?;
    if let Some(snapshot) = &deployment.needs_snapshot {
        output::note(format_args!("keep {snapshot} until `thalweg status` no longer names it; it is being copied"));
    }
    status::print_state(&deployment, format)
}

pub async fn deploy(client: &mut Client, script: &Script, request: SubmitRequest) -> Result<()> {
    let mut reply = client.call(request, |mut stub, request| async move { stub.submit(request).await }).await?;
    reply.warnings.retain(|warning| !script.warnings.contains(warning));
    output::warn_all(&reply.warnings);
    check::warn_of_gaps(reply.compatibility.as_ref());
    Ok(())
}

/// Waits for a state that is `awaited`, telling of recoveries on the way. Any other end is an error.
pub async fn follow(
    client: &mut Client,
    name: &str,
    patience: Patience,
    awaited: impl Fn(DeploymentState) -> bool,
) -> Result<Deployment> {
    let (mut pending_since, mut poll) = (Instant::now(), SHORTEST_POLL);
    let (mut restarts, mut told_of_wait) = (None, false);
    loop {
        let deployment = client.status(name).await?;
        if deployment.state() != DeploymentState::Pending {
            pending_since = Instant::now();
        }
        let cause = deployment.error.as_deref().unwrap_or_default();
        match deployment.state() {
            state if awaited(state) => return Ok(deployment),
            DeploymentState::Failed => return Err(Error::user(format!("{name} failed: {cause}"))),
            state if state.has_ended() => return Err(Error::user(format!("{name} is {}", state.as_str_name()))),
            DeploymentState::Pending if pending_since.elapsed() >= patience.limit(client, &deployment) => {
                client.cancel(name).await?;
                return Err(Error::user(format!("{name} was cancelled: {}", deployment.detail)));
            }
            DeploymentState::Pending if pending_since.elapsed() >= QUIET_WAIT && !told_of_wait => {
                told_of_wait = true;
                output::note(format_args!("{name} is {}", status::state_in_detail(&deployment)));
            }
            _ if restarts.replace(deployment.restarts).is_some_and(|seen| deployment.restarts > seen) => {
                output::note(format_args!("{name} is recovering from its last checkpoint: {cause}"));
            }
            _ => {}
        }
        time::sleep(poll).await;
        poll = (poll + poll / 4).min(LONGEST_POLL);
    }
}
