//! One side's table in a regular join, and what a batch really changes in it.
//!
//! A row's sub-key is its number, or the columns that it is found by. Its value is a [`Header`] and its payload.

use arrow::array::ArrayRef;
use thalweg_common::{Error, Result};
use thalweg_plan::ChangeBatch;
use thalweg_plan::join::{JoinSpec, RowIdentity};
use thalweg_state::{MapTable, Slot};

use super::RIGHT;
use super::pairs::{NO_ROW, pick};
use super::side::{Encoded, Side};
use crate::gather::concatenate;

pub const HEADER_BYTES: usize = 8;

/// What is stored in front of a row's payload.
#[derive(Clone, Copy)]
pub struct Header {
    /// How many equal rows there are.
    pub copies: u32,
    /// How many rows of the other side match it, if the join needs to know.
    pub matches: u32,
}

impl Header {
    #[inline]
    pub fn split(value: &[u8]) -> (Self, &[u8]) {
        let (header, payload) = value.split_first_chunk().unwrap_or((&[0; HEADER_BYTES], &[]));
        let both = u64::from_le_bytes(*header);
        (Self { copies: both as u32, matches: (both >> 32) as u32 }, payload)
    }

    #[inline]
    pub fn bytes(self) -> [u8; HEADER_BYTES] {
        (u64::from(self.copies) | u64::from(self.matches) << 32).to_le_bytes()
    }
}

/// A row that goes, a row that comes, or both under one join key.
#[derive(Clone, Copy)]
pub struct Change {
    /// The row of the batch that has the key.
    pub keyed: u32,
    pub old: u32,
    pub new: u32,
    /// The table had noted a match of the old row, which may have expired since.
    pub old_had_match: bool,
    /// The new row's number, if it is found by that.
    pub number: [u8; 8],
}

pub struct Kept {
    pub table: MapTable,
    /// Only whether a row is there matters, not how often.
    is_set: bool,
    /// A row with NULL in its key is emitted alone, and only its stored copy is sure to take that back.
    keeps_null_keys: bool,
    /// Under a TTL an update that changes nothing is passed on too, to keep later state alive.
    passes_repeats: bool,
    /// The slot of each row of the current batch.
    pub slots: Vec<Slot>,
    pub unmatched_retractions: u64,
    value: Vec<u8>,
}

impl Kept {
    pub fn new(table: MapTable, spec: &JoinSpec, side: usize, passes_repeats: bool) -> Self {
        let is_set = side == RIGHT && !spec.kind.emits_pairs();
        let keeps_null_keys = spec.sides[side].identity == RowIdentity::Unique && spec.kind.emits_alone(side, false);
        let (slots, unmatched_retractions, value) = Default::default();
        Self { table, is_set, keeps_null_keys, passes_repeats, slots, unmatched_retractions, value }
    }

    /// Stores a batch that `side` has encoded, and lists the changes that it makes.
    ///
    /// Returns the columns that they refer to: the batch's rows, followed by stored rows that it does not repeat.
    pub fn apply(&mut self, side: &Side, batch: ChangeBatch, changes: &mut Vec<Change>) -> Result<Vec<ArrayRef>> {
        self.table.resolve(&side.keys, &mut self.slots)?;
        if side.identity() != RowIdentity::Arrival {
            self.table.load_entries(&self.slots, |row| side.names.key(row))?;
        }
        changes.clear();
        let (mut displaced, mut displacers) = (Encoded::default(), Vec::new());
        let mut rows = 0..batch.rows;
        while let Some(row) = rows.next() {
            self.table.fetch_ahead(&self.slots, row);
            let (slot, name, payload) = (self.slots[row], side.names.key(row), side.payloads.key(row));
            let adds = !batch.kind(row).is_retraction();
            if !adds && !self.passes_repeats && is_undone(side, &batch, row) {
                rows.next();
                continue;
            }
            let (old, new) = if adds { (NO_ROW, row as u32) } else { (row as u32, NO_ROW) };
            let mut change = Change { keyed: row as u32, old, new, old_had_match: false, number: [0; 8] };
            let is_kept = self.keeps_null_keys || side.can_match(row);
            if is_kept && side.identity() == RowIdentity::Arrival {
                if !adds {
                    return Err(Error::internal("a retraction reached a side of a join that only appends"));
                }
                change.number = self.table.next_number(slot).to_be_bytes();
                self.put(slot, &change.number, Header { copies: 1, matches: 0 }, payload);
            } else if is_kept {
                let stored = self.table.get(slot, name)?.map(Header::split);
                let before = stored.map_or(Header { copies: 0, matches: 0 }, |(header, _)| header);
                let differs = stored.filter(|(_, stored)| *stored != payload);
                if let Some((_, stored)) = differs {
                    // What was emitted is the stored row, whatever the input takes it to have been.
                    change.old = (batch.rows + displaced.len()) as u32;
                    displaced.push(name, stored);
                    displacers.push(row as u32);
                }
                let (differs, is_unique) = (differs.is_some(), side.identity() == RowIdentity::Unique);
                let copies = match adds {
                    true if is_unique => 1,
                    true => before.copies.saturating_add(1),
                    // Its row has expired, or came before the job's time.
                    false if before.copies == 0 => {
                        self.unmatched_retractions += 1;
                        continue;
                    }
                    false => before.copies - 1,
                };
                let matches = if differs { 0 } else { before.matches };
                match copies {
                    0 => self.table.remove(slot, name)?,
                    _ => self.put(slot, name, Header { copies, matches }, payload),
                }
                if !differs && (copies == before.copies || (self.is_set && copies.min(before.copies) > 0)) {
                    continue;
                }
                change.old_had_match = before.matches > 0;
            }
            match changes.last_mut() {
                Some(last) if last.new == NO_ROW && change.old == NO_ROW && self.slots[last.keyed as usize] == slot => {
                    (last.new, last.number) = (change.new, change.number);
                }
                _ => changes.push(change),
            }
        }
        if displacers.is_empty() {
            return Ok(batch.columns);
        }
        let stored = side.decode(&displaced, pick(&side.key_of(&batch.columns), &displacers)?)?;
        Ok(concatenate(&[batch, ChangeBatch::inserts(stored, displacers.len())])?.columns)
    }

    /// Changes a row's count of matches, if it is still there, and returns what that was.
    #[inline]
    pub fn count_matches(&mut self, slot: Slot, sub: &[u8], count: impl FnOnce(u32) -> u32) -> Result<Option<u32>> {
        let mut before = None;
        self.table.edit(slot, sub, |value| {
            let header = Header::split(value).0;
            let matches = count(header.matches);
            before = Some(header.matches);
            value[..HEADER_BYTES].copy_from_slice(&Header { matches, ..header }.bytes());
            matches != header.matches
        })?;
        Ok(before)
    }

    #[inline]
    fn put(&mut self, slot: Slot, sub: &[u8], header: Header, payload: &[u8]) {
        self.value.clear();
        self.value.extend_from_slice(&header.bytes());
        self.value.extend_from_slice(payload);
        self.table.put(slot, sub, &self.value);
    }
}

/// Whether the row after a retraction puts the same row back, as when an update is to columns that nothing reads.
fn is_undone(side: &Side, batch: &ChangeBatch, row: usize) -> bool {
    row + 1 < batch.rows
        && !batch.kind(row + 1).is_retraction()
        && [&side.keys, &side.names, &side.payloads].iter().all(|part| part.key(row) == part.key(row + 1))
}
