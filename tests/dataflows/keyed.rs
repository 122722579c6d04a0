//! Dataflows with state, timers, windows and tables.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thalweg_api::{
    Checkpoints, Context, Dataflow, ListState, MapState, NextCheckpoint, Process, Result, Timer, ValueState, Windowed,
    Windows,
};

use crate::numbers::numbers;
use crate::{files, parameter};

/// Three kinds of windows over the `k,time_ms` lines of `in.csv`, each of which lists its times.
pub fn windows(flow: &Dataflow) -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Event {
        k: String,
        ms: i64,
    }
    let events = flow.query::<Event>(
        "CREATE TABLE events (k STRING, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)
         WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = 'in.csv', 'scan.rows-per-checkpoint' = '6');
         SELECT k, ms, ts FROM events",
    )?;
    let (first, rest) = events.tee();
    let (second, third) = rest.tee();
    let (key, add) = (|event: &Event| event.k.clone(), |times: &mut Vec<i64>, event: &Event| times.push(event.ms));
    let line = |kind: &'static str| {
        move |mut window: Windowed<String, Vec<i64>>| {
            window.value.sort_unstable();
            format!("{kind} {} {}..{} {:?}", window.key, window.start_ms, window.end_ms, window.value)
        }
    };
    let seconds = Duration::from_secs;
    let tumbling = first.key_by(key).window("tumbling", Windows::tumbling(seconds(4)), add).map(line("tumbling"));
    let sliding =
        second.key_by(key).window("sliding", Windows::sliding(seconds(4), seconds(2)), add).map(line("sliding"));
    let sessions = third.key_by(key).sessions("sessions", seconds(2), add, Vec::extend).map(line("session"));
    files::write(tumbling.union(sliding).union(sessions));
    Ok(())
}

/// Keeps all of a key's numbers twice, and checks at the end that both agree.
struct Collect {
    list: ListState<u64>,
    places: MapState<u64, u64>,
    count: ValueState<u64>,
}

impl Process<u64, u64> for Collect {
    type Output = String;

    fn on_record(&mut self, number: u64, context: &mut Context<u64, String>) -> Result<()> {
        let count = self.count.get(context)?.unwrap_or(0);
        self.list.push(context, &number)?;
        self.places.insert(context, &number, &count)?;
        context.set_timer(Timer::End);
        self.count.set(context, &(count + 1))
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<u64, String>) -> Result<()> {
        let (list, places) = (self.list.all(context)?, BTreeMap::from_iter(self.places.all(context)?));
        assert_eq!(places, list.iter().copied().zip(0..).collect());
        assert_eq!(self.places.get(context, &list[7])?, Some(7));
        self.places.remove(context, &list[7])?;
        assert_eq!(self.places.get(context, &list[7])?, None);
        self.list.clear(context)?;
        self.places.clear(context)?;
        self.count.clear(context)?;
        assert!(self.list.all(context)?.is_empty() && self.places.all(context)?.is_empty());
        assert_eq!(self.count.get(context)?, None);
        context.emit(format!("{},{},{}", context.key(), list.len(), list.iter().sum::<u64>()))
    }
}

/// `key,count,sum` of the numbers by their last digit. The sink and one map have a fixed parallelism.
pub fn states(flow: &Dataflow) -> Result<()> {
    let keyed = numbers(flow)?.map(|number| number).set_parallelism(2).key_by(|number| number % 10);
    let lines = keyed.process("collect", |declare| Collect {
        list: declare.list("list"),
        places: declare.map("places"),
        count: declare.value("count"),
    });
    files::write(lines).set_parallelism(1);
    Ok(())
}

/// Its first timer deletes one that is due, and sets two that are.
struct Juggle;

impl Process<(), u64> for Juggle {
    type Output = String;

    fn on_record(&mut self, _: u64, context: &mut Context<(), String>) -> Result<()> {
        context.set_timer(Timer::End);
        [10, 10, 20, 30, 40].into_iter().for_each(|time| context.set_timer(Timer::EventTime(time)));
        context.delete_timer(Timer::EventTime(40));
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, context: &mut Context<(), String>) -> Result<()> {
        if timer == Timer::EventTime(10) {
            context.delete_timer(Timer::EventTime(20));
            [25, 30].into_iter().for_each(|time| context.set_timer(Timer::EventTime(time)));
        }
        context.emit(format!("{timer:?}"))
    }
}

pub fn timers(flow: &Dataflow) -> Result<()> {
    flow.items("one", [1_u64])?.key_by(|_| ()).process("juggle", |_| Juggle).print("fired");
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
struct Total {
    sum: u64,
    #[serde(default)]
    migrated: bool,
}

/// Sums numbers in the form `T`, and emits `key,sum,migrated` at the end.
struct Totals<T>(ValueState<T>, fn(T) -> Total, fn(Total) -> T);

impl<T: thalweg_api::Data> Process<u64, u64> for Totals<T> {
    type Output = String;

    fn on_record(&mut self, number: u64, context: &mut Context<u64, String>) -> Result<()> {
        let total = self.0.get(context)?.map(self.1).unwrap_or_default();
        context.set_timer(Timer::End);
        self.0.set(context, &self.2(Total { sum: total.sum + number, ..total }))
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<u64, String>) -> Result<()> {
        let Total { sum, migrated } = self.1(self.0.get(context)?.unwrap());
        context.emit(format!("{},{sum},{migrated}", context.key()))
    }
}

/// Sums by the last digit, as release `EDIT` of the program does.
pub fn totals(flow: &Dataflow) -> Result<()> {
    let (edit, keyed) = (parameter("EDIT"), numbers(flow)?.key_by(|number| number % 10));
    let bare = |state| Totals(state, |sum| Total { sum, migrated: false }, |total| total.sum);
    files::write(match edit {
        0 => keyed.process("totals", move |declare| bare(declare.value("total"))),
        1 | 2 => keyed.process("totals", move |declare| {
            let total = declare.value("total");
            match edit {
                1 => declare
                    .migrate(&total, 2, |stored| Ok(Total { sum: stored.read()?, migrated: stored.version == 1 })),
                _ => declare.version(&total, 2),
            }
            Totals(total, |total| total, |total| total)
        }),
        3 => keyed.process("totals", move |declare| {
            let total = declare.value("total");
            declare.version(&total, 2);
            bare(total)
        }),
        4 => keyed.process("totals", move |declare| bare(declare.value("renamed"))),
        5 => keyed.process("renamed", move |declare| bare(declare.value("total"))),
        _ => keyed.process("totals", move |declare| {
            declare.list::<u64>("total");
            bare(declare.value("other"))
        }),
    });
    Ok(())
}

/// Prints what it hears of checkpoints. It asks for one when it sees the number 0.
struct Listen {
    name: &'static str,
    checkpoints: Option<Checkpoints>,
}

impl Process<(), u64> for Listen {
    type Output = u64;

    fn on_record(&mut self, number: u64, context: &mut Context<(), u64>) -> Result<()> {
        if let Some(checkpoints) = self.checkpoints.as_ref().filter(|_| number == 0) {
            let (next, barrier): (NextCheckpoint, _) = (checkpoints.next_completed(), context.last_barrier());
            std::thread::spawn(move || println!("asked, and is covered: {}", next.wait().unwrap() > barrier));
        }
        Ok(())
    }

    fn on_commit(&mut self, _: u64) -> Result<()> {
        println!("{} was told", self.name);
        Ok(())
    }
}

pub fn notices(flow: &Dataflow) -> Result<()> {
    let (first, rest) = numbers(flow)?.tee();
    let (second, third) = rest.tee();
    let subscriber = first.key_by(|_| ()).process("subscriber", |declare| {
        declare.commit_notices();
        Listen { name: "subscriber", checkpoints: None }
    });
    let asker = second
        .key_by(|_| ())
        .process("asker", |declare| Listen { name: "asker", checkpoints: Some(declare.checkpoints()) });
    let deaf = third.key_by(|_| ()).process("deaf", |_| Listen { name: "deaf", checkpoints: None });
    subscriber.union(asker).union(deaf).print("nothing");
    Ok(())
}

struct Fragile;

fn break_if(place: u64, number: u64) {
    assert!(place != parameter("PLACE") || number != 7, "the number {number} is unlucky");
}

impl Process<u64, u64> for Fragile {
    type Output = u64;

    fn on_record(&mut self, number: u64, context: &mut Context<u64, u64>) -> Result<()> {
        break_if(2, number);
        context.set_timer(Timer::EventTime(0));
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<u64, u64>) -> Result<()> {
        break_if(3, *context.key());
        context.emit(*context.key())
    }
}

/// Panics at the number 7, in the `PLACE` that is named. In place 5 it fails once, in a way that may pass.
pub fn panics(flow: &Dataflow) -> Result<()> {
    let checked = flow.items("numbers", 0..10_u64)?.try_map(|number| {
        break_if(1, number);
        if parameter("PLACE") == 5 && std::fs::File::create_new("has-failed").is_ok() {
            return Err(thalweg_api::retry("the service is busy"));
        }
        Ok(number)
    });
    checked.key_by(|number| *number).process("fragile", |_| Fragile).for_each("last", |number| {
        break_if(4, number);
        Ok(())
    });
    Ok(())
}

/// Reads the script `query.sql`, and writes to the table of `target.sql`.
pub fn tables(flow: &Dataflow) -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Item {
        name: Option<String>,
        price: f64,
        tags: Vec<String>,
        seen: String,
    }
    crate::functions(flow)?;
    flow.query::<Item>(&std::fs::read_to_string("query.sql")?)?
        .map(|item| Item { price: item.price * 2.0, ..item })
        .insert_into(&std::fs::read_to_string("target.sql")?)
}
