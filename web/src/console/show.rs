//! Figures, times and addresses as pages show them.

use thalweg_common::Clock;
use url::form_urlencoded::byte_serialize;

pub const NOTHING: &str = "–";

pub fn encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

/// The address of a deployment's page. The name is no part of the path, where `..` would not survive.
pub fn link(page: &str, name: &str) -> String {
    format!("/deployment{page}?name={}", encoded(name))
}

pub fn count(number: f64) -> String {
    match number {
        1e9.. => format!("{:.1}B", number / 1e9),
        1e6.. => format!("{:.1}M", number / 1e6),
        1e3.. => format!("{:.1}k", number / 1e3),
        _ if number < 10.0 && number.fract() != 0.0 => format!("{number:.1}"),
        _ => format!("{number:.0}"),
    }
}

pub fn size(bytes: f64) -> String {
    let power = (bytes.max(1.0).log2() / 10.0).min(4.0) as usize;
    format!("{:.*} {}", power.min(1), bytes / 1024_f64.powi(power as i32), ["B", "KiB", "MiB", "GiB", "TiB"][power])
}

pub fn span(millis: f64) -> String {
    match millis / 1000.0 {
        ..1.0 => format!("{millis:.0} ms"),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds @ ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        seconds => format!("{:.0} days", seconds / 86_400.0),
    }
}

pub fn time(epoch_ms: i64) -> String {
    let time = chrono::DateTime::from_timestamp(epoch_ms.div_euclid(1000), 0);
    time.map_or_else(|| epoch_ms.to_string(), |time| time.to_string())
}

pub fn ago(epoch_ms: i64) -> String {
    match Clock::system().now_ms() - epoch_ms {
        ..1000 => "just now".to_owned(),
        millis => format!("{} ago", span((millis / 1000 * 1000) as f64).replace(".0 s", " s")),
    }
}

pub fn pause(timing: Option<thalweg_proto::Timing>) -> String {
    timing.map_or_else(|| NOTHING.to_owned(), |timing| format!("{:.2} ms", timing.pause_ms))
}

/// The text of a `textarea`, whose lines a browser ends with CRLF.
pub fn typed(text: &str) -> String {
    text.replace("\r\n", "\n")
}
