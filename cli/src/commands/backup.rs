//! `thalweg cluster backup` and `thalweg cluster restore`.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use thalweg_common::{Error, Result};
use thalweg_proto::restored_deployment::Outcome;
use thalweg_proto::{BackupBytes, BackupRequest, RestoredDeployment};

use crate::client::{Client, Stub};
use crate::output::{self, Format};

const CHUNK_BYTES: usize = 1 << 20;

pub async fn backup(file: &Path, member: Option<String>, mut client: Client, format: Format) -> Result<()> {
    let backup = match member {
        None => {
            client.call(BackupRequest { local: false }, |mut stub, it| async move { stub.backup(it).await }).await?
        }
        Some(member) => {
            let backup = client.cluster.stub_for(&member)?.backup(BackupRequest { local: true }).await;
            backup.map_err(|status| Error::user(thalweg_proto::describe(&status)).at(member))?.into_inner()
        }
    };
    write_whole(file, &backup.bytes).map_err(|error| Error::io(format_args!("write {}", file.display()), &error))?;
    let (name, bytes) = (file.display().to_string(), backup.bytes.len() as u64);
    format.print(&json!({ "file": name, "bytes": bytes }), || {
        output::facts([("Backup", Some(name.clone())), ("Size", Some(output::size(bytes)))])
    })
}

/// An earlier backup is replaced only by a whole one. Only the owner may read it, since scripts may hold passwords.
fn write_whole(file: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let file = std::path::absolute(file)?;
    if file.metadata().is_ok_and(|present| !present.is_file()) {
        return Err(std::io::Error::new(std::io::ErrorKind::AlreadyExists, "it is not a regular file"));
    }
    let folder = file.parent().unwrap_or(&file);
    let mut unfinished = NamedTempFile::new_in(folder)?;
    unfinished.write_all(bytes)?;
    unfinished.as_file().sync_all()?;
    unfinished.persist(&file)?;
    std::fs::File::open(folder)?.sync_all()
}

pub async fn restore(file: &Path, mut client: Client, format: Format) -> Result<()> {
    let bytes = std::fs::read(file).map_err(|error| Error::io(format_args!("read {}", file.display()), &error))?;
    let chunks: Vec<_> = bytes.chunks(CHUNK_BYTES).map(|chunk| BackupBytes { bytes: chunk.to_vec().into() }).collect();
    let send = |mut stub: Stub, chunks: Vec<BackupBytes>| async move { stub.restore(tokio_stream::iter(chunks)).await };
    let deployments = client.call(chunks, send).await.map_err(|error| error.at(file.display()))?.deployments;

    let rows: Vec<_> = deployments.into_iter().map(row).collect();
    let to_json = |[name, outcome, detail]: &[String; 3]| json!({ "name": name, "outcome": outcome, "detail": detail });
    format.print(&Value::from_iter(rows.iter().map(to_json)), || {
        output::headed(["NAME", "OUTCOME", "DETAIL"], rows.iter().cloned())
    })?;
    let failures: Vec<_> = rows.iter().filter(|row| row[1] == "failed").map(|row| format!("'{}'", row[0])).collect();
    if failures.is_empty() {
        return Ok(());
    }
    Err(Error::user(format!("{} could not be restored; mend the cause and run this again", failures.join(", "))))
}

fn row(RestoredDeployment { name, outcome }: RestoredDeployment) -> [String; 3] {
    let (outcome, detail) = match outcome {
        Some(Outcome::Checkpoint(url)) => ("restored", url),
        Some(Outcome::Present(_)) => ("present", "the cluster has a deployment of this name".to_owned()),
        Some(Outcome::Failure(cause)) => ("failed", cause),
        None => ("failed", String::new()),
    };
    [name, outcome.to_owned(), detail]
}
