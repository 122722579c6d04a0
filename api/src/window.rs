//! Windows on event time, as keyed functions. Their bounds and their late records are those of SQL's.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Context, Data, Declare, KeyedStream, MapState, Process, Result, Stream, Timer};

const MAX_WINDOWS_PER_RECORD: i64 = 10_000;

/// Windows of one size, aligned to 1970 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    size_ms: i64,
    slide_ms: i64,
}

impl Windows {
    /// Each starts where the last has ended.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// One starts every `slide`.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self { size_ms: whole_ms(size), slide_ms: whole_ms(slide) }
    }

    /// The start of each window that holds a time, latest first.
    fn starts(self, time_ms: i64) -> impl Iterator<Item = i64> {
        let latest = time_ms.checked_sub(time_ms.rem_euclid(self.slide_ms));
        let starts = std::iter::successors(latest, move |start| start.checked_sub(self.slide_ms));
        starts.take_while(move |start| time_ms - start < self.size_ms)
    }
}

/// 0 for a length that no window can have.
fn whole_ms(length: Duration) -> i64 {
    let is_whole = length.subsec_nanos().is_multiple_of(1_000_000);
    i64::try_from(length.as_millis()).ok().filter(|_| is_whole).unwrap_or(0)
}

/// What a window has come to for one key. Its event time is the window's last millisecond.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windowed<K, A> {
    /// The key.
    pub key: K,
    /// The window's first millisecond.
    pub start_ms: i64,
    /// The first millisecond after it.
    pub end_ms: i64,
    /// The value.
    pub value: A,
}

impl<K: Data + Clone, T: Data> KeyedStream<K, T> {
    /// Folds the records of each key and window into a value, which is emitted when the watermark passes the window.
    ///
    /// A record whose windows have all closed is dropped and counted. The open windows are found by `uid`.
    pub fn window<A: Data + Default>(
        self,
        uid: &str,
        windows: Windows,
        add: impl Fn(&mut A, &T) + Send + Sync + 'static,
    ) -> Stream<Windowed<K, A>> {
        let (add, Windows { size_ms, slide_ms }) = (Arc::new(add), windows);
        self.process_as("Window", uid, move |declare| {
            describe(declare, format!("windows of {size_ms} ms every {slide_ms} ms"), size_ms.min(slide_ms));
            if slide_ms > 0 && size_ms / slide_ms > MAX_WINDOWS_PER_RECORD {
                declare.fault = Some(format!("a record would be in more than {MAX_WINDOWS_PER_RECORD} windows"));
            }
            Aligned { windows, open: declare.map("windows"), add: add.clone() }
        })
    }

    /// The same for sessions, which end after `gap` without a record. `merge` joins two that a record connects.
    pub fn sessions<A: Data + Default>(
        self,
        uid: &str,
        gap: Duration,
        add: impl Fn(&mut A, &T) + Send + Sync + 'static,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Stream<Windowed<K, A>> {
        let (functions, gap_ms) = (Arc::new((add, merge)), whole_ms(gap));
        self.process_as("Sessions", uid, move |declare| {
            describe(declare, format!("sessions with a gap of {gap_ms} ms"), gap_ms);
            Sessions { gap_ms, open: declare.map("sessions"), functions: functions.clone() }
        })
    }
}

fn describe(declare: &mut Declare, windows: String, shortest_ms: i64) {
    declare.declared.windows = Some(windows);
    if shortest_ms == 0 {
        declare.fault = Some("a size, a slide or a gap must be a whole number of milliseconds, at least 1".to_owned());
    }
}

fn time_of<K, O>(context: &Context<K, O>) -> Result<i64> {
    let advice = "a record has no event time; select the column that has a WATERMARK, or emit it with a time";
    Ok(context.event_time_ms().ok_or(advice)?)
}

fn end_after(start_ms: i64, length_ms: i64) -> Result<i64> {
    Ok(start_ms.checked_add(length_ms).ok_or_else(|| format!("the event time {start_ms} is too late for a window"))?)
}

struct Aligned<A, F> {
    windows: Windows,
    /// By their start.
    open: MapState<i64, A>,
    add: Arc<F>,
}

impl<K: Data + Clone, T, A: Data + Default, F: Fn(&mut A, &T) + Send + Sync + 'static> Process<K, T> for Aligned<A, F> {
    type Output = Windowed<K, A>;

    fn on_record(&mut self, record: T, context: &mut Context<K, Self::Output>) -> Result<()> {
        for (index, start_ms) in self.windows.starts(time_of(context)?).enumerate() {
            let last_ms = end_after(start_ms, self.windows.size_ms)? - 1;
            if last_ms <= context.watermark_ms() {
                if index == 0 {
                    context.count_late();
                }
                break;
            }
            let mut value = self.open.get(context, &start_ms)?.unwrap_or_else(|| {
                context.set_timer(Timer::EventTime(last_ms));
                A::default()
            });
            (self.add)(&mut value, &record);
            self.open.insert(context, &start_ms, &value)?;
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<K, Self::Output>) -> Result<()> {
        let end_ms = time_of(context)? + 1;
        let start_ms = end_ms - self.windows.size_ms;
        let Some(value) = self.open.get(context, &start_ms)? else { return Ok(()) };
        self.open.remove(context, &start_ms)?;
        context.emit(Windowed { key: context.key().clone(), start_ms, end_ms, value })
    }
}

struct Sessions<A, F> {
    gap_ms: i64,
    /// The start and the value of each, by its end.
    open: MapState<i64, (i64, A)>,
    functions: Arc<F>,
}

impl<K, T, A, F, M> Process<K, T> for Sessions<A, (F, M)>
where
    K: Data + Clone,
    A: Data + Default,
    F: Fn(&mut A, &T) + Send + Sync + 'static,
    M: Fn(&mut A, A) + Send + Sync + 'static,
{
    type Output = Windowed<K, A>;

    fn on_record(&mut self, record: T, context: &mut Context<K, Self::Output>) -> Result<()> {
        let (time_ms, (add, merge)) = (time_of(context)?, &*self.functions);
        let (mut start_ms, mut end_ms) = (time_ms, end_after(time_ms, self.gap_ms)?);
        let mut touched = self.open.all(context)?;
        touched.retain(|(end, (start, _))| *start <= end_ms && start_ms <= *end);
        if touched.is_empty() && end_ms - 1 <= context.watermark_ms() {
            context.count_late();
            return Ok(());
        }
        touched.sort_by_key(|(end, _)| *end);
        let mut value = None;
        for (end, (start, part)) in touched {
            self.open.remove(context, &end)?;
            context.delete_timer(Timer::EventTime(end - 1));
            (start_ms, end_ms) = (start_ms.min(start), end_ms.max(end));
            match &mut value {
                Some(value) => merge(value, part),
                None => value = Some(part),
            }
        }
        let mut value = value.unwrap_or_default();
        add(&mut value, &record);
        context.set_timer(Timer::EventTime(end_ms - 1));
        self.open.insert(context, &end_ms, &(start_ms, value))
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<K, Self::Output>) -> Result<()> {
        let end_ms = time_of(context)? + 1;
        let Some((start_ms, value)) = self.open.get(context, &end_ms)? else { return Ok(()) };
        self.open.remove(context, &end_ms)?;
        context.emit(Windowed { key: context.key().clone(), start_ms, end_ms, value })
    }
}
