//! Calls to the cluster. They find the leader, and say within seconds if there is none.

use std::collections::BTreeSet;
use std::time::Duration;

use thalweg_common::Result;
use tokio::time::{self, Instant};
use tonic::{Code, Response, Status};

use crate::cluster_client::ClusterClient;
use crate::{Channel, DescribeRequest, Dialer, LeaderSearch, MAX_MESSAGE_BYTES, describe, to_status};

/// A leader answers or refuses within this time.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A call that takes longer may have gone to a leader that froze.
const SLOW_CALL: Duration = Duration::from_millis(500);

/// The public API of one JobManager.
pub type Stub = ClusterClient<Channel>;

/// The public API of whichever JobManager leads.
#[derive(Clone)]
pub struct LeaderClient {
    search: LeaderSearch,
    /// With its term.
    leader: Option<(Stub, u64)>,
    patience: Duration,
    later_patience: Duration,
}

impl LeaderClient {
    /// It looks for a leader for as long as `patience`, and once it has had one, for at least `later_patience`.
    pub fn new(search: LeaderSearch, patience: Duration, later_patience: Duration) -> Self {
        Self { search, leader: None, patience, later_patience }
    }

    /// How it connects, which serves for any other daemon too.
    pub fn dialer(&self) -> &Dialer {
        self.search.dialer()
    }

    /// The way to one JobManager, whether or not it leads.
    pub fn stub_for(&self, address: &str) -> Result<Stub> {
        Ok(ClusterClient::new(self.dialer().channel(address)?).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// Makes a call, again if the leader changes under it. Every request must be safe to repeat.
    ///
    /// UNAVAILABLE means that no leader was found.
    pub async fn call<R: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &mut self,
        request: R,
        method: impl Fn(Stub, R) -> F,
    ) -> Result<T, Status> {
        loop {
            let (stub, term) = self.leader().await?;
            let superseded = async {
                time::sleep(SLOW_CALL).await;
                self.search.until_superseded(term).await
            };
            let outcome = tokio::select! {
                outcome = method(stub, request.clone()) => outcome,
                refusal = superseded => Err(refusal),
            };
            match outcome {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) if is_connection_trouble(&status) => {
                    self.leader = None;
                    self.search.move_on(&status);
                    time::sleep(RETRY_DELAY).await;
                }
                Err(status) => return Err(status),
            }
        }
    }

    /// Looks for the leader with a quick call, so that a slow one can be told from a dead address.
    async fn leader(&mut self) -> Result<(Stub, u64), Status> {
        let began = Instant::now();
        let (mut tried, mut last_refusal) = (BTreeSet::new(), None);
        loop {
            if let Some(leader) = &self.leader {
                return Ok(leader.clone());
            }
            let mut stub = self.stub_for(self.search.current()).map_err(to_status)?;
            let status = match time::timeout(ANSWER_TIMEOUT, stub.describe(DescribeRequest {})).await {
                Ok(Ok(cluster)) => {
                    self.search.learn(&cluster.get_ref().jobmanagers);
                    self.leader = Some((stub, cluster.get_ref().term));
                    self.patience = self.patience.max(self.later_patience);
                    continue;
                }
                Ok(Err(refusal)) if refusal.code() == Code::Unavailable && !is_from_transport(&refusal) => {
                    last_refusal = Some(refusal.message().to_owned());
                    refusal
                }
                Ok(Err(denial)) if matches!(denial.code(), Code::Unauthenticated | Code::PermissionDenied) => {
                    return Err(denial);
                }
                Ok(Err(status)) => status,
                Err(_) => Status::unavailable("it does not answer"),
            };
            // Each address gets a try, however long those before it took, and so does a leader that one names.
            tried.insert(self.search.current().to_owned());
            self.search.move_on(&status);
            let all_tried = self.search.addresses().iter().all(|address| tried.contains(address));
            let grace = if all_tried && !self.search.has_a_lead() { Duration::ZERO } else { 3 * ANSWER_TIMEOUT };
            if began.elapsed().saturating_sub(grace) >= self.patience.max(RETRY_DELAY) {
                let cause = last_refusal.unwrap_or_else(|| {
                    let tls = if self.dialer().uses_tls() { "its certificates" } else { "whether it needs --tls-ca" };
                    format!("{}; check that thalweg-jobmanager runs there, --jobmanager, and {tls}", describe(&status))
                });
                let addresses = self.search.addresses().join(",");
                return Err(Status::unavailable(format!("cannot reach the cluster at {addresses}: {cause}")));
            }
            time::sleep(RETRY_DELAY).await;
        }
    }
}

fn is_from_transport(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
}

/// Whether a status is about the way to the leader, and not its answer.
pub fn is_connection_trouble(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::Cancelled) || is_from_transport(status)
}
