//! The client's API.

use std::sync::Arc;

use thalweg_common::{Error, Settings};
use thalweg_proto::cluster_server::Cluster;
use thalweg_proto::{
    BackupBytes, BackupRequest, ChangeMembersRequest, CheckRequest, ClusterDescription, Compatibility, Deployment,
    DeploymentName, DescribeRequest, DrainReply, DrainRequest, Explanation, FollowLeaderRequest, HistoryReply,
    LeaderNews, ListReply, ListRequest, LocateResultsRequest, LogsReply, Plan, Program, RestoreReply, ResultBatch,
    ResultsLocation, ResultsRequest, SaveDraftRequest, SavepointProgress, SavepointQuery, SavepointReply,
    SavepointRequest, Series, SnapshotList, StartRequest, SubmitReply, SubmitRequest, UpdateReply, UpdateRequest,
    UpgradeReply, UpgradeRequest, WatchRequest, to_status,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{backup, check, draft, drain, members, results, savepoint, start, submit, update, upgrade, watch};
use crate::core::{Change, Job, Outcome};
use crate::driver::{LeaderHandle, Leadership, View};

type Reply<T> = Result<Response<T>, Status>;

pub struct ClusterService {
    leadership: Arc<Leadership>,
    job_defaults: Settings,
}

impl ClusterService {
    pub fn new(leadership: Arc<Leadership>, job_defaults: Settings) -> Self {
        Self { leadership, job_defaults }
    }
}

/// A request without an id is never taken for a repeat.
pub(super) fn request_id_or_new(given: &str) -> String {
    if given.is_empty() { uuid::Uuid::new_v4().to_string() } else { given.to_owned() }
}

/// A copy of a job as it is now.
pub(super) async fn job_named(leader: &LeaderHandle, name: &str) -> Result<Job, Status> {
    let name = name.to_owned();
    leader.ask(move |view| view.state.job_named(&name).cloned()).await
}

/// Waits for the answer to a request that has been put to Raft. One that failed is an error.
pub(super) async fn outcome(leader: &LeaderHandle, name: &str, request_id: &str) -> Result<Outcome, Status> {
    let (name, request_id) = (name.to_owned(), request_id.to_owned());
    leader
        .wait_for(move |state| {
            let job = state.job_named(&name)?;
            match job.outcome(&request_id) {
                Some(Outcome::Failed(reason)) => Err(Error::user(reason)),
                None if !job.knows_request(&request_id) => Err(Error::user(format!("'{name}' was replaced meanwhile"))),
                outcome => Ok(outcome.cloned()),
            }
        })
        .await
}

#[tonic::async_trait]
impl Cluster for ClusterService {
    type ResultsStream = ReceiverStream<Result<ResultBatch, Status>>;
    type WatchStream = ReceiverStream<Result<Deployment, Status>>;
    type FollowLeaderStream = ReceiverStream<Result<LeaderNews, Status>>;

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<SubmitReply> {
        let leader = self.leadership.handle().await?;
        submit::submit(&leader, &self.job_defaults, request.into_inner()).await.map(Response::new)
    }

    async fn explain(&self, request: Request<SubmitRequest>) -> Reply<Plan> {
        let leader = self.leadership.handle().await?;
        submit::explain(&leader, &self.job_defaults, request.into_inner()).await.map(Response::new)
    }

    async fn get_status(&self, request: Request<DeploymentName>) -> Reply<Deployment> {
        let name = request.into_inner().name;
        let describe = move |view: View| Ok(view.leader.describe_job(view.state.job_named(&name)?));
        self.leadership.handle().await?.ask(describe).await.map(Response::new)
    }

    async fn list(&self, _: Request<ListRequest>) -> Reply<ListReply> {
        let describe = |view: View| {
            let mut deployments: Vec<_> = view.state.jobs.values().map(|job| view.leader.describe_job(job)).collect();
            deployments.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(ListReply { deployments })
        };
        self.leadership.handle().await?.ask(describe).await.map(Response::new)
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        watch::watch(self.leadership.handle().await?, request.into_inner().name).await.map(Response::new)
    }

    async fn logs(&self, request: Request<DeploymentName>) -> Reply<LogsReply> {
        let name = request.into_inner().name;
        let read = move |view: View| Ok(LogsReply { entries: view.leader.describe_log(view.state.job_named(&name)?) });
        self.leadership.handle().await?.ask(read).await.map(Response::new)
    }

    async fn why(&self, request: Request<DeploymentName>) -> Reply<Explanation> {
        let name = request.into_inner().name;
        let explain = move |View { leader, state, now_ms }: View| {
            Ok(Explanation { reasons: leader.explain(state.job_named(&name)?, now_ms) })
        };
        self.leadership.handle().await?.ask(explain).await.map(Response::new)
    }

    async fn get_series(&self, request: Request<DeploymentName>) -> Reply<Series> {
        let name = request.into_inner().name;
        let read = move |view: View| Ok(Series { samples: view.leader.series(view.state.job_named(&name)?) });
        self.leadership.handle().await?.ask(read).await.map(Response::new)
    }

    async fn get_program(&self, request: Request<DeploymentName>) -> Reply<Program> {
        let job = job_named(&self.leadership.handle().await?, &request.get_ref().name).await?;
        Ok(Response::new(draft::program(&job)))
    }

    async fn save_draft(&self, request: Request<SaveDraftRequest>) -> Reply<Program> {
        draft::save(&self.leadership.handle().await?, &self.job_defaults, request.into_inner()).await.map(Response::new)
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Reply<UpdateReply> {
        update::update(&self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }

    async fn check(&self, request: Request<CheckRequest>) -> Reply<Compatibility> {
        check::check(&self.leadership.handle().await?, &self.job_defaults, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn upgrade(&self, request: Request<UpgradeRequest>) -> Reply<UpgradeReply> {
        let leader = self.leadership.handle().await?;
        upgrade::upgrade(&leader, &self.job_defaults, request.into_inner()).await.map(Response::new)
    }

    async fn history(&self, request: Request<DeploymentName>) -> Reply<HistoryReply> {
        let job = job_named(&self.leadership.handle().await?, &request.get_ref().name).await?;
        Ok(Response::new(update::history(&job)))
    }

    async fn savepoint(&self, request: Request<SavepointRequest>) -> Reply<SavepointReply> {
        savepoint::savepoint(&self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }

    async fn get_savepoint(&self, request: Request<SavepointQuery>) -> Reply<SavepointProgress> {
        let job = job_named(&self.leadership.handle().await?, &request.get_ref().name).await?;
        savepoint::progress(&job, &request.get_ref().request_id).map(Response::new)
    }

    async fn list_snapshots(&self, request: Request<DeploymentName>) -> Reply<SnapshotList> {
        let job = job_named(&self.leadership.handle().await?, &request.get_ref().name).await?;
        Ok(Response::new(savepoint::list(&job)))
    }

    async fn start(&self, request: Request<StartRequest>) -> Reply<SubmitReply> {
        start::start(&self.leadership.handle().await?, &self.job_defaults, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn drain(&self, request: Request<DrainRequest>) -> Reply<DrainReply> {
        drain::drain(&self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }

    async fn cancel(&self, request: Request<DeploymentName>) -> Reply<Deployment> {
        let name = request.get_ref().name.clone();
        let cancel = move |view: View| Ok(view.state.job_named(&name)?.command(Change::Cancel, view.now_ms));
        let leader = self.leadership.handle().await?;
        leader.propose(cancel).await?;
        leader.wait_until_settled(&request.get_ref().name).await;
        self.get_status(request).await
    }

    async fn describe(&self, _: Request<DescribeRequest>) -> Reply<ClusterDescription> {
        members::describe(&self.leadership.handle().await?, &self.leadership.member).await.map(Response::new)
    }

    async fn follow_leader(&self, _: Request<FollowLeaderRequest>) -> Reply<Self::FollowLeaderStream> {
        Ok(Response::new(members::follow_leader(self.leadership.member.clone())))
    }

    async fn change_members(&self, request: Request<ChangeMembersRequest>) -> Reply<ClusterDescription> {
        let leader = self.leadership.handle().await?;
        members::change(&leader, self.leadership.member.clone(), request.into_inner()).await.map(Response::new)
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Reply<BackupBytes> {
        if !request.get_ref().local {
            self.leadership.handle().await?;
        }
        let state = self.leadership.member.read(Clone::clone);
        if state.id.is_none() && state.jobs.is_empty() {
            return Err(Status::failed_precondition("this JobManager has no copy of a cluster's metadata"));
        }
        backup::encode(&state).map(Response::new).map_err(to_status)
    }

    async fn restore(&self, request: Request<Streaming<BackupBytes>>) -> Reply<RestoreReply> {
        backup::restore(&self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }

    async fn locate_results(&self, request: Request<LocateResultsRequest>) -> Reply<ResultsLocation> {
        results::locate(&self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }

    async fn results(&self, request: Request<Streaming<ResultsRequest>>) -> Reply<Self::ResultsStream> {
        results::relay(self.leadership.handle().await?, request.into_inner()).await.map(Response::new)
    }
}
