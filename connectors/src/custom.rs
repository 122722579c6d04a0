//! Sources and sinks that users write in Rust, as tables that only their programs make.
//!
//! The leader has none of their code. So a source's splits are in the plan, and only tasks commit a sink's output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thalweg_common::offered::Offered;
use thalweg_common::{Error, Result};
use thalweg_plan::custom::record_schema;
use thalweg_plan::{ChangelogMode, TableSpec, state_id};

use crate::connector::{Connector, SinkConfig, SinkTraits, SourceConfig, SourceTraits};
use crate::options::{OptionError, OptionResult, Options};
use crate::{CompletedCheckpoint, Position, Sink, SinkContext, Source, SourceContext, Split, SplitReader};

const CODE_KEY: &str = "code";
const SPLITS_KEY: &str = "splits";
const BOUNDED_KEY: &str = "bounded";
const NOTICES_KEY: &str = "commit-notices";

/// The part of a source that is a user's. Its rows have the [`record_schema`].
pub trait SourceCode: Send + Sync {
    /// See [`Source::open`].
    fn open(&self, split: &Split) -> Result<Box<dyn SplitReader>>;

    /// See [`Source::checkpoint_completed`].
    fn checkpoint_completed(&self, checkpoint: &CompletedCheckpoint) -> Result<()>;
}

/// Makes a user's sink for one subtask.
pub type SinkCode = Arc<dyn Fn(&SinkContext) -> Result<Box<dyn Sink>> + Send + Sync>;

/// The sources of this process.
pub static SOURCES: Offered<Arc<dyn SourceCode>> = Offered::none();
/// The sinks of this process.
pub static SINKS: Offered<SinkCode> = Offered::none();

pub(crate) const CONNECTOR: Connector = Connector {
    source: Some(|_, options| Ok(Box::new(Config::read(options)?))),
    sink: Some(|_, options| Ok(Box::new(Config::read(options)?))),
    // Other splits are another source, or those that are new would never be read.
    target: |table| {
        let splits = splits_in(table.options.get(SPLITS_KEY).map_or("", String::as_str)).unwrap_or_default();
        let ids: Vec<_> = splits.into_iter().map(|split| split.id).collect();
        format!("{}/{}", table.name, state_id(&serde_json::json!(ids).to_string()))
    },
    resolve_paths: |_, _| Err(OptionError::at("connector", "no table can name this connector; see docs/dataflows.md")),
    ..Connector::named("$custom")
};

/// The table of the source or sink with this `uid`, whose `code` has that name.
pub fn table(uid: &str, code: &str, wants_commit_notices: bool) -> TableSpec {
    let options = [
        ("connector", CONNECTOR.name.to_owned()),
        (CODE_KEY, json_text(&code.into())),
        (NOTICES_KEY, wants_commit_notices.to_string()),
    ];
    let options: BTreeMap<_, _> = options.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    TableSpec { name: uid.to_owned(), options, physical: record_schema(), ..TableSpec::default() }
}

/// Gives a source's [`table`] its splits.
pub fn set_splits(table: &mut TableSpec, splits: Vec<Split>, is_bounded: bool) {
    let splits: Vec<_> = splits.into_iter().map(|split| (split.id, split.position)).collect();
    table.options.insert(SPLITS_KEY.to_owned(), json_text(&serde_json::json!(splits)));
    table.options.insert(BOUNDED_KEY.to_owned(), is_bounded.to_string());
}

/// Whether a table's code is a user's.
pub fn is_custom(table: &TableSpec) -> bool {
    table.options.get("connector").is_some_and(|name| name == CONNECTOR.name)
}

/// No text in it may pass for a reference to a secret.
fn json_text(value: &serde_json::Value) -> String {
    value.to_string().replace('$', "\\u0024")
}

fn splits_in(text: &str) -> serde_json::Result<Vec<Split>> {
    let splits: Vec<(String, Position)> = serde_json::from_str(text)?;
    Ok(splits.into_iter().map(|(id, position)| Split { id, position }).collect())
}

struct Config {
    code: String,
    splits: Vec<Split>,
    is_bounded: bool,
    wants_commit_notices: bool,
}

impl Config {
    fn read(options: &mut Options<'_>) -> OptionResult<Self> {
        let code = options.required(CODE_KEY, "\"name\"")?;
        Ok(Self {
            code: serde_json::from_str(code).map_err(|why| OptionError::invalid(CODE_KEY, why))?,
            splits: options.parsed(SPLITS_KEY, splits_in)?.unwrap_or_default(),
            is_bounded: options.switch(BOUNDED_KEY, false)?,
            wants_commit_notices: options.switch(NOTICES_KEY, false)?,
        })
    }
}

impl SourceConfig for Config {
    fn traits(&self) -> SourceTraits {
        SourceTraits {
            wants_commit_notices: self.wants_commit_notices,
            ..SourceTraits::appending(self.is_bounded, None)
        }
    }

    fn check_lookup(&self) -> OptionResult<()> {
        Err(OptionError::general("a program's source cannot be looked into"))
    }

    fn build(self: Box<Self>, table: &TableSpec, read: &[usize], _: &SourceContext) -> Result<Box<dyn Source>> {
        if read.len() != table.physical.fields.len() {
            return Err(Error::internal("a program's source is read whole"));
        }
        Ok(self)
    }
}

impl Source for Config {
    fn discovery_interval(&self) -> Option<Duration> {
        None
    }

    fn is_bounded(&self) -> bool {
        self.is_bounded
    }

    fn discover(&self) -> Result<Vec<Split>> {
        Ok(self.splits.clone())
    }

    fn keeps_splits_open(&self) -> bool {
        true
    }

    fn open(&self, split: &Split) -> Result<Box<dyn SplitReader>> {
        SOURCES.find(&self.code)?.open(split)
    }

    fn checkpoint_completed(&mut self, checkpoint: &CompletedCheckpoint) -> Result<()> {
        if self.wants_commit_notices { SOURCES.find(&self.code)?.checkpoint_completed(checkpoint) } else { Ok(()) }
    }

    fn skips_bad_rows(&self) -> bool {
        false
    }
}

impl SinkConfig for Config {
    fn traits(&self) -> SinkTraits {
        SinkTraits { commits: self.wants_commit_notices, ..SinkTraits::accepting(ChangelogMode::Append, None) }
    }

    fn build(self: Box<Self>, _: &TableSpec, context: &SinkContext) -> Result<Box<dyn Sink>> {
        SINKS.find(&self.code)?(context)
    }
}
