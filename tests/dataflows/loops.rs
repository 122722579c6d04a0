//! Dataflows with a loop.

use std::time::Duration;

use thalweg_api::{Context, Dataflow, Process, Result, Timer, ValueState, Windows};

use crate::numbers::numbers;
use crate::{files, parameter};

/// Counts each lap of a record under its key, and so notices one that is lost or comes twice.
struct Laps {
    counted: ValueState<u64>,
    slow_until_go: bool,
}

/// The record's number, its laps so far, and the laps that its key has seen.
type Lap = (u64, u64, u64);

impl Process<u64, Lap> for Laps {
    type Output = Lap;

    fn on_record(&mut self, (number, laps, _): Lap, context: &mut Context<u64, Lap>) -> Result<()> {
        // Records must still be in the loop when the test has done its worst.
        if self.slow_until_go && number % 100 == 0 {
            self.slow_until_go = !std::fs::exists("go")?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let counted = self.counted.get(context)?.unwrap_or(0) + 1;
        self.counted.set(context, &counted)?;
        context.emit((number, laps + 1, counted))
    }
}

/// The number n goes round 1 + n % `LAPS` times, and leaves as `n,laps,counted`.
pub fn laps(flow: &Dataflow) -> Result<()> {
    let most = parameter("LAPS");
    let left = numbers(flow)?.map(|number| (number, 0, 0)).iterate("laps", |records| {
        let make = |declare: &mut thalweg_api::Declare| Laps { counted: declare.value("counted"), slow_until_go: true };
        let (again, done) = records.key_by(|lap: &Lap| lap.0).process("count", make).tee();
        (again.filter(move |(n, laps, _)| *laps <= n % most), done.filter(move |(n, laps, _)| *laps > n % most))
    });
    files::write(left.map(|(number, laps, counted)| format!("{number},{laps},{counted}")));
    Ok(())
}

/// Adds up its records, and emits their count and their sum at the end.
struct Tally(ValueState<(u64, u64)>);

impl Process<u64, u64> for Tally {
    type Output = String;

    fn on_record(&mut self, number: u64, context: &mut Context<u64, String>) -> Result<()> {
        let (count, sum) = self.0.get(context)?.unwrap_or_else(|| {
            context.set_timer(Timer::End);
            (0, 0)
        });
        self.0.set(context, &(count + 1, sum + number))
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<u64, String>) -> Result<()> {
        let (count, sum) = self.0.get(context)?.unwrap();
        context.emit(format!("{count},{sum}"))
    }
}

/// Each number becomes 100 on each of `LAPS` laps, so all below `ROWS` * 100 ^ `LAPS` leave once. Each carries `PADDING`
/// bytes that do not compress.
pub fn multiply(flow: &Dataflow) -> Result<()> {
    let (laps, padding) = (parameter("LAPS"), parameter("PADDING"));
    let padded = move |number: u64| {
        let noise =
            std::iter::successors(Some(number), |it| Some(it.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1)));
        noise.skip(1).take(padding as usize).map(|it| char::from(b'0' + (it >> 58) as u8)).collect::<String>()
    };
    // They go by arrival, a lap at a time, which makes the longest queue.
    let seeds = flow.items("seeds", (0..parameter("ROWS")).map(|number| (number, 0, String::new())))?;
    let left = seeds.iterate("multiply", |records| {
        let (again, done) = records.tee();
        let children = move |(number, lap, _): (u64, u64, String)| {
            (number * 100..(number + 1) * 100).map(move |child| (child, lap + 1, padded(child)))
        };
        (again.filter(move |it| it.1 < laps).flat_map(children), done.filter(move |it| it.1 == laps).map(|it| it.0))
    });
    files::write(left.key_by(|number| number % 10).process("tally", |declare| Tally(declare.value("tally"))));
    Ok(())
}

/// The number n goes round n % 20 times, and is then counted in a window of a second.
pub fn window_after(flow: &Dataflow) -> Result<()> {
    let left = numbers(flow)?.map(|number| (number, number % 20)).iterate("delay", |records| {
        let (again, done) = records.tee();
        (again.filter(|it| it.1 > 0).map(|(number, left)| (number, left - 1)), done.filter(|it| it.1 == 0))
    });
    let second = Windows::tumbling(Duration::from_secs(1));
    let counts = left.key_by(|_| ()).window("seconds", second, |count: &mut u64, _| *count += 1);
    files::write(counts.map(|window| format!("{},{}", window.start_ms, window.value)));
    Ok(())
}

/// Holds each record back for a while, by one clock and then by the other.
struct Backoff(ValueState<u64>);

impl Process<u64, (u64, u64)> for Backoff {
    type Output = (u64, u64);

    fn on_record(&mut self, (_, tries): (u64, u64), context: &mut Context<u64, (u64, u64)>) -> Result<()> {
        let by_event_time = Timer::EventTime(context.watermark_ms().saturating_add(5000));
        context.set_timer(if tries % 2 == 0 { by_event_time } else { Timer::ProcessingTime(context.now_ms() + 150) });
        let far_off = Timer::ProcessingTime(context.now_ms() + 3_600_000);
        context.set_timer(far_off);
        context.delete_timer(far_off);
        self.0.set(context, &tries)
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<u64, (u64, u64)>) -> Result<()> {
        let tries = self.0.get(context)?.unwrap();
        context.emit((*context.key(), tries + 1))
    }
}

/// Each number is tried five times, and waits for a timer before each.
pub fn retries(flow: &Dataflow) -> Result<()> {
    let left = numbers(flow)?.map(|number| (number, 0)).iterate("retries", |records| {
        let (again, done) =
            records.key_by(|it| it.0).process("backoff", |declare| Backoff(declare.value("tries"))).tee();
        (again.filter(|it| it.1 < 5), done.filter(|it| it.1 == 5))
    });
    files::write(left.map(|(number, tries)| format!("{number},{tries}")));
    Ok(())
}

/// The mistake with the number `MISTAKE`.
pub fn misuse(flow: &Dataflow) -> Result<()> {
    let (numbers, others) = (numbers(flow)?, flow.items("others", [1_u64])?);
    let tally = |declare: &mut thalweg_api::Declare| Tally(declare.value("tally"));
    let left = match parameter("MISTAKE") {
        1 => numbers.iterate("outer", |records| records.union(others).tee()),
        2 => numbers.iterate("outer", |records| records.iterate("inner", |records| records.tee()).tee()),
        3 => numbers.iterate("outer", |records| (others, records)),
        4 => numbers.iterate("numbers", |records| records.tee()),
        5 => numbers.iterate("outer", |records| records.key_by(|_| 0).process("tally", tally).map(|_| 0).tee()),
        _ => return Ok(()),
    };
    left.print("printed");
    Ok(())
}
