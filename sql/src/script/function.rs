//! `CREATE FUNCTION`, which gives a name to a function that a TaskManager offers.

use std::collections::BTreeSet;

use sqlparser::ast::Ident;
use thalweg_plan::JobPlan;

use super::Run;
use crate::bind::is_aggregate_name;
use crate::diagnostic::{Diagnostic, Result};
use crate::syntax::{CreateFunction, Existing};

const HOW_TO_OFFER: &str = "functions are written in Rust; start the program that has it as a TaskManager \
                            (docs/dataflows.md)";

impl Run<'_> {
    pub(super) fn create_function(&mut self, function: CreateFunction) -> Result<()> {
        let CreateFunction { existing, name, code: (at, code), foreign_language } = function;
        let key = name.value.to_uppercase();
        let taken =
            |by: &str, hint: &str| Err(Diagnostic::new(name.span.start, format!("'{}' {by}", name.value), hint));
        if is_aggregate_name(&key) || thalweg_expr::function_names().any(|built_in| built_in == key) {
            return taken("is a built-in function", "choose another name");
        }
        match existing {
            Existing::IsAnError if self.catalog.functions.contains_key(&key) => {
                return taken("exists already", "DROP it first, or write CREATE FUNCTION IF NOT EXISTS");
            }
            Existing::Stays if self.catalog.functions.contains_key(&key) => return Ok(()),
            _ => {}
        }
        let offered = &self.options.functions;
        let mut namesakes = offered.iter().filter(|function| function.name == code);
        let signature = namesakes.next().ok_or_else(|| {
            let near = thalweg_common::suggest::closest(&code, offered.iter().map(|function| function.name.as_str()));
            let hint = near.map_or_else(|| HOW_TO_OFFER.to_owned(), |near| format!("did you mean '{near}'?"));
            Diagnostic::new(at, format!("no TaskManager offers a function '{code}'"), hint)
        })?;
        if let Some(other) = namesakes.find(|other| *other != signature) {
            let message = format!("TaskManagers offer both the {} and the {}", signature.code(), other.code());
            return Err(Diagnostic::new(at, message, "offer one of them by another name"));
        }
        let unused = |(at, language)| (at, format!("LANGUAGE {language} has no effect: '{code}' is offered in Rust"));
        self.effects.warnings.extend(foreign_language.map(unused));
        self.catalog.functions.insert(key, signature.clone());
        Ok(())
    }

    pub(super) fn drop_function(&mut self, name: &Ident, if_exists: bool) -> Result<()> {
        if self.catalog.functions.remove(&name.value.to_uppercase()).is_some() || if_exists {
            return Ok(());
        }
        Err(Diagnostic::unknown(
            name.span.start,
            "function",
            &name.value,
            self.catalog.functions.keys().map(String::as_str),
        ))
    }

    /// The functions that a plan calls. Expressions lie in every kind of operator, so its stored form is searched.
    pub(super) fn functions_in(&self, plan: &JobPlan) -> BTreeSet<String> {
        if self.catalog.functions.is_empty() {
            return BTreeSet::new();
        }
        let stored = serde_json::json!(plan).to_string();
        let is_called = |code: &String| stored.contains(code) || stored.contains(&code.replace('$', "\\\\u0024"));
        self.catalog.functions.values().map(|function| function.code()).filter(is_called).collect()
    }
}
