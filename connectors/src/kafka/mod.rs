//! The `kafka` and `upsert-kafka` connectors.

mod admin;
mod client;
mod columns;
mod headers;
mod sink;
mod source;
mod topics;

use std::sync::Arc;

use thalweg_common::{Result, Settings};
use thalweg_plan::{ChangelogMode, DataType, TableSpec};

pub use self::admin::create_kafka_topic;
use self::client::Properties;
use self::columns::Columns;
use self::sink::{KafkaSink, SinkOptions};
use self::source::{KafkaSource, ScanOptions};
use self::topics::Topics;
use crate::connector::{Connector, Metadata, OptionMap, SinkConfig, SinkTraits, SourceConfig, SourceTraits};
use crate::options::{OptionError, OptionResult, Options};
use crate::{Sink, SinkContext, Source, SourceContext, formats};

pub(crate) const CONNECTOR: Connector = Connector {
    source: Some(|table, options| Ok(Box::new(Config::new(table, options, false)?.for_reading()?))),
    sink: Some(|table, options| Ok(Box::new(Config::new(table, options, false)?.for_writing(table)?))),
    metadata,
    target: topics::identity,
    resolve_paths: client::resolve_paths,
    ..Connector::named("kafka")
};

pub(crate) const UPSERT_CONNECTOR: Connector = Connector {
    name: "upsert-kafka",
    source: Some(|table, options| Ok(Box::new(Config::new(table, options, true)?.for_reading()?))),
    sink: Some(|table, options| Ok(Box::new(Config::new(table, options, true)?.for_writing(table)?))),
    ..CONNECTOR
};

const TOPIC: &str = "topic";
const PARTITION: &str = "partition";
const HEADERS: &str = "headers";
const OFFSET: &str = "offset";
const LEADER_EPOCH: &str = "leader-epoch";
const TIMESTAMP: &str = "timestamp";
const TIMESTAMP_TYPE: &str = "timestamp-type";
/// In front of the metadata of the value's format.
const OF_VALUE: &str = "value.";

fn metadata(options: &OptionMap) -> Vec<Metadata> {
    let own = [
        (TOPIC, DataType::STRING, true),
        (PARTITION, DataType::Int, false),
        (HEADERS, DataType::map(DataType::STRING, DataType::BYTES), true),
        (OFFSET, DataType::BigInt, false),
        (LEADER_EPOCH, DataType::Int, false),
        (TIMESTAMP, DataType::TimestampLtz(3), true),
        (TIMESTAMP_TYPE, DataType::STRING, false),
    ];
    let own = own.map(|(key, data_type, writable)| Metadata { key: key.to_owned(), data_type, writable });
    let format = options.get(columns::VALUE_FORMAT).or(options.get(columns::FORMAT));
    let of_format = format.into_iter().flat_map(|name| formats::metadata(name));
    let of_format =
        of_format.map(|(key, data_type)| Metadata::read_only(format!("{OF_VALUE}{key}"), data_type.clone()));
    own.into_iter().chain(of_format).collect()
}

/// The options of both sides, since one table can be written by one job and read by another.
struct Config {
    properties: Arc<Properties>,
    topics: Topics,
    columns: Columns,
    scan: ScanOptions,
    sink: SinkOptions,
}

impl Config {
    fn new(table: &TableSpec, options: &mut Options<'_>, is_upsert: bool) -> OptionResult<Self> {
        let topics = Topics::parse(options)?;
        let properties = Arc::new(Properties::parse(options)?);
        let columns = Columns::parse(table, options, is_upsert)?;
        let (scan, sink) = (ScanOptions::parse(options, &topics, is_upsert)?, SinkOptions::parse(options, &columns)?);
        Ok(Self { properties, topics, columns, scan, sink })
    }

    fn for_reading(self) -> OptionResult<Self> {
        self.scan.check(&self.properties).map(|()| self)
    }

    fn for_writing(self, table: &TableSpec) -> OptionResult<Self> {
        self.sink.check(&self.properties)?;
        self.columns.key.iter().chain([&self.columns.value]).try_for_each(|part| part.format.check_writable())?;
        if self.topics.single().is_none() && table.metadata_position(TOPIC).is_none() {
            return Err(OptionError::general(format!(
                "table '{}' has several topics; to write to it, add a column that chooses one: topic STRING METADATA",
                table.name
            )));
        }
        Ok(self)
    }

    fn changelog(&self) -> ChangelogMode {
        if self.columns.is_upsert { ChangelogMode::Upsert } else { self.columns.value.format.changelog() }
    }

    fn commits_offsets(&self) -> bool {
        self.properties.commits_offsets && self.properties.group().is_some()
    }
}

impl SourceConfig for Config {
    fn traits(&self) -> SourceTraits {
        SourceTraits {
            changelog: self.changelog(),
            wants_commit_notices: self.commits_offsets() && self.scan.commit_interval.is_none(),
            asks_for_checkpoints: self.commits_offsets() && self.scan.commit_interval.is_some(),
            ..SourceTraits::appending(self.scan.range.is_bounded(), self.scan.parallelism)
        }
    }

    fn check_lookup(&self) -> OptionResult<()> {
        Err(OptionError::at(
            "connector",
            "a lookup join cannot read a Kafka table; use a jdbc, redis or filesystem table",
        ))
    }

    fn build(self: Box<Self>, table: &TableSpec, read: &[usize], context: &SourceContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(KafkaSource::new(*self, table, read, context)))
    }
}

impl SinkConfig for Config {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            commits: self.sink.is_exactly_once,
            ..SinkTraits::accepting(self.changelog(), self.sink.parallelism)
        }
    }

    fn check_settings(&self, settings: &Settings) -> OptionResult<()> {
        self.sink.check_settings(&self.properties, settings)
    }

    fn build(self: Box<Self>, table: &TableSpec, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KafkaSink::new(*self, table, context)?))
    }
}
