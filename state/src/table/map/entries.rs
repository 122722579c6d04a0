//! The entries of one map that are in memory, in order: a list of short sorted leaves.

use smallvec::SmallVec;

use super::item::{Item, head_of};
use super::span::Span;
use crate::segment::cursor::Direction;
use crate::store::Expiry;

const LEAF_ENTRIES: usize = 128;
/// What an entry takes beyond its bytes: its place in a leaf that has room to grow, and the allocator's rounding.
const OVERHEAD_BYTES: usize = 72;

struct Leaf {
    /// Never empty.
    items: Vec<Item>,
    /// No value in it was written earlier.
    oldest_ms: i64,
    /// It may have entries that are dirty or not present.
    unsettled: bool,
}

/// A leaf, and a position in it.
#[derive(Clone, Copy)]
pub struct Place(usize, usize);

#[derive(Default)]
pub struct Entries {
    leaves: SmallVec<[Leaf; 1]>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    items: u32,
    present: u32,
    bytes: usize,
}

impl Totals {
    #[inline]
    fn add(&mut self, item: &Item) {
        self.items += 1;
        self.present += u32::from(item.present);
        self.bytes += item.size();
    }

    #[inline]
    fn subtract(&mut self, item: &Item) {
        self.items -= 1;
        self.present -= u32::from(item.present);
        self.bytes -= item.size();
    }
}

impl Entries {
    pub fn len(&self) -> usize {
        self.totals.items as usize
    }

    pub fn has_values(&self) -> bool {
        self.totals.present > 0
    }

    /// The length of all sub-keys and values.
    pub fn size(&self) -> usize {
        self.totals.bytes
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.size() + self.len() * OVERHEAD_BYTES
    }

    pub fn iter(&self) -> impl Iterator<Item = &Item> {
        self.leaves.iter().flat_map(|leaf| &leaf.items)
    }

    /// Reads what [`Self::touch_last`] starts from, to bring it into the CPU's cache.
    #[inline]
    pub fn touch(&self) -> usize {
        self.len() ^ self.leaves.last().map_or(0, |leaf| leaf.items.len())
    }

    /// Does the same for the entry that every search compares first.
    #[inline]
    pub fn touch_last(&self) -> usize {
        self.leaves.last().and_then(|leaf| leaf.items.last()).map_or(0, Item::touch)
    }

    /// Where `sub` is, or else where it belongs.
    #[inline]
    pub fn find(&self, sub: &[u8]) -> Result<Place, Place> {
        let head = head_of(sub);
        let Some(last) = self.leaves.last() else { return Err(Place(0, 0)) };
        let is_below = |leaf: &Leaf| leaf.items.last().is_some_and(|item| item.compare(head, sub).is_lt());
        if is_below(last) {
            return Err(Place(self.leaves.len() - 1, last.items.len()));
        }
        let leaf = self.leaves.partition_point(is_below);
        let found = self.leaves[leaf].items.binary_search_by(|item| item.compare(head, sub));
        found.map(|at| Place(leaf, at)).map_err(|at| Place(leaf, at))
    }

    #[inline]
    pub fn at(&self, place: Place) -> &Item {
        &self.leaves[place.0].items[place.1]
    }

    #[inline]
    pub fn insert(&mut self, Place(number, at): Place, item: Item) {
        self.totals.add(&item);
        let (oldest_ms, unsettled) = (item.written_ms, item.dirty || !item.present);
        // Entries that come in order leave full leaves behind.
        let Some(leaf) = self.leaves.get_mut(number).filter(|_| at < LEAF_ENTRIES) else {
            return self.leaves.push(Leaf { items: vec![item], oldest_ms, unsettled });
        };
        leaf.oldest_ms = leaf.oldest_ms.min(oldest_ms);
        leaf.unsettled |= unsettled;
        leaf.items.insert(at, item);
        if leaf.items.len() > LEAF_ENTRIES {
            let upper = Leaf { items: leaf.items.split_off(LEAF_ENTRIES / 2), ..*leaf };
            leaf.items.shrink_to(LEAF_ENTRIES);
            self.leaves.insert(number + 1, upper);
        }
    }

    /// Puts an entry in the place of one with the same sub-key.
    #[inline]
    pub fn replace(&mut self, Place(number, at): Place, item: Item) {
        let leaf = &mut self.leaves[number];
        leaf.unsettled = true;
        leaf.oldest_ms = leaf.oldest_ms.min(item.written_ms);
        self.totals.add(&item);
        self.totals.subtract(&std::mem::replace(&mut leaf.items[at], item));
    }

    /// Lets `change` write over a value, and say whether it did.
    #[inline]
    pub fn edit(&mut self, Place(number, at): Place, change: impl FnOnce(&mut [u8]) -> bool) -> bool {
        let leaf = &mut self.leaves[number];
        let item = &mut leaf.items[at];
        let changed = change(item.value_mut());
        item.dirty |= changed;
        leaf.unsettled |= changed;
        changed
    }

    pub fn remove(&mut self, Place(number, at): Place) {
        self.totals.subtract(&self.leaves[number].items.remove(at));
        self.trim(number);
    }

    /// Shows `visit` the live entries of `span` until it returns false, and says whether it never did.
    ///
    /// Expired values that it comes near are dropped. Whatever is stored for them is no younger.
    #[inline]
    pub fn scan(
        &mut self,
        span: &Span,
        direction: Direction,
        expiry: Expiry,
        visit: &mut impl FnMut(&[u8], &[u8]) -> bool,
    ) -> bool {
        let position = |sub: &[u8]| self.find(sub).unwrap_or_else(|place| place);
        let start = if span.start.is_empty() { Place(0, 0) } else { position(&span.start) };
        let end = span.end.as_deref().map_or(Place(usize::MAX, 0), position);
        let mut numbers = start.0..self.leaves.len().min(end.0.saturating_add(1));
        let (mut go_on, mut stale) = (true, Vec::new());
        let mut show = |item: &Item| !item.present || expiry.covers(item.written_ms) || visit(item.sub(), item.value());
        let ascending = direction == Direction::Ascending;
        while go_on && let Some(number) = if ascending { numbers.next() } else { numbers.next_back() } {
            let leaf = &self.leaves[number];
            let first = if number == start.0 { start.1 } else { 0 };
            let last = if number == end.0 { end.1 } else { leaf.items.len() };
            let mut items = leaf.items[first..last.max(first)].iter();
            go_on = if ascending { items.all(&mut show) } else { items.rev().all(&mut show) };
            if expiry.covers(leaf.oldest_ms) {
                stale.push(number);
            }
        }
        stale.sort_unstable();
        for number in stale.into_iter().rev() {
            self.retain(number, |item| !(item.present && expiry.covers(item.written_ms)));
        }
        go_on
    }

    /// Makes every entry dirty.
    pub fn unsettle(&mut self) {
        for leaf in &mut self.leaves {
            leaf.unsettled = true;
            leaf.items.iter_mut().for_each(|item| item.dirty = true);
        }
    }

    /// Shows `write` each dirty entry, which then counts as stored, and drops the entries that have no value.
    pub fn settle(&mut self, mut write: impl FnMut(&Item)) {
        for leaf in self.leaves.iter_mut().filter(|leaf| leaf.unsettled) {
            leaf.unsettled = false;
            leaf.items.retain_mut(|item| {
                if std::mem::take(&mut item.dirty) {
                    write(item);
                    item.stored = true;
                }
                if !item.present {
                    self.totals.subtract(item);
                }
                item.present
            });
        }
        self.leaves.retain(|leaf| !leaf.items.is_empty());
    }

    /// Drops the values that have expired.
    pub fn purge(&mut self, expiry: Expiry) {
        for number in (0..self.leaves.len()).rev() {
            if expiry.covers(self.leaves[number].oldest_ms) {
                self.retain(number, |item| !(item.present && expiry.covers(item.written_ms)));
            }
        }
    }

    fn retain(&mut self, number: usize, keep: impl Fn(&Item) -> bool) {
        let leaf = &mut self.leaves[number];
        leaf.items.extract_if(.., |item| !keep(item)).for_each(|item| self.totals.subtract(&item));
        let values = leaf.items.iter().filter(|item| item.present);
        leaf.oldest_ms = values.map(|item| item.written_ms).min().unwrap_or(i64::MAX);
        self.trim(number);
    }

    fn trim(&mut self, number: usize) {
        let items = &mut self.leaves[number].items;
        if items.is_empty() {
            self.leaves.remove(number);
        } else if items.capacity() > 4 * items.len() {
            items.shrink_to(2 * items.len());
        }
    }
}
