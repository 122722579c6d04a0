//! Operators that users write in Rust, by the names that plans know them by.

use std::sync::Arc;

use thalweg_common::offered::Offered;
use thalweg_common::{Result, StateId};
use thalweg_connectors::Checkpoints;
use thalweg_plan::custom::CustomSpec;
use thalweg_plan::{JobPlan, Node, Schema};
use thalweg_state::TaskState;

use crate::{Operator, OperatorContext};

/// Where a user's operator is built.
pub struct CustomSite<'a> {
    /// What its tables are named by.
    pub tables: &'a StateId,
    /// The columns of its first input.
    pub input: &'a Schema,
    /// The columns that it emits.
    pub output: &'a Schema,
    /// What it needs from its job.
    pub context: &'a OperatorContext,
    /// Where its tables are made.
    pub state: &'a TaskState,
    /// Where it asks for completed checkpoints, if it has declared that.
    pub checkpoints: &'a Checkpoints,
}

/// Makes one subtask of a user's operator.
pub type OperatorCode = Arc<dyn Fn(CustomSite) -> Result<Box<dyn Operator>> + Send + Sync>;

/// The operators of this process.
pub static OPERATORS: Offered<OperatorCode> = Offered::none();

/// Builds one subtask of `node`, whose kind holds `spec`.
pub fn build(
    plan: &JobPlan,
    (node, spec): (&Node, &CustomSpec),
    context: &OperatorContext,
    state: &TaskState,
    checkpoints: &Checkpoints,
) -> Result<Box<dyn Operator>> {
    let input = node.input.as_ref().map_or(&node.schema, |edge| &plan.node(edge.from).schema);
    let tables = plan.ancestry.tables_of(&node.state_id);
    OPERATORS.find(&spec.code)?(CustomSite { tables, input, output: &node.schema, context, state, checkpoints })
}
