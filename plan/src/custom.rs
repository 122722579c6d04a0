//! Operators and functions that users write in Rust. A plan names their code, and TaskManagers offer it.

use serde::{Deserialize, Serialize};

use crate::{DataType, Field, Schema};

/// The columns of a stream between custom operators: the record as MessagePack, and its event time or NULL.
pub fn record_schema() -> Schema {
    [Field::new("record", DataType::BYTES), Field::new("event_time", DataType::TimestampLtz(3))].into_iter().collect()
}

/// An operator whose code is a user's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomSpec {
    /// The name that its code is offered by.
    pub code: String,
    /// What it has declared, if it has state.
    pub keyed: Option<Declared>,
}

/// What an operator with state declares before it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    /// Its saved state is found by this alone.
    pub uid: String,
    /// Its windows in words, if it has any. State serves no others.
    pub windows: Option<String>,
    /// Its states, beside which it always has timers.
    pub states: Vec<DeclaredState>,
    /// Whether it is told of every completed checkpoint.
    pub wants_commit_notices: bool,
    /// Whether it asks for completed checkpoints at its own pace.
    pub asks_for_checkpoints: bool,
}

/// One state of an operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredState {
    /// No other state of the operator has it.
    pub name: String,
    /// What it holds for each key.
    pub kind: StateKind,
    /// The version of its values, from 1.
    pub version: u16,
    /// Whether a function brings values of earlier versions to this one.
    pub migrates: bool,
    /// How long a value outlives its last write.
    pub ttl_ms: Option<u64>,
}

/// What a state holds for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateKind {
    /// One value.
    Value,
    /// Values in the order of their arrival.
    List,
    /// Values by a key of their own.
    Map,
}

impl StateKind {
    /// Its name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::List => "list",
            Self::Map => "map",
        }
    }
}

const FUNCTION_PREFIX: &str = "function ";

/// What a scalar function takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionSignature {
    /// What follows `AS` in `CREATE FUNCTION`.
    pub name: String,
    /// The types of its arguments.
    pub parameters: Vec<DataType>,
    /// The type of its result.
    pub result: DataType,
}

impl FunctionSignature {
    /// The name that plans call it by. It has the types, so that no call reaches a function with others.
    pub fn code(&self) -> String {
        let parameters: Vec<_> = self.parameters.iter().map(ToString::to_string).collect();
        format!("{FUNCTION_PREFIX}{}({}) returning {}", self.name, parameters.join(", "), self.result)
    }

    /// The name of the function that a call is of, if it is a user's.
    pub fn name_in(code: &str) -> Option<&str> {
        Some(code.strip_prefix(FUNCTION_PREFIX)?.rsplit_once('(')?.0)
    }
}
