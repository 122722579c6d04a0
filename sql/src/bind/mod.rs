//! From statements to the logical plan: names are resolved, expressions typed and Flink's rules checked.
//!
//! Every part of sqlparser's tree is taken apart without `..`, so that a clause that a new release of
//! it adds fails to compile here instead of being ignored.

mod aggregate;
mod aggregate_call;
mod alter;
mod catalog;
mod context_call;
mod create_as;
mod dead_letters;
mod describe;
mod expression;
mod from;
mod function;
mod group_by;
mod grouping_sets;
mod insert;
mod join;
mod like;
mod named;
mod nested;
mod order_by;
mod over;
mod pattern;
mod query;
mod scope;
mod select;
mod set_operation;
mod subquery;
mod table;
mod unnest;
mod values;
mod window;

use std::rc::Rc;

use thalweg_plan::TableSpec;

pub use aggregate_call::is_aggregate_name;
pub use catalog::{Catalog, Namespace, Path};
pub use describe::DESCRIPTION;

use self::scope::Scope;
use crate::diagnostic::{Diagnostic, Position, Result};
use crate::limits::Budget;
use crate::logical::{Relation, TableSite};
use crate::syntax::Syntax;

/// What statements are bound against.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub syntax: &'a Syntax,
    pub catalog: Namespace<'a>,
    pub budget: &'a Budget,
    pub working_dir: Option<&'a std::path::Path>,
    /// The session time zone, as state ids name it.
    pub zone: &'a str,
    /// Whether a changelog source may repeat its rows.
    pub cdc_events_duplicate: bool,
    /// The query around this one, if it is a subquery.
    pub outer: Option<&'a subquery::Outer<'a>>,
}

/// A query and where its rows go.
pub struct Pipeline {
    pub relation: Rc<Relation>,
    pub target: Target,
}

pub enum Target {
    /// The client, which gets these column names.
    Client(Vec<String>),
    /// The same for a dataflow, which also gets the watermark if one of them is event time.
    Dataflow {
        names: Vec<String>,
        is_timed: bool,
    },
    Table(Destination),
}

/// The table of an `INSERT`.
pub struct Destination {
    pub table: TableSpec,
    pub site: Rc<TableSite>,
    /// Where the statement says `ON CONFLICT DO DEDUPLICATE`.
    pub on_conflict: Option<Position>,
}

/// A relation, and what a query over it may call its columns.
#[derive(Clone)]
struct Bound {
    relation: Rc<Relation>,
    scope: Scope,
    /// How many queries and joins it is made of.
    levels: usize,
}

/// Refuses the first of the features that is present. They are other dialects', and ours parses few of them.
fn refuse_foreign(at: Position, features: &[(bool, &str)]) -> Result<()> {
    features.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, feature)| Err(Diagnostic::foreign(at, feature)))
}
