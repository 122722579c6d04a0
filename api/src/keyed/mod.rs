//! Streams that are divided by key, and the functions with state and timers that process them.

mod context;
mod declare;
mod operator;
mod state;
mod timers;

use std::marker::PhantomData;
use std::sync::Arc;

use thalweg_common::NodeId;
use thalweg_operators::Output;
use thalweg_plan::custom::{CustomSpec, record_schema};
use thalweg_plan::{DataType, Distribution, Edge, Field, OperatorKind};

pub use self::context::Context;
pub use self::declare::{Checkpoints, Declare, NextCheckpoint};
pub use self::state::{ListState, MapState, State, ValueState};
pub use self::timers::Timer;
use crate::data::{KEY, Records};
use crate::error::EngineResult;
use crate::graph::Code;
use crate::stateless::Batcher;
use crate::{Data, Result, Stream};

/// Handles records of type `I` with keys of type `K`, one at a time. There is one for each subtask.
///
/// Only its declared states and its timers are checkpointed and follow their keys. Its own fields do neither.
pub trait Process<K, I>: Send + 'static {
    /// What it emits.
    type Output: Data;

    /// Handles a record.
    fn on_record(&mut self, record: I, context: &mut Context<K, Self::Output>) -> Result<()>;

    /// Handles a timer of the context's key. Those of one clock fire in the order of their times.
    fn on_timer(&mut self, _timer: Timer, _context: &mut Context<K, Self::Output>) -> Result<()> {
        Ok(())
    }

    /// Hears that a checkpoint is complete, if it has [declared](Declare::commit_notices) that it wants to.
    ///
    /// That covers every record whose [`Context::last_barrier`] was below `checkpoint`. A notice may be lost, since the
    /// next covers as much, and a restore repeats that of its checkpoint.
    fn on_commit(&mut self, _checkpoint: u64) -> Result<()> {
        Ok(())
    }
}

/// A stream in which one subtask gets all the records of a key.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct KeyedStream<K, T> {
    stream: Stream<T>,
    inputs: Vec<NodeId>,
    keys: PhantomData<K>,
}

impl<T: Data> Stream<T> {
    /// Divides the records by a key. Keys are equal if serde writes them alike, so none may hold a `HashMap`.
    pub fn key_by<K: Data>(self, key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        let (mut schema, key_of) = (record_schema(), Arc::new(key_of));
        schema.fields.push(Field::new("key", DataType::BYTES));
        let inputs = self.seal(Some("KeyBy"), &schema, move |_| Ok(Keying(key_of.clone(), Records::default())));
        KeyedStream { stream: self, inputs, keys: PhantomData }
    }
}

struct Keying<F>(Arc<F>, Records);

impl<T: Data, K: Data, F: Fn(&T) -> K + Send + Sync> Batcher<T> for Keying<F> {
    fn push(&mut self, record: T, time: Option<i64>, output: &mut dyn Output) -> EngineResult<()> {
        let Self(key_of, records) = self;
        records.push(&record, time)?;
        records.push_key(&key_of(&record))?;
        records.flush_if_full(output)
    }

    fn flush(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        self.1.flush(output)
    }
}

impl<K: Data, T: Data> KeyedStream<K, T> {
    /// Runs what `make` returns on each record. Its saved state is found by `uid`.
    ///
    /// `make` is called once here and once for each subtask, and must declare the same each time.
    pub fn process<P: Process<K, T>>(
        self,
        uid: &str,
        make: impl Fn(&mut Declare) -> P + Send + Sync + 'static,
    ) -> Stream<P::Output> {
        self.process_as("Process", uid, make)
    }

    pub(crate) fn process_as<P: Process<K, T>>(
        self,
        role: &str,
        uid: &str,
        make: impl Fn(&mut Declare) -> P + Send + Sync + 'static,
    ) -> Stream<P::Output> {
        let (mut declare, name) = (Declare::on_trial(uid), format!("{role}({uid})"));
        drop(make(&mut declare));
        let mut graph = self.stream.graph.borrow_mut();
        declare.fault.inspect(|fault| graph.refuse(format!("{name}: {fault}")));
        let kind = OperatorKind::Custom(CustomSpec { code: String::new(), keyed: Some(declare.declared.clone()) });
        let inputs = self.inputs.iter().map(|&from| Edge { from, distribution: Distribution::Hash(vec![KEY]) });
        let id = graph.add(name, Some(uid), kind, inputs.collect(), record_schema());
        graph.set_code(id, Code::Operator(operator::code(declare.declared, make)));
        self.stream.followed_by(id)
    }
}
