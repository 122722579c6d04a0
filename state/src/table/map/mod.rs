//! The map table: for each key, an ordered map from byte sub-keys to byte values.
//!
//! It is a point table of *heads*, so one lookup, which a Bloom filter usually answers, tells whether a key has a
//! map. A small map is stored in its head. A larger one is *spread*: each entry is stored under the key and its
//! sub-key, and the map remembers which ranges of them it has not loaded.

mod entries;
mod head;
mod item;
mod span;

use std::sync::Arc;

use thalweg_common::Result;

use self::entries::Place;
use self::head::{ENTRY, Map, Maps, rewrite_entries};
use self::item::Item;
pub use self::span::Span;
use super::{Lifecycle, PointTable, Slot, StateTable, TableConfig};
use crate::groups::GroupSet;
use crate::key::Keys;
use crate::segment::block::{Block, BlockBuilder, Entry, GROUP_BYTES, Value, store_key};
use crate::segment::cursor::{Direction, KeyRange};
use crate::store::{Expiry, Store};
use crate::task::Context;

/// A map of several entries is spread once they are larger than this.
const HEAD_BYTES: usize = 512;
/// Stands between a key and a sub-key, which may be empty.
const ENTRY_MARK: u8 = 0;
/// How many of a key's entries are loaded at once. It grows while a scan goes on.
const FIRST_LOAD: usize = 32;
const MAX_LOAD: usize = 2048;
/// What an entry takes in a block beyond its key, its sub-key and its value.
const FRAMING_BYTES: usize = 12;
/// How many rows' maps are fetched ahead: few enough for their pages to stay in the TLB.
const ROWS_AHEAD: usize = 128;

/// For each key, values under sub-keys, in the order of their bytes. With a TTL, each entry expires on its own.
///
/// For each batch, call [`resolve`](Self::resolve) and then work by slot. Reads of a large map load what they need;
/// [`load`](Self::load) and [`load_entries`](Self::load_entries) do that for a whole batch at once.
pub struct MapTable {
    heads: PointTable<Maps>,
    /// The spread maps to freeze. One whose mark has gone since is skipped.
    listed: Vec<Slot>,
    changed_bytes: usize,
    /// As of the current batch.
    now_ms: i64,
    expiry: Expiry,
}

impl MapTable {
    pub(crate) fn new(context: Arc<Context>, config: TableConfig) -> Self {
        if let Some(migration) = context.migrations.lock().get_mut(&config.id) {
            let of_entry = Arc::clone(&migration.rewrite);
            migration.rewrite = Arc::new(move || rewrite_entries(of_entry()));
        }
        let maps = Maps::new(config.schema_version);
        let heads = PointTable::new(Store::new(context, config), maps);
        Self { heads, listed: Vec::new(), changed_bytes: 0, now_ms: 0, expiry: Expiry::NEVER }
    }

    /// See [`PointTable::resolve`]. No key may be a prefix of another.
    pub fn resolve(&mut self, keys: &Keys, slots: &mut Vec<Slot>) -> Result<()> {
        // Read first, so that no entry outlives its head.
        self.now_ms = self.heads.store.context.clock.now_ms();
        self.heads.resolve(keys, slots)?;
        self.expiry = self.heads.store.expiry();
        Ok(())
    }

    /// A hint that the map of `slots[row]` is used next, and then those of the rows after it.
    #[inline]
    pub fn fetch_ahead(&self, slots: &[Slot], row: usize) {
        if row.is_multiple_of(ROWS_AHEAD) {
            self.heads.values().fetch(&slots[row..slots.len().min(row + ROWS_AHEAD)]);
        }
    }

    /// The key of a slot.
    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        self.heads.key(slot)
    }

    /// Whether the map is known to be empty, without I/O. One whose entries have all expired may not be.
    #[inline]
    pub fn is_vacant(&self, slot: Slot) -> bool {
        !self.heads.exists(slot)
    }

    /// Sets an entry and restarts its TTL, without I/O.
    pub fn put(&mut self, slot: Slot, sub: &[u8], value: &[u8]) {
        let mut item = Item::new(sub, Some(value), self.now_ms);
        item.dirty = true;
        let block_bytes = self.heads.key(slot).len() + item.size() + FRAMING_BYTES;
        self.changed_bytes += self.heads.values_mut().change(slot, |map| {
            let was_dirty = match map.entries.find(sub) {
                Ok(place) => {
                    let (stored, was_dirty) = (map.entries.at(place).stored, map.entries.at(place).dirty);
                    item.stored = stored;
                    map.entries.replace(place, item);
                    was_dirty && map.spread
                }
                Err(place) => {
                    item.stored = map.gaps.contains(sub);
                    map.entries.insert(place, item);
                    false
                }
            };
            if !map.spread && map.entries.len() > 1 && map.entries.size() + 8 * map.entries.len() > HEAD_BYTES {
                map.spread = true;
                map.entries.unsettle();
            }
            if was_dirty { 0 } else { block_bytes }
        });
        self.mark_written(slot);
    }

    /// Lets `change` write over an entry's value, if there is one, and say whether it did. Its TTL runs on.
    #[inline]
    pub fn edit(&mut self, slot: Slot, sub: &[u8], change: impl FnOnce(&mut [u8]) -> bool) -> Result<bool> {
        let Some(place) = self.find(slot, sub)? else { return Ok(false) };
        let item = self.map(slot).entries.at(place);
        let block_bytes = if item.dirty { 0 } else { self.heads.key(slot).len() + item.size() + FRAMING_BYTES };
        let changed = self.heads.values_mut().change(slot, |map| map.entries.edit(place, change));
        if changed {
            self.changed_bytes += block_bytes;
            self.mark_written(slot);
        }
        Ok(changed)
    }

    /// Removes an entry, if there is one.
    pub fn remove(&mut self, slot: Slot, sub: &[u8]) -> Result<()> {
        let tombstone = || {
            let mut item = Item::new(sub, None, i64::MAX);
            (item.dirty, item.stored) = (true, true);
            item
        };
        let changed = self.heads.values_mut().change(slot, |map| {
            match map.entries.find(sub) {
                Ok(place) if !map.entries.at(place).present => return false,
                Ok(place) if map.entries.at(place).stored => map.entries.replace(place, tombstone()),
                Ok(place) => map.entries.remove(place),
                Err(place) if map.gaps.contains(sub) => map.entries.insert(place, tombstone()),
                Err(_) => return false,
            }
            true
        });
        if changed {
            self.changed_bytes += self.heads.key(slot).len() + sub.len() + FRAMING_BYTES;
            self.mark_written(slot);
            // The head must go with the last entry, so it has to be known whether there is another.
            while !self.map(slot).entries.has_values()
                && let Some(gap) = self.map(slot).gaps.first_in(&Span::ALL, Direction::Ascending)
            {
                self.load_spans(&[(slot, gap)], Direction::Ascending, FIRST_LOAD)?;
            }
            self.drop_if_empty(slot);
        }
        Ok(())
    }

    /// Counts up from zero for each key, to put entries in the order of arrival. It starts again once the map has
    /// become empty, so use the number in a [`put`](Self::put) straight away.
    #[inline]
    pub fn next_number(&mut self, slot: Slot) -> u64 {
        self.heads.values_mut().change(slot, |map| {
            map.next_number += 1;
            map.next_number - 1
        })
    }

    /// The value under a sub-key.
    pub fn get(&mut self, slot: Slot, sub: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.find(slot, sub)?.map(|place| self.map(slot).entries.at(place).value()))
    }

    /// Shows `visit` the sub-key and the value of each entry in `span`, for as long as it returns true.
    #[inline]
    pub fn scan(
        &mut self,
        slot: Slot,
        span: &Span,
        direction: Direction,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        let expiry = self.expiry;
        let mut scan = |table: &mut Self, span: &Span| {
            table.heads.values_mut().change(slot, |map| map.entries.scan(span, direction, expiry, &mut visit))
        };
        let (mut rest, mut limit) = (None, FIRST_LOAD);
        while let Some(gap) = self.map(slot).gaps.first_in(rest.as_ref().unwrap_or(span), direction) {
            let whole: &Span = rest.as_ref().unwrap_or(span);
            let [before, after] = whole.around(&gap);
            let (loaded, others) = match direction {
                Direction::Ascending => (before, Span { start: gap.start.clone(), end: whole.end.clone() }),
                Direction::Descending => (after, Span { start: whole.start.clone(), end: gap.end.clone() }),
            };
            if !scan(self, &loaded) {
                return Ok(());
            }
            self.load_spans(&[(slot, gap)], direction, limit)?;
            (rest, limit) = (Some(others), MAX_LOAD.min(4 * limit));
        }
        scan(self, rest.as_ref().unwrap_or(span));
        Ok(())
    }

    /// A copy of the sub-key and the value that a scan would come to first.
    pub fn first(&mut self, slot: Slot, span: &Span, direction: Direction) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let mut first = None;
        self.scan(slot, span, direction, |sub, value| {
            first = Some((sub.to_vec(), value.to_vec()));
            false
        })?;
        Ok(first)
    }

    /// Loads the first entries that a scan of `span_of(row)` in `slots[row]` would have to wait for, for all rows.
    pub fn load(&mut self, slots: &[Slot], direction: Direction, span_of: impl Fn(usize) -> Span) -> Result<()> {
        if self.heads.values().are_all_loaded() {
            return Ok(());
        }
        let partial = slots.iter().enumerate().filter(|&(_, &slot)| !self.map(slot).gaps.is_empty());
        let first_gap = |(row, &slot)| Some((slot, self.map(slot).gaps.first_in(&span_of(row), direction)?));
        let mut gaps: Vec<_> = partial.filter_map(first_gap).collect();
        gaps.sort_unstable_by(|(a, a_gap), (b, b_gap)| (a, &a_gap.start).cmp(&(b, &b_gap.start)));
        gaps.dedup_by(|(later, gap), (earlier, kept)| later == earlier && kept.reaches(&gap.start));
        self.load_spans(&gaps, direction, FIRST_LOAD)
    }

    /// Loads the entry `sub_of(row)` of `slots[row]`, for all rows.
    pub fn load_entries<'s>(&mut self, slots: &[Slot], sub_of: impl Fn(usize) -> &'s [u8]) -> Result<()> {
        if self.heads.values().are_all_loaded() {
            return Ok(());
        }
        let partial = slots.iter().enumerate().filter(|&(_, &slot)| !self.map(slot).gaps.is_empty());
        let mut wanted: Vec<_> = partial.map(|(row, &slot)| (slot, sub_of(row))).collect();
        wanted.retain(|&(slot, sub)| self.map(slot).gaps.contains(sub) && self.map(slot).entries.find(sub).is_err());
        if wanted.is_empty() {
            return Ok(());
        }
        wanted.sort_unstable();
        wanted.dedup();
        let mut keys = BlockBuilder::default();
        wanted.iter().for_each(|&(slot, sub)| keys.push(Entry { key: &self.stored_key(slot, sub), value: None }));
        let mut items: Vec<_> = wanted.iter().map(|(_, sub)| Item::new(sub, None, i64::MAX)).collect();
        self.heads.store.get_all(&keys.finish(), |position, value| {
            items[position] = self.stored_item(wanted[position].1, value)?;
            Ok(())
        })?;
        for ((slot, _), item) in wanted.into_iter().zip(items) {
            self.admit(slot, item);
        }
        Ok(())
    }

    #[inline]
    fn map(&self, slot: Slot) -> &Map {
        self.heads.values().get(slot)
    }

    /// Where a live entry is, once it has been loaded.
    #[inline]
    fn find(&mut self, slot: Slot, sub: &[u8]) -> Result<Option<Place>> {
        if !self.map(slot).gaps.is_empty() {
            self.load_entries(&[slot], |_| sub)?;
        }
        let entries = &self.map(slot).entries;
        let is_live = |item: &Item| item.present && !self.expiry.covers(item.written_ms);
        Ok(entries.find(sub).ok().filter(|&place| is_live(entries.at(place))))
    }

    #[inline]
    fn mark_written(&mut self, slot: Slot) {
        self.heads.mark_written(slot);
        if self.map(slot).spread && !self.map(slot).listed {
            self.heads.values_mut().change(slot, |map| map.listed = true);
            self.listed.push(slot);
        }
    }

    fn drop_if_empty(&mut self, slot: Slot) {
        if self.map(slot).entries.len() == 0 && self.map(slot).gaps.is_empty() {
            self.heads.remove(slot);
        }
    }

    fn stored_key(&self, slot: Slot, sub: &[u8]) -> Vec<u8> {
        let mut key = Vec::with_capacity(GROUP_BYTES + self.heads.key(slot).len() + 1 + sub.len());
        store_key(self.heads.slots.group(slot), self.heads.key(slot), &mut key);
        key.push(ENTRY_MARK);
        key.extend_from_slice(sub);
        key
    }

    fn stored_keys(&self, slot: Slot, span: &Span) -> KeyRange {
        let mut end = self.stored_key(slot, span.end.as_deref().unwrap_or_default());
        if let (None, Some(mark)) = (&span.end, end.last_mut()) {
            *mark += 1;
        }
        self.stored_key(slot, &span.start)..end
    }

    fn stored_item(&self, sub: &[u8], value: Value<'_>) -> Result<Item> {
        let checked = self.heads.values().check_version(value.schema_version);
        checked.map_err(|error| error.at(format_args!("the state '{}'", self.heads.store.config.id)))?;
        let mut item = Item::new(sub, value.bytes.strip_prefix(&[ENTRY]), value.written_ms);
        item.stored = true;
        Ok(item)
    }

    /// What is in memory is newer than what is stored.
    fn admit(&mut self, slot: Slot, item: Item) {
        self.heads.values_mut().change(slot, |map| {
            if let Err(place) = map.entries.find(item.sub()) {
                map.entries.insert(place, item);
            }
        });
    }

    /// Loads up to `limit` entries from one end of each span.
    fn load_spans(&mut self, spans: &[(Slot, Span)], direction: Direction, limit: usize) -> Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        let ranges: Vec<_> = spans.iter().map(|(slot, span)| self.stored_keys(*slot, span)).collect();
        for ((slot, span), scanned) in spans.iter().zip(self.heads.store.scan_all(&ranges, direction, limit, |_| true)?)
        {
            let sub_start = GROUP_BYTES + self.heads.key(*slot).len() + 1;
            for (key, value) in scanned.entries.entries().filter_map(|entry| Some((entry.key, entry.value?))) {
                let item = self.stored_item(&key[sub_start..], value)?;
                self.admit(*slot, item);
            }
            let loaded = match (scanned.rest, direction) {
                (None, _) => span.clone(),
                (Some(rest), Direction::Ascending) => span.clone().below(&rest.start[sub_start..]),
                (Some(rest), Direction::Descending) => Span { start: rest.end[sub_start..].to_vec(), ..span.clone() },
            };
            self.heads.values_mut().change(*slot, |map| map.gaps.close(&loaded));
        }
        Ok(())
    }
}

impl StateTable for MapTable {}

impl Lifecycle for MapTable {
    fn store(&mut self) -> &mut Store {
        &mut self.heads.store
    }

    fn hot_bytes(&self) -> usize {
        self.heads.hot_bytes() + self.listed.capacity() * size_of::<Slot>()
    }

    fn dirty_bytes(&self) -> usize {
        self.changed_bytes.min(self.hot_bytes())
    }

    fn freeze(&mut self) -> Block {
        let mut frozen = BlockBuilder::with_capacity(self.listed.len(), self.dirty_bytes());
        let (schema_version, expiry) = (self.heads.store.config.schema_version, self.heads.store.expiry());
        let mut bytes = vec![ENTRY];
        for slot in std::mem::take(&mut self.listed) {
            if !self.map(slot).listed {
                continue;
            }
            let mut key = self.stored_key(slot, &[]);
            let sub_start = key.len();
            self.heads.values_mut().change(slot, |map| {
                map.listed = false;
                map.entries.purge(expiry);
                map.entries.settle(|item| {
                    key.truncate(sub_start);
                    key.extend_from_slice(item.sub());
                    bytes.truncate(1);
                    bytes.extend_from_slice(item.value());
                    let value = Value { bytes: &bytes, schema_version, written_ms: item.written_ms };
                    frozen.push(Entry { key: &key, value: item.present.then_some(value) });
                });
            });
            self.drop_if_empty(slot);
        }
        self.changed_bytes = 0;
        self.heads.freeze_into(frozen)
    }

    fn evict(&mut self) {
        self.heads.evict();
    }

    fn forget(&mut self, groups: &GroupSet) {
        self.heads.forget(groups);
    }

    fn tidy(&mut self) {
        self.heads.tidy();
    }
}
