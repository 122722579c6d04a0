//! Dataflows in Rust, for jobs that do not fit SQL. They build the same graph as SQL does, so they are exactly-once
//! and rescale in place. `docs/dataflows.md` is the guide.
//!
//! ```no_run
#![doc = include_str!("../examples/word_count.rs")]
//! ```

mod allocator;
mod data;
mod dataflow;
mod error;
mod function;
mod graph;
mod keyed;
mod sink;
mod source;
mod stateless;
mod stream;
mod table;
mod window;

pub use data::{Data, Stored};
pub use dataflow::{Dataflow, main, main_with};
pub use error::{Error, Result, retry};
pub use function::{ScalarFunction, SqlResult, SqlValue};
pub use keyed::{
    Checkpoints, Context, Declare, KeyedStream, ListState, MapState, NextCheckpoint, Process, State, Timer, ValueState,
};
pub use sink::{SinkHandle, TwoPhaseSink, Writer};
pub use source::{Next, Source, SplitReader};
pub use stream::Stream;
pub use window::{Windowed, Windows};
