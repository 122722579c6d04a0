//! Which results lack history, and because of which operators.

use std::collections::BTreeSet;

use thalweg_common::NodeId;
use thalweg_plan::join::JoinMethod;
use thalweg_plan::{AggregateSpec, Expr, Node, OperatorKind};

/// The operators that are to blame.
pub type Causes = BTreeSet<NodeId>;

/// What is in doubt about an operator's output.
#[derive(Clone, Default)]
pub struct Gaps {
    /// The values of each column.
    pub columns: Vec<Causes>,
    /// Which rows it emits from now on.
    pub rows: Causes,
    /// Which rows it has emitted so far. Only state downstream feels that.
    pub past: Causes,
}

/// What an operator's own state lacks.
#[derive(Clone, Default)]
pub struct Lack {
    /// It was made from other rows than the new SQL would have given it.
    pub rows: bool,
    /// These output columns were not kept.
    pub columns: Vec<usize>,
}

impl Gaps {
    fn of_columns(&self, columns: impl IntoIterator<Item = usize>) -> Causes {
        columns.into_iter().filter_map(|column| self.columns.get(column)).flatten().copied().collect()
    }

    fn of_exprs<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Causes {
        let mut columns = Vec::new();
        exprs.into_iter().for_each(|expr| expr.visit_columns(&mut |column| columns.push(column)));
        self.of_columns(columns)
    }

    /// Those of a node's output, given those of its inputs.
    pub fn after(node: &Node, inputs: &[&Self], lack: &Lack) -> Self {
        // The columns of all inputs, side by side.
        let mut input = Self {
            columns: inputs.iter().flat_map(|input| input.columns.clone()).collect(),
            rows: inputs.iter().flat_map(|input| &input.rows).copied().collect(),
            past: inputs.iter().flat_map(|input| &input.past).copied().collect(),
        };
        if matches!(node.kind, OperatorKind::Combine(_)) {
            return input;
        }
        input.past.extend(lack.rows.then_some(node.id));
        let (mut columns, deciding) = flow(node, &input, inputs.first().map_or(0, |first| first.columns.len()));
        columns.resize(node.schema.fields.len(), Causes::new());
        lack.columns.iter().for_each(|&column| _ = columns[column].insert(node.id));
        Self { columns, rows: &input.rows | &deciding, past: input.past }
    }
}

/// What the first output columns inherit, and what decides which rows there are.
fn flow(node: &Node, input: &Gaps, first_width: usize) -> (Vec<Causes>, Causes) {
    let (passed, width) = (input.columns.clone(), node.schema.fields.len());
    let with_past = |deciding: Causes| &deciding | &input.past;
    match &node.kind {
        OperatorKind::Calc { filter, projection } => {
            (projection.iter().map(|expr| input.of_exprs([expr])).collect(), input.of_exprs(filter))
        }
        OperatorKind::Expand { projections } => {
            let column = |at| input.of_exprs(projections.iter().map(|projection| &projection[at]));
            ((0..width).map(column).collect(), Causes::new())
        }
        OperatorKind::Union => {
            let column = |at| input.of_columns((at..input.columns.len()).step_by(width));
            ((0..width).map(column).collect(), Causes::new())
        }
        OperatorKind::Unnest(spec) => {
            let deciding = &input.of_columns([spec.collection]) | &input.of_exprs(&spec.condition);
            (spec.output.iter().map(|&column| input.of_columns([column])).collect(), deciding)
        }
        OperatorKind::LookupJoin(spec) => (passed, input.of_exprs(spec.input_keys.iter().chain(&spec.condition))),
        OperatorKind::Repeat => (passed, input.of_columns(first_width.checked_sub(1))),
        OperatorKind::Aggregate { spec, .. } => aggregated(spec, input),
        OperatorKind::Normalize { key } | OperatorKind::Upsert { key } | OperatorKind::Defer { key } => {
            (passed, input.of_columns(key.iter().copied()))
        }
        OperatorKind::Materialize { key, .. } => (passed, with_past(input.of_columns(key.iter().copied()))),
        OperatorKind::Join(spec) => {
            let times = match spec.method {
                JoinMethod::Interval { times, .. } => times,
                JoinMethod::Temporal { times } => Some(times),
                JoinMethod::Regular | JoinMethod::Window { .. } => None,
            };
            let pairs = spec.keys.iter().map(|key| key.columns).chain(times);
            let keys = input.of_columns(pairs.flat_map(|[left, right]| [left, first_width + right]));
            let emitted = if spec.kind.emits_pairs() { passed } else { passed[..first_width].to_vec() };
            (emitted, with_past(&keys | &input.of_exprs(&spec.condition)))
        }
        OperatorKind::Rank(spec) => {
            let order = spec.order.iter().map(|key| key.column);
            (passed, with_past(input.of_columns(spec.partition.iter().copied().chain(order))))
        }
        OperatorKind::Over(spec) => {
            let calls = spec.calls.iter().map(|_| with_past(input.of_columns(0..first_width)));
            (passed.iter().cloned().chain(calls).collect(), input.of_columns(spec.partition.iter().copied()))
        }
        OperatorKind::WindowAssign(spec) if !node.kind.is_keyed() => (passed, input.of_columns(spec.columns())),
        OperatorKind::Custom(_) if !node.kind.is_keyed() => (Vec::new(), input.of_columns(0..input.columns.len())),
        OperatorKind::Sink(_) | OperatorKind::Collect | OperatorKind::Sort(_) => (passed, Causes::new()),
        _ => (Vec::new(), with_past(input.of_columns(0..input.columns.len()))),
    }
}

fn aggregated(spec: &AggregateSpec, input: &Gaps) -> (Vec<Causes>, Causes) {
    let calls =
        spec.calls.iter().map(|call| &input.of_columns(call.argument.into_iter().chain(call.filter)) | &input.past);
    let columns = spec.keys.iter().map(|_| Causes::new()).chain(calls).collect();
    let mut deciding =
        input.of_columns(spec.keys.iter().copied().chain(spec.window.iter().flat_map(|it| it.columns())));
    // A running aggregate emits a group when a row of it comes. Others decide by what they have seen before.
    if spec.window.is_some() || spec.calls.is_empty() {
        deciding.extend(&input.past);
    }
    (columns, deciding)
}
