//! The `filesystem` connector: a table is a file, or a folder of files.

mod commit;
mod lines;
mod location;
mod open_file;
mod partition;
mod partition_commit;
mod partition_time;
mod reader;
mod rolling;
mod sink;
mod sniff;
mod source;
mod store;

use std::time::Duration;

use fancy_regex::Regex;
use thalweg_common::Result;
use thalweg_plan::{DataType, TableSpec};

use self::partition::Partitioning;
use self::partition_time::CommitPolicy;
use self::rolling::Rolling;
use self::store::Place;
use crate::connector::{Connector, Metadata, OptionMap, SinkConfig, SinkTraits, SourceConfig, SourceTraits};
use crate::formats::{self, FileFormat};
use crate::options::{OptionError, OptionResult, Options};
use crate::{Sink, SinkContext, Source, SourceContext};

pub(crate) const CONNECTOR: Connector = Connector {
    source: Some(|table, options| Ok(Box::new(Config::new(table, options)?))),
    sink: Some(|table, options| Ok(Box::new(Config::new(table, options)?.for_sink()?))),
    partitioned: true,
    metadata,
    target: location::identity,
    resolve_paths: location::resolve,
    ..Connector::named("filesystem")
};

const FILE_PATH: &str = "file.path";
const FILE_NAME: &str = "file.name";
const FILE_SIZE: &str = "file.size";
const FILE_TIME: &str = "file.modification-time";
const FILE_METADATA: &[(&str, DataType)] = &[
    (FILE_PATH, DataType::STRING),
    (FILE_NAME, DataType::STRING),
    (FILE_SIZE, DataType::BigInt),
    (FILE_TIME, DataType::TimestampLtz(3)),
];
const MONITOR_INTERVAL: &str = "source.monitor-interval";

const NOT_SUPPORTED_YET: &[&str] = &["compaction.", "lookup."];

fn metadata(options: &OptionMap) -> Vec<Metadata> {
    let of_format = options.get("format").map_or(&[][..], |name| formats::metadata(name));
    FILE_METADATA.iter().chain(of_format).map(|(key, data_type)| Metadata::read_only(*key, data_type.clone())).collect()
}

/// The options of both sides, since one table can be written by one job and read by another.
struct Config {
    path: Place,
    partitioning: Partitioning,
    /// For the columns that are not in the folders' names.
    format: FileFormat,
    monitor_interval: Option<Duration>,
    path_pattern: Option<Regex>,
    rolling: Rolling,
    /// What is wrong with it matters only to a sink.
    commit_policy: OptionResult<Option<CommitPolicy>>,
    scan_parallelism: Option<u32>,
    sink_parallelism: Option<u32>,
}

impl Config {
    fn new(table: &TableSpec, options: &mut Options<'_>) -> OptionResult<Self> {
        options.refuse_unsupported(NOT_SUPPORTED_YET)?;
        options.without_effect("source.report-statistics", "the planner uses no statistics");
        for key in ["auto-compaction", "sink.shuffle-by-partition.enable"] {
            if options.switch(key, false)? {
                options.refuse_unsupported(&[key])?;
            }
        }
        let partitioning = Partitioning::new(table, options)?;
        let config = Self {
            path: location::parse(options.required(location::PATH, "/data/events")?)?,
            format: formats::for_files(&partitioning.stored_columns(), options)?,
            monitor_interval: options.duration(MONITOR_INTERVAL)?,
            path_pattern: options.parsed("source.path.regex-pattern", |pattern| {
                let compile = |pattern: &str| Regex::new(pattern).map_err(|error| error.to_string());
                // Alone first, so that an error's position is the user's.
                compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")))
            })?,
            rolling: Rolling::new(options)?,
            commit_policy: CommitPolicy::new(&partitioning, options)?,
            partitioning,
            scan_parallelism: options.parallelism("scan.parallelism")?,
            sink_parallelism: options.parallelism("sink.parallelism")?,
        };
        if config.monitor_interval.is_some_and(|interval| interval.as_millis() == 0) {
            return Err(OptionError::invalid(MONITOR_INTERVAL, "it must be at least 1 ms"));
        }
        Ok(config)
    }

    fn for_sink(self) -> OptionResult<Self> {
        self.format.check_writable()?;
        self.commit_policy.as_ref().map_err(OptionError::clone)?;
        Ok(self)
    }
}

impl SourceConfig for Config {
    fn traits(&self) -> SourceTraits {
        let appending = SourceTraits::appending(self.monitor_interval.is_none(), self.scan_parallelism);
        SourceTraits { changelog: self.format.changelog(), ..appending }
    }

    fn check_lookup(&self) -> OptionResult<()> {
        match self.monitor_interval {
            Some(_) => {
                Err(OptionError::invalid(MONITOR_INTERVAL, "a lookup join loads its table once; remove the option"))
            }
            None => Ok(()),
        }
    }

    fn build(self: Box<Self>, table: &TableSpec, read: &[usize], _: &SourceContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::FileSource::new(*self, table, read)))
    }
}

impl SinkConfig for Config {
    fn traits(&self) -> SinkTraits {
        let needs_watermark = matches!(&self.commit_policy, Ok(Some(policy)) if policy.follows_watermark());
        SinkTraits { needs_watermark, ..SinkTraits::accepting(self.format.changelog(), self.sink_parallelism) }
    }

    fn build(self: Box<Self>, _: &TableSpec, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(sink::FileSink::new(*self, context)?))
    }
}

/// The absolute path or the S3 URL of a table's files.
pub(crate) fn place_of(table: &thalweg_plan::TableSpec) -> String {
    location::identity(table)
}
