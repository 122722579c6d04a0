//! The charts of a job's recent figures, with a mark at each change to it.

use thalweg_proto::{ConfigurationVersion, Sample};

use super::show;

/// The drawing's own units, as `overview.html` has them too.
const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

pub struct Chart {
    pub title: &'static str,
    pub now: String,
    pub top: String,
    pub span: String,
    /// Empty if there is too little to draw.
    pub points: String,
    /// Each one's position and description.
    pub marks: Vec<(String, String)>,
}

pub fn all(samples: &[Sample], history: &[ConfigurationVersion]) -> [Chart; 3] {
    let chart = |title, value: fn(&Sample) -> Option<f64>, shown| {
        let values: Vec<_> =
            samples.iter().filter_map(|sample| Some((sample.at_ms, value(sample)?.max(0.0)))).collect();
        Chart::new(title, &values, shown, history)
    };
    let latency = match samples.last().and_then(|last| last.event_time_lag_ms) {
        Some(_) => chart(
            "Latency: watermark behind the clock",
            |it| Some(it.event_time_lag_ms? as f64),
            show::span as fn(f64) -> String,
        ),
        None => chart("Latency: a checkpoint's way through the job", |it| Some(it.checkpoint_ms? as f64), show::span),
    };
    [
        chart("Throughput", |it| Some(it.rows_per_second), |rate| format!("{} rows/s", show::count(rate))),
        latency,
        chart("State size", |it| Some(it.state_bytes as f64), show::size),
    ]
}

impl Chart {
    fn new(
        title: &'static str,
        values: &[(i64, f64)],
        shown: fn(f64) -> String,
        history: &[ConfigurationVersion],
    ) -> Self {
        let [(from_ms, _), .., (to_ms, last)] = *values else {
            let [top, span, points] = Default::default();
            return Self { title, now: show::NOTHING.to_owned(), top, span, points, marks: Vec::new() };
        };
        let top = values.iter().map(|(_, value)| *value).fold(1.0, f64::max) * 1.15;
        let x = |at_ms: i64| format!("{:.1}", (at_ms - from_ms) as f64 / (to_ms - from_ms).max(1) as f64 * WIDTH);
        let point = |&(at_ms, value): &(i64, f64)| format!("{},{:.1} ", x(at_ms), HEIGHT * (1.0 - value / top));
        let mark = |it: &ConfigurationVersion| {
            (x(it.at_ms), format!("{} at {}; pause {}", it.cause, show::time(it.at_ms), show::pause(it.timing)))
        };
        Self {
            title,
            now: shown(last),
            top: shown(top),
            span: show::span((to_ms - from_ms) as f64),
            points: values.iter().map(point).collect(),
            marks: history.iter().filter(|it| (from_ms..=to_ms).contains(&it.at_ms)).map(mark).collect(),
        }
    }
}
