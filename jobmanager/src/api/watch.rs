//! The stream of deployments' changes.

use std::collections::BTreeMap;
use std::time::Duration;

use thalweg_proto::Deployment;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::cluster::job_named;
use crate::driver::{LeaderHandle, View};

/// Why a job waits changes with no decision, as when a TaskManager registers.
const LONGEST_SILENCE: Duration = Duration::from_millis(500);
/// Each look describes every job on the leader's task, which must have time for its decisions.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

type Watcher = mpsc::Sender<Result<Deployment, Status>>;

pub async fn watch(leader: LeaderHandle, name: String) -> Result<ReceiverStream<Result<Deployment, Status>>, Status> {
    if !name.is_empty() {
        job_named(&leader, &name).await?;
    }
    let (watcher, changes) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            outcome = follow(&leader, &name, &watcher) => {
                if let Err(status) = outcome {
                    drop(watcher.send(Err(status)).await);
                }
            }
            () = watcher.closed() => {}
        }
    });
    Ok(ReceiverStream::new(changes))
}

async fn follow(leader: &LeaderHandle, name: &str, watcher: &Watcher) -> Result<(), Status> {
    let (mut changes, mut told) = (leader.changes(), BTreeMap::new());
    loop {
        changes.mark_unchanged();
        let chosen = name.to_owned();
        let look = move |View { leader, state, .. }: View| {
            let jobs = state.jobs.values().filter(|job| chosen.is_empty() || job.name == chosen);
            Ok(jobs.map(|job| leader.describe_job(job)).collect::<Vec<_>>())
        };
        let (before, mut is_over) = (std::mem::take(&mut told), !name.is_empty());
        for job in leader.ask(look).await? {
            let checkpoints = job.checkpoints.as_ref().map(|it| (it.completed, it.failed));
            let gist = (job.state, job.detail.clone(), job.parallelism, job.restarts, checkpoints);
            let is_news = before.get(&job.job_id) != Some(&gist);
            is_over &= job.state().has_ended();
            told.insert(job.job_id.clone(), gist);
            if is_news && watcher.send(Ok(job)).await.is_err() {
                return Ok(());
            }
        }
        if is_over {
            return Ok(());
        }
        tokio::time::sleep(SHORTEST_PAUSE).await;
        drop(tokio::time::timeout(LONGEST_SILENCE, changes.changed()).await);
    }
}
