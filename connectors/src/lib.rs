//! Sources, sinks and formats. All I/O here blocks: it runs on a task's own thread.
//!
//! The planner checks a table with [`validate_source`], [`validate_lookup`] or [`validate_sink`]; the
//! runtime opens it with [`source()`], [`lookup()`] or [`sink()`]. A connector is one module and one entry in
//! `registry.rs`; a format is one module and one entry in `formats/mod.rs`.

pub mod bad_rows;
mod blackhole;
mod cells;
mod confinement;
mod connector;
mod constraints;
pub mod custom;
mod database;
mod datagen;
mod filesystem;
mod formats;
mod jdbc;
mod kafka;
pub mod lookup;
mod nexmark;
mod options;
mod print;
mod redis;
mod registry;
pub mod secret;
pub mod sink;
pub mod source;
mod spelling;
mod stored;
mod subtask;
mod values;

pub use bad_rows::{BadRow, BadRowPolicy, BadRows};
pub use cells::{JsonRows, json_cells};
pub use confinement::Confinement;
pub use connector::{Metadata, SinkTraits, SourceTraits};
pub use kafka::create_kafka_topic;
pub use lookup::{CachePolicy, Found, Lookup};
pub use options::OptionError;
pub use registry::{
    check_settings, find_metadata, finds_fields_by_name, idle_options, is_asked_for_keys, lookup, metadata_type,
    resolve_paths, sink, source, source_identity, validate_lookup, validate_sink, validate_source,
};
pub use sink::{Committable, Prepared, Sink, SinkBarrier, SinkContext, Survivors};
pub use source::{Position, Read, Source, SourceContext, Split, SplitReader};
pub use subtask::{Checkpoints, CompletedCheckpoint, NextCheckpoint, Subtask};
pub use values::values_table;
