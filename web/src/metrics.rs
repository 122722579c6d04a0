//! The figures of one scrape, in Prometheus's text format. Nothing is kept between scrapes, so nothing goes stale.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use thalweg_proto::StateSize;

type Labels<'a> = &'a [(&'a str, &'a str)];

/// Figures by name. Each name gets the prefix `thalweg_`.
#[derive(Default)]
pub struct Metrics(BTreeMap<String, MetricFamily>);

impl Metrics {
    /// Adds a figure that goes up and down.
    pub fn gauge(&mut self, name: &str, help: &str, labels: Labels, value: impl Into<f64>) {
        let (mut metric, mut gauge) = (labelled(labels), Gauge::default());
        gauge.set_value(value.into());
        metric.set_gauge(gauge);
        self.add(name, help, MetricType::GAUGE, metric);
    }

    /// Adds a running total.
    pub fn counter(&mut self, name: &str, help: &str, labels: Labels, value: f64) {
        let (mut metric, mut counter) = (labelled(labels), Counter::default());
        counter.set_value(value);
        metric.set_counter(counter);
        self.add(name, help, MetricType::COUNTER, metric);
    }

    /// Adds the sizes of the keyed state of an `owner`, which is a task or an operator.
    pub fn state(&mut self, owner: &str, labels: Labels, size: Option<StateSize>) {
        let Some(StateSize { memory_bytes, stored_bytes, unloaded_bytes, unmigrated_bytes }) = size else { return };
        for (part, help, bytes) in [
            ("memory", "Keyed state in memory", memory_bytes),
            ("stored", "Keyed state in segments, compressed", stored_bytes),
            ("unloaded", "Stored state that is not on the local disk yet", unloaded_bytes),
            ("unmigrated", "Stored state that still has the form of earlier SQL", unmigrated_bytes),
        ] {
            self.gauge(&format!("{owner}_state_{part}_bytes"), help, labels, bytes as f64);
        }
    }

    pub(crate) fn process(&mut self) {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        if let Some::<(f64, f64)>((kib, threads)) = field("VmRSS:").zip(field("Threads:")) {
            self.gauge("process_resident_memory_bytes", "Memory in use", &[], kib * 1024.0);
            self.gauge("process_threads", "Threads", &[], threads);
        }
    }

    fn add(&mut self, name: &str, help: &str, kind: MetricType, metric: Metric) {
        let family = self.0.entry(name.to_owned()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("thalweg_{name}"));
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family
        });
        family.mut_metric().push(metric);
    }

    pub(crate) fn into_text(self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&Vec::from_iter(self.0.into_values()))
    }
}

fn labelled(labels: Labels) -> Metric {
    let pair = |(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).to_owned());
        pair.set_value((*value).to_owned());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_end_its_label() {
        let mut metrics = Metrics::default();
        metrics.counter("rows_total", "Rows", &[("operator", "a\"} 1\n\\")], 7.0);
        let text = metrics.into_text().unwrap();
        assert_eq!(text.lines().nth(2), Some(r#"thalweg_rows_total{operator="a\"} 1\n\\"} 7"#));
    }
}
