//! `thalweg run`.

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::{Error, ErrorKind, Result};
use thalweg_plan::Shape;
use thalweg_proto::{Deployment, DeploymentState};

use super::rows;
use super::submit::{Patience, deploy, follow};
use crate::answer;
use crate::client::Client;
use crate::embedded::EmbeddedCluster;
use crate::output::{self, Format, Reader};
use crate::process::StopSignals;
use crate::script::{Script, ScriptFlags};

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub script: ScriptFlags,

    /// The deployment's name [default: pipeline.name, or one made from the file's]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    patience: Patience,
}

pub async fn run(flags: RunFlags, mut named_cluster: Option<Client>, format: Format) -> Result<()> {
    let script = flags.script.compile_for(named_cluster.as_mut()).await?;
    let mut signals = StopSignals::catch()?;
    if let Some(client) = named_cluster {
        return Run { flags, script, client, format, is_embedded: false }.all_jobs(&mut signals).await;
    }
    let slots = script.jobs.iter().map(|job| Shape::of(&job.plan, &job.settings).map(|shape| shape.slots.len()));
    let slots = slots.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(1) as u32;
    let cluster = EmbeddedCluster::temporary(slots, &script.submitter.layers).await?;
    let client = Client::of_embedded(cluster.jobmanager.address())?;
    let outcome = Run { flags, script, client, format, is_embedded: true }.all_jobs(&mut signals).await;
    cluster.shut_down().await;
    outcome
}

struct Run {
    flags: RunFlags,
    script: Script,
    client: Client,
    format: Format,
    is_embedded: bool,
}

impl Run {
    async fn all_jobs(mut self, signals: &mut StopSignals) -> Result<()> {
        for index in 0..self.script.jobs.len() {
            if self.answer(index)? == Reader::Gone {
                return Ok(());
            }
            let name = self.name_of(index);
            let mut request = self.script.request(&name, Some(index));
            if self.is_embedded {
                request.overrides = self.script.submitter.layers.flags.for_jobs().to_map();
            }
            deploy(&mut self.client, &self.script, request).await?;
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
            if self.is_embedded { stem } else { format!("{stem}-{:04x}", uuid::Uuid::new_v4().as_fields().1) }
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
