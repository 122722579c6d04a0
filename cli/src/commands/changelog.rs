//! Reads the changelog of a `SELECT` as it comes.
//!
//! The rows are read straight from their TaskManager, so a change of leader does not touch them.
//! Where that cannot be reached, the leader relays them.

use std::pin::pin;
use std::time::Duration;

use thalweg_common::{Error, ErrorKind, Result};
use thalweg_proto::exchange_client::ExchangeClient;
use thalweg_proto::{
    CollectRequest, Dialer, LocateResultsRequest, MAX_MESSAGE_BYTES, ResultBatch, ResultsLocation, ResultsRequest,
};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::client::{Client, Stub, is_connection_trouble};
use crate::output::Reader;

/// How long the rows already emitted in a slot that was given up may take to arrive.
const LAST_ROWS_TIMEOUT: Duration = Duration::from_secs(1);
/// Well within the time for which a task waits for its reader.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns when the job has ended, or nobody reads any more.
///
/// `show` gets each batch, and whether the job has recovered since the last, so that rows may come again.
pub async fn read(
    client: Client,
    name: &str,
    show: impl AsyncFnMut(&ResultBatch, bool) -> Result<Reader>,
) -> Result<Reader> {
    let mut changelog = Changelog { client, name, show, epoch: 0, slot: 0, has_shown: false };
    match changelog.read_directly().await? {
        Some(reader) => Ok(reader),
        None => changelog.read_through_leader().await,
    }
}

struct Changelog<'a, S> {
    client: Client,
    name: &'a str,
    show: S,
    /// Those of the last batch.
    epoch: u64,
    slot: u32,
    has_shown: bool,
}

impl<S: AsyncFnMut(&ResultBatch, bool) -> Result<Reader>> Changelog<'_, S> {
    /// Reads from each collecting slot in turn. Returns `None` at one that is out of reach.
    async fn read_directly(&mut self) -> Result<Option<Reader>> {
        let mut request = LocateResultsRequest { name: self.name.to_owned(), ..LocateResultsRequest::default() };
        loop {
            let location = locate(&mut self.client, request.clone()).await?;
            let ResultsLocation { job_id, address: Some(address), epoch, slot } = location else {
                return Ok(Some(Reader::Present));
            };
            (request.job_id, request.after_slot) = (Some(job_id.clone()), slot);
            let mut abandoned = pin!(until_abandoned(self.client.clone(), request.clone()));
            let opened = tokio::select! {
                opened = collect(self.client.cluster.dialer(), &address, CollectRequest { job: job_id, epoch, slot }) => opened,
                () = &mut abandoned => continue,
            };
            let Some((mut batches, confirmations)) = opened else { return Ok(None) };
            // So that the heading shows before any row does.
            if self.write(&ResultBatch { epoch, slot, ..ResultBatch::default() }).await? == Reader::Gone {
                return Ok(Some(Reader::Gone));
            }
            loop {
                let batch = tokio::select! {
                    biased;
                    batch = batches.message() => batch,
                    () = &mut abandoned => break,
                };
                // The task notices a broken stream too, and has the job recover.
                let Ok(Some(batch)) = batch else { break };
                if self.write(&batch).await? == Reader::Gone {
                    return Ok(Some(Reader::Gone));
                }
                if batch.confirm {
                    let _ = confirmations.send(CollectRequest::default());
                }
            }
        }
    }

    async fn read_through_leader(&mut self) -> Result<Reader> {
        loop {
            let request = ResultsRequest { name: self.name.to_owned(), after_slot: Some(self.slot) };
            let open = |mut stub: Stub, request| async move {
                let (confirmations, rest) = mpsc::unbounded_channel();
                let requests = tokio_stream::once(request).chain(UnboundedReceiverStream::new(rest));
                stub.results(requests).await.map(|response| response.map(|batches| (batches, confirmations)))
            };
            let (mut batches, confirmations) = self.client.call(request, open).await?;
            loop {
                let batch = match batches.message().await {
                    Ok(Some(batch)) => batch,
                    Ok(None) => return Ok(Reader::Present),
                    Err(status) if is_connection_trouble(&status) => break,
                    Err(status) => return Err(Error::user(status.message())),
                };
                if self.write(&batch).await? == Reader::Gone {
                    return Ok(Reader::Gone);
                }
                if batch.confirm {
                    // If the stream has broken, the next read says so.
                    let _ = confirmations.send(ResultsRequest::default());
                }
            }
        }
    }

    async fn write(&mut self, batch: &ResultBatch) -> Result<Reader> {
        let may_repeat = batch.epoch != self.epoch && self.has_shown;
        (self.epoch, self.slot) = (batch.epoch, batch.slot);
        self.has_shown |= !batch.rows.is_empty();
        (self.show)(batch, may_repeat).await
    }
}

async fn locate(client: &mut Client, request: LocateResultsRequest) -> Result<ResultsLocation> {
    client.call(request, |mut stub, request| async move { stub.locate_results(request).await }).await
}

/// A TaskManager that is lost may never close its stream. While there is no leader, the rows flow on.
async fn until_abandoned(mut client: Client, request: LocateResultsRequest) {
    let request = LocateResultsRequest { until_freed: true, ..request };
    while locate(&mut client, request.clone()).await.is_err_and(|error| error.kind() == ErrorKind::Retryable) {}
    tokio::time::sleep(LAST_ROWS_TIMEOUT).await;
}

type Confirmations = mpsc::UnboundedSender<CollectRequest>;

async fn collect(
    dialer: &Dialer,
    address: &str,
    request: CollectRequest,
) -> Option<(Streaming<ResultBatch>, Confirmations)> {
    let channel = dialer.channel(address).ok()?;
    let mut taskmanager = ExchangeClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let (confirmations, rest) = mpsc::unbounded_channel();
    let requests = tokio_stream::once(request).chain(UnboundedReceiverStream::new(rest));
    let batches = tokio::time::timeout(OPEN_TIMEOUT, taskmanager.collect(requests)).await.ok()?.ok()?;
    Some((batches.into_inner(), confirmations))
}
