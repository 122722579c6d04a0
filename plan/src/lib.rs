//! The compiled form of a job: types, expressions and the graph of operators.
//!
//! Raft and every snapshot store a [`JobPlan`] as JSON, so a new leader or release never plans a
//! running job again. The serialised names in this crate are therefore a stored format.

pub mod aggregate;
pub mod ancestry;
pub mod changelog;
pub mod custom;
pub mod dead_letters;
pub mod expr;
pub mod graph;
pub mod join;
pub mod layout;
pub mod nested;
pub mod over;
pub mod pattern;
pub mod rank;
pub mod shape;
pub mod sort;
pub mod table;
pub mod types;
pub mod unnest;
pub mod window;
mod wiring;

pub use aggregate::{AggregateCall, AggregateFunction, AggregateSpec};
pub use changelog::{ChangeBatch, ChangelogMode, RowKind};
pub use dead_letters::{DeadLetterColumn, DeadLetterSpec};
pub use expr::{Expr, ExprKind, Literal};
pub use graph::{Chain, Distribution, Edge, JobPlan, Node, OperatorKind};
pub use layout::{Layout, Slot};
pub use shape::Shape;
pub use table::{LookupJoinSpec, MetadataColumn, Probe, SinkSpec, SourceSpec, TableSpec, WatermarkSpec};
pub use types::{DataType, Field, Schema};
pub use window::{WindowClock, WindowKind, WindowSource, WindowSpec, Windows};

use thalweg_common::StateId;

/// The id of the state with this canonical description. Saved state depends on it never changing.
pub fn state_id(meaning: &str) -> StateId {
    StateId(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(meaning.as_bytes())))
}
