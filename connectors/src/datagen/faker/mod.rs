//! The `faker` connector: `datagen`'s rows, with each value made from an expression such as `#{name.firstName}`.
//!
//! An expression gives text, which is cast to its column's type. Times count from when the row falls due.

mod expression;
mod regexify;
mod words;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray, TimestampMillisecondArray};
use arrow::buffer::OffsetBuffer;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use thalweg_common::{Clock, Error, Result, Zone};
use thalweg_expr::{CompiledExpr, Context, cast};
use thalweg_plan::{ChangeBatch, DataType, Expr, TableSpec, nested};

use self::expression::Expression;
use super::{Column, Config, DEFAULT_ROWS_PER_SECOND, MAX_ROWS, Stripe};
use crate::connector::{Connector, SourceConfig};
use crate::options::{OptionError, OptionResult, Options};

pub(crate) const CONNECTOR: Connector = Connector { source: Some(configure), ..Connector::named("faker") };

const MAX_VALUE_BYTES: usize = 1 << 20;

fn configure(table: &TableSpec, options: &mut Options<'_>) -> OptionResult<Box<dyn SourceConfig>> {
    let rows_per_second = options.whole_number("rows-per-second", 1, MAX_ROWS)?.unwrap_or(DEFAULT_ROWS_PER_SECOND);
    let rows = options.whole_number("number-of-rows", 0, MAX_ROWS)?;
    let mut fields = Vec::new();
    for (index, field) in table.physical.fields.iter().enumerate() {
        let values = Values::configure(&format!("fields.{}", field.name), &field.data_type, true, options)?;
        if values.max_bytes() > MAX_VALUE_BYTES {
            return Err(OptionError::general(format!("the values of column '{}' could exceed 1 MiB", field.name)));
        }
        fields.push(Column::Fake(FakeColumn { index: index as u64, values }));
    }
    for key in table.options.keys() {
        let column = key.strip_prefix("fields.").and_then(|rest| rest.strip_suffix(".expression"));
        let is_stored = |column: &str| table.physical.fields.iter().any(|field| field.name == column);
        if column.is_some_and(|column| !column.contains('.') && !is_stored(column)) {
            options.without_effect(key, "no physical column has that name");
        }
    }
    Ok(Box::new(Config { connector: CONNECTOR.name, rows_per_second, rows, parallelism: None, splits: None, fields }))
}

#[derive(Clone)]
pub(super) struct FakeColumn {
    index: u64,
    values: Values,
}

impl FakeColumn {
    pub fn max_bytes(&self) -> usize {
        self.values.max_bytes()
    }

    pub fn generate(&self, stripe: Stripe, count: usize, zone: Zone) -> Result<ArrayRef> {
        let seed = Random::seed_from_u64(stripe.seed ^ self.index).random::<u64>();
        let cell = |row: u64| Cell { random: Random::seed_from_u64(seed ^ row), now_ms: stripe.due_ms(row) };
        self.values.generate(&mut stripe.rows(count).map(cell).collect::<Vec<_>>(), zone)
    }
}

/// What one value is made from.
struct Cell {
    random: Random,
    now_ms: i64,
}

#[derive(Clone)]
struct Values {
    shape: Shape,
    null_rate: f64,
}

#[derive(Clone)]
enum Shape {
    Scalar { key: String, expression: Expression, cast: Expr },
    Array { length: usize, items: Box<Values> },
    Row(Vec<Values>),
}

impl Values {
    /// Reads the options under `prefix`. An array's items share them, but for the rate of NULLs.
    fn configure(
        prefix: &str,
        data_type: &DataType,
        may_be_null: bool,
        options: &mut Options<'_>,
    ) -> OptionResult<Self> {
        let share = |text: &str| {
            let share = text.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
            share.ok_or_else(|| format!("'{text}' is not a number from 0 to 1"))
        };
        let null_rate = options.parsed(&format!("{prefix}.null-rate"), share)?.filter(|_| may_be_null).unwrap_or(0.0);
        let shape = match data_type {
            DataType::Row(fields) => {
                let mut field = |it: &thalweg_plan::Field| {
                    Self::configure(&format!("{prefix}.{}", it.name), &it.data_type, true, options)
                };
                Shape::Row(fields.iter().map(&mut field).collect::<OptionResult<_>>()?)
            }
            DataType::Array(item) => Shape::Array {
                length: options.whole_number(&format!("{prefix}.length"), 0, 10_000)?.unwrap_or(1) as usize,
                items: Box::new(Self::configure(prefix, &item.data_type, false, options)?),
            },
            _ if data_type.is_nested() => {
                return Err(OptionError::at(
                    "connector",
                    format!("a {data_type} in a faker table is not supported yet"),
                ));
            }
            _ => Shape::scalar(format!("{prefix}.expression"), data_type, options)?,
        };
        Ok(Self { shape, null_rate })
    }

    fn max_bytes(&self) -> usize {
        match &self.shape {
            Shape::Scalar { expression, .. } => expression.max_bytes().saturating_add(size_of::<Cell>()),
            Shape::Array { length, items } => length.saturating_mul(items.max_bytes()),
            Shape::Row(fields) => fields.iter().map(Self::max_bytes).fold(0, usize::saturating_add),
        }
    }

    fn generate(&self, cells: &mut [Cell], zone: Zone) -> Result<ArrayRef> {
        let values = self.shape.generate(cells, zone)?;
        if self.null_rate == 0.0 {
            return Ok(values);
        }
        let is_null: Vec<bool> = cells.iter_mut().map(|cell| cell.random.random_bool(self.null_rate)).collect();
        arrow::compute::nullif(&values, &BooleanArray::from(is_null)).map_err(Error::internal)
    }
}

impl Shape {
    fn scalar(key: String, data_type: &DataType, options: &mut Options<'_>) -> OptionResult<Self> {
        let expression = Expression::parse(options.required(&key, "#{name.firstName}")?);
        let expression = expression.map_err(|why| OptionError::invalid(&key, why))?;
        let made = if expression.time().is_some() { DataType::TimestampLtz(3) } else { DataType::STRING };
        let cast = cast(Expr::column(0, made), data_type).map_err(|why| OptionError::invalid(&key, why))?;
        let shape = Self::Scalar { key: key.clone(), expression, cast };
        // A sample shows most expressions that do not suit their column before the job starts.
        let sample = shape.generate(&mut [Cell { random: Random::seed_from_u64(0), now_ms: 0 }], Zone::UTC);
        sample.map(|_| shape).map_err(|error| OptionError::at(&key, error.message()))
    }

    fn generate(&self, cells: &mut [Cell], zone: Zone) -> Result<ArrayRef> {
        let count = cells.len();
        match self {
            Self::Scalar { key, expression, cast } => {
                let made: ArrayRef = match expression.time() {
                    Some(time) => Arc::new(TimestampMillisecondArray::from_iter_values(cells.iter_mut().map(time))),
                    None => Arc::new(StringArray::from_iter_values(cells.iter_mut().map(|it| expression.text(it)))),
                };
                let cast = CompiledExpr::new(cast, &Context { zone, clock: Clock::system() })?;
                let values = cast.evaluate(&ChangeBatch::inserts(vec![made], count));
                values.map_err(|error| error.at(format_args!("option '{key}'")))
            }
            Self::Array { length, items } => {
                let item = |cell: &mut Cell| Cell { random: Random::from_rng(&mut cell.random), now_ms: cell.now_ms };
                let mut all = Vec::with_capacity(count * length);
                cells.iter_mut().for_each(|cell| all.extend((0..*length).map(|_| item(cell))));
                nested::lists(OffsetBuffer::from_lengths(vec![*length; count]), items.generate(&mut all, zone)?, None)
            }
            Self::Row(fields) => nested::rows(
                fields.iter().map(|field| field.generate(cells, zone)).collect::<Result<_>>()?,
                None,
                count,
            ),
        }
    }
}
