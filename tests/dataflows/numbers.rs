//! A source of the numbers below `ROWS`, whose event time is the number.

use std::time::{Duration, Instant};

use thalweg_api::{Dataflow, Next, Result, Source, SplitReader, Stream};

use crate::parameter;

const SPLITS: u64 = 4;

/// Each split stops before the number `HOLD_AT` until the file `go` exists, and gives `RATE` numbers a second if set.
pub fn numbers(flow: &Dataflow) -> Result<Stream<u64>> {
    flow.source("numbers", Numbers)
}

struct Numbers;

impl Source for Numbers {
    type Reader = Reader;

    fn is_bounded(&self) -> bool {
        true
    }

    fn watermark_delay(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    fn splits(&self) -> Result<Vec<(String, u64)>> {
        Ok((0..SPLITS).map(|first| (first.to_string(), first)).collect())
    }

    fn open(&self, _: &str, next: u64) -> Result<Reader> {
        let [rows, hold_at, rate] = ["ROWS", "HOLD_AT", "RATE"].map(parameter);
        Ok(Reader { next, first: next, rows, hold_at, rate, opened: Instant::now() })
    }
}

struct Reader {
    next: u64,
    first: u64,
    rows: u64,
    hold_at: u64,
    rate: u64,
    opened: Instant,
}

impl SplitReader for Reader {
    type Record = u64;
    type Position = u64;

    fn read(&mut self) -> Result<Next<u64>> {
        if self.next >= self.rows {
            return Ok(Next::End);
        }
        if self.hold_at > 0 && self.next >= self.hold_at && std::fs::exists("go")? {
            self.hold_at = 0;
        }
        let is_early =
            self.rate > 0 && (self.next - self.first) * 1000 / self.rate > self.opened.elapsed().as_millis() as u64;
        if is_early || (self.hold_at > 0 && self.next >= self.hold_at) {
            return Ok(Next::Wait(Duration::from_millis(5)));
        }
        self.next += SPLITS;
        Ok(Next::Timed(self.next - SPLITS, (self.next - SPLITS) as i64))
    }

    fn position(&self) -> u64 {
        self.next
    }
}
