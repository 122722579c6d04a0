//! The Raft log's store on RocksDB.
//!
//! It is a crate and not a feature, since cargo unifies features over a workspace: every example would wait for
//! RocksDB to compile.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rocksdb::{DB, DBCompressionType, IteratorMode, Options, ReadOptions, WriteBatch, WriteOptions};
use thalweg_common::{Error, Result};
use thalweg_storage::ordered::{Store, Write};

/// The log is small, and an idle JobManager should be too.
const WRITE_BUFFER_BYTES: usize = 4 << 20;

/// Opens the store in a folder, or makes one there.
pub fn open(folder: &Path) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(RocksStore::open(folder)?))
}

struct RocksStore(DB);

impl RocksStore {
    fn open(folder: &Path) -> Result<Self> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_keep_log_file_num(3);
        // Builds of RocksDB differ in their compression libraries, and each must read the others' files.
        options.set_compression_type(DBCompressionType::None);
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::io(format_args!("create {}", folder.display()), &error))?;
        DB::open(&options, folder).map(Self).map_err(|error| {
            let hint =
                if error.as_ref().contains("LOCK") { "; another JobManager uses this data directory" } else { "" };
            Error::user(format!("cannot open the Raft log in {}: {error}{hint}", folder.display()))
        })
    }

    fn values(&self, keys: Range<Vec<u8>>, mode: IteratorMode) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(keys);
        self.0
            .iterator_opt(mode, options)
            .map(|entry| entry.map(|(_, value)| value.into()).map_err(|e| self.failed(&e)))
    }

    fn failed(&self, error: &rocksdb::Error) -> Error {
        Error::retryable(format!("the Raft log in {}: {error}", self.0.path().display()))
    }
}

impl Store for RocksStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(key).map_err(|error| self.failed(&error))
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.values(keys, IteratorMode::Start).collect()
    }

    fn last(&self, keys: Range<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        self.values(keys, IteratorMode::End).next().transpose()
    }

    fn write(&self, write: Write) -> Result<()> {
        let mut batch = WriteBatch::default();
        if let Some(keys) = write.delete {
            batch.delete_range(keys.start, keys.end);
        }
        write.puts.into_iter().for_each(|(key, value)| batch.put(key, value));
        let mut options = WriteOptions::default();
        options.set_sync(!write.lazy);
        self.0.write_opt(batch, &options).map_err(|error| self.failed(&error))
    }
}
