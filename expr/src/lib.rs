//! Flink's scalar typing rules, casts, operators and functions, as vectorised Arrow kernels.
//!
//! An [`Expr`](thalweg_plan::Expr) is *built* with [`literal`], [`call`] and [`cast`], which check
//! it, write out every implicit cast and give it Flink's type. It is *run* as a [`CompiledExpr`].
//! Errors carry no position; the binder adds it.
//!
//! # Operators
//!
//! Operators are calls too. Their names are stored in plans, so they never change.
//!
//! | Name | Arguments |
//! |---|---|
//! | `+` `-` `*` `/` `%` `=` `<>` `<` `<=` `>` `>=` `\|\|` | left, right |
//! | `IS DISTINCT FROM`, `IS NOT DISTINCT FROM` | left, right |
//! | `AND`, `OR` | two or more |
//! | `NEG`, `NOT`, `IS [NOT] NULL`, `IS [NOT] TRUE`, `IS [NOT] FALSE` | value |
//! | `IN` | value, item, ... |
//! | `LIKE`, `SIMILAR TO` | value, pattern\[, escape\] |
//! | `CASE` | when, then, ..., else (pass [`literal::null`] if there is no `ELSE`) |
//! | `.` | row, the name of a field |
//! | `[]` | array or map, number or key |
//! | `EXTRACT` | unit, value |
//! | `FLOOR`, `CEIL` | value\[, unit\] |
//! | `TIMESTAMPADD` | unit, count, value |
//! | `TIMESTAMPDIFF` | unit, from, to |
//! | `MILLISECONDS SINCE` | to, from |
//! | `TRIM` | side, characters, string |
//! | `POSITION` | needle, string\[, from\] |
//! | `SUBSTRING` | string, from\[, for\] |
//! | `OVERLAY` | string, placing, from\[, for\] |
//! | `BETWEEN SYMMETRIC` | value, bound, bound |
//! | `OVERLAPS` | start, end, start, end |
//! | `IS JSON VALUE`, `IS JSON SCALAR`, `IS JSON ARRAY`, `IS JSON OBJECT` | text |
//! | `JSON_EXISTS` | text, path, on error |
//! | `JSON_VALUE` | text, path, a NULL of the result's type, on empty, its default, on error, its default |
//! | `JSON_QUERY` | text, path, a NULL of the result's type, wrapper, on empty, on error |
//! | `JSON_OBJECT` | on null, key, value, ... |
//! | `JSON_ARRAY` | on null, value, ... |
//!
//! A unit (`HOUR`), a side (`BOTH`) or a behaviour (`EMPTY ARRAY`, `ABSENT`) is an upper-case string literal.
//! `CURRENT_TIMESTAMP` and its like are calls with no arguments.

mod calendar;
mod cast;
mod coercion;
mod compile;
pub mod custom;
mod decimal;
mod display;
mod function;
mod functions;
pub mod json;
mod kernel;
pub mod literal;
mod nested;
mod pattern;
mod registry;
pub mod text;

pub use cast::{cast, try_cast};
pub use coercion::{can_assign, common_type};
pub use compile::{CompiledExpr, Context};
pub use display::display;
pub use functions::clock::{over_watermark_column, reads_watermark};
pub use nested::decoded_maps;
pub use registry::{call, function_names, is_deterministic};
