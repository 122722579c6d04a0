//! Users' own sinks.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::Write;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use thalweg_common::{Epoch, NodeId, SlotId};
use thalweg_connectors::custom::{self, SinkCode};
use thalweg_connectors::{Committable, Prepared, Sink, SinkBarrier, SinkContext};
use thalweg_plan::custom::record_schema;
use thalweg_plan::{ChangeBatch, OperatorKind, SinkSpec};

use crate::error::{EngineResult, guarded};
use crate::graph::{Code, Graph};
use crate::{Data, Result, Stream, data};

/// Writes one subtask's records exactly once, by a two-phase commit.
///
/// Dropping it must discard what was written since the last [`prepare`](Self::prepare), and leave the rest alone.
pub trait TwoPhaseSink<T>: Send + 'static {
    /// Names output that is durable but not yet visible. Checkpoints store it as JSON.
    type Pending: Data;

    /// Writes a record, which must not show yet.
    fn write(&mut self, record: T) -> Result<()>;

    /// Makes all that was written since the last call durable, if there is any. No barrier comes twice to a [`Writer`].
    fn prepare(&mut self, barrier: u64) -> Result<Option<Self::Pending>>;

    /// Makes output visible, once a checkpoint that covers it is complete. It may be another subtask's, of another
    /// process, and may have been committed already.
    fn commit(&mut self, pending: Self::Pending) -> Result<()>;

    /// Removes output that this subtask prepared and that no checkpoint will ever cover.
    fn abort(&mut self, pending: Self::Pending) -> Result<()>;

    /// Removes the uncommitted output of the writers that this one [has replaced](Writer::has_replaced). One subtask
    /// is asked after each restore, once it has committed all that the checkpoint holds.
    fn discard_replaced(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One life of one subtask of a sink.
#[derive(Clone, Debug)]
pub struct Writer(SinkContext);

impl Writer {
    /// Letters, digits and hyphens that no other writer ever has. Start the names of files and transactions with it.
    pub fn name(&self) -> String {
        format!("{}{}-{}", self.prefix(), self.0.epoch, self.0.slot)
    }

    /// Whether `name` is that of an earlier writer of this sink which is gone for good, or that and a hyphen and more.
    pub fn has_replaced(&self, name: &str) -> bool {
        let writer = || {
            let mut parts = name.strip_prefix(&self.prefix())?.split('-');
            Some((Epoch(parts.next()?.parse().ok()?), SlotId(parts.next()?.parse().ok()?)))
        };
        writer().is_some_and(|(epoch, slot)| self.0.is_replaced(epoch, slot))
    }

    fn prefix(&self) -> String {
        format!("{}-{:.16}-", self.0.job, self.0.operator.0)
    }
}

/// A sink of the program's own.
pub struct SinkHandle {
    graph: Rc<RefCell<Graph>>,
    id: NodeId,
}

impl SinkHandle {
    /// Fixes its parallelism, so that `thalweg update -p` leaves it alone.
    pub fn set_parallelism(self, parallelism: u32) {
        self.graph.borrow_mut().fix(self.id, parallelism);
    }
}

impl<T: Data> Stream<T> {
    /// Writes the records exactly once, to what `open` makes for each subtask. Pending output is found by `uid`.
    pub fn sink<S: TwoPhaseSink<T>>(
        self,
        uid: &str,
        open: impl Fn(Writer) -> Result<S> + Send + Sync + 'static,
    ) -> SinkHandle {
        let name = format!("Sink({uid})");
        let code: SinkCode = Arc::new(move |context| {
            let sink = guarded(|| open(Writer(context.clone()))).map_err(|error| error.at(&name))?;
            Ok(Box::new(Adapted { name: name.clone(), sink, records: PhantomData }))
        });
        self.end_in(uid, true, code)
    }

    /// Calls `write` for each record as it comes. After a recovery it may get some again.
    pub fn for_each(self, uid: &str, write: impl Fn(T) -> Result<()> + Send + Sync + 'static) -> SinkHandle {
        let (name, write) = (format!("Sink({uid})"), Arc::new(write));
        let code: SinkCode = Arc::new(move |_| {
            Ok(Box::new(Adapted { name: name.clone(), sink: ForEach(write.clone()), records: PhantomData }))
        });
        self.end_in(uid, false, code)
    }

    /// Prints each record as a line on the standard output of its TaskManager, as [`for_each`](Self::for_each) would.
    pub fn print(self, uid: &str) -> SinkHandle
    where
        T: Display,
    {
        self.for_each(uid, |record| {
            // A reader that has gone will not be back after a recovery.
            writeln!(std::io::stdout().lock(), "{record}").map_err(|error| format!("cannot print: {error}").into())
        })
    }

    fn end_in(self, uid: &str, commits: bool, code: SinkCode) -> SinkHandle {
        let (edge, mut graph) = (self.edge(), self.graph.borrow_mut());
        let kind = OperatorKind::Sink(SinkSpec { table: custom::table(uid, "", commits), commits_nothing: !commits });
        let id = graph.add(format!("Sink({uid})"), Some(uid), kind, vec![edge], record_schema());
        graph.set_code(id, Code::Sink(code));
        SinkHandle { graph: self.graph.clone(), id }
    }
}

struct ForEach<F>(Arc<F>);

impl<T, F: Fn(T) -> Result<()> + Send + Sync + 'static> TwoPhaseSink<T> for ForEach<F> {
    type Pending = ();

    fn write(&mut self, record: T) -> Result<()> {
        self.0(record)
    }

    fn prepare(&mut self, _: u64) -> Result<Option<()>> {
        Ok(None)
    }

    fn commit(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn abort(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}

struct Adapted<T, S> {
    name: String,
    sink: S,
    records: PhantomData<fn(T)>,
}

impl<T, S: TwoPhaseSink<T>> Adapted<T, S> {
    fn call<R>(&mut self, method: impl FnOnce(&mut S) -> Result<R>) -> EngineResult<R> {
        guarded(|| method(&mut self.sink)).map_err(|error| error.at(&self.name))
    }

    fn each(&mut self, stored: &[Committable], method: fn(&mut S, S::Pending) -> Result<()>) -> EngineResult<()> {
        let unreadable = |error| format!("its pending output cannot be read: {error}");
        self.call(|sink| {
            stored.iter().try_for_each(|it| method(sink, serde_json::from_value(it.clone()).map_err(unreadable)?))
        })
    }
}

impl<T: Data, S: TwoPhaseSink<T>> Sink for Adapted<T, S> {
    fn write(&mut self, batch: &ChangeBatch) -> EngineResult<()> {
        self.call(|sink| data::records(batch).try_for_each(|read| sink.write(read?.0)))
    }

    fn prepare_at(&mut self, barrier: SinkBarrier) -> EngineResult<Prepared> {
        let pending = self.call(|sink| Ok(sink.prepare(barrier.id.0)?.map(serde_json::to_value).transpose()?))?;
        Ok(Prepared { committables: Vec::from_iter(pending), state: Vec::new() })
    }

    fn commit(&mut self, committables: &[Committable]) -> EngineResult<()> {
        self.each(committables, S::commit)
    }

    fn abort(&mut self, committables: &[Committable]) -> EngineResult<()> {
        self.each(committables, S::abort)
    }

    fn discard_earlier_epochs(&mut self) -> EngineResult<()> {
        self.call(S::discard_replaced)
    }
}
