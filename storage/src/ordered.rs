//! The ordered key-value store under the Raft log and its snapshots. Values are JSON.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thalweg_common::{Error, Result};

/// Opens a durable store in a folder.
pub type OpenStore = fn(&Path) -> Result<Arc<dyn Store>>;

/// Changes that are made together or not at all.
#[derive(Default)]
pub struct Write {
    /// The keys that go, before the others are put.
    pub delete: Option<Range<Vec<u8>>>,
    /// Keys and their values.
    pub puts: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whether it may be lost in a power cut. Later durable writes make it durable too.
    pub lazy: bool,
}

impl Write {
    /// Adds a value.
    pub fn put(mut self, key: &[u8], value: &impl Serialize) -> Result<Self> {
        self.puts.push((key.to_vec(), serde_json::to_vec(value).map_err(Error::internal)?));
        Ok(self)
    }
}

/// Values by key.
pub trait Store: Send + Sync {
    /// The value of a key.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// The values in a range of keys, in order.
    fn scan(&self, keys: Range<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
    /// The last value in a range of keys.
    fn last(&self, keys: Range<Vec<u8>>) -> Result<Option<Vec<u8>>>;
    /// Makes changes.
    fn write(&self, write: Write) -> Result<()>;
}

impl dyn Store {
    /// The decoded value of a key.
    pub fn read<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.get(key)?.as_deref().map(decode).transpose()
    }

    /// Writes one value.
    pub fn save(&self, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.write(Write::default().put(key, value)?)
    }

    /// Writes without holding up the runtime while the disk syncs.
    pub async fn write_off_thread(self: Arc<Self>, write: Write) -> Result<()> {
        tokio::task::spawn_blocking(move || self.write(write)).await.map_err(Error::internal)?
    }
}

/// Reads a stored value.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::corrupt(format!("the Raft data cannot be read: {error}")))
}

/// A store that lasts as long as its process.
#[derive(Default)]
pub struct MemoryStore(pub(crate) Mutex<BTreeMap<Vec<u8>, Vec<u8>>>);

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
