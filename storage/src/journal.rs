//! A Raft store in shared storage, for a JobManager whose disk ends with it, as in a YARN container.
//!
//! Each **attempt** has a folder of numbered records, none ever overwritten. A record is some writes, or the whole
//! store. A later attempt first **seals** each earlier one by taking its next number, so that one which still runs can
//! decide nothing more.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use thalweg_common::{ENGINE_VERSION, Error, Result};

use crate::Storage;
use crate::background::spawn;
use crate::ordered::{MemoryStore, Store, Write};

const FORMAT_VERSION: u32 = 1;
const RECORDS_BETWEEN_WHOLES: u64 = 200;
const TRIES: u32 = 10;
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Record {
    format_version: u32,
    kind: Kind,
    writes: Vec<StoredWrite>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Whole,
    Changes,
    Seal,
}

/// Values are JSON, and so are kept as text.
#[derive(Serialize, Deserialize)]
struct StoredWrite {
    delete: Option<Range<Vec<u8>>>,
    puts: Vec<(Vec<u8>, String)>,
}

impl StoredWrite {
    fn of<'a>(delete: Option<Range<Vec<u8>>>, puts: impl Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)>) -> Result<Self> {
        let put = |(key, value): (&Vec<u8>, &Vec<u8>)| Ok((key.clone(), String::from_utf8(value.clone())?));
        let puts: Result<_, std::string::FromUtf8Error> = puts.map(put).collect();
        Ok(Self { delete, puts: puts.map_err(Error::internal)? })
    }
}

struct Journal {
    storage: Storage,
    attempt: u64,
    memory: MemoryStore,
    tail: Mutex<Tail>,
}

#[derive(Default)]
struct Tail {
    number: u64,
    /// Lazy writes, which go with the next that is not.
    unwritten: Vec<StoredWrite>,
}

/// Takes the store over from the attempts before this one. Attempts count from 1.
pub async fn open(storage: Storage, attempt: u64) -> Result<Arc<dyn Store>> {
    let (mut newest, mut outdated) = (Vec::new(), Vec::new());
    for earlier in (1..attempt).rev() {
        let (present, seal) = seal(&storage, earlier).await?;
        outdated.extend(present.into_iter().map(|number| name(earlier, number)));
        for number in (0..seal).rev() {
            if newest.first().is_none_or(|oldest: &Record| oldest.kind != Kind::Whole) {
                newest.insert(0, read(&storage, &name(earlier, number)).await?);
            }
        }
    }
    let journal = Journal { storage, attempt, memory: MemoryStore::default(), tail: Mutex::default() };
    for StoredWrite { delete, puts } in newest.into_iter().flat_map(|record| record.writes) {
        let puts = puts.into_iter().map(|(key, value)| (key, value.into_bytes())).collect();
        journal.memory.write(Write { delete, puts, lazy: false })?;
    }
    journal.append(&mut journal.tail.lock())?;
    tokio::spawn(delete(journal.storage.clone(), outdated));
    Ok(Arc::new(journal))
}

fn name(attempt: u64, number: u64) -> String {
    format!("{attempt:06}/{number:012}.json")
}

async fn numbers(storage: &Storage, attempt: u64) -> Result<BTreeSet<u64>> {
    let number = |name: &String| name.split_once('/')?.1.strip_suffix(".json")?.parse().ok();
    Ok(storage.list(&format!("{attempt:06}")).await?.iter().filter_map(number).collect())
}

fn encode(kind: Kind, writes: Vec<StoredWrite>) -> Result<bytes::Bytes> {
    let record = Record { format_version: FORMAT_VERSION, kind, writes };
    serde_json::to_vec(&record).map(Into::into).map_err(Error::internal)
}

async fn read(storage: &Storage, name: &str) -> Result<Record> {
    // serde's own text could quote a script, and a script may hold a password.
    let damaged = |_| Error::corrupt(format!("{} cannot be read by release {ENGINE_VERSION}", storage.url_of(name)));
    let record: Record = serde_json::from_slice(&storage.get(name).await?).map_err(damaged)?;
    if record.format_version != FORMAT_VERSION {
        let (url, version) = (storage.url_of(name), record.format_version);
        return Err(Error::user(format!("{url} has format version {version}, unknown to release {ENGINE_VERSION}")));
    }
    Ok(record)
}

/// Returns the numbers of an attempt's records, and that of its seal.
async fn seal(storage: &Storage, attempt: u64) -> Result<(BTreeSet<u64>, u64)> {
    loop {
        let mut present = numbers(storage, attempt).await?;
        let last = present.pop_last();
        if let Some(last) = last
            && read(storage, &name(attempt, last)).await?.kind == Kind::Seal
        {
            return Ok((present, last));
        }
        storage.create(&name(attempt, last.map_or(0, |last| last + 1)), encode(Kind::Seal, Vec::new())?).await?;
    }
}

/// A record that is left behind does no harm.
async fn delete(storage: Storage, names: Vec<String>) {
    for name in names {
        drop(storage.delete(&name).await);
    }
}

impl Journal {
    fn append(&self, tail: &mut Tail) -> Result<()> {
        let (attempt, number, changes) = (self.attempt, tail.number, std::mem::take(&mut tail.unwritten));
        let is_whole = number.is_multiple_of(RECORDS_BETWEEN_WHOLES);
        let record = match is_whole {
            true => encode(Kind::Whole, vec![StoredWrite::of(None, self.memory.0.lock().iter())?])?,
            false => encode(Kind::Changes, changes)?,
        };
        let storage = self.storage.clone();
        let write = async move {
            let mut outcome = storage.create(&name(attempt, number), record.clone()).await;
            for _ in 1..TRIES {
                if outcome.is_err() {
                    tokio::time::sleep(RETRY_DELAY).await;
                    outcome = storage.create(&name(attempt, number), record.clone()).await;
                }
            }
            if !outcome? {
                return Err(Error::fenced("a later attempt has taken the JobManager's data over"));
            }
            if is_whole {
                let before = number.saturating_sub(RECORDS_BETWEEN_WHOLES)..number;
                tokio::spawn(delete(storage, before.map(|number| name(attempt, number)).collect()));
            }
            Ok(())
        };
        spawn(write)?.wait()?;
        tail.number += 1;
        Ok(())
    }
}

impl Store for Journal {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.memory.get(key)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.memory.scan(keys)
    }

    fn last(&self, keys: Range<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        self.memory.last(keys)
    }

    /// After an error the memory is ahead of the records, but Raft stops at any error of its store.
    fn write(&self, write: Write) -> Result<()> {
        let (mut tail, lazy) = (self.tail.lock(), write.lazy);
        tail.unwritten.push(StoredWrite::of(write.delete.clone(), write.puts.iter().map(|(key, value)| (key, value)))?);
        self.memory.write(write)?;
        if lazy { Ok(()) } else { self.append(&mut tail) }
    }
}

#[cfg(test)]
mod tests {
    use thalweg_common::ErrorKind;

    use super::*;

    fn storage(folder: &tempfile::TempDir) -> Storage {
        Storage::open(folder.path().to_str().unwrap()).unwrap()
    }

    #[tokio::test]
    async fn each_attempt_has_all_that_the_last_wrote_and_fences_it() {
        let (folder, mut written) = (tempfile::tempdir().unwrap(), 0_u64);
        let mut last: Option<Arc<dyn Store>> = None;
        // The third never started.
        for (attempt, writes) in [(1, 3), (2, RECORDS_BETWEEN_WHOLES + 5), (4, 1), (5, 1)] {
            let store = open(storage(&folder), attempt).await.unwrap();
            if let Some(last) = last.replace(store.clone()) {
                assert_eq!(last.save(b"stale", &true).unwrap_err().kind(), ErrorKind::Fenced);
                assert_eq!(store.scan(vec![0]..vec![255]).unwrap(), [(written - 1).to_string().into_bytes()]);
            }
            for _ in 0..writes {
                let delete = Write { delete: Some(vec![0]..vec![255]), lazy: true, ..Write::default() };
                store.write(delete).unwrap();
                store.save(&written.to_be_bytes(), &written).unwrap();
                written += 1;
            }
        }
    }

    #[tokio::test]
    async fn a_missing_record_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let store = open(storage(&folder), 1).await.unwrap();
        (0..3).for_each(|value| store.save(b"key", &value).unwrap());
        std::fs::remove_file(folder.path().join(name(1, 2))).unwrap();
        let error = open(storage(&folder), 2).await.err().unwrap();
        assert!(error.message().ends_with("000000000002.json is missing"), "{error}");
    }
}
