//! The `jdbc` connector, for PostgreSQL: a sink and a lookup table.
//!
//! Many rows go in one statement, as one array of text for each column, which the statement casts. So no
//! value is ever a part of SQL text, and every name in it is quoted.

mod address;
mod connection;
mod lookup;
mod relation;
mod sink;

use std::time::Duration;

use thalweg_common::{Result, Zone};
use thalweg_plan::{ChangelogMode, TableSpec};

use self::connection::Server;
use self::relation::TableName;
use crate::connector::{Connector, LookupConfig, SinkConfig, SinkTraits};
use crate::database::{BufferedSink, Retries, WriteOptions};
use crate::lookup::refuse_without;
use crate::options::{OptionError, OptionResult, Options};
use crate::{CachePolicy, Lookup, Sink, SinkContext, SourceContext};

pub(crate) const CONNECTOR: Connector = Connector {
    sink: Some(|table, options| Ok(Box::new(Config::new(table, options)?))),
    lookup: Some(|table, options| Ok(Box::new(Config::new(table, options)?))),
    ..Connector::named("jdbc")
};

const DEFAULT_FLUSH_ROWS: u64 = 100;
const NOT_SUPPORTED_YET: &[&str] = &["compatible-mode", "scan.auto-commit", "scan.fetch-size", "scan.partition."];

/// The options of both uses, since one table can be written by one job and looked into by another.
struct Config {
    server: Server,
    name: TableName,
    has_key: bool,
    writes: WriteOptions,
    cache: Option<CachePolicy>,
    lookup_retries: Retries,
}

impl Config {
    fn new(table: &TableSpec, options: &mut Options<'_>) -> OptionResult<Self> {
        options.refuse_unsupported(NOT_SUPPORTED_YET)?;
        let why = "the jdbc connector carries only scalars; declare a STRING, and fill it with JSON_STRING";
        crate::formats::refuse_types(&table.physical, thalweg_plan::DataType::is_nested, why)?;
        let server = Server::configure(options)?;
        let name = TableName::parse(options.required("table-name", "public.orders")?);
        let older_cache = older_cache(options)?;
        Ok(Self {
            server,
            name: name.map_err(|why| OptionError::invalid("table-name", why))?,
            has_key: !table.primary_key.is_empty(),
            writes: WriteOptions::configure(options, DEFAULT_FLUSH_ROWS)?,
            cache: CachePolicy::configure(options, older_cache)?,
            lookup_retries: Retries::configure(options, "lookup.max-retries")?,
        })
    }
}

/// The cache by the options that Flink has deprecated.
fn older_cache(options: &mut Options<'_>) -> OptionResult<Option<CachePolicy>> {
    let [rows, ttl, missing] = ["lookup.cache.max-rows", "lookup.cache.ttl", "lookup.cache.caching-missing-key"];
    let Some(max_rows) =
        options.parsed(rows, |text| text.trim().parse::<i64>().map_err(|_| "it is not a whole number"))?
    else {
        return refuse_without(options, [ttl, missing], "'lookup.cache.max-rows'").map(|()| None);
    };
    let (ttl, keeps_missing) =
        (options.duration(ttl)?.unwrap_or(Duration::from_secs(10)), options.switch(missing, true)?);
    Ok((max_rows > 0 && !ttl.is_zero()).then(|| CachePolicy::of_rows(max_rows as u64, Some(ttl), keeps_missing)))
}

impl SinkConfig for Config {
    fn traits(&self) -> SinkTraits {
        let accepts = if self.has_key { ChangelogMode::Upsert } else { ChangelogMode::Append };
        SinkTraits { commits: false, ..SinkTraits::accepting(accepts, self.writes.parallelism) }
    }

    fn build(self: Box<Self>, table: &TableSpec, context: &SinkContext) -> Result<Box<dyn Sink>> {
        let writer = sink::TableWriter::new(self.server.link(self.name, table, context.zone), table);
        let (schema, key) = (table.physical.clone(), table.primary_key.clone());
        Ok(Box::new(BufferedSink::new(writer, self.writes, schema, key, Zone::UTC)))
    }
}

impl LookupConfig for Config {
    fn check_key(&self, table: &TableSpec, key: &[usize]) -> OptionResult<()> {
        if key.is_empty() {
            return Err(OptionError::general(format!(
                "the join cannot ask table '{}' for rows; ON needs an equality with one of its physical columns, \
                 with any CAST or function on the other side",
                table.name
            )));
        }
        Ok(())
    }

    fn build(
        self: Box<Self>,
        table: &TableSpec,
        key: &[usize],
        read: &[usize],
        context: &SourceContext,
    ) -> Result<Box<dyn Lookup>> {
        let link = self.server.link(self.name, table, context.zone);
        Ok(Box::new(lookup::TableLookup::open(link, key, read, self.cache, self.lookup_retries)?))
    }
}

/// The certificates and the key that a URL names.
pub(crate) fn files_of(url: &str) -> thalweg_common::Result<Vec<String>> {
    let address = address::Address::parse(url)?;
    Ok([address.root_certificate, address.certificate, address.private_key].into_iter().flatten().collect())
}
