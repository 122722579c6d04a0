//! The head of a loop: what it lets in, when its barriers are complete, and how far its watermark goes.
//!
//! **Records.** The head never waits for credit, and always takes feedback into its queue, so a loop cannot deadlock.
//!
//! **Barriers.** It aligns on its forward input, forwards the barrier, and emits nothing until that has come round.
//! What came back meanwhile was in transit. It is in the queue now, so the checkpoint or the handover has it.
//!
//! **Census.** Each head sends a marker round, again and again. It counts what was in its queue when the marker left
//! and what came back before the marker did; between them the heads have then seen every record in the loop. The next
//! marker carries each head's count, as the earliest event time in it, to all of them. The watermark stays behind that
//! time, and a loop whose input has ended is over once they have counted no record.

use std::time::{Duration, Instant};

use thalweg_common::{Error, Result, fail_point};
use thalweg_operators::FeedbackQueue;

use super::chain::Chain;
use super::gate::{Gate, GateEvent};
use super::{Input, MAX_SLEEP, Task, Watermark};
use crate::exchange::{Barrier, Mailbox, Message, Sender};

pub const FORWARD_INPUT: usize = 0;
pub const FEEDBACK_INPUT: usize = 1;

/// An empty loop passes this before its end. Timers fire by it, and what they feed back still goes round.
const ALMOST_END: Watermark = Watermark::active(i64::MAX - 1);
const CENSUS_PAUSE: Duration = Duration::from_millis(5);
/// A full loop lets in what is waiting this often. A source that is blocked for good would send no barrier.
const TRICKLE_INTERVAL: Duration = Duration::from_millis(250);

pub struct LoopHead {
    forward: Gate,
    feedback: Gate,
    /// The barrier that is on its way round, and since when the task is held for it.
    circling: Option<(Barrier, Instant)>,
    watermark: Watermark,
    /// What the census that is under way has found here.
    counting: Option<Watermark>,
    /// What the last one found here.
    counted: Watermark,
    census_at: Instant,
    /// How many more messages are let in although the loop is full.
    allowance: usize,
    trickle_at: Instant,
}

enum Turn {
    Worked,
    Waits(Duration),
    /// The barrier has come on every forward channel.
    Entered(Barrier),
    Returned(Barrier, Instant),
}

impl LoopHead {
    pub fn new() -> Self {
        Self {
            forward: Gate::new(),
            feedback: Gate::new(),
            circling: None,
            watermark: Watermark::START,
            counting: None,
            counted: Watermark::START,
            census_at: Instant::now(),
            allowance: 0,
            trickle_at: Instant::now() + TRICKLE_INTERVAL,
        }
    }

    /// See [`Gate::connect`]. A census that was under way is void, here and in the rest of the loop.
    pub fn connect(&mut self, senders: &[Sender], time_ms: i64) {
        let of_input = |input| senders.iter().copied().filter(move |sender| sender.input == input);
        self.forward.connect(of_input(FORWARD_INPUT), time_ms);
        self.feedback.connect(of_input(FEEDBACK_INPUT), time_ms);
        self.watermark = Watermark::active(self.watermark.time_ms.max(time_ms));
        (self.counting, self.counted) = (None, Watermark::START);
    }

    pub fn watermark(&self) -> Watermark {
        self.watermark
    }

    fn turn(&mut self, mailbox: &Mailbox, chain: &mut Chain) -> Result<Turn> {
        let mut has_worked = true;
        match self.feedback.next(mailbox) {
            GateEvent::Rows(..) if self.watermark == Watermark::END => {
                return Err(Error::user("a record was fed back after the loop had ended, as by a timer for the end"));
            }
            GateEvent::Rows(batch, _) => {
                let earliest = chain.queue()?.push(&batch)?;
                self.counting = self.counting.map(|found| found.least(before(earliest)));
            }
            GateEvent::Aligned(barrier, _) => {
                let returned = self.circling.take_if(|(circling, _)| *circling == barrier);
                return Ok(returned.map_or(Turn::Worked, |(barrier, since)| Turn::Returned(barrier, since)));
            }
            GateEvent::GaveUp(barrier) => drop(self.circling.take_if(|(circling, _)| circling.id <= barrier)),
            GateEvent::Noted => {}
            GateEvent::Empty => has_worked = false,
        }
        if self.circling.is_some() {
            return Ok(if has_worked { Turn::Worked } else { Turn::Waits(MAX_SLEEP) });
        }
        if self.count(chain)? {
            return Ok(Turn::Worked);
        }

        if self.admits(mailbox, chain.queue()?) {
            match self.forward.next(mailbox) {
                GateEvent::Aligned(barrier, since) => {
                    self.circling = Some((barrier, since));
                    return Ok(Turn::Entered(barrier));
                }
                GateEvent::Rows(batch, _) => has_worked = chain.queue()?.push(&batch).map(|_| true)?,
                GateEvent::GaveUp(barrier) => has_worked = chain.broadcast(&Message::GiveUp(barrier)).map(|()| true)?,
                GateEvent::Noted => has_worked = true,
                GateEvent::Empty => {}
            }
        }
        if self.watermark.idle && !self.forward.watermark().idle {
            self.watermark.idle = false;
            return Ok(Turn::Worked);
        }
        has_worked |= chain.emit_queued()?;
        let next = if self.counting.is_some() { self.trickle_at } else { self.trickle_at.min(self.census_at) };
        Ok(if has_worked { Turn::Worked } else { Turn::Waits(next.saturating_duration_since(Instant::now())) })
    }

    /// Whether to read the forward input. A full loop pushes back on it, except to get at a barrier.
    fn admits(&mut self, mailbox: &Mailbox, queue: &FeedbackQueue) -> bool {
        if Instant::now() >= self.trickle_at {
            (self.allowance, self.trickle_at) =
                (mailbox.count_messages(FORWARD_INPUT), Instant::now() + TRICKLE_INTERVAL);
        }
        let is_allowed = self.allowance > 0;
        self.allowance -= usize::from(is_allowed);
        is_allowed || queue.is_short() || self.forward.is_aligning() || mailbox.holds_barrier()
    }

    /// Ends the census that has come round, or begins one. Returns whether the watermark must be passed on first.
    fn count(&mut self, chain: &mut Chain) -> Result<bool> {
        if let Some(of_all) = self.feedback.take_census() {
            self.counted = self.counting.take().unwrap_or(Watermark::START);
            self.census_at = Instant::now() + CENSUS_PAUSE;
            let idle = of_all.idle && self.forward.watermark().idle;
            self.watermark = Watermark { time_ms: of_all.time_ms.max(self.watermark.time_ms), idle };
            return Ok(true);
        }
        if self.counting.is_none() && Instant::now() >= self.census_at {
            let entering = match self.forward.watermark() {
                Watermark::END if self.watermark.time_ms < ALMOST_END.time_ms => ALMOST_END,
                entering => entering,
            };
            self.counting = Some(chain.queue()?.earliest().map_or(entering, |time| entering.least(before(time))));
            chain.send_census(self.counted)?;
        }
        Ok(false)
    }
}

fn before(time_ms: i64) -> Watermark {
    Watermark::active(time_ms.saturating_sub(1))
}

impl Task {
    /// The head's [`take_input`](Self::take_input).
    pub(super) fn turn_loop(&mut self) -> Result<Option<Duration>> {
        let Input::Loop(head) = &mut self.input else { return Ok(None) };
        let turn = head.turn(&self.context.mailbox, &mut self.chain);
        // A test shows with this that it would notice records in transit being left out.
        let skips_log = |barrier: Barrier| barrier.cut_to.is_none() && fail_point::is_set("no-feedback-log");
        match turn.map_err(|error| error.at(&self.context.head().name))? {
            Turn::Worked => {}
            Turn::Waits(sleep) => return Ok(Some(sleep)),
            Turn::Entered(barrier) if skips_log(barrier) => {
                self.chain.queue()?.store()?;
                self.pass_barrier(barrier, Instant::now())?;
            }
            Turn::Returned(barrier, _) if skips_log(barrier) => {}
            Turn::Entered(barrier) => self.forward_barrier(barrier)?,
            Turn::Returned(barrier, held_since) => {
                self.chain.queue()?.store()?;
                self.act_on_barrier(barrier, held_since)?;
            }
        }
        Ok(None)
    }

    /// Passes on the census of the loop that this task is in, behind all that its watermark has made due.
    pub(super) fn pass_census(&mut self) -> Result<()> {
        let Input::Gate(gate) = &mut self.input else { return Ok(()) };
        let Some(mut census) = gate.take_census() else { return Ok(()) };
        // The census tells of the round before, in which a timer that has fired since was waiting here.
        let awaits_clock = self.chain.awaits_clock();
        if std::mem::replace(&mut self.awaited_clock, awaits_clock) || awaits_clock {
            census.time_ms = census.time_ms.min(ALMOST_END.time_ms);
        }
        self.chain.flush()?;
        self.chain.send_census(census)
    }
}
