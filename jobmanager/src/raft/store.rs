//! The store of a Raft log: its format version, and one in memory for a temporary cluster.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use thalweg_common::{ENGINE_VERSION, Error, Result};
use thalweg_storage::ordered::OpenStore;
pub use thalweg_storage::ordered::{Store, Write, decode};

const FORMAT_KEY: &[u8] = b"format-version";
const FORMAT_VERSION: u32 = 1;

/// Opens the store in a folder, or a new one in memory.
pub fn open_store(durable: Option<(OpenStore, &Path)>) -> Result<Arc<dyn Store>> {
    let store: Arc<dyn Store> = match durable {
        None => Arc::new(MemoryStore::default()),
        Some((open, folder)) => open(folder)?,
    };
    match store.read::<u32>(FORMAT_KEY)? {
        None => store.save(FORMAT_KEY, &FORMAT_VERSION)?,
        Some(FORMAT_VERSION) => {}
        Some(other) => {
            return Err(Error::user(format!(
                "the Raft data has format version {other}, unknown to release {ENGINE_VERSION}"
            )));
        }
    }
    Ok(store)
}

#[derive(Default)]
struct MemoryStore(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Store for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(key).cloned())
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        Ok(self.0.lock().range(keys).map(|(_, value)| value.clone()).collect())
    }

    fn last(&self, keys: Range<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().range(keys).next_back().map(|(_, value)| value.clone()))
    }

    fn write(&self, write: Write) -> Result<()> {
        let mut entries = self.0.lock();
        if let Some(keys) = write.delete {
            entries.extract_if(keys, |_, _| true).for_each(drop);
        }
        entries.extend(write.puts);
        Ok(())
    }
}
