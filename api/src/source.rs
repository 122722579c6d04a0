//! Users' own sources.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use thalweg_common::Clock;
use thalweg_connectors::custom::{self, SourceCode};
use thalweg_connectors::{CompletedCheckpoint, Position, Read, Split};
use thalweg_expr::literal::interval_ms;
use thalweg_plan::custom::record_schema;
use thalweg_plan::{Expr, OperatorKind, SourceSpec, WatermarkSpec};

use crate::data::{Records, TIME};
use crate::error::{EngineResult, guarded};
use crate::graph::Code;
use crate::{Data, Dataflow, Result, Stream};

/// A reader that is slow still gives its task a turn this often, for barriers.
const LONGEST_BATCH: Duration = Duration::from_millis(5);

type RecordOf<S> = <<S as Source>::Reader as SplitReader>::Record;
type PositionOf<S> = <<S as Source>::Reader as SplitReader>::Position;

/// A set of splits, each read in order by one subtask at a time. Checkpoints keep their positions, and a rescale
/// moves them.
pub trait Source: Send + Sync + 'static {
    /// What reads one split.
    type Reader: SplitReader;

    /// Whether it is told of every completed checkpoint, through [`on_commit`](Self::on_commit).
    const WANTS_COMMIT_NOTICES: bool = false;

    /// Whether every split ends.
    fn is_bounded(&self) -> bool;

    /// How far a record may be behind the latest of its split. With it there is a watermark, and every record must be
    /// [`Next::Timed`].
    fn watermark_delay(&self) -> Option<Duration> {
        None
    }

    /// The name and the first position of each split. It is asked once, when the plan is made.
    fn splits(&self) -> Result<Vec<(String, PositionOf<Self>)>>;

    /// Starts to read a split at a position. What follows a position must be the same each time.
    fn open(&self, split: &str, position: PositionOf<Self>) -> Result<Self::Reader>;

    /// Hears that a checkpoint with this position of a split is complete, so that nothing before it is read again.
    fn on_commit(&self, _split: &str, _position: PositionOf<Self>) -> Result<()> {
        Ok(())
    }
}

/// Reads one split.
pub trait SplitReader: Send + 'static {
    /// What it reads.
    type Record: Data;
    /// Where reading goes on. Checkpoints store it as JSON.
    type Position: Data;

    /// The next record. It should return [`Next::Wait`] instead of blocking, since barriers wait for it.
    fn read(&mut self) -> Result<Next<Self::Record>>;

    /// The position just after the last record.
    fn position(&self) -> Self::Position;
}

/// What a split has next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next<T> {
    /// A record.
    Record(T),
    /// A record with its event time, in milliseconds since 1970.
    Timed(T, i64),
    /// Nothing for now. It is asked again after this long.
    Wait(Duration),
    /// Nothing more.
    End,
}

impl Dataflow {
    /// The records of a source of the program's own. Its positions are found by `uid`.
    pub fn source<S: Source>(&self, uid: &str, source: S) -> Result<Stream<RecordOf<S>>> {
        let schema = record_schema();
        let output: Vec<_> =
            schema.fields.iter().enumerate().map(|(at, it)| Expr::column(at, it.data_type.clone())).collect();
        let behind = |delay: Duration| {
            let delay = interval_ms(delay.as_millis().try_into()?);
            Result::<_>::Ok(WatermarkSpec {
                time_column: TIME,
                expr: thalweg_expr::call("-", vec![output[TIME].clone(), delay])?,
            })
        };
        let spec = SourceSpec {
            table: custom::table(uid, "", S::WANTS_COMMIT_NOTICES),
            read: (0..output.len()).collect(),
            watermark: source.watermark_delay().map(behind).transpose()?,
            output,
            wants_commit_notices: S::WANTS_COMMIT_NOTICES,
            ..SourceSpec::default()
        };
        let mut graph = self.graph.borrow_mut();
        let id = graph.add(format!("Source({uid})"), Some(uid), OperatorKind::Source(spec), Vec::new(), schema);
        let (is_bounded, code) = (source.is_bounded(), Arc::new(Adapted(source)));
        graph.set_code(id, Code::Source { code: code.clone(), splits: Box::new(move || code.splits()), is_bounded });
        Ok(Stream::of_records(self.graph.clone(), id))
    }

    /// These records in order, with no event time. Every process of the program must have the same.
    pub fn items<T: Data + Clone + Sync>(&self, uid: &str, items: impl IntoIterator<Item = T>) -> Result<Stream<T>> {
        self.source(uid, Items { items: items.into_iter().collect(), next: 0 })
    }
}

struct Adapted<S>(S);

impl<S: Source> Adapted<S> {
    fn splits(&self) -> EngineResult<Vec<Split>> {
        guarded(|| {
            let mut names = BTreeSet::new();
            let split = |(id, position): (String, _)| match names.insert(id.clone()) {
                true => Ok(Split { id, position: serde_json::to_value(position)? }),
                false => Err(format!("two splits have the name '{id}'").into()),
            };
            self.0.splits()?.into_iter().map(split).collect()
        })
    }
}

fn position_of<P: Data>(split: &Split) -> Result<P> {
    let unreadable = |error| format!("the saved position of split '{}' cannot be read: {error}", split.id).into();
    serde_json::from_value(split.position.clone()).map_err(unreadable)
}

impl<S: Source> SourceCode for Adapted<S> {
    fn open(&self, split: &Split) -> EngineResult<Box<dyn thalweg_connectors::SplitReader>> {
        let reader = guarded(|| self.0.open(&split.id, position_of(split)?));
        let reader = reader.map_err(|error| error.at(format_args!("split '{}'", split.id)))?;
        Ok(Box::new(Reading {
            reader,
            split: split.clone(),
            records: Records::default(),
            limit: usize::MAX,
            pause: None,
        }))
    }

    fn checkpoint_completed(&self, checkpoint: &CompletedCheckpoint) -> EngineResult<()> {
        guarded(|| checkpoint.splits.iter().try_for_each(|split| self.0.on_commit(&split.id, position_of(split)?)))
    }
}

struct Reading<R> {
    reader: R,
    /// With the position after the last batch.
    split: Split,
    records: Records,
    limit: usize,
    /// What ended the last batch, and has yet to be told.
    pause: Option<Read>,
}

impl<R: SplitReader> Reading<R> {
    fn fill(&mut self) -> Result<()> {
        let began = Instant::now();
        while self.pause.is_none() {
            match self.reader.read()? {
                Next::Record(record) => self.records.push(&record, None)?,
                Next::Timed(record, time) => self.records.push(&record, Some(time))?,
                Next::Wait(wait) => {
                    let wait_ms = i64::try_from(wait.as_millis()).unwrap_or(i64::MAX).max(1);
                    self.pause = Some(Read::NotBefore(Clock::system().now_ms().saturating_add(wait_ms)));
                }
                Next::End => self.pause = Some(Read::End),
            }
            if self.records.is_full() || self.records.len() >= self.limit || began.elapsed() >= LONGEST_BATCH {
                break;
            }
        }
        self.split.position = serde_json::to_value(self.reader.position())?;
        Ok(())
    }
}

impl<R: SplitReader> thalweg_connectors::SplitReader for Reading<R> {
    fn read(&mut self) -> EngineResult<Read> {
        guarded(|| self.fill()).map_err(|error| error.at(self.locate(0)))?;
        Ok(self.pause.take_if(|_| self.records.len() == 0).unwrap_or_else(|| Read::Rows(self.records.finish())))
    }

    fn limit_batches(&mut self, records: usize) {
        self.limit = records;
    }

    fn position(&self) -> Position {
        self.split.position.clone()
    }

    fn locate(&self, _row: usize) -> String {
        format!("split '{}'", self.split.id)
    }

    fn bad_rows(&self) -> u64 {
        0
    }
}

struct Items<T> {
    items: Arc<[T]>,
    next: usize,
}

impl<T: Data + Clone + Sync> Source for Items<T> {
    type Reader = Self;

    fn is_bounded(&self) -> bool {
        true
    }

    fn splits(&self) -> Result<Vec<(String, usize)>> {
        Ok(vec![("items".to_owned(), 0)])
    }

    fn open(&self, _: &str, next: usize) -> Result<Self> {
        Ok(Self { items: self.items.clone(), next })
    }
}

impl<T: Data + Clone + Sync> SplitReader for Items<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self) -> Result<Next<T>> {
        let Some(item) = self.items.get(self.next) else { return Ok(Next::End) };
        self.next += 1;
        Ok(Next::Record(item.clone()))
    }

    fn position(&self) -> usize {
        self.next
    }
}
