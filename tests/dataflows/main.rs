//! A user's program with a dataflow for each test in `tests/cluster/dataflows`. `CASE` chooses one.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod files;
mod keyed;
mod loops;
mod numbers;

use thalweg_api::{Dataflow, Result};

/// A number that the test gives in the environment.
fn parameter(name: &str) -> u64 {
    std::env::var(name).map_or(0, |text| text.parse().unwrap())
}

fn functions(flow: &Dataflow) -> Result<()> {
    flow.function("com.example.Repeat", |text: String, times: i64| text.repeat(times as usize));
    flow.function("or_zero", |number: Option<i64>| number.unwrap_or(0));
    flow.function("hundred_over", |divisor: Option<i64>| 100 / divisor.unwrap());
    flow.function("parse", |text: String| -> Result<f64> { Ok(text.parse()?) });
    Ok(())
}

fn main() -> std::process::ExitCode {
    let case = std::env::var("CASE").unwrap();
    thalweg_api::main(&case, |flow| {
        flow.set("execution.checkpointing.interval", "200ms")?;
        match case.as_str() {
            "functions" => functions(flow),
            "laps" => loops::laps(flow),
            "multiply" => loops::multiply(flow),
            "window_after_loop" => loops::window_after(flow),
            "retries" => loops::retries(flow),
            "misuse" => loops::misuse(flow),
            "windows" => keyed::windows(flow),
            "states" => keyed::states(flow),
            "timers" => keyed::timers(flow),
            "totals" => keyed::totals(flow),
            "notices" => keyed::notices(flow),
            "panics" => keyed::panics(flow),
            "tables" => keyed::tables(flow),
            other => Err(format!("no case '{other}'").into()),
        }
    })
}
