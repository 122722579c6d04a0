//! The regular join: both sides keep all their rows, and each change is joined with what the other side has.
//!
//! A retraction and the insertion after it are one change if they share their key, so that each match is updated in
//! one step and no row is padded in between. Whatever a change takes back is emitted before what replaces it.

use arrow::array::ArrayRef;
use thalweg_common::Result;
use thalweg_plan::join::{JoinSpec, RowIdentity};
use thalweg_plan::{ChangeBatch, RowKind};
use thalweg_state::{Direction, Slot, Span, StateTable};

use super::kept::{Change, Header, Kept};
use super::pairs::{Found, Joiner, NO_ROW, Picks};
use super::{LEFT, RIGHT, table_config};
use crate::build::Site;
use crate::{Operator, Output};

pub(super) struct RegularJoin {
    joiner: Joiner,
    kept: [Kept; 2],
    changes: Vec<Change>,
    /// For each row of the batch, its key's slot on the other side.
    slots: Vec<Slot>,
    found: Found,
    /// How many equal rows each found row stands for.
    copies: Vec<u32>,
    scans: Vec<Scan>,
    /// How many matches the old and the new row have had in the earlier scans of a change.
    matches: [u32; 2],
    picks: Picks,
}

/// What one change has found. A change that finds very many rows has several.
struct Scan {
    change: Change,
    /// Where its rows end among the found ones.
    end: usize,
    is_last: bool,
}

impl RegularJoin {
    pub fn new(spec: &JoinSpec, joiner: Joiner, site: &Site) -> Self {
        let kept = [LEFT, RIGHT].map(|side| {
            let config = table_config(site, side, "rows", true);
            let passes_repeats = config.ttl.is_some() || site.context.state_ttl.is_some();
            Kept::new(site.state.map_table(config), spec, side, passes_repeats)
        });
        let (changes, slots, found, copies, scans, matches, picks) = Default::default();
        Self { joiner, kept, changes, slots, found, copies, scans, matches, picks }
    }

    fn join(&mut self, side: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.joiner.sides[side].encode(&batch)?;
        let mut changes = std::mem::take(&mut self.changes);
        let columns = self.kept[side].apply(&self.joiner.sides[side], batch, &mut changes)?;
        let other = &mut self.kept[1 - side].table;
        other.resolve(&self.joiner.sides[side].keys, &mut self.slots)?;
        other.load(&self.slots, Direction::Ascending, |_| Span::ALL)?;
        for &change in &changes {
            self.kept[1 - side].table.fetch_ahead(&self.slots, change.keyed as usize);
            let mut rest = Some(Span::ALL);
            while let Some(span) = rest {
                rest = self.scan(side, change, &span)?;
                if self.found.fills(1) {
                    self.settle(side, &columns, output)?;
                }
            }
        }
        self.changes = changes;
        self.settle(side, &columns, output)
    }

    /// Collects the other side's rows of a change's key. Returns the rest of `span`, if there were too many.
    #[inline]
    fn scan(&mut self, side: usize, change: Change, span: &Span) -> Result<Option<Span>> {
        let (kind, other, slot) = (self.joiner.kind, &mut self.kept[1 - side], self.slots[change.keyed as usize]);
        let is_named = self.joiner.sides[1 - side].identity() != RowIdentity::Arrival;
        let keeps_subs = kind.tracks(1 - side);
        let (start, mut rest) = (self.found.len(), None);
        if self.joiner.sides[side].can_match(change.keyed as usize) && !other.table.is_vacant(slot) {
            other.table.scan(slot, span, Direction::Ascending, |sub, value| {
                if self.found.fills(2) {
                    rest = Some(Span::at_least(sub));
                    return false;
                }
                let (header, payload) = Header::split(value);
                self.found.rows.push(if is_named { sub } else { &[] }, payload);
                if keeps_subs {
                    self.found.subs.push(sub, &[]);
                }
                self.found.finders.push(change.keyed);
                self.copies.push(if kind.emits_pairs() || side == RIGHT { header.copies } else { 1 });
                true
            })?;
        }
        if self.found.len() > start || kind.tracks(side) {
            self.scans.push(Scan { change, end: self.found.len(), is_last: rest.is_none() });
        }
        Ok(rest)
    }

    /// Tests what has been found, brings the counts of matches up to date, and emits the result.
    fn settle(&mut self, side: usize, columns: &[ArrayRef], output: &mut dyn Output) -> Result<()> {
        let Self { joiner, kept, slots, found, copies, scans, matches, picks, .. } = self;
        if scans.is_empty() {
            return Ok(());
        }
        let (kind, met) = (joiner.kind, joiner.meet(side, columns, found)?);
        let test = |row_of: fn(&Change) -> u32| {
            let mut rows = Vec::with_capacity(found.len());
            scans.iter().for_each(|scan| rows.resize(scan.end, row_of(&scan.change)));
            joiner.test(&met, &rows)
        };
        let (old_passed, new_passed) = (test(|change| change.old)?, test(|change| change.new)?);
        let (own, other) = ((kind, side), (kind, 1 - side));
        let mut start = 0;
        for Scan { change, end, is_last } in scans.drain(..) {
            let (entries, first_pick) = (std::mem::replace(&mut start, end)..end, picks.len());
            let ends_tracking = is_last && kind.tracks(side);
            if kind.tracks(side) {
                for entry in entries.clone() {
                    matches[0] += copies[entry] * u32::from(old_passed.value(entry));
                    matches[1] += copies[entry] * u32::from(new_passed.value(entry));
                }
            }
            if ends_tracking && change.old != NO_ROW {
                picks.alone(own, matches[0] > 0 || change.old_had_match, RowKind::Delete, change.old, NO_ROW);
            }
            for entry in entries {
                let (goes, comes) = (old_passed.value(entry), new_passed.value(entry));
                let mut flips = false;
                if goes != comes && kind.tracks(1 - side) {
                    let count = |count: u32| if comes { count.saturating_add(1) } else { count.saturating_sub(1) };
                    let slot = slots[change.keyed as usize];
                    flips = kept[1 - side].count_matches(slot, found.subs.get(entry), count)? == Some(u32::from(goes));
                }
                let (emits_pairs, row) = (kind.emits_pairs(), entry as u32);
                for _ in 0..if flips || (emits_pairs && (goes || comes)) { copies[entry] } else { 0 } {
                    if flips {
                        picks.alone(other, goes, RowKind::Delete, NO_ROW, row);
                    }
                    if emits_pairs && goes {
                        picks.pair(RowKind::Delete, change.old, row);
                    }
                    if emits_pairs && comes {
                        picks.pair(RowKind::Insert, change.new, row);
                    }
                    if flips {
                        picks.alone(other, comes, RowKind::Insert, NO_ROW, row);
                    }
                }
            }
            if ends_tracking && change.new != NO_ROW {
                picks.alone(own, matches[1] > 0, RowKind::Insert, change.new, NO_ROW);
                let (kept, row) = (&mut kept[side], change.new as usize);
                let is_named = joiner.sides[side].identity() != RowIdentity::Arrival;
                if is_named || matches[1] > 0 {
                    let sub = if is_named { joiner.sides[side].names.key(row) } else { &change.number };
                    kept.count_matches(kept.slots[row], sub, |_| matches[1])?;
                }
            }
            if is_last {
                *matches = [0; 2];
            }
            mark_updates(&mut picks.kinds[first_pick..]);
        }
        found.clear();
        copies.clear();
        joiner.emit(&met, picks, output)
    }
}

/// Makes an update of each deletion that an insertion follows.
#[inline]
fn mark_updates(kinds: &mut [RowKind]) {
    for row in 1..kinds.len() {
        if (kinds[row - 1], kinds[row]) == (RowKind::Delete, RowKind::Insert) {
            (kinds[row - 1], kinds[row]) = (RowKind::UpdateBefore, RowKind::UpdateAfter);
        }
    }
}

impl Operator for RegularJoin {
    fn process(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.join(LEFT, batch, output)
    }

    fn process_second(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.join(RIGHT, batch, output)
    }

    fn unmatched_retractions(&self) -> u64 {
        self.kept.iter().map(|kept| kept.unmatched_retractions).sum()
    }

    fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        self.kept.iter_mut().map(|kept| &mut kept.table as &mut dyn StateTable).collect()
    }
}
