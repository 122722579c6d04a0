//! A plan as people read it: what each operator does, how rows reach it, and what it keeps.

mod aggregate;
mod custom;
mod join;
mod over;
mod pattern;
mod rank;
mod sort;
mod unnest;

use std::fmt;

use serde::Serialize;
use thalweg_connectors::BadRowPolicy;
use thalweg_expr::display;
use thalweg_plan::{
    ChangelogMode, Distribution, Edge, Expr, JobPlan, LookupJoinSpec, Node, OperatorKind, Schema, SourceSpec,
};

use self::aggregate::{describe_aggregate, describe_window};
use crate::CompiledJob;

/// A job's plan, as a tree with `Display` and as data with `Serialize`. It holds no table options.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    bounded: bool,
    operators: Vec<OperatorView>,
}

#[derive(Clone, Debug, Serialize)]
struct OperatorView {
    id: u32,
    name: String,
    state_id: String,
    description: String,
    /// Counted from 1.
    chain: usize,
    input: Option<InputView>,
    more_inputs: Vec<InputView>,
    /// Its own, which a rescale leaves alone.
    parallelism: Option<u32>,
    changelog: &'static str,
    state: Option<StateView>,
    acknowledges_checkpoints: bool,
    gets_commit_notices: bool,
    asks_for_checkpoints: bool,
    /// For a source that does not fail on them.
    bad_rows: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct InputView {
    from: u32,
    distribution: String,
}

#[derive(Clone, Debug, Serialize)]
struct StateView {
    description: String,
    bounded: bool,
}

/// What an operator does, and what it keeps and whether that is bounded although its input never ends.
struct Described {
    sql: String,
    state: Option<(String, bool)>,
}

/// Describes a job's plan.
pub fn explain(job: &CompiledJob) -> Explanation {
    let plan = &job.plan;
    let mut operators = Vec::new();
    for (index, chain) in plan.chains().iter().enumerate() {
        operators.extend(chain.nodes.iter().map(|&id| view(plan, plan.node(id), index + 1)));
    }
    Explanation { bounded: job.bounded, operators }
}

fn view(plan: &JobPlan, node: &Node, chain: usize) -> OperatorView {
    let input_view = |edge: &Edge| InputView {
        from: edge.from.0,
        distribution: match &edge.distribution {
            Distribution::Forward => "forward".to_owned(),
            Distribution::Rebalance => "rebalance".to_owned(),
            Distribution::Hash(keys) if keys.is_empty() => "single".to_owned(),
            Distribution::Hash(keys) => {
                format!("hash({})", picked(&names(&plan.node(edge.from).schema), keys).join(", "))
            }
        },
    };
    let inputs: Vec<_> = node.inputs().map(|edge| names(&plan.node(edge.from).schema)).collect();
    let Described { sql, state } = describe(node, &inputs);
    OperatorView {
        id: node.id.0,
        name: node.name.clone(),
        state_id: node.state_id.0.clone(),
        description: sql,
        chain,
        input: node.input.as_ref().map(input_view),
        more_inputs: node.more_inputs.iter().map(input_view).collect(),
        parallelism: node.parallelism,
        changelog: match node.changelog {
            ChangelogMode::Append => "append",
            ChangelogMode::Retract => "retract",
            ChangelogMode::Upsert => "upsert",
        },
        state: state
            .map(|(description, bounded)| StateView { description, bounded: bounded || input_ends(plan, node) }),
        acknowledges_checkpoints: node.kind.acknowledges(),
        gets_commit_notices: node.kind.wants_commit_notices(),
        asks_for_checkpoints: node.kind.asks_for_checkpoints(),
        bad_rows: bad_rows(node),
    }
}

fn bad_rows(node: &Node) -> Option<String> {
    let OperatorKind::Source(source) = &node.kind else { return None };
    match BadRowPolicy::of(&source.table) {
        BadRowPolicy::Fail => None,
        BadRowPolicy::Skip => Some("skipped".to_owned()),
        BadRowPolicy::DeadLetter(table) => Some(format!("written to {table}")),
    }
}

fn names(schema: &Schema) -> Vec<String> {
    schema.fields.iter().map(|field| field.name.clone()).collect()
}

fn picked(names: &[String], columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| names[column].clone()).collect()
}

fn listed(items: &[String]) -> String {
    if items.is_empty() { "no columns".to_owned() } else { items.join(", ") }
}

fn select_list(exprs: &[Expr], input_names: &[String], output_names: &[String]) -> String {
    let item = |(expr, name): (&Expr, &String)| match display(expr, input_names) {
        sql if sql == *name || sql.trim_matches('`') == name => sql,
        sql => format!("{sql} AS {name}"),
    };
    format!("SELECT {}", listed(&exprs.iter().zip(output_names).map(item).collect::<Vec<_>>()))
}

fn read_names(source: &SourceSpec) -> Vec<String> {
    picked(&source.table.readable().map(|field| field.name.clone()).collect::<Vec<_>>(), &source.read)
}

fn describe(node: &Node, inputs: &[Vec<String>]) -> Described {
    let (input, output) = (inputs.first().map_or(&[][..], Vec::as_slice), names(&node.schema));
    let sql = match &node.kind {
        OperatorKind::Join(spec) => return join::describe(spec, inputs),
        OperatorKind::Rank(spec) => return rank::describe(spec, inputs),
        OperatorKind::Over(spec) => return over::describe(spec, inputs),
        OperatorKind::Sort(spec) => return sort::describe(spec, inputs),
        OperatorKind::Match(spec) => return pattern::describe(spec, inputs),
        OperatorKind::Unnest(spec) => return unnest::describe(spec, inputs),
        OperatorKind::Custom(spec) => return custom::describe(spec),
        OperatorKind::LoopHead { .. } => "lets in new records and those that come round".to_owned(),
        OperatorKind::Feedback { head } => format!("back to #{head}"),
        OperatorKind::Union => "UNION ALL".to_owned(),
        OperatorKind::Repeat => format!("each row {} times", input.last().map_or("", String::as_str)),
        OperatorKind::Expand { projections } => {
            projections.iter().map(|row| select_list(row, input, &output)).collect::<Vec<_>>().join(" UNION ALL ")
        }
        OperatorKind::Source(source) => {
            let watermark = source.watermark.as_ref().map(|watermark| {
                format!(" WATERMARK FOR {} AS {}", output[watermark.time_column], display(&watermark.expr, &output))
            });
            let columns = select_list(&source.output, &read_names(source), &output);
            format!("{columns} FROM {}{}", source.table.name, watermark.unwrap_or_default())
        }
        OperatorKind::Calc { filter, projection } => {
            let filter = filter.as_ref().map(|filter| format!(" WHERE {}", display(filter, input)));
            select_list(projection, input, &output) + &filter.unwrap_or_default()
        }
        OperatorKind::LookupJoin(join) => describe_join(join, input),
        OperatorKind::WindowAssign(window) => describe_window(window, input),
        OperatorKind::Combine(spec) => format!("partial {}", describe_aggregate(spec)),
        OperatorKind::Aggregate { spec, combined: _ } => describe_aggregate(spec),
        OperatorKind::Normalize { key } => format!("upserts by {} as retractions", listed(&picked(input, key))),
        OperatorKind::Upsert { key } => format!("retractions as upserts by {}", listed(&picked(input, key))),
        OperatorKind::Materialize { key, .. } => format!("the latest row for each {}", listed(&picked(input, key))),
        OperatorKind::Defer { key } => {
            format!("the last change of each {}, once its checkpoint is complete", listed(&picked(input, key)))
        }
        OperatorKind::Sink(sink) => format!("INSERT INTO {} ({})", sink.table.name, listed(&output)),
        OperatorKind::Collect => {
            let columns = node.schema.fields.iter().map(|field| format!("{} {}", field.name, field.data_type));
            format!("to the client: {}", listed(&columns.collect::<Vec<_>>()))
        }
    };
    Described { sql, state: state(node) }
}

fn describe_join(join: &LookupJoinSpec, input: &[String]) -> String {
    let table = &join.lookup.table.name;
    let read: Vec<String> = read_names(&join.lookup).iter().map(|name| format!("{table}.{name}")).collect();
    let found: Vec<String> = join.lookup.output.iter().map(|expr| display(expr, &read).replace('`', "")).collect();
    let keys = join.input_keys.iter().zip(&join.lookup_keys);
    let keys = keys.map(|(left, right)| format!("{} = {}", display(left, input), display(right, &found)));
    let residual =
        join.condition.iter().map(|condition| format!("({})", display(condition, &[input, &found].concat())));
    let (kind, on) = (if join.keep_unmatched { "LEFT JOIN" } else { "JOIN" }, keys.chain(residual).collect::<Vec<_>>());
    format!("{kind} {table} ON {}, adding {}", on.join(" AND "), listed(&picked(&found, &join.output)))
}

fn state(node: &Node) -> Option<(String, bool)> {
    Some(match &node.kind {
        OperatorKind::Source(_) => ("the position in each split".to_owned(), true),
        OperatorKind::Sink(sink) if sink.commits_nothing => return None,
        OperatorKind::Sink(_) => ("output that awaits its commit".to_owned(), true),
        OperatorKind::LoopHead { .. } => ("the records in the loop".to_owned(), false),
        OperatorKind::Normalize { .. } => ("the row of each key".to_owned(), false),
        OperatorKind::Defer { .. } => ("a change for each key since the last checkpoint".to_owned(), true),
        OperatorKind::Materialize { .. } => ("every row of each key".to_owned(), false),
        OperatorKind::LookupJoin(join) if join.remembered_by.is_some() => {
            ("what each row was joined with".to_owned(), false)
        }
        OperatorKind::LookupJoin(join) if !join.probes.is_empty() => {
            ("a cache in each subtask's memory, if the table asks for one".to_owned(), true)
        }
        OperatorKind::LookupJoin(_) => {
            ("the whole table in each subtask's memory, outside checkpoints".to_owned(), true)
        }
        OperatorKind::WindowAssign(window) if window.forms_sessions() => {
            ("the rows of each open session".to_owned(), true)
        }
        OperatorKind::Aggregate { spec, combined: _ } => aggregate::state(spec),
        _ => return None,
    })
}

fn input_ends(plan: &JobPlan, node: &Node) -> bool {
    match &node.kind {
        OperatorKind::Source(source) => {
            thalweg_connectors::validate_source(&source.table).is_ok_and(|traits| traits.bounded)
        }
        _ => node.inputs().all(|edge| input_ends(plan, plan.node(edge.from))),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.bounded {
            "Bounded job: it ends with its input"
        } else {
            "Unbounded job: it runs until it is stopped"
        })?;
        for chain in self.operators.chunk_by(|a, b| a.chain == b.chain) {
            let head = &chain[0];
            write!(f, "\n\nChain {}", head.chain)?;
            for (index, input) in head.input.iter().chain(&head.more_inputs).enumerate() {
                write!(
                    f,
                    "{} by #{} through {}",
                    if index == 0 { ", fed" } else { " and" },
                    input.from,
                    input.distribution
                )?;
            }
            head.parallelism.iter().try_for_each(|parallelism| write!(f, ", parallelism fixed at {parallelism}"))?;
            if !chain.iter().any(|operator| operator.acknowledges_checkpoints) {
                f.write_str(", only forwards barriers")?;
            }
            for (index, operator) in chain.iter().enumerate() {
                let (branch, stem) = if index + 1 == chain.len() { ("└─", "  ") } else { ("├─", "│ ") };
                write!(f, "\n{branch} #{} {} [{}]", operator.id, operator.name, operator.changelog)?;
                if let Some(input) =
                    operator.input.as_ref().filter(|input| index > 0 && input.from != chain[index - 1].id)
                {
                    write!(f, ", after #{}", input.from)?;
                }
                write!(f, "\n{stem}   {}", operator.description)?;
                if let Some(StateView { description, bounded }) = &operator.state {
                    write!(f, "\n{stem}   state: {description} ({})", if *bounded { "bounded" } else { "UNBOUNDED" })?;
                }
                operator.bad_rows.iter().try_for_each(|fate| write!(f, "\n{stem}   bad rows: {fate}"))?;
                if operator.acknowledges_checkpoints {
                    let notices = if operator.gets_commit_notices { ", gets commit notices" } else { "" };
                    let asks = if operator.asks_for_checkpoints { ", asks for completed ones on demand" } else { "" };
                    write!(f, "\n{stem}   checkpoints: acknowledges{notices}{asks}")?;
                }
            }
        }
        Ok(())
    }
}
