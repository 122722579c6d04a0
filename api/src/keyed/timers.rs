//! Timers. A batch's changes to them are gathered and then made together, so that those on disk are read at once.

use std::collections::{BTreeSet, HashMap};

use thalweg_common::StateId;
use thalweg_state::{Counts, Keys, StateTable, TableConfig, TaskState, TimedTable};

use crate::error::EngineResult;

const TIMERS_PER_SLICE: usize = 1024;

/// A call of [`Process::on_timer`](super::Process::on_timer) to come. Times are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Once the watermark has reached this time. At the end of the input all of them fire.
    EventTime(i64),
    /// Once the wall clock has reached this time. The end of the input drops it, but a loop waits for it.
    ProcessingTime(i64),
    /// At the end of the input, after all others. In a loop, once no record is left in it.
    End,
}

/// What a timer goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Domain {
    Event,
    Processing,
}

impl Timer {
    fn place(self) -> (Domain, i64) {
        match self {
            Self::EventTime(time) => (Domain::Event, time.min(i64::MAX - 1)),
            Self::ProcessingTime(time) => (Domain::Processing, time),
            Self::End => (Domain::Event, i64::MAX),
        }
    }

    fn at(domain: Domain, time: i64) -> Self {
        match (domain, time) {
            (Domain::Event, i64::MAX) => Self::End,
            (Domain::Event, _) => Self::EventTime(time),
            (Domain::Processing, _) => Self::ProcessingTime(time),
        }
    }
}

struct Change {
    domain: Domain,
    time: i64,
    row: usize,
    is_set: bool,
}

pub(super) struct Timers {
    /// By domain.
    tables: [TimedTable<Counts>; 2],
    changes: Vec<Change>,
    timed_keys: Keys,
}

/// Timers that have left their table to fire. Each is a time and the first row of its key.
pub(super) struct Firing {
    domain: Domain,
    due: BTreeSet<(i64, usize)>,
    last_time: i64,
    fired_time: i64,
    changes_seen: usize,
}

impl Timers {
    pub fn new(id: &StateId, state: &TaskState) -> Self {
        let table = |name| {
            let config = TableConfig { id: StateId(format!("{id}/{name}")), schema_version: 1, ttl: None };
            state.timed_table(config, Counts::default())
        };
        let tables = ["event-timers", "processing-timers"].map(table);
        Self { tables, changes: Vec::new(), timed_keys: Keys::new(state.key_groups()) }
    }

    pub fn change(&mut self, timer: Timer, row: usize, is_set: bool) {
        let (domain, time) = timer.place();
        self.changes.push(Change { domain, time, row, is_set });
    }

    /// Makes the changes for rows with these keys. Returns whether one has set a timer that the watermark has passed.
    pub fn apply(&mut self, keys: &Keys, watermark_ms: i64) -> EngineResult<bool> {
        let mut slots = Vec::new();
        for domain in [Domain::Event, Domain::Processing] {
            let (table, changes) =
                (&mut self.tables[domain as usize], self.changes.iter().filter(|it| it.domain == domain));
            self.timed_keys.clear();
            changes.clone().for_each(|change| self.timed_keys.push_timed(change.time, keys, change.row));
            if self.timed_keys.is_empty() {
                continue;
            }
            table.resolve(&self.timed_keys, &mut slots)?;
            for (change, &slot) in changes.zip(&slots) {
                match (change.is_set, table.exists(slot)) {
                    (true, false) => table.mark_written(slot),
                    (false, true) => table.remove(slot),
                    _ => {}
                }
            }
        }
        Ok(self.changes.drain(..).any(|it| it.is_set && it.domain == Domain::Event && it.time <= watermark_ms))
    }

    /// Takes a slice of the timers that are due, with a key for each.
    pub fn take_due(&mut self, domain: Domain, up_to: i64) -> EngineResult<Option<(Firing, Keys)>> {
        self.tables[domain as usize].drain(up_to, TIMERS_PER_SLICE, |due, _| {
            let mut first_rows = HashMap::new();
            let first_row = |(row, &time): (usize, &i64)| (time, *first_rows.entry(due.keys.key(row)).or_insert(row));
            let timers: BTreeSet<_> = due.times.iter().enumerate().map(first_row).collect();
            let last_time = timers.last().map_or(up_to, |(time, _)| *time);
            Ok((Firing { domain, due: timers, last_time, fired_time: i64::MIN, changes_seen: 0 }, due.keys.clone()))
        })
    }

    /// The next timer of a slice, and its row. What the last one has set or deleted within the slice counts.
    pub fn next(&mut self, firing: &mut Firing) -> Option<(Timer, usize)> {
        let is_within =
            |it: &&mut Change| it.domain == firing.domain && firing.fired_time < it.time && it.time <= firing.last_time;
        let within: Vec<_> = self.changes[firing.changes_seen..].iter_mut().filter(is_within).collect();
        for change in within {
            // The table may have it too, if the slice ends among the timers of its last time.
            match std::mem::take(&mut change.is_set) {
                true => firing.due.insert((change.time, change.row)),
                false => firing.due.remove(&(change.time, change.row)),
            };
        }
        let (time, row) = firing.due.pop_first()?;
        (firing.fired_time, firing.changes_seen) = (time, self.changes.len());
        Some((Timer::at(firing.domain, time), row))
    }

    /// A time on the wall clock that no timer is earlier than, if there may be one.
    pub fn next_on_clock(&mut self) -> Option<i64> {
        let table = &mut self.tables[Domain::Processing as usize];
        table.may_hold_any().then(|| table.earliest()).flatten()
    }

    pub fn tables(&mut self) -> impl Iterator<Item = &mut dyn StateTable> {
        self.tables.iter_mut().map(|table| table as &mut dyn StateTable)
    }
}
