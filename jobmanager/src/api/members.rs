//! The JobManagers, as a client sees and changes them.

use std::sync::Arc;

use thalweg_proto::{ChangeMembersRequest, ClusterDescription, LeaderNews, check_address, to_status};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::driver::{LeaderHandle, View};
use crate::raft::{Changed, Member};

pub async fn describe(leader: &LeaderHandle, member: &Member) -> Result<ClusterDescription, Status> {
    let look = |view: View| Ok((view.leader.describe_taskmanagers(), view.leader.describe_queues(view.state)));
    let (taskmanagers, queues) = leader.ask(look).await?;
    let members = member.describe_members();
    Ok(ClusterDescription {
        leader: member.address().to_owned(),
        jobmanagers: members.iter().map(|it| it.address.clone()).collect(),
        members,
        taskmanagers,
        term: leader.term,
        queues,
        version: thalweg_common::ENGINE_VERSION.to_owned(),
    })
}

pub async fn change(
    leader: &LeaderHandle,
    member: Arc<Member>,
    request: ChangeMembersRequest,
) -> Result<ClusterDescription, Status> {
    let ChangeMembersRequest { add, remove } = request;
    if add.is_none() && remove.is_none() {
        return Err(Status::invalid_argument("name a JobManager to add or one to remove"));
    }
    for address in add.iter().chain(&remove) {
        check_address(address).map_err(to_status)?;
    }
    let changed = tokio::select! {
        changed = member.change_members(add.as_deref(), remove.as_deref()) => changed.map_err(to_status)?,
        deposed = leader.wait_until_over() => return Err(deposed),
    };
    if changed == Changed::Wholly {
        return describe(leader, &member).await;
    }
    // On a task of its own, or a client that hangs up would leave this member out of office for good.
    let handing_over = tokio::spawn(async move {
        member.hand_over().await;
        member.stand_again();
        member.refusal()
    });
    Err(handing_over.await.map_err(|error| Status::internal(error.to_string()))?)
}

pub fn follow_leader(member: Arc<Member>) -> ReceiverStream<Result<LeaderNews, Status>> {
    let (listener, news) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            () = member.tell_news(&listener) => {}
            () = listener.closed() => {}
        }
    });
    ReceiverStream::new(news)
}
