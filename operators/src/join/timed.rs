//! Interval joins and window joins: a row is kept only for as long as its time allows a match.
//!
//! Matches are emitted as they are found, and a row that found none when it is dropped. A row's sub-key is its time
//! and its number, and its value a byte that says whether it has had a match, and its payload. A timer under the
//! same key covers a short range of times, and is named by the last of them.
//!
//! The right side of a semi or anti join is a set: a row's columns take the place of its number.

use std::time::Duration;

use arrow::array::{Array, ArrayRef, new_empty_array};
use thalweg_common::{Clock, Result};
use thalweg_plan::join::RowIdentity;
use thalweg_plan::{ChangeBatch, RowKind};
use thalweg_state::key::{TIME_BYTES, encode_time};
use thalweg_state::{Counts, Direction, Keys, MapTable, Slot, Span, StateTable, TimedTable};

use super::pairs::{Found, Joiner, Met, NO_ROW, Picks, pick};
use super::side::{Encoded, times_of};
use super::{LEFT, RIGHT, table_config};
use crate::build::Site;
use crate::window::Closing;
use crate::{Operator, Output, Progress};

/// The range of a timer that only frees state. Stored timers depend on it.
const COARSE_TIMER_MS: i64 = 1024;
const TIMERS_PER_SLICE: usize = 2048;

/// Which rows of the other side a row's time lets it match.
pub(super) enum Reach {
    Interval { times: Option<[usize; 2]>, lower_ms: i64, upper_ms: i64 },
    Window { ends: [usize; 2], closing: Closing },
}

impl Reach {
    /// The least and the most that the other side's time may be ahead of this side's.
    fn offsets(&self, side: usize) -> (i64, i64) {
        match *self {
            Self::Interval { lower_ms, upper_ms, .. } if side == LEFT => (-upper_ms, -lower_ms),
            Self::Interval { lower_ms, upper_ms, .. } => (lower_ms, upper_ms),
            Self::Window { .. } => (0, 0),
        }
    }
}

struct Waiting {
    rows: MapTable,
    timers: TimedTable<Counts>,
    /// Rows up to this time can have no more matches.
    last_closed: i64,
    /// How many milliseconds a timer covers.
    timer_ms: i64,
}

pub(super) struct TimedJoin {
    reach: Reach,
    joiner: Joiner,
    waiting: [Waiting; 2],
    /// The wall clock, on processing time.
    clock: Option<Clock>,
    watermark_ms: i64,
    late_rows: u64,
    slots: Vec<Slot>,
    timer_keys: Keys,
    found: Found,
    picks: Picks,
}

impl TimedJoin {
    pub fn new(reach: Reach, joiner: Joiner, site: &Site) -> Self {
        let waiting = [LEFT, RIGHT].map(|side| {
            let is_exact = joiner.kind.emits_alone(side, false) || matches!(reach, Reach::Window { .. });
            Waiting {
                rows: site.state.map_table(table_config(site, side, "rows", false)),
                timers: site.state.timed_table(table_config(site, side, "timers", false), Counts::default()),
                last_closed: i64::MIN,
                timer_ms: if is_exact { 1 } else { COARSE_TIMER_MS },
            }
        });
        let clock = matches!(reach, Reach::Interval { times: None, .. }).then(|| site.context.clock.clone());
        let (timer_keys, (slots, found, picks)) = (Keys::new(site.context.key_groups), Default::default());
        Self { reach, joiner, waiting, clock, watermark_ms: i64::MIN, late_rows: 0, slots, timer_keys, found, picks }
    }

    fn move_to(&mut self, now_ms: i64) {
        for (side, waiting) in self.waiting.iter_mut().enumerate() {
            waiting.last_closed = waiting.last_closed.max(match &mut self.reach {
                _ if now_ms == i64::MIN || now_ms == i64::MAX => now_ms,
                Reach::Window { closing, .. } => closing.advance(now_ms),
                interval => now_ms.saturating_sub(interval.offsets(side).1 + 1),
            });
        }
    }

    /// The rows that are not dropped as late, and the time of each. A row without one can have no match.
    fn timed(&mut self, side: usize, mut batch: ChangeBatch) -> Result<(ChangeBatch, Vec<Option<i64>>)> {
        let column = match self.reach {
            Reach::Interval { times: Some(times), .. } => times[side],
            Reach::Interval { times: None, .. } => {
                let now_ms = self.clock.as_ref().map(Clock::now_ms);
                let times = vec![now_ms; batch.rows];
                return Ok((batch, times));
            }
            Reach::Window { ends, .. } => {
                let (times, closed) = (times_of(&batch, ends[side])?, self.waiting[side].last_closed);
                if times.null_count() > 0 || times.values().iter().any(|&end| end <= closed) {
                    let open =
                        batch.filter(&times.iter().map(|end| Some(end.is_none_or(|end| end > closed))).collect())?;
                    self.late_rows += (batch.rows - open.rows) as u64;
                    batch = open;
                }
                ends[side]
            }
        };
        let times = times_of(&batch, column)?.iter().collect();
        Ok((batch, times))
    }

    fn join(&mut self, side: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let (batch, mut times) = self.timed(side, batch)?;
        self.joiner.sides[side].encode(&batch)?;
        for (row, time) in times.iter_mut().enumerate() {
            *time = time.filter(|_| self.joiner.sides[side].can_match(row));
        }
        if self.joiner.sides[side].identity() == RowIdentity::Whole {
            self.pass_over_repeats(side, &mut times)?;
        }
        let (least, most) = self.reach.offsets(side);
        let span_of = |time: i64| span_between(time.saturating_add(least), time.saturating_add(most));
        let other = &mut self.waiting[1 - side].rows;
        other.resolve(&self.joiner.sides[side].keys, &mut self.slots)?;
        other.load(&self.slots, Direction::Ascending, |row| span_of(times[row].unwrap_or(i64::MIN)))?;

        let mut matched = vec![false; batch.rows];
        let (kind, is_named) = (self.joiner.kind, self.joiner.sides[1 - side].identity() == RowIdentity::Whole);
        // The left row of a semi join needs no second match.
        let wants_one = side == LEFT && !kind.emits_pairs() && !self.joiner.has_condition();
        for (row, time) in times.iter().enumerate() {
            self.waiting[1 - side].rows.fetch_ahead(&self.slots, row);
            let slot = self.slots[row];
            let mut rest = time.filter(|_| !self.waiting[1 - side].rows.is_vacant(slot)).map(span_of);
            while let Some(span) = rest.take() {
                self.waiting[1 - side].rows.scan(slot, &span, Direction::Ascending, |sub, value| {
                    if self.found.fills(1) {
                        rest = Some(span.clone().starting_at(sub));
                        return false;
                    }
                    if kind.emits_pairs() || side == LEFT || value.first() == Some(&0) {
                        let name = sub.get(TIME_BYTES..).filter(|_| is_named).unwrap_or_default();
                        self.found.rows.push(name, value.get(1..).unwrap_or_default());
                        self.found.subs.push(sub, &[]);
                        self.found.finders.push(row as u32);
                    }
                    !wants_one
                })?;
                if rest.is_some() {
                    self.settle(side, &batch.columns, &mut matched, output)?;
                }
            }
        }
        self.settle(side, &batch.columns, &mut matched, output)?;
        self.keep(side, &times, &matched)?;
        let found = self.joiner.sides[1 - side].types.iter().map(new_empty_array).collect();
        self.joiner.emit(&Met { side, own: &batch.columns, found }, &mut self.picks, output)
    }

    /// Takes the time from each row that a set has already, so that it looks for no matches.
    fn pass_over_repeats(&mut self, side: usize, times: &mut [Option<i64>]) -> Result<()> {
        let (encoded, rows, mut subs) = (&self.joiner.sides[side], &mut self.waiting[side].rows, Encoded::default());
        for (row, time) in times.iter().enumerate() {
            subs.push(&encode_time(time.unwrap_or_default()), encoded.names.key(row));
        }
        rows.resolve(&encoded.keys, &mut self.slots)?;
        rows.load_entries(&self.slots, |row| subs.get(row))?;
        for (row, (time, &slot)) in times.iter_mut().zip(&self.slots).enumerate() {
            if time.is_some() && rows.get(slot, subs.get(row))?.is_none() {
                rows.put(slot, subs.get(row), &[0]);
            } else {
                *time = None;
            }
        }
        Ok(())
    }

    /// Emits the found rows that match, and notes that they have.
    fn settle(&mut self, side: usize, own: &[ArrayRef], matched: &mut [bool], output: &mut dyn Output) -> Result<()> {
        let Self { joiner, waiting, slots, found, picks, .. } = self;
        if found.len() == 0 {
            return Ok(());
        }
        let (kind, met) = (joiner.kind, joiner.meet(side, own, found)?);
        for entry in joiner.test(&met, &found.finders)?.set_indices() {
            let row = found.finders[entry];
            matched[row as usize] = true;
            if kind.emits_pairs() {
                picks.pair(RowKind::Insert, row, entry as u32);
            }
            if kind.tracks(1 - side) {
                let set = |value: &mut [u8]| value.first_mut().is_some_and(|had| std::mem::replace(had, 1) == 0);
                if waiting[1 - side].rows.edit(slots[row as usize], found.subs.get(entry), set)? {
                    picks.alone((kind, 1 - side), true, RowKind::Insert, NO_ROW, entry as u32);
                }
            }
        }
        found.clear();
        joiner.emit(&met, picks, output)
    }

    /// Stores the rows of the current batch that may have more matches, and picks those that are emitted alone.
    fn keep(&mut self, side: usize, times: &[Option<i64>], matched: &[bool]) -> Result<()> {
        let (kind, encoded, waiting) = (self.joiner.kind, &self.joiner.sides[side], &mut self.waiting[side]);
        waiting.rows.resolve(&encoded.keys, &mut self.slots)?;
        self.timer_keys.clear();
        let (mut sub, mut value) = ([0; 2 * TIME_BYTES], Vec::new());
        for (row, (&time, &has_match)) in times.iter().zip(matched).enumerate() {
            waiting.rows.fetch_ahead(&self.slots, row);
            let open = time.filter(|&time| time > waiting.last_closed);
            if has_match || open.is_none() {
                self.picks.alone((kind, side), has_match, RowKind::Insert, row as u32, NO_ROW);
            }
            let Some(time) = open else {
                self.late_rows += u64::from(time.is_some_and(|time| time < self.watermark_ms));
                continue;
            };
            if has_match && side == LEFT && !kind.emits_pairs() {
                continue;
            }
            if encoded.identity() == RowIdentity::Arrival {
                let slot = self.slots[row];
                sub[..TIME_BYTES].copy_from_slice(&encode_time(time));
                sub[TIME_BYTES..].copy_from_slice(&waiting.rows.next_number(slot).to_be_bytes());
                value.clear();
                value.push(has_match.into());
                value.extend_from_slice(encoded.payloads.key(row));
                waiting.rows.put(slot, &sub, &value);
            }
            self.timer_keys.push_timed(time | (waiting.timer_ms - 1), &encoded.keys, row);
        }
        waiting.timers.resolve(&self.timer_keys, &mut self.slots)?;
        self.slots.iter().for_each(|&slot| waiting.timers.mark_written(slot));
        Ok(())
    }

    /// Drops one slice of a side's rows whose time is over, and emits those that have had no match.
    fn drop_closed(&mut self, side: usize, output: &mut dyn Output) -> Result<()> {
        let Self { joiner, waiting, slots, timer_keys, found, picks, .. } = self;
        let Waiting { rows, timers, last_closed, timer_ms } = &mut waiting[side];
        let due = timers.drain(*last_closed, TIMERS_PER_SLICE, |due, _| Ok((due.times.clone(), due.keys.clone())))?;
        let Some((times, keys)) = due else { return Ok(()) };
        let span_of = |timer: usize| span_between(times[timer] - (*timer_ms - 1), times[timer]);
        rows.resolve(&keys, slots)?;
        rows.load(slots, Direction::Ascending, span_of)?;
        let (pads, mut dropped) = (joiner.kind.emits_alone(side, false), 0);
        timer_keys.clear();
        for (timer, &slot) in slots.iter().enumerate() {
            found.subs.clear();
            rows.scan(slot, &span_of(timer), Direction::Ascending, |sub, value| {
                if found.fills(1) || dropped == 16 * TIMERS_PER_SLICE {
                    timer_keys.push_timed(times[timer], &keys, timer);
                    return false;
                }
                if let Some((0, payload)) = value.split_first().filter(|_| pads) {
                    picks.pair(RowKind::Insert, found.len() as u32, NO_ROW);
                    found.rows.push(&[], payload);
                    found.finders.push(timer as u32);
                }
                found.subs.push(sub, &[]);
                dropped += 1;
                true
            })?;
            (0..found.subs.len()).rev().try_for_each(|entry| rows.remove(slot, found.subs.get(entry)))?;
        }
        timers.resolve(timer_keys, slots)?;
        slots.iter().for_each(|&slot| timers.mark_written(slot));
        if found.len() > 0 {
            let key = pick(&keys.decode(&joiner.sides[side].key_types())?, &found.finders)?;
            let own = joiner.sides[side].decode(&found.rows, key)?;
            let nothing = joiner.sides[1 - side].types.iter().map(new_empty_array).collect();
            joiner.emit(&Met { side, own: &own, found: nothing }, picks, output)?;
        }
        found.clear();
        Ok(())
    }

    fn is_due(&self, side: usize) -> bool {
        self.waiting[side].timers.earliest().is_some_and(|time| time <= self.waiting[side].last_closed)
    }

    fn drop_one_slice(&mut self, output: &mut dyn Output) -> Result<Progress> {
        for side in [LEFT, RIGHT] {
            if self.is_due(side) {
                self.drop_closed(side, output)?;
            }
        }
        Ok(if self.is_due(LEFT) || self.is_due(RIGHT) { Progress::More } else { Progress::Done })
    }
}

/// The rows with times from `first` to `last`.
fn span_between(first: i64, last: i64) -> Span {
    Span::at_least(&encode_time(first)).below(&encode_time(last.saturating_add(1)))
}

impl Operator for TimedJoin {
    fn process(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.join(LEFT, batch, output)
    }

    fn process_second(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        self.join(RIGHT, batch, output)
    }

    fn tick(&mut self, output: &mut dyn Output) -> Result<Option<Duration>> {
        let Some(now_ms) = self.clock.as_ref().map(Clock::now_ms) else { return Ok(None) };
        self.move_to(now_ms);
        self.drop_one_slice(output)?;
        let wait_ms = |waiting: &Waiting| Some(waiting.timers.earliest()?.saturating_sub(waiting.last_closed));
        Ok(self.waiting.iter().filter_map(wait_ms).min().map(|ms| Duration::from_millis(ms.max(0).unsigned_abs())))
    }

    fn advance(&mut self, watermark_ms: i64, output: &mut dyn Output) -> Result<Progress> {
        if self.clock.is_some() && watermark_ms < i64::MAX {
            return Ok(Progress::Done);
        }
        self.watermark_ms = watermark_ms;
        self.move_to(watermark_ms);
        self.drop_one_slice(output)
    }

    fn watermark_delay_ms(&self) -> i64 {
        match self.reach {
            // A row is kept until the watermark is past its last match, and must still be ahead of what follows.
            Reach::Interval { times: Some(_), lower_ms, upper_ms } => upper_ms.max(-lower_ms).max(0) + 1,
            _ => 0,
        }
    }

    fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        self.waiting.iter_mut().flat_map(|side| [&mut side.rows as &mut dyn StateTable, &mut side.timers]).collect()
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }
}
