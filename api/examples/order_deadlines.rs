//! A keyed state machine with timers: an order must be paid within 15 minutes, and then shipped within a day.
//!
//! `cargo run --release --example order_deadlines` prints what became of each order. For real orders, read a `kafka`
//! table in the query.

use serde::{Deserialize, Serialize};
use thalweg_api::{Context, MapState, Process, Result, Timer, ValueState};

const MINUTE_MS: i64 = 60_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Placed,
    Paid,
    Shipped,
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: i64,
    action: Action,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Stage {
    Unpaid,
    Unshipped,
}

struct Order {
    /// With its deadline.
    stage: ValueState<(Stage, i64)>,
    /// Events may come out of order, so each waits here until the watermark has reached its time.
    waiting: MapState<i64, Vec<Action>>,
}

impl Order {
    fn act(&self, action: Action, time_ms: i64, context: &mut Context<i64, String>) -> Result<()> {
        let (id, stage) = (*context.key(), self.stage.get(context)?);
        let next = match (stage, action) {
            (None, Action::Placed) => (Stage::Unpaid, time_ms + 15 * MINUTE_MS),
            (Some((Stage::Unpaid, _)), Action::Paid) => (Stage::Unshipped, time_ms + 24 * 60 * MINUTE_MS),
            (Some((Stage::Unshipped, _)), Action::Shipped) => {
                self.stage.clear(context)?;
                return context.emit(format!("order {id} is complete"));
            }
            _ => return context.emit(format!("order {id} was {action:?} out of turn")),
        };
        context.set_timer(Timer::EventTime(next.1));
        self.stage.set(context, &next)
    }
}

impl Process<i64, Event> for Order {
    type Output = String;

    fn on_record(&mut self, event: Event, context: &mut Context<i64, String>) -> Result<()> {
        let time_ms = context.event_time_ms().ok_or("an event has no time")?;
        let mut actions = self.waiting.get(context, &time_ms)?.unwrap_or_default();
        actions.push(event.action);
        context.set_timer(Timer::EventTime(time_ms));
        self.waiting.insert(context, &time_ms, &actions)
    }

    fn on_timer(&mut self, timer: Timer, context: &mut Context<i64, String>) -> Result<()> {
        let Timer::EventTime(time_ms) = timer else { return Ok(()) };
        for action in self.waiting.get(context, &time_ms)?.unwrap_or_default() {
            self.act(action, time_ms, context)?;
        }
        self.waiting.remove(context, &time_ms)?;
        if let Some((stage, _)) = self.stage.get(context)?.filter(|(_, deadline_ms)| *deadline_ms == time_ms) {
            self.stage.clear(context)?;
            context.emit(format!("order {} is overdue: {stage:?}", context.key()))?;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    thalweg_api::main("order_deadlines", |flow| {
        flow.query::<Event>(concat!(
            "CREATE TABLE events (id BIGINT, action STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' HOUR)
             WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '",
            env!("CARGO_MANIFEST_DIR"),
            "/examples/order_events.csv');
             SELECT id, action, ts FROM events"
        ))?
        .key_by(|event| event.id)
        .process("orders", |declare| Order { stage: declare.value("stage"), waiting: declare.map("waiting") })
        .print("outcomes");
        Ok(())
    })
}
