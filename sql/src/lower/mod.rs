//! From the logical plan to operators: connectors have their say, and exchanges and combiners go in.

mod aggregate;
mod identity;
mod probe;
mod replay;
mod retraction;
mod share;
mod sink;

use std::collections::HashMap;
use std::rc::Rc;

use thalweg_common::settings::keys;
use thalweg_common::{NodeId, Settings};
use thalweg_connectors::{source_identity, validate_source};
use thalweg_plan::{
    ChangelogMode, Distribution, Edge, Field, JobPlan, LookupJoinSpec, Node, OperatorKind, Schema, SourceSpec,
};

use self::identity::Identity;
use self::retraction::{Demand, Use};
use crate::bind::{Pipeline, Target};
use crate::diagnostic::Result;
use crate::logical::{self, Lineage, Lookup, Operation, Relation};

/// The most column names in an operator's name.
const NAMED_COLUMNS: usize = 4;

/// The plan of a job, and whether all its sources end.
pub fn lower(pipelines: Vec<Pipeline>, zone: &str, settings: &Settings) -> Result<(JobPlan, bool)> {
    let mut plan =
        Lowering { nodes: Vec::new(), meanings: Vec::new(), ttls_ms: HashMap::new(), bounded: true, zone, settings };
    let mut identities = Vec::new();
    for Pipeline { relation, target } in pipelines {
        let (relation, sink) = match target {
            Target::Client(names) => plan.collect(&relation, names, false)?,
            Target::Dataflow { names, is_timed } => plan.collect(&relation, names, is_timed)?,
            Target::Table(destination) => plan.insert(&relation, &destination)?,
        };
        let details = [sink, Lineage::query(&relation).id().0];
        identities.extend(plan.meanings.drain(..).map(|meaning| Identity { meaning, details: details.clone() }));
    }
    let mut operators: Vec<_> = plan.nodes.into_iter().zip(identities).collect();
    if settings.get(&keys::REUSE_SUB_PLANS) && settings.get(&keys::REUSE_SOURCES) {
        operators = share::shared(operators);
    }
    let (mut nodes, identities): (Vec<_>, Vec<_>) = operators.into_iter().unzip();
    for (node, state_id) in nodes.iter_mut().zip(identity::state_ids(&identities)) {
        node.state_id = state_id;
    }
    Ok((JobPlan::new(nodes), plan.bounded))
}

/// A plan in the making. An operator with one input follows the one that was added last.
pub struct Lowering<'a> {
    nodes: Vec<Node>,
    /// What each node of the current pipeline computes.
    meanings: Vec<Lineage>,
    /// The TTL that a hint gives the rows of an operator, in the next one with state.
    ttls_ms: HashMap<NodeId, u64>,
    bounded: bool,
    pub zone: &'a str,
    pub settings: &'a Settings,
}

/// How an operator is fed by the one before it, and its own parallelism.
type Placement = (Option<Distribution>, Option<u32>);

/// An operator before it has its place in the plan.
struct Operator {
    name: String,
    kind: OperatorKind,
    meaning: Lineage,
    schema: Schema,
    changelog: ChangelogMode,
}

impl Operator {
    /// An operator that emits the rows of `relation`.
    fn new(name: String, kind: OperatorKind, meaning: Lineage, relation: &Relation) -> Self {
        Self { name, kind, meaning, schema: relation.schema(), changelog: relation.changelog }
    }
}

impl Lowering<'_> {
    /// Adds an operator without state that emits the rows of `relation`, after the relation's one input.
    pub fn stateless(&mut self, name: String, kind: OperatorKind, relation: &Relation) {
        let operator = Operator::new(name, kind, relation.rows.qualified("stateless"), relation);
        let chained = (Some(Distribution::Forward), self.last_parallelism());
        self.push(operator, relation.inputs().first().map_or(chained, |input| self.after(input, None)));
    }

    /// Adds an operator that emits the rows of `relation`, with each input shuffled by some of its columns.
    /// `meaning` identifies its state. Where there are no such columns it has one subtask.
    pub fn keyed(
        &mut self,
        name: String,
        kind: OperatorKind,
        meaning: Lineage,
        relation: &Relation,
        inputs: &[(NodeId, Vec<usize>)],
    ) {
        let edges =
            inputs.iter().map(|(from, key)| Edge { from: *from, distribution: Distribution::Hash(key.clone()) });
        let parallelism = inputs.iter().all(|(_, key)| key.is_empty()).then_some(1);
        self.connect(Operator::new(name, kind, meaning, relation), edges.collect(), parallelism);
    }

    pub fn union(&mut self, relation: &Relation, inputs: &[NodeId]) {
        let edge = |(&from, input): (&NodeId, &Rc<Relation>)| Edge { from, distribution: spread(input) };
        let operator =
            Operator::new("Union".into(), OperatorKind::Union, relation.rows.qualified("stateless"), relation);
        self.connect(operator, inputs.iter().zip(relation.inputs()).map(edge).collect(), None);
    }

    /// Sets how long the next operator with state keeps the rows of this one.
    pub fn expire(&mut self, node: NodeId, ttl_ms: u64) {
        self.ttls_ms.insert(node, ttl_ms);
    }

    /// The operator that was added last.
    pub fn last(&self) -> NodeId {
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn push(&mut self, operator: Operator, (distribution, parallelism): Placement) {
        let edge = distribution.map(|distribution| Edge { from: self.last(), distribution });
        self.connect(operator, edge.into_iter().collect(), parallelism);
    }

    fn connect(&mut self, operator: Operator, edges: Vec<Edge>, parallelism: Option<u32>) {
        let Operator { name, kind, meaning, schema, changelog } = operator;
        let id = NodeId(self.nodes.len() as u32);
        let mut state_ttl_ms: Vec<_> = edges.iter().map(|edge| self.ttls_ms.get(&edge.from).copied()).collect();
        if !kind.is_keyed() || state_ttl_ms.iter().all(Option::is_none) {
            self.ttls_ms.extend(state_ttl_ms.drain(..).flatten().map(|ttl_ms| (id, ttl_ms)));
        }
        let mut edges = edges.into_iter();
        let (input, more_inputs, state_id) = (edges.next(), edges.collect(), meaning.id());
        self.nodes.push(Node {
            id,
            state_id,
            name,
            kind,
            input,
            more_inputs,
            state_ttl_ms,
            schema,
            changelog,
            parallelism,
        });
        self.meanings.push(meaning);
    }

    fn last_parallelism(&self) -> Option<u32> {
        self.nodes.last().and_then(|node| node.parallelism)
    }

    /// The place of an operator after `input`, with a parallelism of its own or else its input's.
    fn after(&self, input: &Relation, own: Option<u32>) -> Placement {
        // As in Flink, scan.parallelism is the source's alone.
        let inherited = self.last_parallelism().filter(|_| !matches!(input.operation, Operation::Scan(_)));
        let parallelism = own.or(inherited);
        let distribution = match parallelism {
            _ if parallelism == self.last_parallelism() => Distribution::Forward,
            Some(1) => Distribution::Hash(Vec::new()),
            _ => spread(input),
        };
        (Some(distribution), parallelism)
    }

    fn guards_retractions(&self) -> bool {
        self.settings.get(&keys::GUARD_RETRACTIONS)
    }

    /// The demand of a client or a sink that takes retractions as they are.
    fn shown(&self, input: &Relation) -> Demand {
        Demand::new(input, 0..input.columns.len(), Use::Shown, self.guards_retractions())
    }

    fn relation(&mut self, relation: &Relation, demand: &Demand) -> Result<()> {
        let mut inputs = Vec::new();
        for (index, input) in relation.inputs().iter().enumerate() {
            self.relation(input, &demand.on_input(relation, index, self.guards_retractions())?)?;
            inputs.push(self.last());
        }
        let (name, kind) = match &relation.operation {
            Operation::Scan(scan) => {
                let table = &scan.spec.table;
                let traits = validate_source(table).map_err(|error| scan.site.blame(&error))?;
                demand.check_scan(scan)?;
                self.bounded &= traits.bounded;
                let meaning = Lineage::named("source", &[&table.name, &source_identity(table)]);
                let spec = SourceSpec {
                    wants_commit_notices: traits.wants_commit_notices,
                    asks_for_checkpoints: traits.asks_for_checkpoints,
                    ..scan.spec.clone()
                };
                let (name, kind) = (format!("Source({})", table.name), OperatorKind::Source(spec));
                self.push(Operator::new(name, kind, meaning, relation), (None, traits.parallelism));
                return Ok(());
            }
            Operation::Step { step, .. } => return step.lower(relation, &inputs, self),
            Operation::Normalize { input, key } => {
                self.normalize(input, key, relation);
                return Ok(());
            }
            Operation::Aggregate { input, grouping } => {
                self.aggregate(input, grouping, relation);
                return Ok(());
            }
            Operation::Calc { input: _, filter, projection } => {
                let kind = OperatorKind::Calc { filter: filter.clone(), projection: projection.clone() };
                (listing("Calc", &relation.names()), kind)
            }
            Operation::Window { input, window } => {
                self.window(input, window, relation);
                return Ok(());
            }
            Operation::LookupJoin { input, lookup } => {
                let (probes, remembered_by) = (probe::probes(lookup)?, demand.remembered_by(input, lookup));
                let Lookup { table, input_keys, lookup_keys, condition, keep_unmatched, output } = lookup.clone();
                let name = format!("LookupJoin({})", table.spec.table.name);
                let kind = OperatorKind::LookupJoin(LookupJoinSpec {
                    lookup: table.spec,
                    input_keys,
                    lookup_keys,
                    condition,
                    keep_unmatched,
                    output,
                    probes,
                    remembered_by: remembered_by.clone(),
                });
                if let Some(key) = remembered_by {
                    let found = &relation.columns[input.columns.len()..];
                    let meaning = Lineage::kept("remembered lookup", relation, &[key.as_slice()], found);
                    self.push(Operator::new(name, kind, meaning, relation), keyed_by(key));
                    return Ok(());
                }
                (name, kind)
            }
        };
        self.stateless(name, kind, relation);
        Ok(())
    }

    /// Turns the retractions of `input` into upserts, before a shuffle can part a `-U` from its `+U`.
    fn upsert(&mut self, input: &Relation, key: &[usize]) {
        let (name, kind) = (listing("Upsert", &input.names_of(key)), OperatorKind::Upsert { key: key.to_vec() });
        let operator = Operator::new(name, kind, input.rows.qualified("upsert"), input);
        let placement = (Some(Distribution::Forward), self.last_parallelism());
        self.push(Operator { changelog: ChangelogMode::Upsert, ..operator }, placement);
    }

    fn normalize(&mut self, input: &Relation, key: &[usize], relation: &Relation) {
        if input.changelog == ChangelogMode::Retract {
            self.upsert(input, key);
        }
        let (name, kind) = (listing("Normalize", &input.names_of(key)), OperatorKind::Normalize { key: key.to_vec() });
        let meaning = Lineage::kept("normalize", relation, &[key], &relation.columns);
        self.push(Operator::new(name, kind, meaning, relation), keyed_by(key.to_vec()));
    }

    /// Adds a query whose rows go to the client. Returns the query as it runs, and the last operator's name.
    fn collect(&mut self, query: &Rc<Relation>, names: Vec<String>, is_timed: bool) -> Result<(Rc<Relation>, String)> {
        let input = logical::optimize(query, self.zone, is_timed);
        self.relation(&input, &self.shown(&input))?;
        let fields = names.into_iter().zip(&input.columns);
        let schema = fields.map(|(name, column)| Field::new(name, column.data_type.clone())).collect();
        let (name, meaning) = ("Collect".to_owned(), Lineage::named("collect", &[]));
        let operator = Operator { schema, ..Operator::new(name.clone(), OperatorKind::Collect, meaning, &input) };
        self.push(operator, self.after(&input, Some(1)));
        Ok((input, name))
    }
}

/// A way to divide rows among any number of subtasks that keeps each row and its retraction in order.
fn spread(input: &Relation) -> Distribution {
    match input.changelog {
        ChangelogMode::Append => Distribution::Rebalance,
        ChangelogMode::Retract | ChangelogMode::Upsert => {
            Distribution::Hash(input.update_key().unwrap_or_else(|| (0..input.columns.len()).collect()))
        }
    }
}

/// The place of an operator with state by these columns of its input.
fn keyed_by(key: Vec<usize>) -> Placement {
    let parallelism = key.is_empty().then_some(1);
    (Some(Distribution::Hash(key)), parallelism)
}

/// An operator's name, such as `GroupAggregate(carrier, origin)`.
pub fn listing(kind: &str, columns: &[String]) -> String {
    if columns.is_empty() {
        return kind.to_owned();
    }
    let more = if columns.len() > NAMED_COLUMNS { ", ..." } else { "" };
    format!("{kind}({}{more})", columns[..columns.len().min(NAMED_COLUMNS)].join(", "))
}
