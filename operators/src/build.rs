//! From a node of the plan to its operator.

use std::time::Duration;

use thalweg_common::{Clock, Error, Result, Zone};
use thalweg_expr::CompiledExpr;
use thalweg_plan::{Expr, JobPlan, Node, OperatorKind, Schema};
use thalweg_state::TaskState;

use crate::Operator;
use crate::aggregate::{self, Combine, GroupAggregate, Input, Restated};
use crate::calc::Calc;
use crate::changelog::{Defer, Materialize, Normalize, Upsert};
use crate::copies::{Expand, Repeat, Union};
use crate::gather::Gathering;
use crate::lookup::{LookupJoin, RememberingJoin};
use crate::window;

/// What an operator needs from its job.
#[derive(Clone, Debug)]
pub struct OperatorContext {
    /// The session time zone.
    pub zone: Zone,
    /// The wall clock.
    pub clock: Clock,
    /// The job's number of key groups.
    pub key_groups: u32,
    /// How long a group outlives its last row. Windows are not affected.
    pub state_ttl: Option<Duration>,
    /// How many bytes a second are migrated of the state that nothing reads.
    pub migration_rate: u64,
}

impl OperatorContext {
    /// The context for the state of one of a node's inputs, whose TTL a hint may have set.
    pub(crate) fn of_input(&self, node: &Node, input: usize) -> Self {
        match node.state_ttl_ms.get(input).copied().flatten() {
            Some(ms) => Self { state_ttl: (ms > 0).then(|| Duration::from_millis(ms)), ..self.clone() },
            None => self.clone(),
        }
    }

    pub(crate) fn compile(&self, expr: &Expr) -> Result<CompiledExpr> {
        CompiledExpr::new(expr, &thalweg_expr::Context { zone: self.zone, clock: self.clock.clone() })
    }
}

/// Where an operator is built.
pub(crate) struct Site<'a> {
    pub plan: &'a JobPlan,
    pub node: &'a Node,
    /// The job's. See [`OperatorContext::of_input`].
    pub context: &'a OperatorContext,
    pub state: &'a mut TaskState,
}

impl<'a> Site<'a> {
    /// The columns of each input.
    pub fn inputs(&self) -> Vec<&'a Schema> {
        self.node.inputs().map(|edge| &self.plan.node(edge.from).schema).collect()
    }
}

/// Builds one subtask of `node`, with its tables in `state`. A lookup join loads its table or connects to it here.
///
/// Sources, sinks and the collector are the task's own, and are refused.
pub fn build(
    plan: &JobPlan,
    node: &Node,
    context: &OperatorContext,
    state: &mut TaskState,
) -> Result<Box<dyn Operator>> {
    let heritage = plan.ancestry.heirs.get(&node.state_id);
    let node = &Node { state_id: plan.ancestry.tables_of(&node.state_id).clone(), ..node.clone() };
    let site = Site { plan, node, context, state };
    heritage.map(|heritage| crate::migrate::register(&site, heritage)).transpose()?;
    match &node.kind {
        OperatorKind::Union => Ok(Box::new(Union)),
        OperatorKind::Repeat => Ok(Box::new(Repeat)),
        OperatorKind::Expand { projections } => Ok(Box::new(Expand::new(projections, context)?)),
        OperatorKind::Unnest(spec) => crate::unnest::build(spec, site),
        OperatorKind::Join(spec) => crate::join::build(spec, site),
        OperatorKind::Rank(spec) => crate::rank::build(spec, site),
        OperatorKind::Over(spec) => crate::over::build(spec, site),
        OperatorKind::Sort(spec) => crate::sort::build(spec, site),
        OperatorKind::Match(spec) => crate::pattern::build(spec, site),
        _ => build_with_one_input(site),
    }
}

fn build_with_one_input(site: Site) -> Result<Box<dyn Operator>> {
    let (inputs, context) = (site.inputs(), &site.context.of_input(site.node, 0));
    let Site { plan, node, state, .. } = site;
    Ok(match (&node.kind, inputs.first()) {
        (OperatorKind::Calc { filter, projection }, _) => Box::new(Calc::new(filter.as_ref(), projection, context)?),
        (OperatorKind::LookupJoin(spec), _) => match &spec.remembered_by {
            Some(key) => Gathering::boxed(RememberingJoin::new(&node.state_id, spec, key, context, state)?),
            None => Box::new(LookupJoin::new(spec, context)?),
        },
        (OperatorKind::Normalize { key }, _) => {
            Gathering::boxed(Normalize::new(&node.state_id, key, &node.schema, context, state))
        }
        (OperatorKind::Defer { key }, _) => Box::new(Defer::new(&node.state_id, key, &node.schema, context, state)),
        (OperatorKind::Upsert { key }, _) => Box::new(Upsert::new(key, context)),
        (OperatorKind::Materialize { key, matched_by }, _) => {
            Gathering::boxed(Materialize::new(&node.state_id, (key, matched_by), &node.schema, context, state))
        }
        (OperatorKind::WindowAssign(spec), Some(input)) => {
            window::assigner(&node.state_id, spec, input, context, state)?
        }
        (OperatorKind::Combine(spec), _) => Box::new(Combine::new(Input::new(spec, false)?, context)?),
        (OperatorKind::Aggregate { spec, combined }, _) => {
            let input = Input::new(spec, *combined)?;
            match &spec.window {
                Some(window) => aggregate::windowed(&node.state_id, input, window, context, state)?,
                None => {
                    let restated = Restated::of(plan, node, spec, context.state_ttl.is_some());
                    Gathering::boxed(GroupAggregate::new(&node.state_id, input, restated, context, state))
                }
            }
        }
        _ => return Err(Error::internal(format_args!("{} cannot be built as an operator", node.name))),
    })
}
