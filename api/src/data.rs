//! Users' values as bytes, and records as batches.
//!
//! The bytes are MessagePack with the names of fields. A shorter form without them would misread a type that skips or
//! flattens a field, and stored values could not follow a new field with `#[serde(default)]`.

use std::any::type_name;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, TimestampMillisecondBuilder};
use arrow::datatypes::TimestampMillisecondType;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thalweg_operators::Output;
use thalweg_plan::ChangeBatch;
use thalweg_plan::changelog::TARGET_BATCH_ROWS;

use crate::Result;
use crate::error::{EngineError, EngineResult};

/// The columns of [`thalweg_plan::custom::record_schema`], and the key that follows them after `key_by`.
pub(crate) const RECORD: usize = 0;
pub(crate) const TIME: usize = 1;
pub(crate) const KEY: usize = 2;

const TARGET_BATCH_BYTES: usize = 256 << 10;
const MAX_VALUE_BYTES: usize = 64 << 20;

/// A type that can travel between tasks and be kept in state: any that serde can write and read.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// A value of an earlier version of a state.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    /// The version that wrote it.
    pub version: u16,
    pub(crate) bytes: &'a [u8],
}

impl Stored<'_> {
    /// The value, in the type that its version had.
    pub fn read<T: Data>(self) -> Result<T> {
        Ok(decode(self.bytes)?)
    }
}

/// Replaces the contents of `bytes`.
pub(crate) fn encode<'a, T: Serialize + ?Sized>(value: &T, bytes: &'a mut Vec<u8>) -> EngineResult<&'a [u8]> {
    bytes.clear();
    let refusal = |why| EngineError::user(format!("cannot write a {}: {why}", type_name::<T>()));
    rmp_serde::encode::write_named(bytes, value).map_err(|error| refusal(error.to_string()))?;
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(refusal(format!("it has {} bytes, over the limit of {} MiB", bytes.len(), MAX_VALUE_BYTES >> 20)));
    }
    Ok(bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> EngineResult<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|error| EngineError::user(format!("cannot read a {}: {error}", type_name::<T>())))
}

/// Each record of a batch, with its event time.
pub(crate) fn records<T: Data>(batch: &ChangeBatch) -> impl Iterator<Item = EngineResult<(T, Option<i64>)>> {
    let times = batch.columns[TIME].as_primitive::<TimestampMillisecondType>();
    let records = batch.columns[RECORD].as_binary::<i32>();
    times.iter().enumerate().map(|(row, time)| Ok((decode(records.value(row))?, time)))
}

/// Records on their way into a batch.
#[derive(Default)]
pub(crate) struct Records {
    records: BinaryBuilder,
    times: TimestampMillisecondBuilder,
    keys: Option<BinaryBuilder>,
    bytes: Vec<u8>,
}

impl Records {
    pub fn push<T: Serialize>(&mut self, record: &T, time: Option<i64>) -> EngineResult<()> {
        self.records.append_value(encode(record, &mut self.bytes)?);
        self.times.append_option(time);
        Ok(())
    }

    /// Gives the last record its key. Either all have one or none has.
    pub fn push_key<K: Serialize>(&mut self, key: &K) -> EngineResult<()> {
        self.keys.get_or_insert_default().append_value(encode(key, &mut self.bytes)?);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_full(&self) -> bool {
        let key_bytes = self.keys.as_ref().map_or(0, |keys| keys.values_slice().len());
        self.len() >= TARGET_BATCH_ROWS || self.records.values_slice().len() + key_bytes >= TARGET_BATCH_BYTES
    }

    pub fn finish(&mut self) -> ChangeBatch {
        let rows = self.len();
        let mut columns: Vec<ArrayRef> = vec![Arc::new(self.records.finish()), Arc::new(self.times.finish())];
        columns.extend(self.keys.as_mut().map(|keys| Arc::new(keys.finish()) as ArrayRef));
        ChangeBatch::inserts(columns, rows)
    }

    pub fn flush(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        if self.len() == 0 { Ok(()) } else { output.push(self.finish()) }
    }

    pub fn flush_if_full(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        if self.is_full() { self.flush(output) } else { Ok(()) }
    }
}
