//! Calls of scalar functions and casts.

use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, Ident, NullTreatment,
};
use thalweg_plan::{DataType, Expr, Field};

use super::expression::ExprBinder;
use super::refuse_foreign;
use crate::diagnostic::{Diagnostic, Position, Result};
use crate::limits;
use crate::syntax;

/// A call without the modifiers that are refused everywhere.
pub struct Invocation<'a> {
    /// In upper case.
    pub name: String,
    pub written: Ident,
    pub at: Position,
    pub arguments: &'a [FunctionArg],
    pub quantifier: Option<DuplicateTreatment>,
    pub filter: Option<&'a ast::Expr>,
    pub nulls: Option<NullTreatment>,
}

impl<'a> Invocation<'a> {
    pub fn of(function: &'a Function, syntax: &syntax::Syntax) -> Result<Self> {
        let Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let at = syntax::start(name);
        let not_yet = |word: &str, feature: &str| {
            Err(Diagnostic::not_yet(
                syntax.find_after(at, &[word]),
                feature,
                "aggregate with GROUP BY or a TUMBLE window",
            ))
        };
        if over.is_some() {
            let message = "a call with OVER belongs in SELECT, QUALIFY or ORDER BY, outside any aggregate";
            return Err(Diagnostic::new(syntax.find_after(at, &["OVER"]), message, "compute it in a subquery"));
        }
        if !within_group.is_empty() {
            return not_yet("WITHIN", "WITHIN GROUP");
        }
        let FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) = args else {
            return Err(Diagnostic::foreign(at, "a call without a list of arguments"));
        };
        let has_parameters = *parameters != FunctionArguments::None;
        refuse_foreign(at, &[(*uses_odbc_syntax, "a JDBC escape"), (has_parameters, "a second list of arguments")])?;
        let (nulls, clauses) = match &clauses[..] {
            [FunctionArgumentClause::IgnoreOrRespectNulls(nulls), rest @ ..] => (Some(*nulls), rest),
            clauses => (*null_treatment, clauses),
        };
        if let Some(clause) = clauses.first() {
            return Err(Diagnostic::not_yet(at, format_args!("'{clause}' among a function's arguments"), "remove it"));
        }
        let call = Self::plain(name, args)?;
        match (nulls, call.name.as_str()) {
            (None, _)
            | (_, "ARRAY_AGG")
            | (Some(NullTreatment::IgnoreNulls), "FIRST_VALUE" | "LAST_VALUE")
            | (Some(NullTreatment::RespectNulls), "LAG") => {}
            (Some(nulls), name) => return Err(Diagnostic::not_yet(at, format_args!("{nulls} in {name}"), "remove it")),
        }
        Ok(Self { nulls, quantifier: *duplicate_treatment, filter: filter.as_deref(), ..call })
    }

    pub fn plain(name: &ast::ObjectName, arguments: &'a [FunctionArg]) -> Result<Self> {
        let at = syntax::start(name);
        let Ok([written]) = <[Ident; 1]>::try_from(syntax::parts(name)?) else {
            return Err(Diagnostic::not_yet(
                at,
                format_args!("a catalog's function, as {name} is,"),
                "use a built-in one",
            ));
        };
        Ok(Self {
            name: written.value.to_uppercase(),
            written,
            at,
            arguments,
            quantifier: None,
            filter: None,
            nulls: None,
        })
    }

    /// Fails if the call has what only an aggregate may have.
    pub fn refuse_modifiers(&self) -> Result<()> {
        if self.quantifier.is_some() || self.filter.is_some() {
            return Err(self.only_for_aggregates("DISTINCT, ALL or FILTER"));
        }
        Ok(())
    }

    /// The arguments of a call that is no aggregate.
    pub fn values(&self) -> Result<Vec<&'a ast::Expr>> {
        self.refuse_modifiers()?;
        self.positional()
    }

    pub fn positional(&self) -> Result<Vec<&'a ast::Expr>> {
        let value = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
            FunctionArg::Unnamed(_) => Err(Diagnostic::new(
                self.at,
                format!("{} cannot take *", self.name),
                self.near_aggregate().unwrap_or_else(|| "only COUNT(*) can; name a column".into()),
            )),
            FunctionArg::Named { .. } | FunctionArg::ExprNamed { .. } => {
                Err(Diagnostic::new(self.at, format!("{} takes no named arguments", self.name), "give them in order"))
            }
        };
        self.arguments.iter().map(value).collect()
    }

    fn only_for_aggregates(&self, what: &str) -> Diagnostic {
        let hint = self.near_aggregate().unwrap_or_else(|| "only aggregates can".into());
        Diagnostic::new(self.at, format!("{} cannot take {what}", self.name), hint)
    }
}

/// A cast removes no NULL from within a value, whatever its type says.
fn as_nullable_as(to: &DataType, from: &DataType) -> DataType {
    to.with_parts(|index, part| match from.parts().get(index) {
        Some(given) => Field {
            not_null: part.not_null && given.not_null,
            ..Field::new(part.name.clone(), as_nullable_as(&part.data_type, &given.data_type))
        },
        None => part.clone(),
    })
}

impl ExprBinder<'_> {
    pub fn function(&mut self, function: &Function) -> Result<Expr> {
        let call = Invocation::of(function, self.binder.syntax)?;
        let (name, at) = (call.name.as_str(), call.at);
        if let Some(special) = self.aggregate_call(&call).or_else(|| self.window_call(&call)) {
            return special;
        }
        if let Some(value) = self.context_call(&call) {
            return value;
        }
        let arguments = self.bind_all(call.values()?)?;
        let built = match (name, <[Expr; 2]>::try_from(arguments)) {
            ("CAST" | "TRY_CAST", Ok([value, target])) if call.written.quote_style.is_none() => {
                let cast = if name == "CAST" { thalweg_expr::cast } else { thalweg_expr::try_cast };
                let to = as_nullable_as(&target.data_type, &value.data_type);
                cast(value, &to)
            }
            (_, arguments) => {
                let arguments = arguments.map_or_else(|arguments| arguments, Vec::from);
                let given: usize = arguments.iter().map(limits::size).sum();
                // A function that is written out in others may repeat its arguments.
                let built = match self.binder.catalog.catalog.functions.get(name) {
                    Some(function) => thalweg_expr::custom::call(&call.written.value, function, arguments),
                    None => thalweg_expr::call(name, arguments),
                };
                self.binder.budget.spend(built.as_ref().map_or(0, limits::size).saturating_sub(given), at)?;
                built
            }
        };
        if let (Err(error), Some(hint)) = (&built, call.near_aggregate())
            && error.message().starts_with("unknown function")
        {
            return Err(Diagnostic::new(at, format!("unknown function '{}'", call.written.value), hint));
        }
        self.checked(built, || at)
    }
}
