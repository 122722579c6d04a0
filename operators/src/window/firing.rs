//! Fires an operator's windows as they close: by the watermark, or by the wall clock.

use std::time::Duration;

use thalweg_common::{Clock, Result};
use thalweg_plan::ChangeBatch;
use thalweg_state::StateTable;

use super::{Closing, Times};
use crate::{Operator, Output, Progress};

/// What keeps something for each window until it closes. Windows that end by `closed_end` are closed.
///
/// Its state goes when they fire, so it has no TTL.
pub(crate) trait Windowed: Send + 'static {
    /// Takes rows in, and returns how many were late.
    fn add(&mut self, batch: &ChangeBatch, closed_end: i64) -> Result<u64>;

    /// An end before which nothing is due. `None` means that nothing is kept.
    fn earliest(&self) -> Option<i64>;

    /// Does some of what is due, so that [`earliest`](Self::earliest) passes `closed_end` in the end.
    fn fire(&mut self, closed_end: i64, output: &mut dyn Output) -> Result<()>;

    fn tables(&mut self) -> Vec<&mut dyn StateTable>;

    fn unmatched_retractions(&self) -> u64 {
        0
    }
}

/// The operator around something [`Windowed`].
pub(crate) struct Firing<W> {
    inner: W,
    closing: Closing,
    wall_clock: Option<Clock>,
    late_rows: u64,
}

impl<W: Windowed> Firing<W> {
    pub fn boxed(inner: W, times: &Times) -> Box<dyn Operator> {
        Box::new(Self { inner, closing: times.closing(), wall_clock: times.wall_clock().cloned(), late_rows: 0 })
    }

    fn pass(&mut self, time_ms: i64, output: &mut dyn Output) -> Result<Progress> {
        let closed_end = self.closing.advance(time_ms);
        let is_due = |inner: &W| inner.earliest().is_some_and(|end| end <= closed_end);
        if is_due(&self.inner) {
            self.inner.fire(closed_end, output)?;
        }
        Ok(if is_due(&self.inner) { Progress::More } else { Progress::Done })
    }
}

impl<W: Windowed> Operator for Firing<W> {
    fn process(&mut self, batch: ChangeBatch, _output: &mut dyn Output) -> Result<()> {
        self.late_rows += self.inner.add(&batch, self.closing.closed_end())?;
        Ok(())
    }

    fn advance(&mut self, watermark_ms: i64, output: &mut dyn Output) -> Result<Progress> {
        // As in Flink, not even the end of the input fires a window of processing time.
        if self.wall_clock.is_some() { Ok(Progress::Done) } else { self.pass(watermark_ms, output) }
    }

    fn tick(&mut self, output: &mut dyn Output) -> Result<Option<Duration>> {
        let Some(clock) = &self.wall_clock else { return Ok(None) };
        // Rows of the present millisecond may still come.
        let past_ms = clock.now_ms() - 1;
        if self.pass(past_ms, output)? == Progress::More {
            return Ok(Some(Duration::ZERO));
        }
        let wait_ms = |end| self.closing.fires_at(end).saturating_sub(past_ms).max(1).unsigned_abs();
        Ok(self.inner.earliest().map(wait_ms).map(Duration::from_millis))
    }

    fn next_window_ms(&self) -> Option<i64> {
        let end = self.inner.earliest().filter(|end| self.wall_clock.is_none() && *end > self.closing.closed_end());
        end.map(|end| self.closing.fires_at(end))
    }

    fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        self.inner.tables()
    }

    fn unmatched_retractions(&self) -> u64 {
        self.inner.unmatched_retractions()
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }
}
