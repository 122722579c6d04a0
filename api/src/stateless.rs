//! Maps and filters. Neighbours are fused into one operator, so records pass between them as Rust values.

use std::sync::Arc;

use thalweg_common::Zone;
use thalweg_operators::custom::{CustomSite, OperatorCode};
use thalweg_operators::{Operator, Output};
use thalweg_plan::{ChangeBatch, Schema};

use crate::data::{self, Records};
use crate::error::{EngineResult, guarded};
use crate::{Data, Result};

/// Takes a record and its event time.
pub(crate) type Emit<'a, T> = dyn FnMut(T, Option<i64>) -> Result<()> + 'a;

/// Makes records of a batch.
pub(crate) type Steps<T> = Arc<dyn Fn(&Input, &ChangeBatch, &mut Emit<T>) -> Result<()> + Send + Sync>;

/// What an operator's batches hold.
pub(crate) struct Input {
    pub schema: Schema,
    pub zone: Zone,
}

/// The steps that only read the records of another operator.
pub(crate) fn decoding<T: Data>() -> Steps<T> {
    Arc::new(|_, batch, emit| {
        data::records(batch).try_for_each(|read| read.map(|(record, time)| emit(record, time))?)
    })
}

/// Makes batches of the records that come out of the steps.
pub(crate) trait Batcher<T>: Send {
    fn push(&mut self, record: T, time: Option<i64>, output: &mut dyn Output) -> EngineResult<()>;
    fn flush(&mut self, output: &mut dyn Output) -> EngineResult<()>;
}

impl<T: Data> Batcher<T> for Records {
    fn push(&mut self, record: T, time: Option<i64>, output: &mut dyn Output) -> EngineResult<()> {
        Self::push(self, &record, time)?;
        self.flush_if_full(output)
    }

    fn flush(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        Self::flush(self, output)
    }
}

/// The code of an operator that runs `steps` into what `batcher` makes for its output columns.
pub(crate) fn code<T: 'static, B: Batcher<T> + 'static>(
    steps: Steps<T>,
    batcher: impl Fn(&Schema) -> EngineResult<B> + Send + Sync + 'static,
) -> OperatorCode {
    Arc::new(move |site: CustomSite| {
        let input = Input { schema: site.input.clone(), zone: site.context.zone };
        Ok(Box::new(Stateless { input, steps: steps.clone(), batcher: batcher(site.output)? }))
    })
}

struct Stateless<T, B> {
    input: Input,
    steps: Steps<T>,
    batcher: B,
}

impl<T, B: Batcher<T>> Operator for Stateless<T, B> {
    fn process(&mut self, batch: ChangeBatch, output: &mut dyn Output) -> EngineResult<()> {
        guarded(|| {
            (self.steps)(&self.input, &batch, &mut |record, time| Ok(self.batcher.push(record, time, output)?))
        })?;
        self.batcher.flush(output)
    }
}
