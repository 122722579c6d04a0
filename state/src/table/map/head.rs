//! What a map keeps under its key alone: its counter, and its entries for as long as they are few.

use std::hint::black_box;

use thalweg_common::{Error, Result};

use super::ENTRY_MARK;
use super::entries::Entries;
use super::item::Item;
use super::span::Gaps;
use crate::segment::block::{put_varint, take_varint};
use crate::store::migration::Rewrite;
use crate::table::{Slot, Values};

const GAP_BYTES: usize = 128;
/// The first byte of a stored value says what it is: a head with its entries, one without, or an entry.
const WHOLE: u8 = 0;
const SPREAD: u8 = 1;
pub const ENTRY: u8 = 2;

/// What is in memory of one key's map.
#[derive(Default)]
pub struct Map {
    pub entries: Entries,
    pub gaps: Gaps,
    pub next_number: u64,
    /// Each entry is stored on its own. It stays so until the map is empty.
    pub spread: bool,
    /// It is spread, and listed for the next freeze.
    pub listed: bool,
}

impl Map {
    #[inline]
    fn memory_bytes(&self) -> usize {
        self.entries.memory_bytes() + self.gaps.len() * GAP_BYTES
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let spread = *bytes.split_off_first()? == SPREAD;
        let gaps = if spread { Gaps::everything() } else { Gaps::default() };
        let mut map = Self { next_number: take_varint(&mut bytes)?, spread, gaps, ..Self::default() };
        while !bytes.is_empty() {
            let (sub, value) = (take_part(&mut bytes)?, take_part(&mut bytes)?);
            let item = Item::new(sub, Some(value), take_varint(&mut bytes)?.cast_signed());
            map.entries.insert(map.entries.find(sub).err()?, item);
        }
        Some(map)
    }
}

fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_varint(bytes)?;
    bytes.split_off(..length as usize)
}

fn put_entry(out: &mut Vec<u8>, item: &Item, value: &[u8]) {
    for part in [item.sub(), value] {
        put_varint(out, part.len() as u64);
        out.extend_from_slice(part);
    }
    put_varint(out, item.written_ms.cast_unsigned());
}

fn damaged() -> Error {
    Error::corrupt("a stored map is damaged")
}

/// Applies a rewrite of single entries to whatever is stored. It sees each under the key of a spread entry.
pub fn rewrite_entries(mut rewrite: Rewrite) -> Rewrite {
    Box::new(move |generation, key, bytes, out| {
        if let Some((&ENTRY, value)) = bytes.split_first() {
            out.push(ENTRY);
            return rewrite(generation, key, value, out);
        }
        let (map, mut value) = (Map::decode(bytes).ok_or_else(damaged)?, Vec::new());
        out.push(bytes[0]);
        put_varint(out, map.next_number);
        map.entries.iter().try_for_each(|item| {
            value.clear();
            rewrite(generation, &[key, &[ENTRY_MARK], item.sub()].concat(), item.value(), &mut value)?;
            put_entry(out, item, &value);
            Ok(())
        })
    })
}

/// The maps of a table, by slot.
pub struct Maps {
    maps: Vec<Map>,
    content_bytes: usize,
    /// How many maps have gaps.
    partial: usize,
    schema_version: u32,
}

impl Maps {
    pub fn new(schema_version: u32) -> Self {
        Self { maps: Vec::new(), content_bytes: 0, partial: 0, schema_version }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &Map {
        &self.maps[slot as usize]
    }

    #[inline]
    pub fn change<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Map) -> T) -> T {
        let map = &mut self.maps[slot as usize];
        self.content_bytes -= map.memory_bytes();
        self.partial -= usize::from(!map.gaps.is_empty());
        let outcome = change(map);
        self.content_bytes += map.memory_bytes();
        self.partial += usize::from(!map.gaps.is_empty());
        outcome
    }

    #[inline]
    pub fn are_all_loaded(&self) -> bool {
        self.partial == 0
    }

    /// Brings maps into the CPU's cache. These loops only read, so their misses overlap.
    pub fn fetch(&self, slots: &[Slot]) {
        let maps = slots.iter().map(|&slot| self.get(slot));
        black_box(maps.clone().fold(0, |all, map| all ^ map.gaps.len() ^ map.next_number as usize ^ map.entries.len()));
        black_box(maps.clone().fold(0, |all, map| all ^ map.entries.touch()));
        black_box(maps.fold(0, |all, map| all ^ map.entries.touch_last()));
    }

    pub fn check_version(&self, found: u32) -> Result<()> {
        if found == self.schema_version {
            return Ok(());
        }
        Err(Error::corrupt(format!("a stored map has version {found}, but this release reads {}", self.schema_version)))
    }
}

impl Values for Maps {
    fn grow(&mut self, slots: usize) {
        self.maps.resize_with(slots, Map::default);
    }

    fn reset(&mut self, slot: Slot) {
        self.change(slot, |map| *map = Map::default());
    }

    fn emptied(&self) -> Self {
        Self::new(self.schema_version)
    }

    fn encode(&self, slot: Slot, out: &mut Vec<u8>) {
        let map = self.get(slot);
        out.push(if map.spread { SPREAD } else { WHOLE });
        put_varint(out, map.next_number);
        for item in map.entries.iter().take_while(|_| !map.spread) {
            put_entry(out, item, item.value());
        }
    }

    fn decode(&mut self, slot: Slot, schema_version: u32, bytes: &[u8]) -> Result<()> {
        self.check_version(schema_version)?;
        let decoded = Map::decode(bytes).ok_or_else(damaged)?;
        self.change(slot, |map| *map = decoded);
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.maps.len() * size_of::<Map>() + self.content_bytes
    }
}
