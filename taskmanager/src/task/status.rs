//! What a task tells the leader about itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use thalweg_common::{Error, NodeId};
use thalweg_connectors::BadRow;
use thalweg_proto::{Counters, SplitStatus, StateSize, TaskReport};
use thalweg_state::StateStats;

use crate::Worker;
use crate::attempt::TaskId;
use crate::exchange::Notice;

const SAMPLED_BAD_ROWS: usize = 5;
const SAMPLE_CHARS: usize = 500;
/// The start and the end of time, and what a delay or a loop makes of them, are outside this.
const REAL_TIMES_MS: std::ops::Range<i64> = i64::MIN / 2..i64::MAX / 2;

#[derive(Default)]
pub struct OperatorCounters {
    rows: AtomicU64,
    late_rows: AtomicU64,
    bad_rows: AtomicU64,
    acknowledgements: AtomicU64,
    notices: AtomicU64,
    unmatched_retractions: AtomicU64,
    /// Those of a sink's `rows` that wait for a checkpoint.
    uncommitted_rows: AtomicU64,
}

impl OperatorCounters {
    pub fn add_rows(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Relaxed);
    }

    pub fn set_uncommitted_rows(&self, rows: u64) {
        self.uncommitted_rows.store(rows, Relaxed);
    }

    pub fn add_bad_rows(&self, rows: u64) {
        self.bad_rows.fetch_add(rows, Relaxed);
    }

    pub fn add_acknowledgement(&self) {
        self.acknowledgements.fetch_add(1, Relaxed);
    }

    pub fn add_notice(&self) {
        self.notices.fetch_add(1, Relaxed);
    }

    pub fn set_late_rows(&self, rows: u64) {
        self.late_rows.store(rows, Relaxed);
    }

    pub fn set_unmatched_retractions(&self, rows: u64) {
        self.unmatched_retractions.store(rows, Relaxed);
    }

    fn read(&self) -> Counters {
        Counters {
            rows: self.rows.load(Relaxed),
            late_rows: self.late_rows.load(Relaxed),
            bad_rows: self.bad_rows.load(Relaxed),
            acknowledgements: self.acknowledgements.load(Relaxed),
            notices: self.notices.load(Relaxed),
            unmatched_retractions: self.unmatched_retractions.load(Relaxed),
        }
    }
}

pub struct TaskStatus {
    worker: Arc<Worker>,
    report: Mutex<TaskReport>,
    counters: Mutex<BTreeMap<NodeId, Arc<OperatorCounters>>>,
}

impl TaskStatus {
    pub fn new(worker: Arc<Worker>, id: TaskId) -> Self {
        let report = TaskReport { chain: id.chain.0, slot: id.slot.0, ..TaskReport::default() };
        Self { worker, report: Mutex::new(report), counters: Mutex::default() }
    }

    pub fn counters(&self, operator: NodeId) -> Arc<OperatorCounters> {
        self.counters.lock().entry(operator).or_default().clone()
    }

    /// Changes the report, and has it sent at once.
    pub fn update(&self, change: impl FnOnce(&mut TaskReport)) {
        change(&mut self.report.lock());
        self.worker.changed.notify_one();
    }

    /// The leader waits only for a job's last commit. A report covers all jobs, so one for each commit would not scale.
    pub fn note_commit(&self, Notice { completed, is_last }: Notice) {
        let committed = &mut self.report.lock().committed;
        *committed = completed.0.max(*committed);
        if is_last {
            self.worker.changed.notify_one();
        }
    }

    /// Notes figures that can wait for the next report.
    pub fn measure(&self, backlog_rows: u64, state: StateStats, watermark_ms: i64, next_window_ms: Option<i64>) {
        let mut report = self.report.lock();
        (report.backlog_rows, report.next_window_ms) = (backlog_rows, next_window_ms);
        report.watermark_ms = Some(watermark_ms).filter(|time_ms| REAL_TIMES_MS.contains(time_ms));
        report.state = Some(StateSize {
            memory_bytes: state.hot_bytes,
            stored_bytes: state.stored_bytes,
            unloaded_bytes: state.unhydrated_bytes,
            unmigrated_bytes: state.unmigrated_bytes,
        });
    }

    pub fn describe_splits(&self, splits: Vec<SplitStatus>) {
        self.report.lock().splits = splits;
    }

    /// Logs and reports a task's first few bad rows. Their records go nowhere but to a dead-letter table.
    pub fn sample_bad_rows(&self, rows: &[BadRow]) {
        let sample = &mut self.report.lock().bad_row_sample;
        for BadRow { origin, reason, .. } in rows.iter().take(SAMPLED_BAD_ROWS.saturating_sub(sample.len())) {
            let text: String = format!("{origin}: {reason}").chars().take(SAMPLE_CHARS).collect();
            tracing::warn!(row = text, "a bad row was left out");
            sample.push(text);
        }
    }

    /// Reports a failure. The first is kept, as later ones follow from it.
    pub fn fail(&self, error: Error) {
        self.update(|report| report.failure = report.failure.take().or(Some(error.into())));
    }

    pub fn report(&self) -> TaskReport {
        // Counters are read last, so a report that says "drained" has the final counts.
        let report = self.report.lock().clone();
        let all = self.counters.lock();
        let counters = all.iter().map(|(operator, counters)| (operator.0, counters.read())).collect();
        let uncommitted = all.iter().map(|(operator, counters)| (operator.0, counters.uncommitted_rows.load(Relaxed)));
        TaskReport { counters, uncommitted_rows: uncommitted.filter(|(_, rows)| *rows > 0).collect(), ..report }
    }
}
