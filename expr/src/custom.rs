//! Scalar functions that users write in Rust.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use thalweg_common::Result;
use thalweg_common::offered::Offered;
use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{DataType, Expr, ExprKind};

use crate::function::mismatch;
use crate::{can_assign, cast};

/// Computes a function from a column for each argument. Only the rows of the mask matter.
pub type Body = Arc<dyn Fn(&[ArrayRef], &BooleanBuffer) -> Result<ArrayRef> + Send + Sync>;

static FUNCTIONS: Offered<(FunctionSignature, Body)> = Offered::none();

/// Lets plans that run in this process call a function.
pub fn offer(signature: FunctionSignature, body: Body) {
    FUNCTIONS.add(signature.code(), (signature, body));
}

/// The functions of this process.
pub fn offered() -> Vec<FunctionSignature> {
    FUNCTIONS.all().into_values().map(|(signature, _)| signature).collect()
}

pub(crate) fn body(code: &str) -> Result<Body> {
    FUNCTIONS.find(code).map(|(_, body)| body)
}

/// A call of the function that a script knows as `name`. Arguments are widened, never narrowed.
pub fn call(name: &str, signature: &FunctionSignature, arguments: Vec<Expr>) -> Result<Expr> {
    let fits = |(argument, wanted): (&Expr, &DataType)| {
        argument.data_type == DataType::Null || can_assign(&argument.data_type, wanted)
    };
    if arguments.len() != signature.parameters.len() || !arguments.iter().zip(&signature.parameters).all(fits) {
        let wanted: Vec<_> = signature.parameters.iter().map(ToString::to_string).collect();
        return Err(mismatch(name, &format!("({})", wanted.join(", ")), &arguments));
    }
    let arguments = arguments.into_iter().zip(&signature.parameters).map(|(argument, wanted)| cast(argument, wanted));
    let kind = ExprKind::Call(signature.code(), arguments.collect::<Result<_>>()?);
    Ok(Expr { kind, data_type: signature.result.clone() })
}
