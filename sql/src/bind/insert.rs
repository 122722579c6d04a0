//! `INSERT INTO`: a query's columns are matched to a table's by position, and cast as Flink casts them.

use sqlparser::ast::{self, Ident};
use thalweg_expr::{can_assign, cast};
use thalweg_plan::{ChangelogMode, DataType, Expr, ExprKind, Field, Literal, MetadataColumn, TableSpec};

use super::expression::{ExprBinder, position};
use super::scope::{Scope, Visible, refuse_repeats};
use super::table::{Table, metadata};
use super::{Binder, Bound, Destination, Pipeline, Target};
use crate::diagnostic::{Diagnostic, Position, Result};
use crate::logical::{Relation, TableSite};
use crate::syntax::{ColumnSource, Insert};

impl Binder<'_> {
    pub fn insert(self, insert: &Insert) -> Result<Pipeline> {
        let rows = || self.query(&insert.query, insert.table.span.start);
        self.insert_into(self.catalog.table(&insert.table, "INSERT")?, insert, rows)
    }

    /// A table as a sink that is given new rows, with a value for each column that takes one.
    pub fn appendable(self, name: &Ident) -> Result<TableSpec> {
        let table = self.catalog.table(name, "INSERT")?;
        let (mut spec, site) = self.table_spec(table, name)?;
        writable_columns(table, &mut spec, &site)?;
        thalweg_connectors::validate_sink(&spec, ChangelogMode::Append).map_err(|error| site.blame(&error))?;
        Ok(spec)
    }

    /// `rows` binds the query.
    pub(super) fn insert_into(
        self,
        table: &Table,
        insert: &Insert,
        rows: impl FnOnce() -> Result<Bound>,
    ) -> Result<Pipeline> {
        let Insert { table: name, partition, columns, query: _, on_conflict } = insert;
        let at = name.span.start;
        let (mut spec, site) = self.table_spec(table, name)?;
        let fields = writable_columns(table, &mut spec, &site)?;
        refuse_repeats(partition.iter().map(|(column, _)| column).chain(columns))?;
        let constant = |(column, value): &(Ident, ast::Expr)| self.partition_value(&spec, column, value);
        let constants = partition.iter().map(constant).collect::<Result<Vec<_>>>()?;
        let constant_of = |field: &Field| partition.iter().position(|(column, _)| column.value == field.name);
        let mut targets: Vec<&Field> =
            fields.iter().filter(|it| columns.is_empty() && constant_of(it).is_none()).collect();
        for column in columns {
            let known = fields.iter().map(|field| field.name.as_str());
            let field = fields.iter().find(|field| field.name == column.value);
            targets.push(
                field.ok_or_else(|| Diagnostic::unknown(column.span.start, "writable column", &column.value, known))?,
            );
        }

        let Bound { relation, scope, levels: _ } = rows()?;
        if targets.len() != scope.columns().len() {
            let given: Vec<&str> = scope.columns().iter().map(|column| column.name.as_str()).collect();
            let wanted: Vec<&str> = targets.iter().map(|field| field.name.as_str()).collect();
            return Err(Diagnostic::new(
                at,
                format!(
                    "the number of columns differs: the query gives {}, and '{}' takes {}",
                    given.len(),
                    name.value,
                    wanted.len()
                ),
                format!("columns are matched by position: ({}) into ({})", given.join(", "), wanted.join(", ")),
            ));
        }
        let mut outputs = Vec::new();
        for (index, written) in spec.readable().enumerate() {
            let field = fields.iter().find(|field| field.name == written.name).unwrap_or(written);
            let mut value = match (targets.iter().position(|target| target.name == field.name), constant_of(field)) {
                (Some(index), _) => assigned(relation.column(index), &scope.columns()[index], field, at)?,
                (None, Some(index)) => constants[index].clone(),
                (None, None) if field.not_null => {
                    let message = format!("column '{}' is NOT NULL, but gets no value", field.name);
                    return Err(Diagnostic::new(at, message, "add it to the column list and to the query"));
                }
                (None, None) => Expr::literal(Literal::Null, field.data_type.clone()),
            };
            if index >= spec.physical.fields.len() {
                let hint = format!("declare '{}' as {}", written.name, written.data_type);
                value = cast(value, &written.data_type).map_err(|error| Diagnostic::new(at, error.message(), hint))?;
            }
            outputs.push((field.name.clone(), value));
        }
        let target = Target::Table(Destination { table: spec, site, on_conflict: *on_conflict });
        Ok(Pipeline { relation: Relation::calc(relation, None, outputs, at), target })
    }

    /// The value in `PARTITION (column = value)`, in the column's type.
    fn partition_value(self, table: &TableSpec, column: &Ident, value: &ast::Expr) -> Result<Expr> {
        let keys = || table.partition_keys.iter().map(|&key| &table.physical.fields[key]);
        let field = keys().find(|field| field.name == column.value).ok_or_else(|| {
            let known = keys().map(|field| field.name.as_str());
            Diagnostic::unknown(column.span.start, "partition column", &column.value, known)
        })?;
        let (at, hint) = (position(value), "write a constant, or select the value as a column");
        let value = ExprBinder::new(self, &Scope::default(), "PARTITION").bind(value)?;
        if !matches!(value.kind, ExprKind::Literal(_)) {
            return Err(Diagnostic::new(at, "a partition's value must be a literal", hint));
        }
        cast(value, &field.data_type).map_err(|error| Diagnostic::from_cause(at, error, hint))
    }
}

/// The columns that take values, as the table declares them. Those that are metadata are added to `spec`.
fn writable_columns(table: &Table, spec: &mut TableSpec, site: &TableSite) -> Result<Vec<Field>> {
    let (mut fields, mut physical) = (Vec::new(), spec.physical.fields.clone().into_iter());
    for column in &table.definition.columns {
        let (name, at) = (&column.name.value, column.name.span.start);
        match &column.source {
            ColumnSource::Physical { .. } => fields.extend(physical.next()),
            ColumnSource::Metadata { data_type, key, is_virtual: false } => {
                let metadata = metadata(spec, site, key, at)?;
                if !metadata.writable {
                    let message = format!("the metadata '{key}' cannot be written");
                    return Err(Diagnostic::new(at, message, format!("declare '{name}' VIRTUAL")));
                }
                spec.metadata.push(MetadataColumn { key: key.clone(), field: Field::new(name, metadata.data_type) });
                fields.push(Field::new(name, data_type.clone()));
            }
            ColumnSource::Metadata { .. } | ColumnSource::Computed { .. } => {}
        }
    }
    Ok(fields)
}

fn assigned(value: Expr, column: &Visible, field: &Field, at: Position) -> Result<Expr> {
    let (from, to) = (&column.data_type, &field.data_type);
    let mismatch = || {
        let message = format!("the query's '{}' is a {from}, but the table's '{}' is a {to}", column.name, field.name);
        Diagnostic::new(at, message, format!("columns are matched by position; check the order, or CAST it AS {to}"))
    };
    match (from, to) {
        (DataType::Null, _) => Ok(Expr::literal(Literal::Null, to.clone())),
        (DataType::Char(given) | DataType::Varchar(given), DataType::Varchar(room)) if given <= room => Ok(value),
        _ if can_assign(from, to) => cast(value, to).map_err(|_| mismatch()),
        _ => Err(mismatch()),
    }
}
