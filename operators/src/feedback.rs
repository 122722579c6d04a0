//! The records that wait at the head of a loop. They are keyed state, so they spill, restore and change hands.
//!
//! A record has no key there. Records are stored in chunks, each under any key group that the subtask owns, and leave
//! earliest first: by event time, or by arrival if they have none.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryBuilder, TimestampMillisecondBuilder};
use arrow::datatypes::TimestampMillisecondType;
use thalweg_common::{Clock, Error, KeyGroup, Result, StateId};
use thalweg_plan::ChangeBatch;
use thalweg_state::key::encode_time;
use thalweg_state::{Keys, Slot, StateTable, TaskState, TimedTable};

use crate::OperatorContext;
use crate::stored_rows::{Blobs, parts, push_part};

const CHUNK_BYTES: usize = 64 << 10;
/// After a restore or an eviction each group that has chunks costs a read, so few are used.
const MOST_GROUPS: usize = 8;
/// Stands for an event time that a record does not have.
const NO_TIME: i64 = i64::MIN;
/// The two times above it are the watermarks with which a loop ends.
const LATEST_TIME: i64 = i64::MAX - 2;

/// The queue of one subtask of a loop's head. Its batches have the columns of a stream between custom operators.
pub struct FeedbackQueue {
    /// A chunk has two parts for each record: its event time, and its bytes.
    table: TimedTable<Blobs>,
    /// The chunk that is being filled. While the loop keeps up, records pass only through here.
    recent: Vec<u8>,
    recent_from: i64,
    groups: Vec<KeyGroup>,
    /// With a count, it names a chunk as no other subtask ever has.
    writer: u128,
    chunks_written: u64,
    last_arrival: i64,
    clock: Clock,
    keys: Keys,
    slots: Vec<Slot>,
}

impl FeedbackQueue {
    /// An empty queue. No other may have the same `writer`.
    pub fn new(id: &StateId, writer: u128, context: &OperatorContext, state: &TaskState) -> Self {
        Self {
            table: state.timed_table(Blobs::config(id, None), Blobs::default()).with_large_values(),
            recent: Vec::new(),
            recent_from: LATEST_TIME,
            groups: Vec::new(),
            writer,
            chunks_written: 0,
            last_arrival: 0,
            clock: context.clock.clone(),
            keys: Keys::new(context.key_groups),
            slots: Vec::new(),
        }
    }

    /// Tells it the key groups that it has from now on.
    pub fn own(&mut self, groups: &[KeyGroup]) {
        self.groups = groups.iter().copied().step_by(groups.len().div_ceil(MOST_GROUPS).max(1)).collect();
    }

    /// Adds records. Returns a time that none is earlier than, and that is before all others if one has none.
    pub fn push(&mut self, batch: &ChangeBatch) -> Result<i64> {
        self.last_arrival = (self.last_arrival + 1).max(self.clock.now_ms() * 1000);
        let (records, times) = (batch.columns[0].as_binary::<i32>(), &batch.columns[1]);
        let mut earliest = LATEST_TIME;
        for (row, time) in times.as_primitive::<TimestampMillisecondType>().iter().enumerate() {
            let place = time.map_or(NO_TIME + self.last_arrival, |time| time.min(LATEST_TIME));
            (earliest, self.recent_from) = (earliest.min(place), self.recent_from.min(place));
            push_part(&mut self.recent, &time.unwrap_or(NO_TIME).to_le_bytes());
            push_part(&mut self.recent, records.value(row));
            if self.recent.len() >= CHUNK_BYTES {
                self.store()?;
            }
        }
        Ok(earliest)
    }

    /// Puts all records into the table, as a checkpoint or a handover needs.
    pub fn store(&mut self) -> Result<()> {
        if self.recent.is_empty() {
            return Ok(());
        }
        self.chunks_written += 1;
        let group = self.groups[self.chunks_written as usize % self.groups.len()];
        let (time, writer, number) =
            (encode_time(self.recent_from), self.writer.to_be_bytes(), self.chunks_written.to_be_bytes());
        self.keys.clear();
        self.keys.push_parts(group, &[&time, &writer, &number]);
        self.table.resolve(&self.keys, &mut self.slots)?;
        self.table.values_mut().change(self.slots[0], |chunk| *chunk = self.recent.clone());
        self.table.mark_written(self.slots[0]);
        self.clear_recent();
        Ok(())
    }

    /// Takes the earliest chunk.
    pub fn pop(&mut self) -> Result<Option<ChangeBatch>> {
        while let Some(time) = self.table.earliest().filter(|&time| time <= self.recent_from) {
            if let Some(batch) = self.table.drain(time, 1, |due, chunks| batch_of(chunks.get(due.slots[0])))? {
                return Ok(Some(batch));
            }
        }
        let batch = (!self.recent.is_empty()).then(|| batch_of(&self.recent)).transpose();
        self.clear_recent();
        batch
    }

    fn clear_recent(&mut self) {
        self.recent.clear();
        self.recent_from = LATEST_TIME;
    }

    /// A time that no record is earlier than, as [`push`](Self::push) gives it. `None` if there are no records.
    pub fn earliest(&self) -> Option<i64> {
        self.table.earliest().into_iter().chain((!self.recent.is_empty()).then_some(self.recent_from)).min()
    }

    /// Whether less than a chunk is waiting.
    pub fn is_short(&self) -> bool {
        self.table.earliest().is_none()
    }

    /// Its state.
    pub fn table(&mut self) -> &mut dyn StateTable {
        &mut self.table
    }
}

fn batch_of(chunk: &[u8]) -> Result<ChangeBatch> {
    let (mut records, mut times) =
        (BinaryBuilder::with_capacity(0, chunk.len()), TimestampMillisecondBuilder::with_capacity(0));
    let (mut parts, mut rows) = (parts(chunk), 0);
    while let Some(time) = parts.next() {
        let whole = time.try_into().ok().map(i64::from_le_bytes).zip(parts.next());
        let (time, record) = whole.ok_or_else(|| Error::corrupt("a saved record of a loop is damaged"))?;
        times.append_option((time != NO_TIME).then_some(time));
        records.append_value(record);
        rows += 1;
    }
    Ok(ChangeBatch::inserts(vec![Arc::new(records.finish()), Arc::new(times.finish())], rows))
}
