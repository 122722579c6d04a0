//! The `datagen` connector: rows that are a pure function of their number.
//!
//! Row `i` falls due at `start + i / rate` and belongs to split `i % splits`. So the table behaves
//! like a log that fills with the wall clock: a replay gives the same rows, and a reader that was
//! paused catches up.

pub(crate) mod faker;
mod field;
mod values;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use thalweg_common::key_group::MAX_KEY_GROUPS;
use thalweg_common::{Error, Result, Zone};
use thalweg_plan::changelog::TARGET_BATCH_ROWS;
use thalweg_plan::{ChangeBatch, TableSpec};

use self::field::FieldGenerator;
use crate::connector::{Connector, SourceConfig, SourceTraits};
use crate::options::{OptionError, OptionResult, Options};
use crate::stored::Stored;
use crate::{Position, Read, Source, SourceContext, Split, SplitReader};

pub(crate) const CONNECTOR: Connector = Connector { source: Some(configure), ..Connector::named("datagen") };

const DEFAULT_ROWS_PER_SECOND: u64 = 10_000;
const ROWS_PER_SECOND_PER_SPLIT: u64 = 100;
const MAX_DEFAULT_SPLITS: u64 = 24;
/// A split that has caught up waits this long, so that low rates do not make one batch per row.
const MIN_BATCH_GAP_MS: i64 = 10;
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_ROWS: u64 = i64::MAX as u64;

struct Config {
    connector: &'static str,
    rows_per_second: u64,
    /// How many rows there are, if the table ends.
    rows: Option<u64>,
    parallelism: Option<u32>,
    splits: Option<u64>,
    fields: Vec<Column>,
}

#[derive(Clone)]
enum Column {
    Plain(FieldGenerator),
    Fake(faker::FakeColumn),
}

impl Column {
    fn max_bytes(&self) -> usize {
        match self {
            Self::Plain(field) => field.max_bytes(),
            Self::Fake(column) => column.max_bytes(),
        }
    }

    fn generate(&self, stripe: Stripe, count: usize, zone: Zone) -> Result<ArrayRef> {
        match self {
            Self::Plain(field) => field.generate(stripe, count, zone),
            Self::Fake(column) => column.generate(stripe, count, zone),
        }
    }
}

fn configure(table: &TableSpec, options: &mut Options<'_>) -> OptionResult<Box<dyn SourceConfig>> {
    let rows_per_second = options.whole_number("rows-per-second", 1, MAX_ROWS)?.unwrap_or(DEFAULT_ROWS_PER_SECOND);
    let number_of_rows = options.whole_number("number-of-rows", 0, MAX_ROWS)?;
    let parallelism = options.parallelism("scan.parallelism")?;
    let splits = options.whole_number("number-of-splits", 1, MAX_KEY_GROUPS.into())?;
    let fields = table.physical.fields.iter().enumerate();
    let fields = fields.map(|(index, field)| FieldGenerator::configure(index, field, options));
    let fields = fields.collect::<OptionResult<Vec<_>>>()?;
    let rows = fields.iter().filter_map(FieldGenerator::rows).chain(number_of_rows).min();
    let fields = fields.into_iter().map(Column::Plain).collect();
    Ok(Box::new(Config { connector: CONNECTOR.name, rows_per_second, rows, parallelism, splits, fields }))
}

impl SourceConfig for Config {
    fn traits(&self) -> SourceTraits {
        SourceTraits::appending(self.rows.is_some(), self.parallelism)
    }

    fn check_lookup(&self) -> OptionResult<()> {
        Err(OptionError::at(
            "connector",
            format!("a lookup join cannot use a {} table; use a filesystem table", self.connector),
        ))
    }

    fn build(
        mut self: Box<Self>,
        table: &TableSpec,
        read: &[usize],
        context: &SourceContext,
    ) -> Result<Box<dyn Source>> {
        self.fields = read.iter().map(|&index| self.fields[index].clone()).collect();
        let row_bytes: usize = self.fields.iter().map(Column::max_bytes).sum();
        let batch_rows = (MAX_BATCH_BYTES / row_bytes.max(1)).clamp(1, TARGET_BATCH_ROWS) as u64;
        Ok(Box::new(Generator { table: table.name.clone(), config: self.into(), batch_rows, context: context.clone() }))
    }
}

/// A split's rows from `next_row` on, and when they fall due.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stripe {
    next_row: u64,
    splits: u64,
    seed: u64,
    start_ms: i64,
    rows_per_second: u64,
}

impl Stored for Stripe {
    const NAME: &'static str = "datagen position";
    const VERSION: u64 = 1;
}

impl Stripe {
    /// The numbers of the next `count` rows.
    fn rows(self, count: usize) -> impl ExactSizeIterator<Item = u64> {
        (0..count).map(move |index| self.next_row + index as u64 * self.splits)
    }

    /// The first millisecond at which a row is due.
    fn due_ms(&self, row: u64) -> i64 {
        let after_ms = (u128::from(row) * 1000).div_ceil(self.rows_per_second.into());
        self.start_ms.saturating_add(after_ms.try_into().unwrap_or(i64::MAX))
    }

    /// How many rows of the whole table are due.
    fn rows_due(&self, now_ms: i64) -> u64 {
        let Ok(elapsed_ms) = u128::try_from(now_ms.saturating_sub(self.start_ms)) else { return 0 };
        (elapsed_ms * u128::from(self.rows_per_second) / 1000 + 1).min(MAX_ROWS.into()) as u64
    }

    /// The same rows at another rate, with the next one due when it was.
    fn at_rate(self, rows_per_second: u64) -> Self {
        let from_zero = Self { rows_per_second, start_ms: 0, ..self };
        Self { start_ms: self.due_ms(self.next_row).saturating_sub(from_zero.due_ms(self.next_row)), ..from_zero }
    }
}

#[derive(Clone)]
struct Generator {
    table: String,
    config: Arc<Config>,
    batch_rows: u64,
    context: SourceContext,
}

impl Source for Generator {
    fn discovery_interval(&self) -> Option<Duration> {
        None
    }

    fn discover(&self) -> Result<Vec<Split>> {
        let Config { rows_per_second, parallelism, .. } = *self.config;
        let splits = (rows_per_second / ROWS_PER_SECOND_PER_SPLIT).clamp(1, MAX_DEFAULT_SPLITS);
        let splits = self.config.splits.unwrap_or(splits.max(parallelism.unwrap_or(1).into()));
        // Small enough for JSON readers that hold every number in a double.
        let seed = rand::random::<u64>() >> 11;
        let start_ms = self.context.clock.now_ms();
        let stripe = |next_row| Stripe { next_row, splits, seed, start_ms, rows_per_second };
        Ok((0..splits).map(|index| Split { id: format!("stripe-{index}"), position: stripe(index).store() }).collect())
    }

    fn open(&self, split: &Split) -> Result<Box<dyn SplitReader>> {
        let stripe = Stripe::load(&split.position)?;
        if stripe.splits == 0 || stripe.rows_per_second == 0 {
            return Err(Error::corrupt(format!("the datagen position {} is damaged", split.position)));
        }
        let stripe = stripe.at_rate(self.config.rows_per_second);
        Ok(Box::new(StripeReader { generator: self.clone(), stripe, batch_start: 0, resting_until_ms: i64::MIN }))
    }

    fn skips_bad_rows(&self) -> bool {
        false
    }
}

struct StripeReader {
    generator: Generator,
    stripe: Stripe,
    /// The number of the last batch's first row.
    batch_start: u64,
    resting_until_ms: i64,
}

impl StripeReader {
    /// How many of this split's rows are due and not read yet.
    fn rows_due(&self, now_ms: i64) -> u64 {
        let due = self.stripe.rows_due(now_ms).min(self.generator.config.rows.unwrap_or(MAX_ROWS));
        due.saturating_sub(self.stripe.next_row).div_ceil(self.stripe.splits)
    }
}

impl SplitReader for StripeReader {
    fn read(&mut self) -> Result<Read> {
        let Generator { config, batch_rows, context, .. } = &self.generator;
        let (stripe, end) = (self.stripe, config.rows.unwrap_or(MAX_ROWS));
        if stripe.next_row >= end {
            return Ok(Read::End);
        }
        let now_ms = context.clock.now_ms();
        let ready_ms = stripe.due_ms(stripe.next_row).max(self.resting_until_ms);
        if now_ms < ready_ms {
            return Ok(Read::NotBefore(ready_ms));
        }
        let due = self.rows_due(now_ms);
        if due < *batch_rows {
            self.resting_until_ms = now_ms + MIN_BATCH_GAP_MS;
        }
        let count = due.min(*batch_rows);
        let columns = config.fields.iter().map(|field| field.generate(stripe, count as usize, context.zone));
        let batch = ChangeBatch::inserts(columns.collect::<Result<_>>()?, count as usize);
        self.batch_start = stripe.next_row;
        self.stripe.next_row += count * stripe.splits;
        Ok(Read::Rows(batch))
    }

    fn position(&self) -> Position {
        self.stripe.store()
    }

    fn locate(&self, row: usize) -> String {
        let number = self.batch_start + row as u64 * self.stripe.splits + 1;
        format!("{} table '{}', row {number}", self.generator.config.connector, self.generator.table)
    }

    fn bad_rows(&self) -> u64 {
        0
    }

    fn backlog_rows(&self) -> u64 {
        self.rows_due(self.generator.context.clock.now_ms())
    }
}
