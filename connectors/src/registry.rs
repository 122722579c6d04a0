//! The connectors by name, and what the planner and the runtime ask of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use thalweg_common::suggest::did_you_mean;
use thalweg_common::{Error, Result};
use thalweg_plan::{ChangelogMode, DataType, TableSpec};

use crate::connector::{
    Configure, Connector, LookupConfig, Metadata, SinkConfig, SinkTraits, SourceConfig, SourceTraits,
};
use crate::constraints::Enforcer;
use crate::options::{OptionError, OptionResult, Options};
use crate::{
    Lookup, Sink, SinkContext, Source, SourceContext, blackhole, custom, datagen, filesystem, jdbc, kafka, nexmark,
    print, redis, values,
};

const CONNECTORS: &[&Connector] = &[
    &blackhole::CONNECTOR,
    &datagen::CONNECTOR,
    &datagen::faker::CONNECTOR,
    &filesystem::CONNECTOR,
    &jdbc::CONNECTOR,
    &kafka::CONNECTOR,
    &nexmark::CONNECTOR,
    &print::CONNECTOR,
    &redis::CONNECTOR,
    &kafka::UPSERT_CONNECTOR,
];

const NOT_SUPPORTED_YET: &[&str] = &[
    "kinesis",
    "firehose",
    "dynamodb",
    "elasticsearch-6",
    "elasticsearch-7",
    "elasticsearch-8",
    "opensearch",
    "hbase-2.2",
    "hive",
    "mongodb",
    "pulsar",
    "mysql-cdc",
    "postgres-cdc",
    "iceberg",
    "paimon",
    "hudi",
];

pub(crate) fn find(options: &mut Options<'_>) -> OptionResult<&'static Connector> {
    let name = options.required("connector", "filesystem")?;
    CONNECTORS
        .iter()
        .copied()
        .chain([&values::CONNECTOR, &custom::CONNECTOR])
        .find(|connector| connector.name == name)
        .ok_or_else(|| {
            let known: Vec<_> = CONNECTORS.iter().map(|connector| connector.name).collect();
            OptionError::unknown_name("connector", name, &known, NOT_SUPPORTED_YET)
        })
}

type Side<T> = fn(&Connector) -> Option<Configure<T>>;

fn configure<T: ?Sized>(table: &TableSpec, verb: &str, side: Side<T>) -> OptionResult<Box<T>> {
    configure_and_warn(table, verb, side).map(|(config, _)| config)
}

fn configure_and_warn<T: ?Sized>(table: &TableSpec, verb: &str, side: Side<T>) -> OptionResult<(Box<T>, Vec<String>)> {
    let mut options = Options::new(&table.options);
    let connector = find(&mut options)?;
    let configure = side(connector).ok_or_else(|| {
        let able: Vec<_> = CONNECTORS.iter().filter(|other| side(other).is_some()).map(|other| other.name).collect();
        let (table, name, able) = (&table.name, connector.name, able.join(", "));
        OptionError::at(
            "connector",
            format!("cannot {verb} table '{table}': its connector is {name}; use one of {able}"),
        )
    })?;
    if !table.partition_keys.is_empty() && !connector.partitioned {
        let message = format!("a {} table cannot be PARTITIONED BY; remove the clause", connector.name);
        return Err(OptionError::at("connector", message));
    }
    let hide =
        |error: OptionError| OptionError { message: crate::secret::hide(&table.options, &error.message), ..error };
    let config = configure(table, &mut options).map_err(hide)?;
    crate::source::check_shared_options(table, &mut options)?;
    Ok((config, options.finish(connector.name)?))
}

fn source_config(table: &TableSpec) -> OptionResult<Box<dyn SourceConfig>> {
    if is_asked_for_keys(table) {
        return Err(OptionError::general(format!(
            "a scan of table '{}' is not supported yet; join it FOR SYSTEM_TIME AS OF processing time",
            table.name
        )));
    }
    let config = configure(table, "read from", |connector| connector.source)?;
    for column in &table.metadata {
        metadata_type(&table.options, &column.key)?;
    }
    Ok(config)
}

fn sink_config(table: &TableSpec) -> OptionResult<Box<dyn SinkConfig>> {
    configure(table, "write to", |connector| connector.sink)
}

/// Checks that a table can be scanned.
pub fn validate_source(table: &TableSpec) -> Result<SourceTraits, OptionError> {
    Ok(source_config(table)?.traits())
}

/// Whether a lookup join asks the table for the keys of each batch, instead of loading it whole.
pub fn is_asked_for_keys(table: &TableSpec) -> bool {
    find(&mut Options::new(&table.options)).is_ok_and(|connector| connector.lookup.is_some())
}

fn lookup_config(table: &TableSpec, key: &[usize]) -> OptionResult<Box<dyn LookupConfig>> {
    let config = configure(table, "look into", |connector| connector.lookup)?;
    config.check_key(table, key)?;
    Ok(config)
}

/// Checks that a lookup join can ask a table by the physical columns at `key`, or else load it whole.
pub fn validate_lookup(table: &TableSpec, key: &[usize]) -> Result<(), OptionError> {
    if is_asked_for_keys(table) {
        return lookup_config(table, key).map(drop);
    }
    let config = source_config(table)?;
    if config.traits().changelog != ChangelogMode::Append {
        return Err(OptionError::general(format!(
            "a lookup join with the changelog '{}' is not supported yet; \
             write it to a jdbc or redis table, and look into that",
            table.name
        )));
    }
    config.check_lookup()
}

/// Checks that a table can take a stream with this changelog mode.
pub fn validate_sink(table: &TableSpec, input: ChangelogMode) -> Result<SinkTraits, OptionError> {
    let config = sink_config(table)?;
    if input != ChangelogMode::Append && config.traits().accepts == ChangelogMode::Append {
        return Err(OptionError::general(format!(
            "table '{}' is append-only, but the query updates its results; group by a window \
             (window_start and window_end of TUMBLE), or write to an upsert-kafka table, or a jdbc table with a PRIMARY KEY",
            table.name
        )));
    }
    Ok(config.traits())
}

/// Checks that each of a plan's sinks can work under the job's settings.
pub fn check_settings(plan: &thalweg_plan::JobPlan, settings: &thalweg_common::Settings) -> Result<()> {
    plan.sinks().try_for_each(|(_, sink)| {
        let checked = sink_config(&sink.table).and_then(|config| config.check_settings(settings));
        checked.map_err(|error| Error::from(error).at(format_args!("table '{}'", sink.table.name)))
    })
}

/// A warning for each option of a valid plan's sources and sinks that has no effect.
pub fn idle_options(plan: &thalweg_plan::JobPlan) -> BTreeSet<String> {
    fn of<T: ?Sized>(table: &TableSpec, side: Side<T>) -> impl Iterator<Item = String> {
        let warnings = configure_and_warn(table, "use", side).into_iter().flat_map(|(_, warnings)| warnings);
        warnings.map(|warning| format!("table '{}': {warning}", table.name))
    }
    let of_sources = plan.sources().flat_map(|(_, source)| of(&source.table, |connector| connector.source));
    of_sources.chain(plan.sinks().flat_map(|(_, sink)| of(&sink.table, |connector| connector.sink))).collect()
}

/// The type that the table's connector gives the `METADATA` column with this key.
pub fn metadata_type(options: &BTreeMap<String, String>, key: &str) -> Result<DataType, OptionError> {
    find_metadata(options, key).map(|metadata| metadata.data_type)
}

/// What the table's connector says of the `METADATA` column with this key.
pub fn find_metadata(options: &BTreeMap<String, String>, key: &str) -> Result<Metadata, OptionError> {
    let connector = find(&mut Options::new(options))?;
    let all = (connector.metadata)(options);
    all.iter().find(|known| known.key == key).cloned().ok_or_else(|| {
        let known: Vec<_> = all.iter().map(|known| known.key.as_str()).collect();
        let hint = match did_you_mean(key, known.iter().copied()) {
            hint if hint.is_empty() && !known.is_empty() => format!("; it has {}", known.join(", ")),
            hint => hint,
        };
        OptionError::general(format!("the {} connector has no metadata '{key}'{hint}", connector.name))
    })
}

/// Makes a table's relative path absolute. With no `working_dir`, a relative path is refused.
///
/// A table with a missing or unknown connector is left alone: that is reported when it is used.
pub fn resolve_paths(options: &mut BTreeMap<String, String>, working_dir: Option<&Path>) -> Result<(), OptionError> {
    let connector = find(&mut Options::new(options));
    connector.map_or(Ok(()), |connector| (connector.resolve_paths)(options, working_dir))
}

/// A table's connector and what it points at. State ids are hashed from it, so it never changes.
pub fn source_identity(table: &TableSpec) -> String {
    match find(&mut Options::new(&table.options)) {
        Ok(connector) => format!("{}:{}", connector.name, (connector.target)(table)),
        Err(_) => format!("unknown:{}", table.name),
    }
}

/// Whether a table is read the same if fields that no query uses are left out of its `ROW`s.
pub fn finds_fields_by_name(table: &TableSpec) -> bool {
    let mut formats =
        ["format", "key.format", "value.format"].iter().filter_map(|key| table.options.get(*key)).peekable();
    formats.peek().is_some() && formats.all(|name| crate::formats::json::is_json(name))
}

/// The source of a table's columns at `read`, which are ascending positions in [`TableSpec::readable`].
pub fn source(table: &TableSpec, read: &[usize], context: &SourceContext) -> Result<Box<dyn Source>> {
    let columns = table.readable().count();
    if !read.is_sorted_by(|a, b| a < b) || read.last().is_some_and(|&last| last >= columns) {
        return Err(Error::internal(format_args!("table '{}' has no columns {read:?} to read", table.name)));
    }
    source_config(table)?.build(table, read, context)
}

/// One subtask's way to ask a table by the physical columns at `key` for those at `read`. Both are ascending.
pub fn lookup(table: &TableSpec, key: &[usize], read: &[usize], context: &SourceContext) -> Result<Box<dyn Lookup>> {
    lookup_config(table, key)?.build(table, key, read, context)
}

/// One subtask's sink for a table. It enforces `NOT NULL` and lengths as the settings say.
pub fn sink(table: &TableSpec, context: &SinkContext) -> Result<Box<dyn Sink>> {
    let config = sink_config(table)?;
    Ok(Box::new(Enforcer::new(table, config.traits().accepts, context, config.build(table, context)?)?))
}
