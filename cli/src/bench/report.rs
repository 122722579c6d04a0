//! The trials' figures, as a table, as JSON and as a plot.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};
use thalweg_common::{Error, Result};

use super::trial::Outcome;
use crate::output::{self, Format};

const PERCENTILES: [(&str, usize); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];

pub fn print(outcomes: &[Outcome], was_a_search: bool, plot_file: Option<&Path>, format: Format) -> Result<()> {
    let mut highest = BTreeMap::new();
    for Outcome { trial, is_sustained, .. } in outcomes.iter().filter(|_| was_a_search) {
        let load: &mut u64 = highest.entry(trial.partitions).or_default();
        *load = (*load).max(if *is_sustained { trial.load } else { 0 });
    }
    let to_json = |outcome: &Outcome| {
        let mut json = json!(outcome);
        json["latency_ms"] =
            PERCENTILES.map(|(name, percent)| (name, outcome.percentile_ms(percent))).into_iter().collect();
        json
    };
    let row = |it: &Outcome| {
        let [p50, p90, p99, most] =
            PERCENTILES.map(|(_, percent)| it.percentile_ms(percent).map_or("-".into(), |ms| ms.to_string()));
        let [partitions, load, rate] =
            [it.trial.partitions.into(), it.trial.load, it.events_per_second].map(|n| n.to_string());
        let counts = format!("{} of {}", it.counts, it.counts + it.missing_counts);
        let pause = it.pause_ms.map(|pause| format!("{pause:.2}")).unwrap_or_default();
        [
            partitions,
            load,
            rate,
            p50,
            p90,
            p99,
            most,
            counts,
            if it.is_sustained { "yes" } else { "no" }.to_owned(),
            pause,
        ]
    };
    format.print(
        &json!({ "trials": outcomes.iter().map(to_json).collect::<Value>(), "highest_sustained_load": highest }),
        || {
            let headings = [
                "PARTITIONS",
                "LOAD",
                "EVENTS/S",
                "P50 MS",
                "P90 MS",
                "P99 MS",
                "MAX MS",
                "RIGHT COUNTS",
                "SUSTAINED",
                "PAUSE MS",
            ];
            let found = highest
                .iter()
                .map(|(partitions, load)| format!("With {partitions} partitions it sustains {load} events/s.\n"));
            output::headed(headings, outcomes.iter().map(row)) + &found.collect::<String>()
        },
    )?;
    let Some(file) = plot_file else { return Ok(()) };
    std::fs::write(file, plot(outcomes)).map_err(|error| Error::io(format_args!("write {}", file.display()), &error))
}

/// Latency by percentile, with a line for each trial. The scale is logarithmic, since an overload is far above the rest.
fn plot(outcomes: &[Outcome]) -> String {
    let decades = outcomes.iter().filter_map(|it| it.percentile_ms(100)).max().unwrap_or(1).max(1).ilog10() + 1;
    let (x, y) =
        (|percent: usize| 70 + 5 * percent, |ms: i64| 340.0 - 300.0 * (ms.max(1) as f64).log10() / f64::from(decades));
    let height = 390.max(60 + 20 * outcomes.len());
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/><text x="70" y="22" font-size="14">Latency from a window's end to its count</text>
<text x="320" y="378" text-anchor="middle">percentile</text>"#
    );
    for ms in (0..=decades).map(|power| 10_i64.pow(power)) {
        let _ = writeln!(
            svg,
            r##"<path d="M70 {0:.1}H570" stroke="#ddd"/><text x="64" y="{0:.1}" text-anchor="end">{ms} ms</text>"##,
            y(ms)
        );
    }
    for percent in (0..=100).step_by(20) {
        let _ = writeln!(svg, r#"<text x="{}" y="358" text-anchor="middle">{percent}</text>"#, x(percent));
    }
    for (index, (outcome, colour)) in outcomes.iter().zip(COLOURS.iter().cycle()).enumerate() {
        let point = |percent| Some(format!("{},{:.1} ", x(percent), y(outcome.percentile_ms(percent)?)));
        let (points, trial): (String, _) = ((0..=100).filter_map(point).collect(), &outcome.trial);
        let _ = writeln!(svg, r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#);
        let label = format!("{} partitions, {} events/s", trial.partitions, trial.load);
        let _ = writeln!(svg, r#"<text x="590" y="{}" fill="{colour}">{label}</text>"#, 50 + 20 * index);
    }
    svg + "</svg>\n"
}
