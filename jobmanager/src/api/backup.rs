//! Backups of the cluster's metadata. The file is one header line, `thalweg-backup VERSION CRC32`, and then JSON.

use thalweg_common::{Clock, ENGINE_VERSION, Error, Result};
use thalweg_proto::restored_deployment::Outcome;
use thalweg_proto::{BackupBytes, RestoreReply, RestoredDeployment, to_status};
use thalweg_snapshot::{METADATA_FOLDER, Snapshot, checkpoint_of_file};
use thalweg_storage::Storage;
use tonic::{Status, Streaming};

use crate::core::{Checkpoint, ClusterState, Command, Job};
use crate::driver::LeaderHandle;

const MAGIC: &str = "thalweg-backup";
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 30;

/// A `SELECT` is left out, since it cannot be started without its client.
pub fn encode(state: &ClusterState) -> Result<BackupBytes> {
    let jobs: Vec<_> = state.jobs.values().filter(|job| job.plan.collector().is_none()).collect();
    let json = serde_json::to_string(&jobs).map_err(Error::internal)?;
    let text = format!("{MAGIC} {FORMAT_VERSION} {:08x}\n{json}", crc32fast::hash(json.as_bytes()));
    Ok(BackupBytes { bytes: text.into() })
}

fn decode(bytes: &[u8]) -> Result<Vec<Job>> {
    let text = String::from_utf8_lossy(bytes);
    let (header, json) = text.split_once('\n').unwrap_or_default();
    let [MAGIC, version, checksum] = header.split(' ').collect::<Vec<_>>()[..] else {
        return Err(Error::user("this is not a file that `thalweg cluster backup` wrote"));
    };
    if version != FORMAT_VERSION.to_string() {
        return Err(Error::user(format!("backup format version {version} is unknown to release {ENGINE_VERSION}")));
    }
    if u32::from_str_radix(checksum, 16) != Ok(crc32fast::hash(json.as_bytes())) {
        return Err(Error::corrupt("the backup is damaged: its checksum does not match"));
    }
    // serde's own text could quote a script, and a script may hold a password.
    serde_json::from_str(json).map_err(|error| {
        Error::corrupt(format!("release {ENGINE_VERSION} cannot read the backup, at column {}", error.column()))
    })
}

pub async fn restore(leader: &LeaderHandle, mut chunks: Streaming<BackupBytes>) -> Result<RestoreReply, Status> {
    let mut file = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        file.extend_from_slice(&chunk.bytes);
        if file.len() > MAX_BYTES {
            return Err(Status::failed_precondition("the backup is larger than the limit of 1 GiB"));
        }
    }
    let mut deployments = Vec::new();
    for job in decode(&file).map_err(to_status)? {
        deployments.push(RestoredDeployment { name: job.name.clone(), outcome: Some(restore_job(leader, job).await?) });
    }
    deployments.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(RestoreReply { deployments })
}

async fn restore_job(leader: &LeaderHandle, mut job: Job) -> Result<Outcome, Status> {
    let backed_up = job.clone();
    if leader.ask(move |view| Ok(view.state.has_one_like(&backed_up))).await? {
        return Ok(Outcome::Present(true));
    }
    let restored = async {
        leader.policy.admit_tables(&job.plan).and_then(|()| leader.policy.admit_storage(&job.storage_url))?;
        stop_at_newest_checkpoint(&mut job).await?;
        // It has the checkpoint's plan now.
        leader.policy.admit_tables(&job.plan)
    };
    if let Err(error) = restored.await {
        return Ok(Outcome::Failure(error.to_string()));
    }
    let checkpoint = job.url_of(&job.latest);
    leader.propose(|_| Ok(Command::Restore(Box::new(job)))).await?;
    Ok(Outcome::Checkpoint(checkpoint))
}

/// A metadata file is written once all that it names is durable, so the newest is whole even if Raft never had it.
async fn stop_at_newest_checkpoint(job: &mut Job) -> Result<()> {
    let storage = Storage::open(&job.storage_url)?;
    let listed = storage.list(METADATA_FOLDER).await?;
    let mut files: Vec<_> = listed.into_iter().filter_map(|file| Some((checkpoint_of_file(&file)?, file))).collect();
    files.sort();
    let Some((id, file)) = files.pop().filter(|(id, _)| *id >= job.latest.id) else {
        return Err(Error::corrupt(format!("{} is missing, and no later one is there", job.url_of(&job.latest))));
    };
    let snapshot = Snapshot::read(&storage, &file).await?;
    let mut earlier = Vec::new();
    for (id, file) in files {
        earlier.push(Checkpoint { id, completed_at_ms: Snapshot::read(&storage, &file).await?.taken_at_ms, file });
    }
    let latest = Checkpoint { id, file, completed_at_ms: snapshot.taken_at_ms };
    job.stop_at(earlier, latest, &snapshot, Clock::system().now_ms());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_to_a_backup_is_noticed() {
        let bytes = encode(&ClusterState::default()).unwrap().bytes.to_vec();
        assert_eq!(decode(&bytes), Ok(Vec::new()));
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(decode(&flipped).is_err(), "bit flipped in byte {at}");
            assert!(decode(&bytes[..at]).is_err(), "cut at byte {at}");
        }
    }
}
