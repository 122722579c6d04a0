//! The timed table: a point table whose keys start with a time, and which can be drained in time order.
//!
//! Entries in memory are listed by time. For the others, each key group remembers the first stored key that has
//! not been loaded, so that a drain reads only the groups that have something due, and each entry once.

use std::collections::BTreeMap;

use thalweg_common::{KeyGroup, Result};

use super::{Lifecycle, PointTable, Slot, StateTable, Values};
use crate::groups::GroupSet;
use crate::key::{Keys, encode_time, split_time};
use crate::manifest::EarliestTimes;
use crate::segment::block::{Block, GROUP_BYTES};
use crate::segment::cursor::Direction;
use crate::store::Store;
use crate::store::merge::keys_of_groups;

/// One round of loading reads this many entries from each of this many groups.
const LOAD_ENTRIES: usize = 256;
const LOAD_GROUPS: usize = 128;
/// A time's place in the map, and its list when that is short.
const BYTES_PER_TIME: usize = 80;

/// One value for each time and key, as made by [`Keys::push_timed`]. It is used like a [`PointTable`].
pub struct TimedTable<V> {
    point: PointTable<V>,
    /// Lists every slot that has a value. A listed slot may have lost it, or have gone to another key.
    by_time: BTreeMap<i64, Vec<Slot>>,
    listed: usize,
    /// For each cold group, a key below which all its live entries are in memory.
    unloaded: BTreeMap<KeyGroup, Vec<u8>>,
    earliest_unloaded: Option<i64>,
    /// How many entries of one group are loaded at once.
    load_entries: usize,
    due: Due,
}

/// One slice of a drain, earliest first.
pub struct Due {
    /// The time of each entry.
    pub times: Vec<i64>,
    /// The key of each entry, without its time.
    pub keys: Keys,
    /// Where the value of each entry is.
    pub slots: Vec<Slot>,
}

impl<V: Values> TimedTable<V> {
    pub(crate) fn new(point: PointTable<V>) -> Self {
        let due = Due { times: Vec::new(), keys: Keys::new(point.store.context.key_groups), slots: Vec::new() };
        Self {
            point,
            by_time: BTreeMap::new(),
            listed: 0,
            unloaded: BTreeMap::new(),
            earliest_unloaded: None,
            load_entries: LOAD_ENTRIES,
            due,
        }
    }

    /// Has a drain load one entry of a group at a time, since they are large.
    #[must_use]
    pub fn with_large_values(self) -> Self {
        Self { load_entries: 1, ..self }
    }

    /// See [`PointTable::resolve`].
    pub fn resolve(&mut self, keys: &Keys, slots: &mut Vec<Slot>) -> Result<()> {
        self.point.resolve(keys, slots)?;
        self.list_loaded();
        Ok(())
    }

    /// See [`PointTable::exists`].
    #[inline]
    pub fn exists(&self, slot: Slot) -> bool {
        self.point.exists(slot)
    }

    /// The key of a slot, with its time.
    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        self.point.key(slot)
    }

    /// See [`PointTable::values`].
    #[inline]
    pub fn values(&self) -> &V {
        self.point.values()
    }

    /// See [`PointTable::values_mut`].
    #[inline]
    pub fn values_mut(&mut self) -> &mut V {
        self.point.values_mut()
    }

    /// See [`PointTable::mark_written`].
    #[inline]
    pub fn mark_written(&mut self, slot: Slot) {
        if !self.point.exists(slot) {
            self.list(slot);
        }
        self.point.mark_written(slot);
    }

    /// See [`PointTable::remove`].
    pub fn remove(&mut self, slot: Slot) {
        self.point.remove(slot);
    }

    /// A time that no entry is earlier than, without I/O. `None` means that there are no entries.
    ///
    /// It may be too early, as after a removal, but is above `up_to` once a drain has found nothing more due.
    pub fn earliest(&self) -> Option<i64> {
        self.earliest_listed().into_iter().chain(self.earliest_unloaded).min()
    }

    /// Whether there may be an entry, without I/O. Unlike [`earliest`](Self::earliest), it heeds removals.
    pub fn may_hold_any(&mut self) -> bool {
        while let Some(mut earliest) = self.by_time.first_entry() {
            while let Some(&slot) = earliest.get().last() {
                if is_listed_rightly(&self.point, slot, *earliest.key()) {
                    return true;
                }
                earliest.get_mut().pop();
                self.listed -= 1;
            }
            earliest.remove();
        }
        self.earliest_unloaded.is_some()
    }

    /// Shows `read` the earliest entries up to and including the time `up_to`, at most `limit` of them, and then
    /// removes them. Returns `None`, without calling it, if nothing is due.
    pub fn drain<T>(
        &mut self,
        up_to: i64,
        limit: usize,
        read: impl FnOnce(&Due, &mut V) -> Result<T>,
    ) -> Result<Option<T>> {
        self.due.times.clear();
        self.due.keys.clear();
        self.due.slots.clear();
        let limit = limit.max(1);
        while let Some(time) = self.earliest().filter(|&time| time <= up_to && self.due.slots.len() < limit) {
            if self.earliest_listed() == Some(time) {
                self.take_earliest_listed(limit);
            } else {
                self.load(up_to)?;
            }
        }
        if self.due.slots.is_empty() {
            return Ok(None);
        }
        let outcome = read(&self.due, self.point.values_mut());
        self.due.slots.iter().for_each(|&slot| self.point.remove(slot));
        outcome.map(Some)
    }

    fn earliest_listed(&self) -> Option<i64> {
        self.by_time.keys().next().copied()
    }

    fn list(&mut self, slot: Slot) {
        self.by_time.entry(time_of(self.point.key(slot))).or_default().push(slot);
        self.listed += 1;
    }

    fn list_loaded(&mut self) {
        while let Some(slot) = self.point.loaded.pop() {
            self.list(slot);
        }
    }

    fn take_earliest_listed(&mut self, limit: usize) {
        let Some(mut earliest) = self.by_time.first_entry() else { return };
        let (time, expiry, point) = (*earliest.key(), self.point.store.expiry(), &mut self.point);
        while self.due.slots.len() < limit
            && let Some(slot) = earliest.get_mut().pop()
        {
            self.listed -= 1;
            if is_listed_rightly(point, slot, time) && !point.expire(slot, expiry) {
                // The slot may be listed twice.
                point.slots.marks_mut(slot).present = false;
                let key = split_time(point.key(slot)).map_or(&[][..], |(_, key)| key);
                self.due.times.push(time);
                self.due.keys.push_parts(point.slots.group(slot), &[key]);
                self.due.slots.push(slot);
            }
        }
        if earliest.get().is_empty() {
            earliest.remove();
        }
    }

    /// Loads due entries of the groups that have the earliest ones.
    fn load(&mut self, up_to: i64) -> Result<()> {
        let mut groups: Vec<_> = self.unloaded.iter().map(|(&group, key)| (time_of(key), group)).collect();
        // The others can wait. Loading them too would fill the memory while one large group is drained.
        groups.retain(|&(time, _)| time <= up_to && self.earliest_listed().is_none_or(|listed| time < listed));
        groups.sort_unstable();
        groups.truncate(LOAD_GROUPS);
        let unloaded_keys = |&(_, group): &(i64, KeyGroup)| {
            let mut keys = keys_of_groups(group, group);
            keys.start.extend_from_slice(&self.unloaded[&group]);
            keys
        };
        let ranges: Vec<_> = groups.iter().map(unloaded_keys).collect();
        let scans =
            self.point.store.scan_all(&ranges, Direction::Ascending, self.load_entries, |key| time_of(key) <= up_to)?;
        for ((_, group), scanned) in groups.into_iter().zip(scans) {
            self.point.admit(&scanned.entries)?;
            self.list_loaded();
            match scanned.rest {
                Some(rest) => self.unloaded.insert(group, rest.start[GROUP_BYTES..].to_vec()),
                None => self.unloaded.remove(&group),
            };
        }
        self.unloaded_changed();
        Ok(())
    }

    /// Notes that `groups` may have entries from `time` on that are not in memory.
    fn unload_from(&mut self, time: i64, groups: &GroupSet) {
        let start = encode_time(time).to_vec();
        for group in groups.iter() {
            if self.unloaded.get(&group).is_none_or(|first| start < *first) {
                self.unloaded.insert(group, start.clone());
            }
        }
    }

    fn unloaded_changed(&mut self) {
        self.earliest_unloaded = self.unloaded.values().map(|key| time_of(key)).min();
        self.point.store.cold = self.unloaded.keys().copied().collect();
    }
}

fn is_listed_rightly<V: Values>(point: &PointTable<V>, slot: Slot, time: i64) -> bool {
    point.slots.is_current(slot) && point.exists(slot) && time_of(point.key(slot)) == time
}

fn time_of(key: &[u8]) -> i64 {
    split_time(key).map_or(i64::MIN, |(time, _)| time)
}

impl<V: Values> StateTable for TimedTable<V> {}

impl<V: Values> Lifecycle for TimedTable<V> {
    fn store(&mut self) -> &mut Store {
        &mut self.point.store
    }

    fn hot_bytes(&self) -> usize {
        self.point.hot_bytes() + self.by_time.len() * BYTES_PER_TIME + self.listed * size_of::<Slot>()
    }

    fn dirty_bytes(&self) -> usize {
        self.point.dirty_bytes()
    }

    fn freeze(&mut self) -> Block {
        self.point.freeze()
    }

    fn evict(&mut self) {
        if let Some(time) = self.earliest_listed() {
            self.unload_from(time, &self.point.hot_groups());
        }
        self.point.evict();
        (self.by_time, self.listed) = Default::default();
        self.unloaded_changed();
    }

    fn forget(&mut self, groups: &GroupSet) {
        self.point.forget(groups);
        self.unloaded.retain(|&group, _| !groups.contains(group));
        self.unloaded_changed();
    }

    fn tidy(&mut self) {
        self.point.tidy();
    }

    fn earliest_times(&self, groups: &GroupSet) -> EarliestTimes {
        let mut times = BTreeMap::<i64, GroupSet>::new();
        for group in groups.iter() {
            let hot = self.earliest_listed().filter(|_| self.point.slots.has_keys_in(group));
            if let Some(time) = self.unloaded.get(&group).map(|key| time_of(key)).into_iter().chain(hot).min() {
                times.entry(time).or_default().insert(group);
            }
        }
        times.into_iter().collect()
    }

    fn adopted(&mut self, earliest: &EarliestTimes) {
        earliest.iter().for_each(|(time, groups)| self.unload_from(*time, groups));
        self.unloaded_changed();
    }
}
