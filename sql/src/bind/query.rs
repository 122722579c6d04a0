//! Queries: `WITH` and the clauses around a `SELECT`.

use std::rc::Rc;

use sqlparser::ast::{Cte, Query, SetExpr, Spanned, With};
use thalweg_plan::DataType;

use super::order_by::Tail;
use super::scope::UniqueNames;
use super::{Binder, Bound, Pipeline, Target, refuse_foreign};
use crate::diagnostic::{Diagnostic, Position, Result};
use crate::limits::{self, MAX_QUERY_DEPTH};
use crate::logical::Relation;

/// Binds one statement's query.
pub struct QueryBinder<'a> {
    pub binder: Binder<'a>,
    /// What `WITH` has named, innermost last.
    pub common_tables: Vec<(String, Bound)>,
    pub depth: usize,
    /// The statement, for errors in clauses of which sqlparser keeps no position.
    pub statement_at: Position,
}

impl<'a> QueryBinder<'a> {
    pub fn new(binder: Binder<'a>, statement_at: Position) -> Self {
        Self { binder, common_tables: Vec::new(), depth: 0, statement_at }
    }
}

impl Binder<'_> {
    /// The query whose rows a statement emits.
    pub(super) fn query(self, query: &Query, at: Position) -> Result<Bound> {
        QueryBinder::new(self, at).clauses(query, true)
    }

    /// A `SELECT` statement.
    pub fn result(self, query: &Query, at: Position) -> Result<Pipeline> {
        let (relation, names, _) = self.named_result(query, at)?;
        Ok(Pipeline { relation, target: Target::Client(names) })
    }

    /// A `SELECT` that a dataflow goes on from, and its first column of event time.
    pub fn result_for_dataflow(self, query: &Query, at: Position) -> Result<(Pipeline, Option<usize>)> {
        let (relation, names, event_time) = self.named_result(query, at)?;
        if relation.changelog != thalweg_plan::ChangelogMode::Append {
            let hint = "a dataflow takes no retractions; group by a window, or aggregate after key_by";
            return Err(Diagnostic::new(at, "the query updates its results", hint));
        }
        Ok((Pipeline { relation, target: Target::Dataflow { names, is_timed: event_time.is_some() } }, event_time))
    }

    fn named_result(self, query: &Query, at: Position) -> Result<(Rc<Relation>, Vec<String>, Option<usize>)> {
        let Bound { relation, scope, levels: _ } = self.query(query, at)?;
        if let Some(column) = scope.columns().iter().find(|column| column.data_type == DataType::Null) {
            let message = format!("column '{}' is a NULL without a type", column.name);
            return Err(Diagnostic::new(self.syntax.find_after(at, &["NULL"]), message, "write CAST(NULL AS type)"));
        }
        let mut names = UniqueNames::default();
        let names = scope.columns().iter().map(|column| names.take(&column.name)).collect();
        Ok((relation, names, scope.columns().iter().position(|column| column.role.is_event_time())))
    }
}

impl QueryBinder<'_> {
    /// A query that another reads.
    pub fn query(&mut self, query: &Query) -> Result<Bound> {
        self.clauses(query, false)
    }

    fn clauses(&mut self, query: &Query, is_result: bool) -> Result<Bound> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let at = self.start(body);
        refuse_foreign(
            at,
            &[
                (!locks.is_empty() || for_clause.is_some(), "a FOR clause after a query"),
                (settings.is_some(), "SETTINGS"),
                (format_clause.is_some(), "FORMAT"),
                (!pipe_operators.is_empty(), "a pipe operator"),
            ],
        )?;
        if self.depth >= MAX_QUERY_DEPTH {
            return Err(too_many_levels(at));
        }
        let outer_tables = self.common_tables.len();
        self.depth += 1;
        with.iter().try_for_each(|with| self.with(with))?;
        let tail = Tail { order_by: order_by.as_ref(), limit: limit_clause.as_ref(), fetch: fetch.as_ref() };
        let bound = match (&**body, &tail) {
            (SetExpr::Query(inner), Tail { order_by: None, limit: None, fetch: None }) => {
                self.clauses(inner, is_result)?
            }
            (_, Tail { order_by: None, limit: None, fetch: None }) => self.body(body)?,
            _ => self.sorted(body, &tail, is_result)?,
        };
        limits::check_operations(bound.relation.size, at)?;
        self.depth -= 1;
        self.common_tables.truncate(outer_tables);
        Ok(bound)
    }

    pub fn start(&self, body: &SetExpr) -> Position {
        match body {
            SetExpr::Select(select) => select.select_token.0.span.start,
            SetExpr::Query(query) => self.start(&query.body),
            SetExpr::SetOperation { left, .. } => self.start(left),
            SetExpr::Values(values) => self.binder.syntax.find_before(values.span().start, &["VALUES"]),
            _ => self.statement_at,
        }
    }

    fn with(&mut self, With { with_token, recursive, cte_tables }: &With) -> Result<()> {
        let at = with_token.0.span.start;
        refuse_foreign(at, &[(*recursive, "WITH RECURSIVE")])?;
        if cte_tables.len() > limits::MAX_COLUMNS {
            return Err(too_many_levels(at));
        }
        let first = self.common_tables.len();
        for Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            refuse_foreign(
                at,
                &[(from.is_some(), "FROM after a WITH query"), (materialized.is_some(), "MATERIALIZED")],
            )?;
            let name = &alias.name.value;
            if self.common_tables[first..].iter().any(|(earlier, _)| earlier == name) {
                return Err(Diagnostic::new(alias.name.span.start, format!("WITH names '{name}' twice"), "rename one"));
            }
            let bound = self.query(query)?.aliased(Some(alias))?;
            self.common_tables.push((name.clone(), bound));
        }
        Ok(())
    }

    pub fn body(&mut self, body: &SetExpr) -> Result<Bound> {
        let at = self.start(body);
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[])?.bound),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.set_operation(body),
            SetExpr::Values(values) => self.values(values, at),
            SetExpr::Table(_) => Err(Diagnostic::not_yet(at, "TABLE as a query", "write SELECT * FROM the table")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => Err(Diagnostic::new(
                at,
                "a query cannot hold another statement",
                "put WITH after the table: INSERT INTO t WITH ... SELECT ...",
            )),
        }
    }
}

pub fn too_many_levels(at: Position) -> Diagnostic {
    let message = format!("there are more than {MAX_QUERY_DEPTH} views, subqueries and joins on top of each other");
    Diagnostic::new(at, message, "merge some of them, and check that no view reads itself")
}
