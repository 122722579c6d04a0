//! What tasks log, kept for the leader, so that `thalweg logs` has it by deployment.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use thalweg_connectors::secret;
use thalweg_proto::log_entry::Level;
use thalweg_proto::{JobLogEntry, LogEntry};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::attempt::Attempt;

/// Between two reports. Older ones are then only in the TaskManager's own log.
const MAX_ENTRIES: usize = 200;
const MAX_CHARS: usize = 2000;

thread_local! {
    static ATTEMPT: OnceCell<Arc<Attempt>> = const { OnceCell::new() };
}

pub fn attribute_thread_to(attempt: &Arc<Attempt>) {
    ATTEMPT.with(|cell| drop(cell.set(attempt.clone())));
}

#[derive(Default)]
pub struct JobLog(Mutex<VecDeque<JobLogEntry>>);

impl JobLog {
    pub fn take(&self) -> Vec<JobLogEntry> {
        self.0.lock().drain(..).collect()
    }
}

/// The layer of a process's logs that copies what tasks log to their deployments.
pub struct TaskLogs;

impl<S: Subscriber> Layer<S> for TaskLogs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR | tracing::Level::WARN => Level::Warning,
            tracing::Level::INFO => Level::Info,
            _ => return,
        };
        let Ok(Some(attempt)) = ATTEMPT.try_with(|cell| cell.get().cloned()) else { return };
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ =
                if field.name() == "message" { write!(text, "{value:?}") } else { write!(text, " {field}={value:?}") };
        });
        let text = attempt.plan.tables().fold(text, |text, table| secret::hide(&table.options, &text));
        let worker = &attempt.worker;
        let entry = LogEntry {
            at_ms: worker.clock.now_ms(),
            level: level.into(),
            taskmanager: worker.id.to_string(),
            text: text.chars().take(MAX_CHARS).collect(),
        };
        let mut entries = worker.log.0.lock();
        if entries.len() == MAX_ENTRIES {
            entries.pop_front();
        }
        entries.push_back(JobLogEntry { job: attempt.job.to_string(), entry: Some(entry) });
    }
}
