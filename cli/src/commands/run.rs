//! `thalweg run` and `thalweg attach`.

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::{Error, ErrorKind, Result};
use thalweg_plan::Shape;
use thalweg_proto::{Deployment, DeploymentState, ListRequest};

use super::submit::{Patience, check_deployable, deploy, follow};
use super::{rows, status};
use crate::client::Client;
use crate::client_flags::{ClientFlags, NAME_A_CLUSTER};
use crate::embedded::EmbeddedCluster;
use crate::output::{self, Format, Reader};
use crate::process::StopSignals;
use crate::script::{Script, ScriptFlags};
use crate::{answer, yarn};

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub script: ScriptFlags,

    /// The deployment's name [default: pipeline.name, or one made from the file's]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    patience: Patience,

    /// Return as soon as the job is accepted, and leave it running
    #[arg(long, short, conflicts_with = "slot_timeout")]
    detached: bool,

    #[command(flatten)]
    yarn: yarn::PerJobFlags,
}

impl RunFlags {
    async fn compile_for(&self, cluster: Option<&mut Client>) -> Result<Script> {
        let script = self.script.compile_for(cluster).await?;
        if self.detached && script.jobs.len() > 1 {
            return Err(Error::user("each job of a script waits for the last, so -d takes one; use a STATEMENT SET"));
        }
        if self.detached { check_deployable(&script).map(|()| script) } else { Ok(script) }
    }
}

pub async fn run(flags: RunFlags, cluster: &ClientFlags) -> Result<()> {
    let format = cluster.output;
    if cluster.starts_an_application() {
        return run_on_yarn(flags, format).await;
    }
    flags.yarn.check_unused()?;
    let mut named_cluster = cluster.connect_if_named().await?;
    let script = flags.compile_for(named_cluster.as_mut()).await?;
    let mut signals = StopSignals::catch()?;
    if let Some(client) = named_cluster {
        return Run { flags, script, client, format, owns_cluster: false }.all_jobs(&mut signals).await;
    }
    if flags.detached {
        return Err(Error::user(format!(
            "an embedded cluster ends with this command, so -d needs another: {NAME_A_CLUSTER}"
        )));
    }
    let slots = script.jobs.iter().map(|job| Shape::of(&job.plan, &job.settings).map(|shape| shape.slots.len()));
    let slots = slots.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(1) as u32;
    let cluster = EmbeddedCluster::temporary(slots, &script.submitter.layers).await?;
    let client = Client::of_embedded(&cluster.jobmanager)?;
    let outcome = Run { flags, script, client, format, owns_cluster: true }.all_jobs(&mut signals).await;
    cluster.shut_down().await;
    outcome
}

/// The application ends by itself once its jobs have.
async fn run_on_yarn(flags: RunFlags, format: Format) -> Result<()> {
    let (script, mut signals) = (flags.compile_for(None).await?, StopSignals::catch()?);
    let name = flags.name.as_ref().unwrap_or(&script.stem);
    let wanted = flags.yarn.application(name, script.submitter.layers.merged());
    let client = yarn::start(wanted, &mut signals).await?.client;
    let id = client.application.clone().unwrap_or_default();
    let outcome =
        Run { flags, script, client: client.clone(), format, owns_cluster: true }.all_jobs(&mut signals).await;
    if outcome.is_err() {
        let jobs = client.clone().call(ListRequest {}, |mut stub, it| async move { stub.list(it).await }).await;
        if jobs.is_ok_and(|jobs| jobs.deployments.is_empty()) {
            yarn::kill(&id).await?;
        }
    }
    outcome
}

pub async fn attach(name: &str, mut client: Client, format: Format) -> Result<()> {
    let finished = follow(&mut client, name, Patience::ENDLESS, has_finished).await?;
    report(&finished, false);
    status::print_state(&finished, format)
}

struct Run {
    flags: RunFlags,
    script: Script,
    client: Client,
    format: Format,
    /// The cluster was started for this run, with its settings.
    owns_cluster: bool,
}

impl Run {
    async fn all_jobs(mut self, signals: &mut StopSignals) -> Result<()> {
        for index in 0..self.script.jobs.len() {
            if self.answer(index)? == Reader::Gone {
                return Ok(());
            }
            let name = self.name_of(index);
            let mut request = self.script.request(&name, Some(index));
            if self.owns_cluster {
                request.overrides = self.script.submitter.layers.flags.for_jobs().to_map();
            }
            deploy(&mut self.client, &self.script, request).await?;
            if self.flags.detached {
                return status::print_accepted(&self.client.status(&name).await?, &self.client, self.format);
            }
            let (outcome, interrupted) = tokio::select! {
                outcome = self.watch(&name, index) => (outcome, false),
                () = signals.received() => (Err(Error::user(format!("{name} was interrupted"))), true),
            };
            // An INSERT that has ended may be started again by somebody else, and is then theirs.
            let is_select = self.script.jobs[index].plan.collector().is_some();
            if interrupted || (is_select && outcome != Ok(Reader::Present)) {
                // Nobody waits for the job any more. It may have ended already, or the cluster be gone.
                let _ = tokio::time::timeout(std::time::Duration::from_secs(3), self.client.cancel(&name)).await;
            }
            if outcome? == Reader::Gone {
                return Ok(());
            }
        }
        self.answer(self.script.jobs.len()).map(drop)
    }

    /// Prints the answers that are due after so many jobs.
    fn answer(&self, after_jobs: usize) -> Result<Reader> {
        let mut due = self.script.answers.iter().filter(|answer| answer.after_jobs == after_jobs);
        due.try_fold(Reader::Present, |_, it| answer::print(&it.columns, &it.rows, self.format))
    }

    fn name_of(&self, index: usize) -> String {
        let given = self.flags.name.clone().or_else(|| self.script.jobs[index].settings.get(&keys::PIPELINE_NAME));
        let stem: String = output::printable(&self.script.stem).chars().take(100).collect();
        given.unwrap_or_else(|| {
            if self.owns_cluster { stem } else { format!("{stem}-{:04x}", uuid::Uuid::new_v4().as_fields().1) }
        })
    }

    async fn watch(&self, name: &str, index: usize) -> Result<Reader> {
        let (client, patience) = (&self.client, self.flags.patience);
        let Some(collector) = self.script.jobs[index].plan.collector() else {
            report(&follow(&mut client.clone(), name, patience, has_finished).await?, true);
            return Ok(Reader::Present);
        };
        let printed = rows::print(client.clone(), name, &collector.schema, self.format);
        let finished = watch_rows(client, name, patience, printed).await?;
        Ok(finished.inspect(|finished| report(finished, false)).map_or(Reader::Gone, |_| Reader::Present))
    }
}

fn has_finished(state: DeploymentState) -> bool {
    state == DeploymentState::Finished
}

/// Follows a `SELECT` while its rows are `shown`. Gives it once it has finished, or nothing if nobody reads on.
pub async fn watch_rows(
    client: &Client,
    name: &str,
    patience: Patience,
    shown: impl Future<Output = Result<Reader>>,
) -> Result<Option<Deployment>> {
    let mut follower = client.clone();
    let finished = follow(&mut follower, name, patience, has_finished);
    tokio::pin!(finished, shown);
    // The rows that came before a failure are shown before its message.
    tokio::select! {
        finished = &mut finished => match shown.await {
            Ok(Reader::Gone) => Ok(None),
            // The rows have outlasted a time without a leader.
            Ok(Reader::Present) if finished.as_ref().is_err_and(|error| error.kind() == ErrorKind::Retryable) => {
                follow(&mut client.clone(), name, patience, has_finished).await.map(Some)
            }
            shown => finished.and_then(|finished| shown.map(|_| Some(finished))),
        },
        shown = &mut shown => match shown? {
            Reader::Gone => Ok(None),
            Reader::Present => finished.await.map(Some),
        },
    }
}

/// Tells of the rows that did not reach the result, and of the end of a job that prints none.
pub fn report(deployment: &Deployment, announce: bool) {
    for operator in &deployment.operators {
        let (name, counters) = (&operator.name, operator.counters.unwrap_or_default());
        if counters.late_rows > 0 {
            output::note(format_args!(
                "warning: {name} dropped {} rows that came after their window",
                counters.late_rows
            ));
        }
        if let rows @ 1.. = counters.unmatched_retractions {
            output::note(format_args!(
                "warning: {name} ignored {rows} retractions of rows that had expired or never come"
            ));
        }
        if counters.bad_rows > 0 {
            output::note(format_args!("warning: {name} skipped or patched {} bad rows", counters.bad_rows));
            if let Some(first) = operator.bad_row_sample.first() {
                output::note(format_args!("  such as {}", output::printable(first)));
            }
        }
    }
    if let (true, Some(ended_at_ms)) = (announce, deployment.ended_at_ms) {
        let seconds = (ended_at_ms - deployment.submitted_at_ms).max(0) as f64 / 1000.0;
        output::note(format_args!("{} finished in {seconds:.2} s", deployment.name));
    }
}
