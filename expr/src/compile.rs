//! Running an expression: a tree of kernels, with its constant parts already computed.
//!
//! A conditional does not split the batch. It narrows the *active* rows of its branches, and a
//! kernel is given NULL for the others, so that it neither works nor fails for them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, StringArray, new_empty_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute;
use thalweg_common::{Clock, Error, Result, Zone};
use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{ChangeBatch, DataType, Expr, ExprKind, Literal};

use crate::function::{Body, Conditional};
use crate::kernel::{Args, Kernel, Value, all_rows};
use crate::{custom, registry};

/// What expressions may depend on besides their row.
#[derive(Clone, Debug)]
pub struct Context {
    /// The session time zone.
    pub zone: Zone,
    /// The source of `NOW()` and its like, read once for each batch.
    pub clock: Clock,
}

/// An expression that is ready to run.
pub struct CompiledExpr {
    root: Node,
    data_type: DataType,
    context: Context,
}

impl CompiledExpr {
    /// Compiles the patterns of `expr` and computes its constant parts. One that fails, such as
    /// `1 / 0`, is an error only when a row needs it.
    pub fn new(expr: &Expr, context: &Context) -> Result<Self> {
        Ok(Self { root: Node::new(expr, context)?, data_type: expr.data_type.clone(), context: context.clone() })
    }

    /// The value for each row of `batch`, in the Arrow form of the expression's type.
    pub fn evaluate(&self, batch: &ChangeBatch) -> Result<ArrayRef> {
        if batch.rows == 0 {
            return Ok(new_empty_array(&self.data_type.to_arrow()));
        }
        self.root.evaluate(&Scope { batch, active: None, context: &self.context })?.expanded(batch.rows)
    }
}

impl std::fmt::Debug for CompiledExpr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CompiledExpr").field("data_type", &self.data_type).finish_non_exhaustive()
    }
}

/// A batch, and the rows of it whose results matter.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    batch: &'a ChangeBatch,
    active: Option<&'a BooleanBuffer>,
    context: &'a Context,
}

impl Scope<'_> {
    pub fn rows(&self) -> usize {
        self.batch.rows
    }

    pub fn active_rows(&self) -> BooleanBuffer {
        self.active.cloned().unwrap_or_else(|| all_rows(true, self.rows()))
    }

    /// Evaluates `node` for the `active` rows, if there are any. Its other rows are arbitrary.
    pub fn evaluate(&self, node: &Node, active: &BooleanBuffer) -> Result<Option<Value>> {
        match active.count_set_bits() {
            0 => Ok(None),
            count => node.evaluate(&Scope { active: (count < self.rows()).then_some(active), ..*self }).map(Some),
        }
    }
}

pub(crate) enum Node {
    Column(usize, DataType),
    Constant(ArrayRef),
    /// A constant part that cannot be computed.
    Failure(Error),
    Call {
        kernel: Kernel,
        arguments: Vec<Node>,
        types: Vec<DataType>,
        result: DataType,
    },
    Conditional {
        run: Conditional,
        arguments: Vec<Node>,
        result: DataType,
    },
    Custom(custom::Body, Vec<Node>),
}

impl Node {
    fn new(expr: &Expr, context: &Context) -> Result<Self> {
        let result = expr.data_type.clone();
        let (name, exprs) = match &expr.kind {
            ExprKind::Column(index) => return Ok(Self::Column(*index, result)),
            ExprKind::Literal(literal) => return constant(literal, &result, context).map(Self::Constant),
            ExprKind::Call(name, exprs) => (name, exprs),
        };
        let arguments = exprs.iter().map(|expr| Self::new(expr, context)).collect::<Result<Vec<_>>>()?;
        if FunctionSignature::name_in(name).is_some() {
            return Ok(Self::Custom(custom::body(name)?, arguments));
        }
        let unknown = || Error::user(format!("the plan calls {name} in a way that this release does not know"));
        let function = registry::find(name).filter(|function| function.takes(exprs.len())).ok_or_else(unknown)?;
        let is_constant =
            !function.is_volatile(exprs.len()) && arguments.iter().all(|node| matches!(node, Self::Constant(_)));
        let node = match &function.body {
            Body::Kernel(prepare) => {
                let types = exprs.iter().map(|expr| expr.data_type.clone()).collect();
                Self::Call { kernel: prepare(exprs)?, arguments, types, result }
            }
            Body::Conditional(run) => Self::Conditional { run: *run, arguments, result },
            Body::Shorthand(_) => return Err(unknown()),
        };
        if !is_constant {
            return Ok(node);
        }
        let one_row = Scope { batch: &ChangeBatch::inserts(Vec::new(), 1), active: None, context };
        Ok(node.evaluate(&one_row).map_or_else(Self::Failure, |value| Self::Constant(value.array)))
    }

    fn evaluate(&self, scope: &Scope) -> Result<Value> {
        let array = match self {
            Self::Column(index, data_type) => {
                let column =
                    scope.batch.columns.get(*index).filter(|column| *column.data_type() == data_type.to_arrow());
                column.cloned().ok_or_else(|| Error::internal(format_args!("column {index} is no {data_type}")))?
            }
            Self::Constant(array) => return Ok(Value { array: array.clone(), is_constant: true }),
            Self::Failure(error) => return Err(error.clone()),
            Self::Call { kernel, arguments, types, result } => {
                let mut values = arguments.iter().map(|node| node.evaluate(scope)).collect::<Result<Vec<_>>>()?;
                let varying = values.iter_mut().find(|value| !value.is_constant && !value.array.data_type().is_null());
                if let (Some(active), Some(value)) = (scope.active, varying) {
                    value.array =
                        compute::nullif(&value.array, &BooleanArray::new(!active, None)).map_err(Error::internal)?;
                }
                kernel(&Args { values: &values, types, result, rows: scope.rows(), context: scope.context })?
            }
            Self::Conditional { run, arguments, result } => run(arguments, scope, result)?,
            Self::Custom(body, arguments) => {
                let columns = arguments.iter().map(|node| node.evaluate(scope)?.expanded(scope.rows()));
                body(&columns.collect::<Result<Vec<_>>>()?, &scope.active_rows())?
            }
        };
        Ok(Value { array, is_constant: false })
    }
}

fn constant(literal: &Literal, result: &DataType, context: &Context) -> Result<ArrayRef> {
    let one_row = Args { values: &[], types: &[], result, rows: 1, context };
    let array: ArrayRef = match (literal, result) {
        (Literal::Null, _) => new_null_array(&result.to_arrow(), 1),
        (Literal::Boolean(value), _) => Arc::new(BooleanArray::from(vec![*value])),
        (Literal::Integer(value), _) => one_row.map_integers(|_| Ok(Some(*value)))?,
        (Literal::FloatBits(bits), DataType::Float) => {
            one_row.map_numbers(|_| Ok(Some(f64::from_bits(*bits) as f32)))?
        }
        (Literal::FloatBits(bits), _) => one_row.map_numbers(|_| Ok(Some(f64::from_bits(*bits))))?,
        (Literal::Decimal(digits), _) => {
            one_row.map_numbers(|_| digits.parse::<i128>().map(Some).map_err(Error::internal))?
        }
        (Literal::String(value), _) => Arc::new(StringArray::from(vec![value.as_str()])),
        (Literal::Bytes(value), _) => Arc::new(BinaryArray::from(vec![value.as_slice()])),
    };
    if *array.data_type() != result.to_arrow() {
        return Err(Error::internal(format_args!("{literal:?} is no {result}")));
    }
    Ok(array)
}
