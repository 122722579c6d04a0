//! What a task has done in the last few seconds, from the running totals in its reports.

use std::collections::BTreeMap;

use thalweg_common::NodeId;
use thalweg_proto::TaskReport;

/// Rates are over between once and twice this time.
const WINDOW_US: u64 = 2_500_000;

#[derive(Default)]
struct Totals {
    age_us: u64,
    waited_us: u64,
    backpressured_us: u64,
    rows: BTreeMap<u32, u64>,
}

/// Two earlier reports of one task.
#[derive(Default)]
pub struct Rates {
    older: Totals,
    newer: Totals,
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub rows_per_second: f64,
    pub busy: f64,
    pub backpressured: f64,
}

impl Rates {
    pub fn record(&mut self, task: &TaskReport) {
        if task.age_us >= self.newer.age_us + WINDOW_US {
            let TaskReport { age_us, waited_us, backpressured_us, .. } = *task;
            let rows = task.counters.iter().map(|(operator, counters)| (*operator, counters.rows)).collect();
            self.older = std::mem::replace(&mut self.newer, Totals { age_us, waited_us, backpressured_us, rows });
        }
    }

    pub fn load(&self, task: &TaskReport, operator: NodeId) -> Load {
        let (before, elapsed_us) = (&self.older, task.age_us.saturating_sub(self.older.age_us).max(1) as f64);
        let share = |now_us: u64, before_us: u64| (now_us.saturating_sub(before_us) as f64 / elapsed_us).min(1.0);
        let rows = task.counters.get(&operator.0).map_or(0, |counters| counters.rows);
        Load {
            rows_per_second: rows.saturating_sub(*before.rows.get(&operator.0).unwrap_or(&0)) as f64 * 1e6 / elapsed_us,
            busy: 1.0 - share(task.waited_us, before.waited_us),
            backpressured: share(task.backpressured_us, before.backpressured_us),
        }
    }
}
