//! A sink, with the output that it has prepared and that waits for a checkpoint to complete.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use thalweg_common::{CheckpointId, Result, StateId};
use thalweg_connectors::{Committable, Prepared, Sink, SinkBarrier};
use thalweg_plan::ChangeBatch;
use thalweg_snapshot::OperatorState;

use super::status::OperatorCounters;

pub struct Committer {
    pub operator: StateId,
    sink: Box<dyn Sink>,
    counters: Arc<OperatorCounters>,
    /// By the first barrier whose checkpoint covers it. An aborted checkpoint discards nothing.
    pending: BTreeMap<CheckpointId, Vec<Committable>>,
    /// Output that was open at one barrier is partly covered before it is prepared at another.
    has_kept_state: bool,
    /// How many rows are in what is pending, and how many in what is still open.
    pending_rows: BTreeMap<CheckpointId, u64>,
    open_rows: u64,
}

/// What a retiring sink leaves to its heir.
#[derive(Serialize, Deserialize)]
pub struct Bequest {
    /// It keeps its barriers: some of it may be covered by a checkpoint whose notice is still on its way.
    pending: Vec<(CheckpointId, Vec<Committable>)>,
    state: Vec<Value>,
    has_kept_state: bool,
}

impl Committer {
    pub fn new(operator: StateId, sink: Box<dyn Sink>, counters: Arc<OperatorCounters>) -> Self {
        let (pending, pending_rows) = Default::default();
        Self { operator, sink, counters, pending, has_kept_state: false, pending_rows, open_rows: 0 }
    }

    /// Repeats the commits of the restored checkpoint, then clears away what no checkpoint covers.
    pub fn recover(&mut self, saved: &OperatorState) -> Result<()> {
        self.sink.recover(&saved.committables, &saved.sink_state)
    }

    pub fn set_subtask(&mut self, index: usize, parallelism: usize) {
        self.sink.set_subtask(index as u32, parallelism as u32);
    }

    pub fn write(&mut self, batch: &ChangeBatch) -> Result<()> {
        self.sink.write(batch)?;
        self.counters.add_rows(batch.rows);
        self.open_rows += batch.rows as u64;
        self.count_uncommitted();
        Ok(())
    }

    fn count_uncommitted(&self) {
        self.counters.set_uncommitted_rows(self.open_rows + self.pending_rows.values().sum::<u64>());
    }

    pub fn tick(&mut self) -> Result<Option<Duration>> {
        self.sink.tick()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }

    /// Closes the output before `barrier`. Returns everything that is not committed yet, and the sink's state.
    pub fn prepare(&mut self, barrier: SinkBarrier) -> Result<Prepared> {
        self.pending.values().try_for_each(|committables| self.sink.check_pending(committables))?;
        let Prepared { committables, state } = self.sink.prepare_at(barrier)?;
        match (committables.is_empty(), state.is_empty()) {
            (false, _) => *self.pending_rows.entry(barrier.id).or_default() += std::mem::take(&mut self.open_rows),
            (true, true) => self.open_rows = 0,
            (true, false) => {}
        }
        self.count_uncommitted();
        self.add_pending(barrier.id, committables);
        self.has_kept_state |= !state.is_empty();
        Ok(Prepared { committables: self.pending.values().flatten().cloned().collect(), state })
    }

    fn add_pending(&mut self, barrier: CheckpointId, committables: Vec<Committable>) {
        if !committables.is_empty() {
            self.pending.entry(barrier).or_default().extend(committables);
        }
    }

    /// Prepares the last output, and gives up all that is pending.
    pub fn bequeath(&mut self, barrier: SinkBarrier) -> Result<Bequest> {
        let state = self.prepare(barrier)?.state;
        let pending = std::mem::take(&mut self.pending).into_iter().collect();
        Ok(Bequest { pending, state, has_kept_state: self.has_kept_state })
    }

    pub fn inherit(&mut self, bequest: Bequest) -> Result<()> {
        bequest.pending.into_iter().for_each(|(barrier, committables)| self.add_pending(barrier, committables));
        self.has_kept_state |= bequest.has_kept_state;
        if bequest.state.is_empty() { Ok(()) } else { self.sink.inherit(&bequest.state) }
    }

    pub fn has_output_up_to(&self, completed: CheckpointId) -> bool {
        self.pending.range(..=completed).next().is_some()
    }

    /// Commits all that a completed checkpoint covers, so a notice that was lost does no harm.
    pub fn commit(&mut self, completed: CheckpointId) -> Result<()> {
        while let Some(covered) = self.pending.first_entry().filter(|entry| *entry.key() <= completed) {
            self.sink.commit(covered.get())?;
            covered.remove();
        }
        self.pending_rows.retain(|barrier, _| *barrier > completed);
        self.count_uncommitted();
        Ok(())
    }

    /// Removes what was prepared after the last checkpoint that will ever complete. Where that checkpoint
    /// may cover a part of it, it is left to the restore or the leader, which have the checkpoint.
    pub fn abort_after(&mut self, completed: CheckpointId) -> Result<()> {
        let uncovered = self.pending.split_off(&CheckpointId(completed.0 + 1));
        let uncovered: Vec<_> = uncovered.into_values().flatten().collect();
        if uncovered.is_empty() || self.has_kept_state { Ok(()) } else { self.sink.abort(&uncovered) }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    type Log = Arc<Mutex<Vec<String>>>;

    /// Prepares the name of each barrier, and logs what becomes of it.
    struct Naming {
        name: &'static str,
        keeps_state: bool,
        log: Log,
    }

    impl Naming {
        fn note(&self, verb: &str, values: &[Value]) -> Result<()> {
            self.log.lock().extend(values.iter().map(|value| format!("{verb} {}", value.as_str().unwrap())));
            Ok(())
        }
    }

    impl Sink for Naming {
        fn write(&mut self, _: &ChangeBatch) -> Result<()> {
            Ok(())
        }

        fn prepare_at(&mut self, barrier: SinkBarrier) -> Result<Prepared> {
            let state = Vec::from_iter((self.keeps_state && !barrier.is_closing).then(|| "open".into()));
            Ok(Prepared { committables: vec![format!("{}{}", self.name, barrier.id).into()], state })
        }

        fn check_pending(&mut self, committables: &[Committable]) -> Result<()> {
            match committables.iter().find(|it| self.log.lock().contains(&format!("expire {}", it.as_str().unwrap()))) {
                Some(expired) => Err(thalweg_common::Error::retryable(format!("{expired} has expired"))),
                None => Ok(()),
            }
        }

        fn commit(&mut self, committables: &[Committable]) -> Result<()> {
            self.note("commit", committables)
        }

        fn abort(&mut self, committables: &[Committable]) -> Result<()> {
            self.note("abort", committables)
        }
    }

    fn committer(name: &'static str, keeps_state: bool, log: &Log) -> Committer {
        Committer::new(StateId("sink".into()), Box::new(Naming { name, keeps_state, log: log.clone() }), Arc::default())
    }

    fn barrier(id: u64) -> SinkBarrier {
        SinkBarrier { id: CheckpointId(id), watermark_ms: 0, is_idle: false, is_closing: false }
    }

    #[test]
    fn a_notice_covers_all_earlier_checkpoints_and_no_later_one() {
        let log = Log::default();
        let mut committer = committer("a", false, &log);
        committer.prepare(barrier(1)).unwrap();
        assert_eq!(committer.prepare(barrier(2)).unwrap().committables, ["a1", "a2"]);
        committer.prepare(barrier(3)).unwrap();
        committer.commit(CheckpointId(2)).unwrap();
        committer.commit(CheckpointId(2)).unwrap();
        assert_eq!(*log.lock(), ["commit a1", "commit a2"]);
        assert_eq!(committer.prepare(barrier(4)).unwrap().committables, ["a3", "a4"]);
    }

    #[test]
    fn no_checkpoint_takes_on_output_that_has_expired() {
        let log = Log::default();
        let mut committer = committer("a", false, &log);
        committer.prepare(barrier(1)).unwrap();
        committer.prepare(barrier(2)).unwrap();
        log.lock().push("expire a1".to_owned());
        assert_eq!(committer.prepare(barrier(3)).unwrap_err().message(), "\"a1\" has expired");
    }

    /// Checkpoint 1 completes unheard, the sink retires at 2, and the job is cancelled during checkpoint 3.
    fn retire_and_cancel(keeps_state: bool) -> Vec<String> {
        let log = Log::default();
        let (mut retiring, mut heir) = (committer("a", keeps_state, &log), committer("b", false, &log));
        retiring.prepare(barrier(1)).unwrap();
        heir.inherit(retiring.bequeath(SinkBarrier { is_closing: true, ..barrier(2) }).unwrap()).unwrap();
        assert_eq!(heir.prepare(barrier(3)).unwrap().committables, ["a1", "a2", "b3"]);
        for committer in [&mut retiring, &mut heir] {
            committer.commit(CheckpointId(1)).unwrap();
            committer.abort_after(CheckpointId(1)).unwrap();
        }
        log.lock().clone()
    }

    #[test]
    fn an_heir_commits_what_a_checkpoint_covers_and_aborts_only_the_rest() {
        assert_eq!(retire_and_cancel(false), ["commit a1", "abort a2", "abort b3"]);
    }

    #[test]
    fn output_that_was_open_at_a_checkpoint_is_never_aborted() {
        assert_eq!(retire_and_cancel(true), ["commit a1"]);
    }
}
