//! Calls of aggregate functions.
//!
//! An accumulator reads one column. So a function of several values gets them as a `ROW`, and what it skips of them
//! becomes a part of its filter.

use sqlparser::ast::{DuplicateTreatment, FunctionArg, FunctionArgExpr, NullTreatment};
use thalweg_common::suggest::closest;
use thalweg_expr::literal;
use thalweg_plan::{AggregateFunction, DataType, Expr, ExprKind, Literal};

use super::aggregate::Call;
use super::expression::ExprBinder;
use super::function::Invocation;
use crate::diagnostic::{Diagnostic, Result};
use crate::logical::{conjunction, conjuncts};

const ALIASES: [(&str, AggregateFunction); 3] = [
    ("$SUM0", AggregateFunction::Sum0),
    ("STDDEV", AggregateFunction::StddevSamp),
    ("VARIANCE", AggregateFunction::VarSamp),
];

fn names() -> impl Iterator<Item = (&'static str, AggregateFunction)> {
    AggregateFunction::ALL.into_iter().map(|function| (function.name(), function)).chain(ALIASES)
}

/// Whether an aggregate has this upper-case name.
pub fn is_aggregate_name(name: &str) -> bool {
    names().any(|(known, _)| known == name)
}

impl Invocation<'_> {
    pub fn near_aggregate(&self) -> Option<String> {
        let near = closest(&self.name, names().map(|(name, _)| name)).filter(|near| *near != self.name);
        near.map(|near| format!("did you mean '{near}'?"))
    }
}

impl ExprBinder<'_> {
    /// The stand-in for the call, if it is an aggregate's, or asks about the grouping.
    pub fn aggregate_call(&mut self, call: &Invocation) -> Option<Result<Expr>> {
        if matches!(call.name.as_str(), "GROUPING" | "GROUPING_ID" | "GROUP_ID") {
            return Some(self.grouping_call(call));
        }
        let bound = self.bind_aggregate(call)?;
        let Some(groups) = &mut self.groups else {
            let hint = "aggregates belong in SELECT and HAVING; to use one elsewhere, compute it in a subquery";
            let message = format!("the aggregate {} cannot be used in {}", call.name, self.clause);
            return Some(Err(Diagnostic::new(call.at, message, hint)));
        };
        Some(bound.and_then(|bound| groups.add(bound, call.at)))
    }

    /// The call over the scope's columns, if it is an aggregate's.
    pub fn bind_aggregate(&self, call: &Invocation) -> Option<Result<Call>> {
        let (name, at) = (call.name.as_str(), call.at);
        if let Some((_, function)) = names().find(|(known, _)| *known == name) {
            let exprs = ExprBinder::new(self.binder, self.scope, "another aggregate");
            return Some(
                Aggregate { exprs, written: call, conditions: Vec::new(), constants: Vec::new() }.bind(function),
            );
        }
        Some(Err(match name {
            "APPROX_COUNT_DISTINCT" => {
                Diagnostic::new(at, format!("Flink has {name} in batch mode only"), "write COUNT(DISTINCT value)")
            }
            "LAG" | "LEAD" | "ROW_NUMBER" | "RANK" | "DENSE_RANK" => {
                Diagnostic::new(at, format!("{name} needs a window"), "add OVER (ORDER BY ...)")
            }
            _ if name.starts_with("BITMAP_") && name.ends_with("_AGG") => {
                Diagnostic::not_yet(at, format_args!("the aggregate function {name}"), "use COUNT(DISTINCT value)")
            }
            _ => return None,
        }))
    }
}

/// A call that is being bound.
struct Aggregate<'a> {
    exprs: ExprBinder<'a>,
    written: &'a Invocation<'a>,
    /// What a row must meet to count, beside its `FILTER`.
    conditions: Vec<Expr>,
    constants: Vec<Literal>,
}

/// The value of a number that is written out, perhaps in a cast.
fn number(expr: &Expr) -> Option<f64> {
    match (&expr.kind, &expr.data_type) {
        (ExprKind::Literal(Literal::Integer(value)), given) if given.is_integer() => Some(*value as f64),
        (ExprKind::Literal(Literal::FloatBits(bits)), _) => Some(f64::from_bits(*bits)),
        (ExprKind::Literal(Literal::Decimal(digits)), DataType::Decimal(_, scale)) => {
            format!("{digits}e-{scale}").parse().ok()
        }
        (ExprKind::Call(name, values), given) if name == "CAST" && given.is_numeric() => {
            number(values.first()?).map(|value| if given.is_integer() { value.trunc() } else { value })
        }
        _ => None,
    }
}

impl Aggregate<'_> {
    fn bind(mut self, function: AggregateFunction) -> Result<Call> {
        use AggregateFunction::{Count, Max, Min, Percentile};
        let Invocation { name, at, arguments, quantifier, filter, .. } = self.written;
        let mut distinct = *quantifier == Some(DuplicateTreatment::Distinct);
        let values = match arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function == Count && !distinct => None,
            _ => Some(self.exprs.bind_all(self.written.positional()?)?),
        };
        let gives_array = function == Percentile && values.iter().flatten().any(|it| it.data_type.is_nested());
        let mut argument = values.map(|values| self.argument(function, &values)).transpose()?;
        let given = argument.as_ref().map_or(&DataType::BigInt, |argument| &argument.data_type);
        let result = function.result_type(given).filter(|_| *given != DataType::Null);
        let data_type = result.filter(|it| it.nesting() <= DataType::MAX_NESTING).ok_or_else(|| {
            Diagnostic::new(*at, format!("{name} cannot take a {given}"), "CAST the value to a type of number")
        })?;
        // Spellings that mean the same share an accumulator, and its saved state.
        distinct &= !matches!(function, Min | Max);
        let never_null = |value: &mut Expr| matches!(&value.kind, ExprKind::Literal(value) if *value != Literal::Null);
        argument.take_if(|value| function == Count && !distinct && never_null(value));
        let mut filter = filter.map(|filter| self.exprs.condition(filter)).transpose()?;
        if !self.conditions.is_empty() {
            filter = conjunction(filter.into_iter().flat_map(conjuncts).chain(self.conditions).collect());
        }
        let data_type = if gives_array { DataType::array(data_type) } else { data_type };
        Ok(Call { function, argument, distinct, filter, constants: self.constants, data_type })
    }

    /// The column that the accumulator reads.
    fn argument(&mut self, function: AggregateFunction, values: &[Expr]) -> Result<Expr> {
        use AggregateFunction::*;
        let name = &self.written.name;
        match (function, values) {
            (Count, [_, _, ..]) => {
                values.iter().try_for_each(|value| self.skip_null(value))?;
                self.call("ROW", values)
            }
            (ArrayAgg, [value]) if self.written.nulls == Some(NullTreatment::IgnoreNulls) => {
                self.skip_null(value).map(|()| value.clone())
            }
            (ListAgg, [value, separator @ ..]) if separator.len() <= 1 => self.list_item(value, separator.first()),
            (ListAgg, _) => Err(self.misused("a string, and perhaps a separator", "value, ', '")),
            (Percentile, [value, shares, frequency @ ..]) if frequency.len() <= 1 => {
                self.shares(shares)?;
                self.weighted(value, frequency.first())
            }
            (Percentile, _) => Err(self.misused("a number, a percentage, and perhaps a frequency", "value, 0.95")),
            (JsonArrayAgg, [on_null, value]) => self.json(on_null, value),
            (JsonObjectAgg, [on_null, key, value]) if key.data_type.is_string() => {
                let value = self.json(on_null, value)?;
                self.call("ROW", &[key.clone(), value])
            }
            (JsonObjectAgg, _) => Err(self.misused("one key that is a string, and its value", "KEY key VALUE value")),
            (_, [value]) if function != JsonArrayAgg => Ok(value.clone()),
            _ => Err(Diagnostic::new(
                self.written.at,
                format!("{name} takes one argument"),
                format!("write {name}(value)"),
            )),
        }
    }

    fn list_item(&mut self, value: &Expr, separator: Option<&Expr>) -> Result<Expr> {
        match separator.map(|separator| &separator.kind) {
            Some(ExprKind::Literal(Literal::String(separator))) if separator == "," => {}
            Some(ExprKind::Literal(separator @ Literal::String(_))) => self.constants.push(separator.clone()),
            Some(_) => return Err(self.misused("a separator that is a constant string", "value, ', '")),
            None => {}
        }
        if value.data_type.is_string() { Ok(value.clone()) } else { self.cast(value, &DataType::STRING) }
    }

    fn shares(&mut self, shares: &Expr) -> Result<()> {
        let listed = match &shares.kind {
            ExprKind::Call(name, listed) if name == "ARRAY" => listed.as_slice(),
            _ => std::slice::from_ref(shares),
        };
        for share in listed {
            let share = number(share).filter(|share| (0.0..=1.0).contains(share));
            let refused = || self.misused("percentages that are constants from 0 to 1", "value, ARRAY[0.5, 0.95]");
            let share = share.ok_or_else(refused)?;
            self.constants.push(Literal::FloatBits(share.to_bits()));
        }
        Ok(())
    }

    fn weighted(&mut self, value: &Expr, frequency: Option<&Expr>) -> Result<Expr> {
        if !value.data_type.is_numeric() || frequency.is_some_and(|frequency| !frequency.data_type.is_integer()) {
            return Err(self.misused("a number, and a frequency that is an integer", "value, 0.95, frequency"));
        }
        let double = self.cast(value, &DataType::Double)?;
        let Some(frequency) = frequency else { return Ok(double) };
        self.skip_null(value)?;
        let is_positive = self.call(">", &[frequency.clone(), Expr::literal(Literal::Integer(0), DataType::Int)])?;
        self.conditions.push(is_positive);
        self.call("ROW", &[double, frequency.clone()])
    }

    /// The value as JSON text.
    fn json(&mut self, on_null: &Expr, value: &Expr) -> Result<Expr> {
        let text = self.call("JSON_STRING", std::slice::from_ref(value))?;
        if matches!(&on_null.kind, ExprKind::Literal(Literal::String(word)) if word == "NULL") {
            return self.call("COALESCE", &[text, literal::string("null")]);
        }
        self.skip_null(value).map(|()| text)
    }

    fn skip_null(&mut self, value: &Expr) -> Result<()> {
        self.call("IS NOT NULL", std::slice::from_ref(value)).map(|present| self.conditions.push(present))
    }

    fn call(&self, name: &str, arguments: &[Expr]) -> Result<Expr> {
        self.exprs.checked(thalweg_expr::call(name, arguments.to_vec()), || self.written.at)
    }

    fn cast(&self, value: &Expr, data_type: &DataType) -> Result<Expr> {
        self.exprs.checked(thalweg_expr::cast(value.clone(), data_type), || self.written.at)
    }

    fn misused(&self, takes: &str, example: &str) -> Diagnostic {
        let Invocation { name, at, .. } = self.written;
        Diagnostic::new(*at, format!("{name} takes {takes}"), format!("write {name}({example})"))
    }
}
