//! Every function and operator by name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use thalweg_common::suggest::did_you_mean;
use thalweg_common::{Error, Result};
use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{Expr, ExprKind};

use crate::function::Function;

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(crate::functions::all);

static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    FUNCTIONS.iter().flat_map(|function| function.names().iter().map(move |name| (*name, function))).collect()
});

/// Flink's scalar functions that are still to be written.
const NOT_YET: &str = "
    OBJECT_OF OBJECT_UPDATE PARSE_JSON TRY_PARSE_JSON BITMAP_AND
    BITMAP_ANDNOT BITMAP_BUILD BITMAP_CARDINALITY BITMAP_FROM_BYTES BITMAP_OR BITMAP_TO_ARRAY BITMAP_TO_BYTES
    BITMAP_TO_STRING BITMAP_XOR";

/// The function with an upper-case name or alias.
pub(crate) fn find(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name).copied()
}

/// A call of the function or operator `name`, in any case, with its arguments checked and cast.
pub fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    let upper = name.to_ascii_uppercase();
    match find(&upper) {
        Some(function) => function.bind(arguments),
        None if NOT_YET.split_whitespace().any(|missing| missing == upper) => {
            Err(Error::user(format!("the function {upper} is not supported yet")))
        }
        None => Err(Error::user(format!("unknown function '{name}'{}", did_you_mean(name, BY_NAME.keys().copied())))),
    }
}

/// The names of the functions that are called by name, unlike operators.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    BY_NAME
        .keys()
        .copied()
        .filter(|name| name.starts_with(char::is_alphabetic) && !name.contains(' ') && *name != "NEG")
}

/// Whether equal rows always give equal results, unlike with `RAND()` or `NOW()`.
pub fn is_deterministic(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Column(_) | ExprKind::Literal(_) => true,
        ExprKind::Call(name, arguments) => {
            // As in Flink, a user's function is taken to be.
            let is_custom = FunctionSignature::name_in(name).is_some();
            (is_custom || find(name).is_some_and(|function| !function.is_volatile(arguments.len())))
                && arguments.iter().all(is_deterministic)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_has_two_meanings() {
        assert_eq!(BY_NAME.len(), FUNCTIONS.iter().map(|function| function.names().len()).sum::<usize>());
        assert_eq!(NOT_YET.split_whitespace().find(|name| find(name).is_some()), None);
    }

    #[test]
    fn the_manual_names_every_function() {
        let manual = include_str!("../../docs/functions.md");
        let words: Vec<_> = manual.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let is_function = |name: &&&str| {
            name.starts_with(char::is_alphabetic) && !name.contains(' ') && !["NEG", "ITEM"].contains(*name)
        };
        let missing: Vec<_> = BY_NAME.keys().filter(is_function).filter(|name| !words.contains(name)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
