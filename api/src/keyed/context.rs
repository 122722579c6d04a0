//! What a keyed function sees of its key, and how it emits.

use std::marker::PhantomData;

use thalweg_common::Clock;
use thalweg_operators::Output;
use thalweg_state::{MapTable, Slot};

use super::timers::{Timer, Timers};
use crate::data::Records;
use crate::error::{EngineError, EngineResult};
use crate::{Data, Result};

/// One declared state of a subtask.
pub(super) struct OpenState {
    pub name: String,
    /// A value is the entry under no sub-key, and a list's items are under their numbers.
    pub table: MapTable,
    /// For each row of the batch.
    pub slots: Vec<Slot>,
}

/// All of a subtask that does not depend on the user's types.
pub(super) struct Subtask {
    pub states: Vec<OpenState>,
    pub timers: Timers,
    pub records: Records,
    pub clock: Clock,
    pub watermark_ms: i64,
    pub last_barrier: u64,
    pub late_rows: u64,
    /// An error of the engine ends the task, even if the user's code goes on.
    pub failure: Option<EngineError>,
    pub bytes: [Vec<u8>; 2],
}

/// The key that a record or a timer belongs to, with its state and its timers. `O` is what the operator emits.
pub struct Context<'a, K, O> {
    pub(super) key: &'a K,
    pub(super) row: usize,
    pub(super) time_ms: Option<i64>,
    pub(super) subtask: &'a mut Subtask,
    pub(super) output: &'a mut dyn Output,
    pub(super) emitted: PhantomData<O>,
}

impl<K, O> Context<'_, K, O> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The event time of the record or the timer, in milliseconds since 1970, if it has one.
    pub fn event_time_ms(&self) -> Option<i64> {
        self.time_ms
    }

    /// The watermark: no record at or before this event time is expected any more.
    pub fn watermark_ms(&self) -> i64 {
        self.subtask.watermark_ms
    }

    /// The wall clock, in milliseconds since 1970.
    pub fn now_ms(&self) -> i64 {
        self.subtask.clock.now_ms()
    }

    /// The last barrier before this record. Any checkpoint with a higher id covers the record.
    pub fn last_barrier(&self) -> u64 {
        self.subtask.last_barrier
    }

    /// Sets a timer for the key. One that is set twice fires once.
    pub fn set_timer(&mut self, timer: Timer) {
        self.subtask.timers.change(timer, self.row, true);
    }

    /// Deletes a timer of the key, if it is set.
    pub fn delete_timer(&mut self, timer: Timer) {
        self.subtask.timers.change(timer, self.row, false);
    }

    /// Counts a record that is dropped for being late. `thalweg status` shows the count.
    pub fn count_late(&mut self) {
        self.subtask.late_rows += 1;
    }

    /// Runs engine code for the user's.
    pub(super) fn engine<T>(&mut self, work: impl FnOnce(&mut Self) -> EngineResult<T>) -> Result<T> {
        let outcome = self.subtask.failure.clone().map_or_else(|| work(self), Err);
        Ok(outcome.inspect_err(|error| self.subtask.failure = Some(error.clone()))?)
    }
}

impl<K, O: Data> Context<'_, K, O> {
    /// Emits a record, with the [event time](Self::event_time_ms) of what caused it.
    pub fn emit(&mut self, record: O) -> Result<()> {
        self.push(&record, self.time_ms)
    }

    /// Emits a record with another event time. It is late if that is not after the watermark.
    pub fn emit_at(&mut self, record: O, time_ms: i64) -> Result<()> {
        self.push(&record, Some(time_ms))
    }

    fn push(&mut self, record: &O, time_ms: Option<i64>) -> Result<()> {
        self.engine(|context| {
            context.subtask.records.push(record, time_ms)?;
            context.subtask.records.flush_if_full(context.output)
        })
    }
}
