//! The job graph: operators, the edges between them, and the chains that run as tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use thalweg_common::{NodeId, StateId};

use crate::ancestry::Ancestry;
use crate::custom::{CustomSpec, Declared};
use crate::join::JoinSpec;
use crate::over::OverSpec;
use crate::pattern::MatchSpec;
use crate::rank::RankSpec;
use crate::sort::SortSpec;
use crate::unnest::UnnestSpec;
use crate::{AggregateSpec, ChangelogMode, Expr, LookupJoinSpec, Schema, SinkSpec, SourceSpec, TableSpec, WindowSpec};

/// The version of the stored form of a plan.
pub const PLAN_FORMAT_VERSION: u32 = 1;

/// A compiled job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobPlan {
    /// [`PLAN_FORMAT_VERSION`] of the release that made it.
    pub format_version: u32,
    /// The operators, inputs first. A node's id is its position.
    pub nodes: Vec<Node>,
    /// What it takes over from an earlier plan.
    #[serde(default, skip_serializing_if = "Ancestry::is_first")]
    pub ancestry: Ancestry,
    /// The names of the users' code that it runs. Only a TaskManager that offers them all gets its tasks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<String>,
}

/// One operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Its position in the plan.
    pub id: NodeId,
    /// What it computes. Its saved state is found by this; no two nodes of a plan share one.
    pub state_id: StateId,
    /// A short name in SQL terms, such as `GroupAggregate(carrier, origin)`.
    pub name: String,
    /// What it does.
    pub kind: OperatorKind,
    /// Where its rows come from; `None` for a source.
    pub input: Option<Edge>,
    /// The right side of a join, or the other parts of a union. With any of these, no input is forward.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_inputs: Vec<Edge>,
    /// For each input, how long its state lives if a hint overrides the job's setting. 0 is for ever.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub state_ttl_ms: Vec<Option<u64>>,
    /// The columns that it emits; for a sink, those that it receives.
    pub schema: Schema,
    /// Whether those rows can be retracted.
    pub changelog: ChangelogMode,
    /// Its own parallelism, which a rescale leaves alone. Equal at both ends of a forward edge.
    pub parallelism: Option<u32>,
}

impl Node {
    /// All its inputs, in order.
    pub fn inputs(&self) -> impl Iterator<Item = &Edge> {
        self.input.iter().chain(&self.more_inputs)
    }
}

/// What an operator does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperatorKind {
    /// Reads a table.
    Source(SourceSpec),
    /// Filters rows, then computes columns from those that pass.
    Calc {
        /// The rows to keep.
        filter: Option<Expr>,
        /// The output columns.
        projection: Vec<Expr>,
    },
    /// Looks each row up in a table.
    LookupJoin(LookupJoinSpec),
    /// Appends `window_start`, `window_end` and `window_time` to each row, once for each of its windows.
    /// With sessions it follows a shuffle by their partition.
    WindowAssign(WindowSpec),
    /// Combines rows into partial results before a shuffle.
    Combine(AggregateSpec),
    /// Keeps each group's aggregates in keyed state. It follows a shuffle by its keys.
    Aggregate {
        /// The aggregation.
        spec: AggregateSpec,
        /// Whether the input is a combiner's partial results instead of rows.
        combined: bool,
    },
    /// Keeps the row of each key, and so turns upserts into retractions. It follows a shuffle by the key.
    Normalize {
        /// The key's columns.
        key: Vec<usize>,
    },
    /// Turns retractions into upserts where a key has one row at a time: only a row that is not replaced is deleted.
    Upsert {
        /// The key's columns.
        key: Vec<usize>,
    },
    /// Turns retractions into upserts where a key may have several rows: it keeps them all, and shows
    /// the latest. It follows a shuffle by the key.
    Materialize {
        /// The key's columns.
        key: Vec<usize>,
        /// The columns by which a retraction finds its row.
        matched_by: Vec<usize>,
    },
    /// Keeps the last upsert of each key until a checkpoint covers it. It follows a shuffle by the key.
    Defer {
        /// The key's columns.
        key: Vec<usize>,
    },
    /// Passes on the rows of all its inputs.
    Union,
    /// Emits each row once for each list of output columns, as `GROUPING SETS` needs.
    Expand {
        /// The lists, whose types agree.
        projections: Vec<Vec<Expr>>,
    },
    /// Emits each row as often as its last column, a `BIGINT`, says.
    Repeat,
    /// Emits each row once for each element of a collection in it.
    Unnest(UnnestSpec),
    /// Joins two streams. It follows a shuffle of each by its key.
    Join(JoinSpec),
    /// Keeps the first rows of each partition. It follows a shuffle by the partition.
    Rank(RankSpec),
    /// Aggregates each row with those before it. It follows a shuffle by the partition.
    Over(OverSpec),
    /// Puts all rows in the order of time.
    Sort(SortSpec),
    /// Finds patterns in the rows of each partition. It follows a shuffle by the partition.
    Match(MatchSpec),
    /// Runs a user's code. With state it follows a shuffle by its key.
    Custom(CustomSpec),
    /// Lets in its input and what its [`Feedback`](Self::Feedback) sends. It is a chain of its own.
    LoopHead {
        /// The records in the loop are found by this.
        uid: String,
    },
    /// Sends its input back to the head of its loop. That edge is nobody's input, so the graph has no cycle.
    Feedback {
        /// The head.
        head: NodeId,
    },
    /// Writes a table.
    Sink(SinkSpec),
    /// Sends the rows of a `SELECT` to the client. Its parallelism is 1.
    Collect,
}

impl OperatorKind {
    /// Whether the operator has state by key group.
    pub fn is_keyed(&self) -> bool {
        match self {
            Self::Aggregate { .. } | Self::Normalize { .. } | Self::Materialize { .. } | Self::Defer { .. } => true,
            Self::Join(_) | Self::Rank(_) | Self::Over(_) | Self::Sort(_) | Self::Match(_) => true,
            Self::LookupJoin(join) => join.remembered_by.is_some(),
            Self::WindowAssign(window) => window.forms_sessions(),
            Self::Custom(custom) => custom.keyed.is_some(),
            Self::LoopHead { .. } => true,
            _ => false,
        }
    }

    /// What a user's operator has declared, if it has state.
    pub fn declared(&self) -> Option<&Declared> {
        match self {
            Self::Custom(custom) => custom.keyed.as_ref(),
            _ => None,
        }
    }

    /// The name by which a user has identified the operator's state.
    pub fn uid(&self) -> Option<&str> {
        match self {
            Self::LoopHead { uid } => Some(uid),
            _ => self.declared().map(|declared| declared.uid.as_str()),
        }
    }

    /// Whether a checkpoint needs the operator's acknowledgement: it has state, or it ends the job.
    pub fn acknowledges(&self) -> bool {
        self.is_keyed() || matches!(self, Self::Source(_) | Self::Sink(_) | Self::Collect)
    }

    /// Whether the operator is told of every completed checkpoint.
    pub fn wants_commit_notices(&self) -> bool {
        match self {
            Self::Defer { .. } => true,
            Self::Sink(sink) => !sink.commits_nothing,
            Self::Source(source) => {
                source.wants_commit_notices || source.dead_letters.as_ref().is_some_and(|it| !it.sink.commits_nothing)
            }
            _ => self.declared().is_some_and(|declared| declared.wants_commit_notices),
        }
    }

    /// Whether the operator asks for completed checkpoints when it wants one.
    pub fn asks_for_checkpoints(&self) -> bool {
        matches!(self, Self::Source(SourceSpec { asks_for_checkpoints: true, .. }))
            || self.declared().is_some_and(|declared| declared.asks_for_checkpoints)
    }

    /// Whether the operator is told of the job's last checkpoint, and must confirm it before the job ends.
    pub fn gets_last_notice(&self) -> bool {
        self.wants_commit_notices() || self.asks_for_checkpoints()
    }
}

/// The way from one operator to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    /// The operator that emits the rows. It may feed others too.
    pub from: NodeId,
    /// Which subtask gets each row.
    pub distribution: Distribution,
}

/// Which subtask gets each row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// The same one: the two operators are chained.
    Forward,
    /// The owner of the key group of these columns. With no columns there is one key.
    Hash(Vec<usize>),
    /// Each in turn, by the batch. Not for a stream with retractions, whose order matters.
    Rebalance,
}

/// Operators that run on one thread and call each other. It never depends on the parallelism.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The operators, inputs first. They form a tree, and only the first can be a source, be keyed or have several inputs.
    pub nodes: Vec<NodeId>,
}

impl Chain {
    /// The first operator, whose id also names the chain.
    pub fn head(&self) -> NodeId {
        self.nodes[0]
    }
}

impl JobPlan {
    /// A plan of this release that replaces no other.
    pub fn new(nodes: Vec<Node>) -> Self {
        Self { format_version: PLAN_FORMAT_VERSION, nodes, ancestry: Ancestry::default(), needs: BTreeSet::new() }
    }

    /// The operator with this id.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// The operators that `id` feeds, each with the number of that input and its edge.
    pub fn consumers(&self, id: NodeId) -> impl Iterator<Item = (&Node, usize, &Edge)> {
        let edges =
            self.nodes.iter().flat_map(|node| node.inputs().enumerate().map(move |(at, edge)| (node, at, edge)));
        edges.filter(move |(.., edge)| edge.from == id)
    }

    /// The chains, upstream ones first.
    pub fn chains(&self) -> Vec<Chain> {
        let mut chains: BTreeMap<NodeId, Vec<NodeId>> = BTreeMap::new();
        for node in &self.nodes {
            chains.entry(self.chain_of(node.id)).or_default().push(node.id);
        }
        chains.into_values().map(|nodes| Chain { nodes }).collect()
    }

    /// The chain that an operator is in, by its first operator.
    pub fn chain_of(&self, id: NodeId) -> NodeId {
        match &self.node(id).input {
            Some(Edge { from, distribution: Distribution::Forward }) => self.chain_of(*from),
            _ => id,
        }
    }

    /// Whether any operator of the chain that starts at `head` passes `test`.
    pub fn chain_has(&self, head: NodeId, test: impl Fn(&OperatorKind) -> bool) -> bool {
        self.nodes.iter().any(|node| test(&node.kind) && self.chain_of(node.id) == head)
    }

    /// The operators that read tables.
    pub fn sources(&self) -> impl Iterator<Item = (&Node, &SourceSpec)> {
        self.nodes.iter().filter_map(|node| match &node.kind {
            OperatorKind::Source(spec) => Some((node, spec)),
            _ => None,
        })
    }

    /// Every write to a table, dead letters included, with the id of its state.
    pub fn sinks(&self) -> impl Iterator<Item = (StateId, &SinkSpec)> {
        self.nodes.iter().filter_map(|node| match &node.kind {
            OperatorKind::Sink(sink) => Some((node.state_id.clone(), sink)),
            OperatorKind::Source(source) => {
                source.dead_letters.as_ref().map(|it| (it.state_id(&node.state_id), &it.sink))
            }
            _ => None,
        })
    }

    /// Every table that the job reads, looks into or writes.
    pub fn tables(&self) -> impl Iterator<Item = &TableSpec> {
        let read = self.nodes.iter().filter_map(|node| match &node.kind {
            OperatorKind::Source(source) => Some(&source.table),
            OperatorKind::LookupJoin(join) => Some(&join.lookup.table),
            _ => None,
        });
        read.chain(self.sinks().map(|(_, sink)| &sink.table))
    }

    /// The operator that sends a `SELECT`'s rows to the client, if the job is one.
    pub fn collector(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.kind == OperatorKind::Collect)
    }
}
