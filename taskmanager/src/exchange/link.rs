//! The sending end of the way from one task to another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{self, BoxFuture, FutureExt};
use thalweg_common::{Error, NodeId, Result};
use thalweg_plan::{OperatorKind, Slot};
use thalweg_proto::exchange_client::ExchangeClient;
use thalweg_proto::{Channel, Frame, Open, frame};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::credit::Credit;
use super::mailbox::Awaited;
use super::{Mailbox, Message, Sender, wire};
use crate::attempt::TaskId;
use crate::task::TaskContext;

/// A broken link nearly always means a dead peer, which the leader notices by itself. Told sooner, it would deploy
/// the job to that peer again, and one loss would cost two restarts.
const REPORT_DELAY: Duration = Duration::from_secs(1);

/// Delivers messages in order. What was sent still arrives after the link is dropped.
pub struct Link {
    from: Sender,
    sender: Arc<Mailbox>,
    credit: Arc<Credit>,
    route: Route,
    /// The head of a loop must go on taking feedback, or all of the loop would wait for itself.
    never_waits: bool,
}

enum Route {
    Local(Arc<Mailbox>),
    Remote(mpsc::UnboundedSender<Frame>),
}

impl Link {
    /// Opens a link to an input of a chain's task in `to`. It can be used at once; the future tells when it is connected.
    pub fn open(
        task: &TaskContext,
        (chain, input): (NodeId, usize),
        to: &Slot,
    ) -> Result<(Self, BoxFuture<'static, Result<()>>)> {
        let attempt = &task.attempt;
        let credit = Arc::new(Credit::new(Instant::now()));
        let from = Sender { input, slot: task.id.slot };
        let never_waits = matches!(task.head().kind, OperatorKind::LoopHead { .. });
        let link = |route| Self { from, sender: task.mailbox.clone(), credit: credit.clone(), route, never_waits };
        if to.taskmanager == attempt.worker.id {
            let mailbox = attempt.mailboxes.lock().get(&TaskId { chain, slot: to.id }).cloned();
            let mailbox = mailbox.ok_or_else(|| Error::fenced("the task to link to was cancelled"))?;
            return Ok((link(Route::Local(mailbox)), future::ok(()).boxed()));
        }

        let open = Open {
            job: attempt.job.to_string(),
            epoch: attempt.epoch.0,
            from_slot: task.id.slot.0,
            to_chain: chain.0,
            to_slot: to.id.0,
            to_input: input as u32,
        };
        let (frames, outbound) = mpsc::unbounded_channel();
        frames.send(Frame { cost_bytes: 0, kind: Some(frame::Kind::Open(open)) }).map_err(Error::internal)?;
        let link = link(Route::Remote(frames));

        let (connected, has_connected) = oneshot::channel();
        let (channel, status) = (attempt.peer(&to.address)?, task.status.clone());
        let peer = format!("TaskManager {} at {}", to.taskmanager, to.address);
        attempt.worker.io.spawn(async move {
            let mut connected = Some(connected);
            let Err(cause) = stream(channel, outbound, &credit, &mut connected).await else { return };
            tokio::time::sleep(REPORT_DELAY).await;
            let error = Error::retryable(format!("the link to {peer} broke: {}", thalweg_proto::describe(&cause)));
            if credit.break_off(error.clone()) {
                // The task may have nothing more to send, and so would never notice the loss.
                status.fail(error.clone());
            }
            connected.map(|connected| connected.send(Err(error)));
        });
        Ok((link, has_connected.map(|outcome| outcome.map_err(Error::internal)?).boxed()))
    }

    /// Whether it has credit. If not, the sender is woken when some comes back.
    pub fn has_room(&self) -> bool {
        self.credit.has_room(&self.sender)
    }

    /// Sends a message, first waiting for credit if it needs any.
    pub fn send(&self, message: Message) -> Result<()> {
        let cost_bytes = message.cost_bytes();
        if self.never_waits {
            self.credit.overdraw(cost_bytes)?;
        } else {
            let take = || self.credit.take(cost_bytes, || self.sender.check_cancelled());
            self.sender.count_as_waiting(Awaited::Credit, take)?;
        }
        match &self.route {
            Route::Local(mailbox) => {
                let credit = self.credit.clone();
                mailbox.deliver(self.from, message, Box::new(move || credit.give_back(cost_bytes, Instant::now())));
            }
            // If the stream has broken, the job has been told above.
            Route::Remote(frames) => drop(frames.send(Frame { cost_bytes, kind: Some(wire::encode(message)?) })),
        }
        Ok(())
    }
}

/// Runs a remote link until the receiver has taken its last frame.
async fn stream(
    channel: Channel,
    frames: mpsc::UnboundedReceiver<Frame>,
    credit: &Credit,
    connected: &mut Option<oneshot::Sender<Result<()>>>,
) -> Result<(), Status> {
    let mut refunds = ExchangeClient::new(channel).link(UnboundedReceiverStream::new(frames)).await?.into_inner();
    connected.take().map(|connected| connected.send(Ok(())));
    while let Some(refund) = refunds.message().await? {
        credit.give_back(refund.bytes, Instant::now());
    }
    Ok(())
}
