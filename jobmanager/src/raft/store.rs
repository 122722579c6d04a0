//! The store of a Raft log, and its format version.

use std::path::Path;
use std::sync::Arc;

use thalweg_common::{ENGINE_VERSION, Error, Result};
use thalweg_storage::ordered::{MemoryStore, OpenStore};
pub use thalweg_storage::ordered::{Store, Write, decode};

const FORMAT_KEY: &[u8] = b"format-version";
const FORMAT_VERSION: u32 = 1;

/// Opens the store in a folder, or a new one in memory.
pub fn open_store(durable: Option<(OpenStore, &Path)>) -> Result<Arc<dyn Store>> {
    check_format(match durable {
        None => Arc::new(MemoryStore::default()),
        Some((open, folder)) => open(folder)?,
    })
}

/// Refuses the store of an unknown release, and marks a new one.
pub fn check_format(store: Arc<dyn Store>) -> Result<Arc<dyn Store>> {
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
