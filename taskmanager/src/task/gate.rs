//! The input of a task that has others upstream: it aligns their barriers and merges their watermarks.

use std::time::Instant;

use thalweg_common::CheckpointId;
use thalweg_plan::ChangeBatch;

use super::Watermark;
use crate::exchange::{Barrier, Mailbox, Message, Sender};

pub enum GateEvent {
    /// Rows, and the number of their input.
    Rows(ChangeBatch, usize),
    /// The barrier has come on every channel. The first was held since the given moment.
    Aligned(Barrier, Instant),
    /// No barrier up to this one will be passed on, and the tasks downstream must hear of that. One that held a
    /// channel for it could otherwise block the very task from which the next barrier has to come.
    GaveUp(CheckpointId),
    /// Another message was taken in.
    Noted,
    Empty,
}

struct Channel {
    from: Sender,
    watermark: Watermark,
    /// It has delivered the barrier being aligned, and is not read until the others have.
    held: bool,
    census: Option<Watermark>,
}

pub struct Gate {
    channels: Vec<Channel>,
    turn: usize,
    watermark: Watermark,
    aligning: Option<(Barrier, Instant)>,
    newest_barrier: CheckpointId,
    given_up: CheckpointId,
}

impl Gate {
    pub fn new() -> Self {
        let (newest_barrier, given_up) = Default::default();
        Self { channels: Vec::new(), turn: 0, watermark: Watermark::START, aligning: None, newest_barrier, given_up }
    }

    /// Reads from these senders from now on, with event time at `time_ms` or later.
    ///
    /// Each channel starts again from the gate's own watermark. Splits may have moved upstream, and
    /// a lagging split's rows would be late if its new reader's channel stayed ahead.
    pub fn connect(&mut self, upstream: impl Iterator<Item = Sender>, time_ms: i64) {
        self.watermark = Watermark::active(self.watermark.time_ms.max(time_ms));
        self.channels =
            upstream.map(|from| Channel { from, watermark: self.watermark, held: false, census: None }).collect();
    }

    pub fn watermark(&self) -> Watermark {
        self.watermark
    }

    pub fn is_aligning(&self) -> bool {
        self.aligning.is_some()
    }

    /// A loop's census, once it has come on every channel. Unlike a barrier, it holds none of them up.
    pub fn take_census(&mut self) -> Option<Watermark> {
        if self.channels.iter().any(|channel| channel.census.is_none()) {
            return None;
        }
        self.channels.iter_mut().filter_map(|channel| channel.census.take()).reduce(Watermark::least)
    }

    /// Takes one message, from each channel in turn.
    pub fn next(&mut self, mailbox: &Mailbox) -> GateEvent {
        for _ in 0..self.channels.len() {
            self.turn = (self.turn + 1) % self.channels.len();
            let channel = &mut self.channels[self.turn];
            match if channel.held { None } else { mailbox.take_message(channel.from) } {
                Some(Message::Rows(batch)) => return GateEvent::Rows(batch, channel.from.input),
                Some(Message::Barrier(barrier)) => return self.align(barrier),
                Some(Message::Watermark(watermark)) => {
                    channel.watermark = watermark;
                    let Watermark { time_ms, idle } = Watermark::combine(self.channels.iter().map(|c| c.watermark));
                    let time_ms = time_ms.max(self.watermark.time_ms);
                    self.watermark = if time_ms == i64::MAX { Watermark::END } else { Watermark { time_ms, idle } };
                    return GateEvent::Noted;
                }
                Some(Message::GiveUp(barrier)) => return self.give_up(barrier),
                Some(Message::Census(census)) => {
                    channel.census = Some(census);
                    return GateEvent::Noted;
                }
                Some(Message::Handover(_)) | None => {}
            }
        }
        GateEvent::Empty
    }

    fn align(&mut self, barrier: Barrier) -> GateEvent {
        if barrier.id < self.newest_barrier {
            return self.give_up(barrier.id);
        }
        let mut waiting = GateEvent::Noted;
        if barrier.id > self.newest_barrier {
            // The leader has given up any earlier barrier, which some source may never have got.
            if let Some((earlier, _)) = self.aligning {
                waiting = self.give_up(earlier.id);
            }
            self.newest_barrier = barrier.id;
            self.aligning = Some((barrier, Instant::now()));
        }
        let Some((_, since)) = self.aligning.filter(|(aligning, _)| *aligning == barrier) else {
            return GateEvent::Noted;
        };
        self.channels[self.turn].held = true;
        if !self.channels.iter().all(|channel| channel.held) {
            return waiting;
        }
        self.release();
        GateEvent::Aligned(barrier, since)
    }

    fn give_up(&mut self, barrier: CheckpointId) -> GateEvent {
        if barrier <= self.given_up {
            return GateEvent::Noted;
        }
        if barrier >= self.newest_barrier {
            self.release();
            self.newest_barrier = barrier;
        }
        self.given_up = barrier;
        GateEvent::GaveUp(barrier)
    }

    fn release(&mut self) {
        self.aligning = None;
        self.channels.iter_mut().for_each(|channel| channel.held = false);
    }
}

#[cfg(test)]
mod tests {
    use thalweg_common::SlotId;

    use super::*;

    fn sender(slot: u32) -> Sender {
        Sender { input: 0, slot: SlotId(slot) }
    }

    struct Rig(Gate, Mailbox);

    impl Rig {
        fn new(channels: u32) -> Self {
            let mut gate = Gate::new();
            gate.connect((0..channels).map(sender), i64::MIN);
            Self(gate, Mailbox::default())
        }

        /// Delivers messages and lists what the gate lets through.
        fn feed(&mut self, from: u32, messages: impl IntoIterator<Item = Message>) -> Vec<String> {
            messages.into_iter().for_each(|message| self.1.deliver(sender(from), message, Box::new(|| ())));
            let mut passed = Vec::new();
            loop {
                match self.0.next(&self.1) {
                    GateEvent::Rows(batch, _) => passed.push(format!("{} rows", batch.rows)),
                    GateEvent::Aligned(barrier, _) => passed.push(format!("barrier {}", barrier.id)),
                    GateEvent::GaveUp(barrier) => passed.push(format!("gave up {barrier}")),
                    GateEvent::Noted => {}
                    GateEvent::Empty => return passed,
                }
            }
        }
    }

    fn rows(count: usize) -> Message {
        Message::Rows(ChangeBatch::inserts(Vec::new(), count))
    }

    fn barrier(id: u64) -> Message {
        Message::Barrier(Barrier { id: CheckpointId(id), cut_to: None, is_savepoint: false })
    }

    fn watermark(time_ms: i64) -> Message {
        Message::Watermark(Watermark::active(time_ms))
    }

    #[test]
    fn rows_behind_a_barrier_wait_until_it_has_come_on_every_channel() {
        let mut rig = Rig::new(2);
        assert_eq!(rig.feed(0, [rows(1), barrier(1), rows(2)]), ["1 rows"]);
        assert_eq!(rig.feed(1, [rows(3), barrier(1)]), ["3 rows", "barrier 1", "2 rows"]);
    }

    #[test]
    fn a_later_barrier_ends_the_wait_for_one_that_was_lost() {
        let mut rig = Rig::new(2);
        assert!(rig.feed(0, [barrier(1), rows(2), barrier(2), rows(4)]).is_empty());
        assert_eq!(rig.feed(1, [barrier(2)]), ["gave up 1", "2 rows", "barrier 2", "4 rows"]);
    }

    #[test]
    fn an_earlier_barrier_holds_nothing() {
        let mut rig = Rig::new(2);
        rig.feed(1, [barrier(2)]);
        assert_eq!(rig.feed(0, [barrier(1), rows(2), barrier(2)]), ["gave up 1", "2 rows", "barrier 2"]);
    }

    #[test]
    fn a_barrier_that_a_task_upstream_has_given_up_holds_nothing() {
        let mut rig = Rig::new(3);
        assert!(rig.feed(0, [barrier(1), rows(2)]).is_empty());
        assert_eq!(rig.feed(1, [Message::GiveUp(CheckpointId(1))]), ["gave up 1", "2 rows"]);
        assert_eq!(rig.feed(2, [barrier(1), rows(3), Message::GiveUp(CheckpointId(1))]), ["3 rows"]);
    }

    #[test]
    fn a_census_is_the_least_of_all_channels_and_holds_no_rows() {
        let mut rig = Rig::new(2);
        assert_eq!(rig.feed(0, [Message::Census(Watermark::active(7)), rows(1)]), ["1 rows"]);
        assert_eq!(rig.0.take_census(), None);
        rig.feed(1, [Message::Census(Watermark::END)]);
        assert_eq!([rig.0.take_census(), rig.0.take_census()], [Some(Watermark::active(7)), None]);
    }

    #[test]
    fn a_slot_that_has_not_joined_is_not_read() {
        let mut rig = Rig::new(1);
        assert!(rig.feed(1, [rows(5)]).is_empty());
        rig.0.connect((0..2).map(sender), i64::MIN);
        assert_eq!(rig.feed(1, []), ["5 rows"]);
    }

    #[test]
    fn after_a_cut_a_channel_that_was_ahead_holds_time_back_again() {
        let mut rig = Rig::new(2);
        rig.feed(0, [watermark(100)]);
        rig.feed(1, [watermark(10)]);
        rig.0.connect((0..2).map(sender), i64::MIN);
        rig.feed(1, [watermark(100)]);
        assert_eq!(rig.0.watermark(), Watermark::active(10));
        rig.feed(0, [watermark(5)]);
        assert_eq!(rig.0.watermark(), Watermark::active(10));
    }
}
