//! The jobs of a shell: the one that it waits for, and the `INSERT`s that run in the background.

use std::time::Duration;

use serde_json::json;
use thalweg_common::settings::keys;
use thalweg_common::{Error, ErrorKind, Result};
use thalweg_proto::{DeploymentState, ListRequest, SavepointRequest};
use thalweg_sql::CompiledJob;
use tokio::signal::unix::SignalKind;
use tokio::time::timeout;

use crate::answer;
use crate::client::{Client, new_request_id};
use crate::commands::{Patience, follow, report};
use crate::output::{self, Format, Reader};
use crate::script::Submitter;

/// How long a cluster that may be gone holds the prompt back.
const SHORT_WAIT: Duration = Duration::from_secs(3);

pub struct Jobs {
    pub client: Client,
    pub patience: Patience,
    submitter: Submitter,
    is_embedded: bool,
    /// The job that has no use once the shell stops waiting for it.
    awaited: Option<String>,
    /// Its submission, which goes on through an interrupt, or the job could start after it was cancelled.
    submitting: Option<tokio::task::JoinHandle<Result<Vec<String>>>>,
    background: Vec<String>,
}

impl Jobs {
    pub fn new(client: Client, submitter: Submitter, patience: Patience, is_embedded: bool) -> Self {
        Self { client, patience, submitter, is_embedded, awaited: None, submitting: None, background: Vec::new() }
    }

    pub fn cluster_in_words(&self) -> &'static str {
        if self.is_embedded { "an embedded cluster" } else { "a standing cluster" }
    }

    /// Submits the one job of a script, and gives its name.
    pub async fn submit(&mut self, job: &CompiledJob, script: &str) -> Result<String> {
        let (is_select, random) = (job.plan.collector().is_some(), uuid::Uuid::new_v4().as_fields().0 >> 8);
        let given = job.settings.get(&keys::PIPELINE_NAME).filter(|_| !is_select);
        let name = given.unwrap_or_else(|| format!("{}-{random:06x}", if is_select { "select" } else { "insert" }));
        let (mut client, mut request) = (self.client.clone(), self.submitter.request(&name, script, None));
        if self.is_embedded {
            request.overrides = self.submitter.layers.flags.for_jobs().to_map();
        }
        self.awaited = Some(name.clone());
        let submitting = self.submitting.insert(tokio::spawn(async move {
            let reply = client.call(request, |mut stub, request| async move { stub.submit(request).await }).await?;
            Ok(reply.warnings)
        }));
        let submitted = submitting.await.map_err(Error::internal).flatten();
        self.submitting = None;
        // The name may be that of somebody else's job.
        let mut warnings = submitted.inspect_err(|_| self.awaited = None)?;
        // Those about the script were given when each statement was entered.
        warnings.retain(|warning| !warning.starts_with(&format!("{}:", super::FILE_NAME)));
        output::warn_all(&warnings);
        Ok(name)
    }

    /// Waits until an `INSERT` has finished, or only until it runs.
    pub async fn insert(&mut self, name: &str, waits: bool) -> Result<()> {
        use DeploymentState::{Finished, Running, Updating};
        let awaited = |state| state == Finished || (!waits && matches!(state, Running | Updating));
        let deployment = follow(&mut self.client, name, self.patience, awaited).await?;
        self.has_ended();
        if deployment.state() == Finished {
            report(&deployment, true);
        } else {
            output::note(format_args!("{name} runs in the background; STOP JOB '{name}' ends it"));
            self.background.push(name.to_owned());
        }
        Ok(())
    }

    /// Says that the awaited job needs no cancelling.
    pub fn has_ended(&mut self) {
        self.awaited = None;
    }

    pub async fn cancel_awaited(&mut self) {
        let Some(name) = self.awaited.take() else { return };
        let interrupt = super::catch(SignalKind::interrupt());
        let (submitting, client) = (self.submitting.take(), &mut self.client);
        let cancel = async {
            if let Some(submitting) = submitting {
                submitting.await.map_err(Error::internal)??;
            }
            match client.status(&name).await?.state().has_ended() {
                true => Ok(false),
                false => client.cancel(&name).await.map(|_| true),
            }
        };
        let given_up = async {
            tokio::time::sleep(SHORT_WAIT).await;
            output::note(format_args!("cancelling {name}; Ctrl-C stops the wait"));
            interrupt?.recv().await;
            Err(Error::retryable("the cluster does not answer"))
        };
        let was_running: Result<bool> = tokio::select! {
            outcome = cancel => outcome,
            outcome = given_up => outcome,
        };
        match was_running {
            Ok(true) => output::note(format_args!("{name} was cancelled")),
            Err(error) if error.kind() == ErrorKind::Retryable => {
                output::note(format_args!("warning: {name} may still run: {error}"));
            }
            // It has ended by itself, or was never accepted.
            Ok(false) | Err(_) => {}
        }
    }

    /// Tells of the background jobs that have ended since the last prompt.
    pub async fn report_ended(&mut self) {
        for name in std::mem::take(&mut self.background) {
            match timeout(SHORT_WAIT, self.client.status(&name)).await {
                Ok(Ok(job)) if job.state() == DeploymentState::Finished => report(&job, true),
                Ok(Ok(job)) if job.state() == DeploymentState::Failed => {
                    output::note(format_args!("error: {name} failed: {}", job.error.unwrap_or_default()));
                }
                Ok(Ok(job)) if job.state().has_ended() => {
                    output::note(format_args!("{name} is {}", job.state().as_str_name()));
                }
                _ => self.background.push(name),
            }
        }
    }

    /// Keeps an embedded cluster going until its jobs have finished, or one has failed.
    pub async fn outlast_background(&mut self) -> Result<()> {
        let (mut interrupt, mut waits) = (super::catch(SignalKind::interrupt())?, tokio::task::JoinSet::new());
        for name in self.background.iter().filter(|_| self.is_embedded) {
            let (mut client, patience, name) = (self.client.clone(), self.patience, name.clone());
            waits
                .spawn(async move { follow(&mut client, &name, patience, |it| it == DeploymentState::Finished).await });
        }
        loop {
            let ended = tokio::select! {
                ended = waits.join_next() => ended,
                _ = interrupt.recv() => return Err(Error::user("the script was interrupted")),
            };
            let Some(ended) = ended else { return Ok(()) };
            let deployment = ended.map_err(Error::internal)??;
            self.background.retain(|name| *name != deployment.name);
            report(&deployment, true);
        }
    }

    /// Ends what ends with the shell, and says what does not.
    pub async fn leave(&mut self) {
        self.cancel_awaited().await;
        self.report_ended().await;
        for name in std::mem::take(&mut self.background) {
            if self.is_embedded {
                self.awaited = Some(name);
                self.cancel_awaited().await;
            } else {
                output::note(format_args!("{name} goes on running; `thalweg cancel` or `thalweg stop` ends it"));
            }
        }
    }

    /// `SHOW JOBS`. A deployment's name serves as its id.
    pub async fn show(&mut self, format: Format) -> Result<Reader> {
        let list = self.client.call(ListRequest {}, |mut stub, request| async move { stub.list(request).await });
        let mut jobs = list.await?.deployments;
        jobs.sort_by_key(|job| job.submitted_at_ms);
        let row = |job: &thalweg_proto::Deployment| {
            let (state, start) = (job.state().as_str_name(), output::time(job.submitted_at_ms));
            vec![json!(job.name), json!(job.name), json!(state), json!(start)]
        };
        answer::print(
            &["job id", "job name", "status", "start time"],
            &jobs.iter().map(row).collect::<Vec<_>>(),
            format,
        )
    }

    /// `STOP JOB`, with what follows those words.
    pub async fn stop(&mut self, rest: &str, format: Format) -> Result<Reader> {
        let usage = || Error::user("write STOP JOB 'name' [WITH SAVEPOINT]; SHOW JOBS lists the names");
        let (name, clauses) = rest.strip_prefix('\'').and_then(|rest| rest.rsplit_once('\'')).ok_or_else(usage)?;
        let (name, clauses) = (name.replace("''", "'"), clauses.to_uppercase());
        let savepoint = match clauses.split_whitespace().collect::<Vec<_>>()[..] {
            [] => self.client.cancel(&name).await.map(|_| None)?,
            ["WITH", "SAVEPOINT"] => {
                let request = SavepointRequest {
                    name: name.clone(),
                    folder: None,
                    stop: true,
                    request_id: new_request_id(),
                    detach: false,
                };
                let reply = self.client.call(request, |mut stub, request| async move { stub.savepoint(request).await });
                Some(reply.await?.url)
            }
            [.., "WITH", "DRAIN"] => {
                return Err(Error::user("WITH DRAIN is not supported yet; a savepoint keeps the open windows"));
            }
            _ => return Err(usage()),
        };
        self.background.retain(|other| *other != name);
        output::note(format_args!("{name} is {}", if savepoint.is_some() { "STOPPED" } else { "CANCELED" }));
        savepoint.map_or(Ok(Reader::Present), |url| answer::print(&["savepoint path"], &[vec![json!(url)]], format))
    }
}
