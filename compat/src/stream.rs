//! The rows that an operator emits, described by the sources and the state that they come from.

use std::collections::BTreeSet;

use thalweg_connectors::source_identity;
use thalweg_plan::{ChangelogMode, DataType, Expr, LookupJoinSpec, Node, OperatorKind, Schema, SourceSpec, WindowKind};

use crate::term::{Term, family};

const FORMAT_OPTIONS: [&str; 3] = ["format", "key.format", "value.format"];

#[derive(Clone)]
pub struct Stream {
    /// Several after a `UNION ALL`.
    pub branches: Vec<Branch>,
    pub schema: Schema,
    pub changelog: ChangelogMode,
}

/// The rows of one source or one operator with state, after any steps without.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Branch {
    /// The old plan's operator. In the new plan that is the one whose state goes on, if there is one.
    pub origin: Term,
    /// A source's table, and what it reads in which format.
    pub reading: Option<(Term, Term)>,
    /// The conditions that its rows have met.
    pub filters: BTreeSet<Term>,
    /// Whatever else has dropped or repeated rows.
    pub shapers: BTreeSet<Term>,
    pub columns: Vec<Term>,
    /// Whether it may take back rows that the old plan emitted.
    pub retracts_the_past: bool,
}

impl Branch {
    fn new(origin: Term, columns: Vec<Term>, retracts_the_past: bool) -> Self {
        Self { origin, reading: None, filters: BTreeSet::new(), shapers: BTreeSet::new(), columns, retracts_the_past }
    }
}

fn origin_of(node: &Node, old: Option<&Node>) -> Term {
    Term::new(old.map_or(("new", node.id), |old| ("old", old.id)))
}

impl Stream {
    fn of(node: &Node, branches: Vec<Branch>) -> Self {
        Self { branches, schema: node.schema.clone(), changelog: node.changelog }
    }

    /// The rows of a source that stands where `old` did. It `goes_on` if it has that one's positions.
    pub fn of_source(node: &Node, spec: &SourceSpec, old: Option<&Node>, goes_on: bool, zone: &str) -> Self {
        let retracts = goes_on && node.changelog != ChangelogMode::Append;
        let formats = FORMAT_OPTIONS.map(|key| spec.table.options.get(key));
        let reading = Term::new((source_identity(&spec.table), formats[0].or(formats[2]), formats[1]));
        let branch = Branch::new(origin_of(node, old), scanned(spec, zone), retracts);
        Self::of(node, vec![Branch { reading: Some((Term::new(&spec.table.name), reading)), ..branch }])
    }

    /// The rows of an operator with the state of `old`. `was` gives a column's position in that one's output.
    pub fn of_state(node: &Node, old: Option<&Node>, was: impl Fn(usize) -> Option<usize>) -> Self {
        let origin = origin_of(node, old);
        let column = |at| was(at).map_or_else(|| Term::new(("new", node.id, at)), |place| Term::new((origin, place)));
        let columns = (0..node.schema.fields.len()).map(column).collect();
        Self::of(node, vec![Branch::new(origin, columns, old.is_some() && node.changelog != ChangelogMode::Append)])
    }

    /// The rows of an operator that makes each of them from one row of its inputs.
    pub fn through(node: &Node, inputs: &[&Self], zone: &str) -> Self {
        // An aggregate names the columns of its combiner's input.
        if let (OperatorKind::Combine(_), [input]) = (&node.kind, inputs) {
            return (*input).clone();
        }
        let mut branches: Vec<_> = inputs.iter().flat_map(|input| input.branches.clone()).collect();
        branches.iter_mut().for_each(|branch| pass(node, branch, zone));
        Self::of(node, branches)
    }

    pub fn retracts_the_past(&self) -> bool {
        self.branches.iter().any(|branch| branch.retracts_the_past)
    }

    pub fn name_of(&self, column: usize) -> &str {
        &self.schema.fields[column].name
    }
}

fn scanned(spec: &SourceSpec, zone: &str) -> Vec<Term> {
    let physical = spec.table.physical.fields.iter().map(|it| Term::new(("column", &it.name, family(&it.data_type))));
    let metadata = spec.table.metadata.iter().map(|it| Term::new(("metadata", &it.key, family(&it.field.data_type))));
    let readable: Vec<_> = physical.chain(metadata).collect();
    let read: Vec<_> = spec.read.iter().map(|&column| readable[column]).collect();
    spec.output.iter().map(|expr| Term::of(expr, &read, zone)).collect()
}

fn pass(node: &Node, branch: &mut Branch, zone: &str) {
    let (columns, width) = (branch.columns.clone(), node.schema.fields.len());
    let term = |expr: &Expr| Term::of(expr, &columns, zone);
    match &node.kind {
        OperatorKind::Calc { filter, projection } => {
            branch.filters.extend(filter.iter().flat_map(|filter| Term::conjuncts(filter, &columns, zone)));
            branch.columns = projection.iter().map(term).collect();
        }
        OperatorKind::Expand { projections } => {
            let values = |at| Vec::from_iter(projections.iter().map(|projection| term(&projection[at])));
            // A column that is the same in every copy keeps its meaning.
            let column = |values: Vec<Term>| match values.iter().all(|value| *value == values[0]) {
                true => values[0],
                false => Term::new(("expand", values)),
            };
            branch.shapers.insert(Term::new(("expand", projections.len())));
            branch.columns = (0..width).map(values).map(column).collect();
        }
        OperatorKind::Repeat => {
            branch.shapers.insert(Term::new(("repeat", columns.last())));
            branch.columns.truncate(width);
        }
        OperatorKind::Unnest(spec) => {
            let used = spec.output.iter().copied().max().unwrap_or(0).max(last_column(spec.condition.as_ref()));
            let elements = (0..(used + 1).saturating_sub(columns.len())).map(|at| (columns[spec.collection], at));
            let joined: Vec<_> = columns.iter().copied().chain(elements.map(Term::new)).collect();
            let condition = spec.condition.as_ref().map(|condition| Term::of(condition, &joined, zone));
            branch.shapers.insert(Term::new(("unnest", columns[spec.collection], condition, spec.keep_unmatched)));
            branch.columns = spec.output.iter().map(|&column| joined[column]).collect();
        }
        OperatorKind::WindowAssign(spec) => {
            let local = matches!(node.schema.fields[spec.time_column].data_type, DataType::TimestampLtz(_));
            let read: Vec<_> = spec.columns().map(|column| columns[column]).collect();
            let windows = Term::new((spec.kind, spec.size_ms, spec.offset_ms, read, local.then_some(zone)));
            branch.shapers.extend((spec.kind != WindowKind::Tumble).then_some(windows));
            branch.columns.extend((0..width - columns.len()).map(|bound| Term::new((windows, bound))));
        }
        OperatorKind::LookupJoin(spec) => look_up(spec, branch, zone),
        OperatorKind::Custom(_) => {
            branch.columns = node.schema.fields.iter().map(|field| Term::new(("custom", &field.name))).collect();
        }
        _ => {}
    }
}

fn last_column(expr: Option<&Expr>) -> usize {
    let mut last = 0;
    expr.iter().for_each(|expr| expr.visit_columns(&mut |column| last = last.max(column)));
    last
}

fn look_up(spec: &LookupJoinSpec, branch: &mut Branch, zone: &str) {
    let table = Term::new((&spec.lookup.table.name, source_identity(&spec.lookup.table)));
    let found: Vec<_> = scanned(&spec.lookup, zone).into_iter().map(|column| Term::new((table, column))).collect();
    let pair = |(left, right)| (Term::of(left, &branch.columns, zone), Term::of(right, &found, zone));
    let keys: BTreeSet<_> = spec.input_keys.iter().zip(&spec.lookup_keys).map(pair).collect();
    let both = [&branch.columns[..], &found].concat();
    let condition = spec.condition.as_ref().map(|condition| Term::of(condition, &both, zone));
    let join = Term::new(("lookup", table, keys, condition, spec.keep_unmatched));
    branch.shapers.insert(join);
    branch.columns.extend(spec.output.iter().map(|&column| Term::new((join, found[column]))));
}
