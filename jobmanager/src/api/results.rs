//! Tells a client where the rows of a `SELECT` are, or relays them to one that cannot reach TaskManagers.
//!
//! Nothing is stored here: a client that reads slowly slows the job.

use std::time::Duration;

use thalweg_common::{Epoch, Error, JobId, SlotId};
use thalweg_plan::Slot;
use thalweg_proto::exchange_client::ExchangeClient;
use thalweg_proto::{
    CollectRequest, LocateResultsRequest, MAX_MESSAGE_BYTES, ResultBatch, ResultsLocation, ResultsRequest, to_status,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use super::cluster::job_named;
use crate::core::{ClusterState, Job};
use crate::driver::LeaderHandle;

/// How long the rows already emitted by an epoch that is over may take to arrive.
const LAST_ROWS_TIMEOUT: Duration = Duration::from_secs(1);

struct Relay {
    leader: LeaderHandle,
    job: JobId,
    rows: mpsc::Sender<Result<ResultBatch, Status>>,
    confirmations: Streaming<ResultsRequest>,
    unconfirmed: u32,
}

pub async fn locate(leader: &LeaderHandle, request: LocateResultsRequest) -> Result<ResultsLocation, Status> {
    let job = match request.job_id {
        Some(id) => JobId(id),
        None => select_named(leader, &request.name).await?,
    };
    let (last, nowhere) =
        (SlotId(request.after_slot), ResultsLocation { job_id: job.to_string(), ..Default::default() });
    if request.until_freed {
        return until_freed(leader, &job, last).await.map(|()| nowhere);
    }
    Ok(match next_collector(leader, &job, last).await? {
        Some((epoch, slot)) => {
            ResultsLocation { address: Some(slot.address), epoch: epoch.0, slot: slot.id.0, ..nowhere }
        }
        None => nowhere,
    })
}

async fn select_named(leader: &LeaderHandle, name: &str) -> Result<JobId, Status> {
    let job = job_named(leader, name).await?;
    if job.plan.collector().is_none() {
        return Err(Status::failed_precondition(format!("'{name}' is not a SELECT")));
    }
    Ok(job.id)
}

/// Waits for a collecting slot after `last`, or for the job's end.
async fn next_collector(leader: &LeaderHandle, job: &JobId, last: SlotId) -> Result<Option<(Epoch, Slot)>, Status> {
    let find = move |job: &Job| {
        let next = collectors(job).find(|slot| slot.id > last);
        next.map(|slot| Some((job.epoch, slot.clone()))).or(job.has_ended().then_some(None))
    };
    watch(leader, job, find).await
}

async fn until_freed(leader: &LeaderHandle, job: &JobId, id: SlotId) -> Result<(), Status> {
    watch(leader, job, move |job| job.slots().all(|slot| slot.id != id).then_some(())).await
}

pub async fn relay(
    leader: LeaderHandle,
    mut requests: Streaming<ResultsRequest>,
) -> Result<ReceiverStream<Result<ResultBatch, Status>>, Status> {
    let ResultsRequest { name, after_slot } = requests.message().await?.unwrap_or_default();
    let job = select_named(&leader, &name).await?;
    let (rows, outbound) = mpsc::channel(1);
    let mut relay = Relay { leader, job, rows: rows.clone(), confirmations: requests, unconfirmed: 0 };
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = relay.follow(after_slot.map(SlotId)) => outcome,
            () = rows.closed() => Ok(()),
        };
        if let Err(status) = outcome {
            let _ = rows.send(Err(status)).await;
        }
    });
    Ok(ReceiverStream::new(outbound))
}

/// The slots that collect a job's rows: the present one, and the next if a drain is moving it.
fn collectors(job: &Job) -> impl Iterator<Item = &Slot> {
    let chain = job.plan.collector().map(|node| job.plan.chain_of(node.id));
    let layouts = job.execution().into_iter().flat_map(|execution| [&execution.layout, execution.active_layout()]);
    layouts.filter_map(move |layout| layout.subtasks(chain?).first())
}

impl Relay {
    /// Relays from each collecting slot in turn, after the one that the reader has `used_up`, until the job has ended.
    async fn follow(&mut self, used_up: Option<SlotId>) -> Result<(), Status> {
        let (leader, job) = (self.leader.clone(), self.job.clone());
        let mut last = used_up.unwrap_or_default();
        loop {
            let Some((epoch, slot)) = next_collector(&leader, &job, last).await? else { return Ok(()) };
            last = slot.id;
            // A TaskManager that is lost may never close its stream.
            let abandoned = async {
                until_freed(&leader, &job, last).await?;
                tokio::time::sleep(LAST_ROWS_TIMEOUT).await;
                Ok::<_, Status>(())
            };
            tokio::select! {
                outcome = self.relay_slot(epoch, &slot) => match outcome {
                    Err(refusal) if used_up.is_none() && refusal.code() == Code::FailedPrecondition => return Err(refusal),
                    // The task notices a broken stream too, and has the job recover.
                    _ => {}
                },
                outcome = abandoned => outcome?,
            }
        }
    }

    async fn relay_slot(&mut self, epoch: Epoch, slot: &Slot) -> Result<(), Status> {
        let gone = || Status::cancelled("one end has gone");
        let (requests, outbound) = mpsc::channel(1);
        let request = CollectRequest { job: self.job.to_string(), epoch: epoch.0, slot: slot.id.0 };
        requests.send(request).await.map_err(|_| gone())?;
        let channel = self.leader.policy.dialer.channel(&slot.address).map_err(to_status)?;
        let mut client = ExchangeClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut batches = client.collect(ReceiverStream::new(outbound)).await?.into_inner();

        // An empty batch first, so that a client that connects again knows which slot it has used up.
        let mut next = Some(ResultBatch { epoch: epoch.0, slot: slot.id.0, ..ResultBatch::default() });
        while let Some(batch) = next {
            let confirm = batch.confirm;
            self.rows.send(Ok(batch)).await.map_err(|_| gone())?;
            self.unconfirmed += u32::from(confirm);
            // An earlier epoch may have been abandoned with a confirmation still to come.
            while confirm && self.unconfirmed > 0 {
                self.confirmations.message().await?;
                self.unconfirmed -= 1;
            }
            if confirm {
                requests.send(CollectRequest::default()).await.map_err(|_| gone())?;
            }
            next = batches.message().await?;
        }
        Ok(())
    }
}

async fn watch<T: Send + 'static>(
    leader: &LeaderHandle,
    id: &JobId,
    find: impl Fn(&Job) -> Option<T> + Clone + Send + 'static,
) -> Result<T, Status> {
    let id = id.clone();
    let replaced = || Error::user("the deployment was replaced by another of the same name");
    leader.wait_for(move |state: &ClusterState| state.jobs.get(&id).map(&find).ok_or_else(replaced)).await
}
