//! Taking savepoints, stopping at them, and listing a deployment's snapshots.

use thalweg_common::settings::keys;
use thalweg_proto::savepoint_progress::Outcome as Progress;
use thalweg_proto::{SavepointProgress, SavepointReply, SavepointRequest, SnapshotEntry, SnapshotList, to_status};
use thalweg_storage::Storage;
use tonic::Status;

use super::cluster::{job_named, outcome, request_id_or_new};
use crate::core::{Change, Job, Outcome};
use crate::driver::LeaderHandle;

pub async fn savepoint(leader: &LeaderHandle, request: SavepointRequest) -> Result<SavepointReply, Status> {
    let job = job_named(leader, &request.name).await?;
    let beside_checkpoints = || job.storage_url.rsplit_once('/').map(|(folder, _)| format!("{folder}/savepoints"));
    let folder =
        request.folder.or(job.desired.get(&keys::SAVEPOINT_DIR)).or_else(beside_checkpoints).unwrap_or_default();
    Storage::open(&folder).and_then(|_| leader.policy.admit_storage(&folder)).map_err(to_status)?;
    let unique = uuid::Uuid::new_v4().as_fields().0;
    let url = format!("{}/savepoint-{:.6}-{unique:08x}", folder.trim_end_matches('/'), job.id.0);

    let request_id = request_id_or_new(&request.request_id);
    if request.detach {
        return begin(leader, &request.name, request_id, Some(url), request.stop).await.map(|()| Default::default());
    }
    let saved = save(leader, &request.name, request_id, Some(url), request.stop).await?;
    Ok(SavepointReply { url: saved.unwrap_or_default() })
}

pub fn progress(job: &Job, request_id: &str) -> Result<SavepointProgress, Status> {
    let outcome = match job.outcome(request_id) {
        Some(Outcome::Saved { url: Some(url) }) => Some(Progress::Url(url.clone())),
        Some(Outcome::Failed(reason)) => Some(Progress::Failure(reason.clone())),
        None if job.knows_request(request_id) => None,
        _ => return Err(Status::not_found(format!("'{}' remembers no savepoint with this request id", job.name))),
    };
    Ok(SavepointProgress { outcome })
}

async fn begin(
    leader: &LeaderHandle,
    name: &str,
    request_id: String,
    url: Option<String>,
    stop: bool,
) -> Result<(), Status> {
    let (job, change) = (name.to_owned(), Change::Savepoint { request_id, url, stop });
    leader.propose(move |view| Ok(view.state.job_named(&job)?.command(change, view.now_ms))).await
}

/// Takes a checkpoint, copies it to `url` if there is one, and returns where it went.
pub async fn save(
    leader: &LeaderHandle,
    name: &str,
    request_id: String,
    url: Option<String>,
    stop: bool,
) -> Result<Option<String>, Status> {
    begin(leader, name, request_id.clone(), url, stop).await?;
    match outcome(leader, name, &request_id).await? {
        Outcome::Saved { url } => Ok(url),
        _ => Err(Status::failed_precondition("this request id was used for something other than a savepoint")),
    }
}

pub fn list(job: &Job) -> SnapshotList {
    let savepoints = job.savepoints.iter().map(|savepoint| SnapshotEntry {
        is_savepoint: true,
        checkpoint: savepoint.checkpoint.0,
        taken_at_ms: savepoint.taken_at_ms,
        url: savepoint.url.clone(),
    });
    let checkpoints = job.retained().map(|checkpoint| SnapshotEntry {
        is_savepoint: false,
        checkpoint: checkpoint.id.0,
        taken_at_ms: checkpoint.completed_at_ms,
        url: job.url_of(checkpoint),
    });
    let mut snapshots: Vec<_> = savepoints.chain(checkpoints).collect();
    snapshots.sort_by_key(|snapshot| snapshot.taken_at_ms);
    SnapshotList { snapshots }
}
