//! Where a process's logs go, and what they look like.

use std::fmt;
use std::io::IsTerminal;

use clap::ValueEnum;
use thalweg_common::{Error, Result};
use thalweg_taskmanager::TaskLogs;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    /// A syslog priority and no time, which the journal adds
    Journal,
    /// An object on each line
    Json,
}

/// What is logged unless `THALWEG_LOG` says otherwise, and how.
#[derive(Clone, Copy)]
pub struct Logs {
    targets: &'static str,
    pub format: LogFormat,
}

impl Logs {
    pub const OFF: Self = Self { targets: "off", format: LogFormat::Text };

    /// Those of a program that keeps running. openraft reports each failed heartbeat as an error.
    pub fn of_daemon(format: Option<LogFormat>) -> Self {
        let default = if is_stderr_the_journal() { LogFormat::Journal } else { LogFormat::Text };
        Self { targets: "warn,thalweg=info,openraft=off", format: format.unwrap_or(default) }
    }

    pub fn start(self) -> Result<()> {
        let wanted = std::env::var("THALWEG_LOG").unwrap_or_else(|_| self.targets.to_owned());
        let targets: Targets = wanted.parse().map_err(|error| Error::user(format!("THALWEG_LOG: {error}")))?;
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let lines = match self.format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).with_target(false).boxed(),
            LogFormat::Journal => lines.with_ansi(false).event_format(Journal).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // A user's program may have set up its own.
        tracing_subscriber::registry().with(lines).with(TaskLogs).with(targets).try_init().ok();
        Ok(())
    }
}

/// systemd names the stream by its device and inode, so that a child with another stderr is not misled.
fn is_stderr_the_journal() -> bool {
    let own = rustix::fs::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| Ok(stream) == own)
}

struct Journal;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Journal {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        for span in context.event_scope().into_iter().flatten() {
            text.extend(span.extensions().get::<FormattedFields<N>>().map(|fields| format!(" {fields}")));
        }
        // Each line would be an entry, and could choose its own priority.
        writeln!(writer, "<{priority}>{}", output::printable(&text))
    }
}
