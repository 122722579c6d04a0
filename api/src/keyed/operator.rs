//! A user's keyed function as an operator: it loads the state of a batch's keys, and then calls the function for each.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use thalweg_common::{CheckpointId, StateId};
use thalweg_operators::custom::{CustomSite, OperatorCode};
use thalweg_operators::{Operator, Output, Progress};
use thalweg_plan::custom::{Declared, DeclaredState};
use thalweg_plan::{ChangeBatch, state_id};
use thalweg_state::{Keys, Migration, Rewrite, StateTable, TableConfig};

use super::context::{OpenState, Subtask};
use super::declare::Migrate;
use super::timers::{Domain, Timers};
use super::{Context, Declare, Process, Timer};
use crate::data::{self, KEY, Records, Stored};
use crate::error::{EngineError, EngineResult, guarded};
use crate::{Data, Result};

pub(super) fn code<K: Data, I: Data, P: Process<K, I>>(
    declared: Declared,
    make: impl Fn(&mut Declare) -> P + Send + Sync + 'static,
) -> OperatorCode {
    Arc::new(move |site: CustomSite| {
        let mut declare = Declare::new(&declared.uid, site.checkpoints.clone());
        let function = guarded(|| Ok(make(&mut declare)))?;
        if declare.declared != declared {
            return Err(EngineError::user("it has declared something else than when the dataflow was built"));
        }
        let states = declared.states.iter().zip(declare.migrations).map(|(state, migrate)| open(&site, state, migrate));
        let subtask = Subtask {
            states: states.collect(),
            timers: Timers::new(site.tables, site.state),
            records: Records::default(),
            clock: site.context.clock.clone(),
            watermark_ms: i64::MIN,
            last_barrier: 0,
            late_rows: 0,
            failure: None,
            bytes: Default::default(),
        };
        let (keys, wants_commit_notices) = (Keys::new(site.context.key_groups), declared.wants_commit_notices);
        Ok(Box::new(Keyed { function, subtask, keys, wants_commit_notices, types: PhantomData }))
    })
}

/// A version is stored as a generation, which counts from 0.
fn open(site: &CustomSite, state: &DeclaredState, migrate: Option<Migrate>) -> OpenState {
    let id = StateId(format!("{}/{}", site.tables, state_id(&state.name)));
    if let Some(migrate) = migrate {
        let name = state.name.clone();
        let rewrite = move || -> Rewrite {
            let (name, migrate, mut present) = (name.clone(), migrate.clone(), Vec::new());
            Box::new(move |generation, _, bytes, out| {
                let version = generation + 1;
                let migrated = guarded(|| migrate(Stored { version, bytes }, &mut present));
                migrated.map_err(|error| error.at(format_args!("the migration of '{name}' from version {version}")))?;
                out.extend_from_slice(&present);
                Ok(())
            })
        };
        let (generation, bytes_per_second) = (state.version - 1, site.context.migration_rate);
        site.state.migrate(id.clone(), Migration { generation, rewrite: Arc::new(rewrite), bytes_per_second });
    }
    let config = TableConfig { id, schema_version: 1, ttl: state.ttl_ms.map(Duration::from_millis) };
    OpenState { name: state.name.clone(), table: site.state.map_table(config), slots: Vec::new() }
}

struct Keyed<K, I, P> {
    function: P,
    subtask: Subtask,
    /// Those of the rows that are being processed.
    keys: Keys,
    wants_commit_notices: bool,
    types: PhantomData<fn(K, I)>,
}

impl<K: Data, I: Data, P: Process<K, I>> Keyed<K, I, P> {
    /// Runs `work` on the rows whose keys are in `self.keys`. Returns whether it has set a timer that is overdue.
    fn with_state(
        &mut self,
        output: &mut dyn Output,
        work: impl FnOnce(&mut Self, &mut dyn Output) -> Result<()>,
    ) -> EngineResult<bool> {
        self.subtask.states.iter_mut().try_for_each(|state| state.table.resolve(&self.keys, &mut state.slots))?;
        let outcome = guarded(|| work(self, output));
        self.subtask.failure.take().map_or(outcome, Err)?;
        self.subtask.records.flush(output)?;
        self.subtask.timers.apply(&self.keys, self.subtask.watermark_ms)
    }

    fn call(
        &mut self,
        (key, row, time_ms): (&[u8], usize, Option<i64>),
        output: &mut dyn Output,
        method: impl FnOnce(&mut P, &mut Context<K, P::Output>) -> Result<()>,
    ) -> Result<()> {
        let key = &data::decode(key)?;
        method(
            &mut self.function,
            &mut Context { key, row, time_ms, subtask: &mut self.subtask, output, emitted: PhantomData },
        )
    }

    /// Fires one slice of timers. Returns `None` if none was due, and otherwise whether an overdue one was set.
    fn fire(&mut self, domain: Domain, up_to: i64, output: &mut dyn Output) -> EngineResult<Option<bool>> {
        let Some((mut firing, keys)) = self.subtask.timers.take_due(domain, up_to)? else { return Ok(None) };
        let columns = keys.decode(&[DataType::Binary])?;
        self.keys = keys;
        let fired = self.with_state(output, |this, output| {
            while let Some((timer, row)) = this.subtask.timers.next(&mut firing) {
                let time_ms = if let Timer::EventTime(time_ms) = timer { Some(time_ms) } else { None };
                let key = columns[0].as_binary::<i32>().value(row);
                this.call((key, row, time_ms), output, |function, context| function.on_timer(timer, context))?;
            }
            Ok(())
        });
        fired.map(Some)
    }

    /// The task shows a watermark only once, and there may be no other.
    fn fire_overdue(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        while self.fire(Domain::Event, self.subtask.watermark_ms, output)?.is_some() {}
        Ok(())
    }
}

impl<K: Data, I: Data, P: Process<K, I>> Operator for Keyed<K, I, P> {
    fn process(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> EngineResult<()> {
        self.keys.encode(&batch.columns[KEY..], batch.rows)?;
        let keys = batch.columns[KEY].as_binary::<i32>();
        let has_overdue = self.with_state(output, |this, output| {
            data::records(&batch).enumerate().try_for_each(|(row, read)| {
                let (record, time_ms) = read?;
                this.call((keys.value(row), row, time_ms), output, |function, context| {
                    function.on_record(record, context)
                })
            })
        })?;
        if has_overdue { self.fire_overdue(output) } else { Ok(()) }
    }

    fn tick(&mut self, output: &mut dyn Output) -> EngineResult<Option<Duration>> {
        let now_ms = self.subtask.clock.now_ms();
        if self.fire(Domain::Processing, now_ms, output)? == Some(true) {
            self.fire_overdue(output)?;
        }
        Ok(self
            .subtask
            .timers
            .next_on_clock()
            .map(|due_ms| Duration::from_millis(due_ms.saturating_sub(now_ms).max(0) as u64)))
    }

    fn awaits_clock(&mut self) -> bool {
        self.subtask.timers.next_on_clock().is_some()
    }

    fn advance(&mut self, watermark_ms: i64, output: &mut dyn Output) -> EngineResult<Progress> {
        self.subtask.watermark_ms = watermark_ms;
        Ok(self.fire(Domain::Event, watermark_ms, output)?.map_or(Progress::Done, |_| Progress::More))
    }

    fn note_barrier(&mut self, barrier: CheckpointId) {
        self.subtask.last_barrier = self.subtask.last_barrier.max(barrier.0);
    }

    fn release(&mut self, completed: CheckpointId, _: &mut dyn Output) -> EngineResult<Progress> {
        if self.wants_commit_notices && completed != CheckpointId::default() {
            guarded(|| self.function.on_commit(completed.0))?;
        }
        Ok(Progress::Done)
    }

    fn tables(&mut self) -> Vec<&mut dyn StateTable> {
        let states = self.subtask.states.iter_mut().map(|state| &mut state.table as &mut dyn StateTable);
        states.chain(self.subtask.timers.tables()).collect()
    }

    fn late_rows(&self) -> u64 {
        self.subtask.late_rows
    }
}
