//! From text to statements.
//!
//! sqlparser reads queries. A pass over its tokens comes first, our dialect reads Flink's special
//! forms of expression, and every other statement has a parser of our own on sqlparser's cursor.

mod alter;
mod cursor;
mod data_type;
mod definition;
mod dialect;
mod hints;
mod inquiry;
mod interval;
mod json;
mod pattern;
mod pieces;
mod shorthand;
mod special_form;
mod statement;
mod table;
mod tokens;

pub use alter::{Place, TableChange};
pub use definition::{CreateAs, CreateFunction, Creation, Definition, Existing, ObjectKind, ViewDefinition};
pub use dialect::Syntax;
pub use inquiry::{Inquiry, Pattern, Subject};
pub use pattern::{MatchClause, OrderKey, SkipClause};
pub use pieces::{Split, split};
pub use special_form::{ANY_OF_VALUES, NILADIC_FUNCTIONS, PARTITIONED_ARGUMENT, TABLE_ARGUMENT};
pub use statement::{Insert, Statement, Statements};
pub use table::{ColumnDefinition, ColumnSource, Feature, Like, Merge, TableDefinition, TableOption, Watermark};

use std::ops::Range;

use sqlparser::ast::{Ident, ObjectName, ObjectNamePart};
use sqlparser::tokenizer::Token;

use crate::diagnostic::{Diagnostic, Position, Result};

pub const DEFAULT_CATALOG: &str = "default_catalog";
pub const DEFAULT_DATABASE: &str = "default_database";

/// Where a name starts.
pub fn start(name: &ObjectName) -> Position {
    name.0.first().and_then(ObjectNamePart::as_ident).map_or(Position::empty(), |part| part.span.start)
}

/// The parts of a dotted name.
pub fn parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let part = |part: &ObjectNamePart| match part {
        ObjectNamePart::Identifier(part) if part.quote_style != Some('\'') => Ok(part.clone()),
        ObjectNamePart::Identifier(part) => Err(Diagnostic::unexpected(part.span.start, "'", "a name")),
        ObjectNamePart::Function(_) => Err(Diagnostic::foreign(start(name), "a function in a name")),
    };
    name.0.iter().map(part).collect()
}

/// The last part of a table's name. [`Syntax::qualifier`] finds its database again.
pub fn table_name(parts: &[Ident]) -> Result<Ident> {
    match parts {
        [name] | [_, name] => Ok(name.clone()),
        [catalog, _, name] => check_catalog(catalog).map(|()| name.clone()),
        _ => Err(Diagnostic::new(
            parts.first().map_or(Position::empty(), |part| part.span.start),
            "a table's name has at most three parts",
            "write catalog.database.table; if a dot is a part of a name, put that name in backticks",
        )),
    }
}

fn check_catalog(name: &Ident) -> Result<()> {
    if name.value == DEFAULT_CATALOG {
        return Ok(());
    }
    let feature = format!("a catalog other than {DEFAULT_CATALOG}, such as '{}',", name.value);
    Err(Diagnostic::not_yet(name.span.start, feature, "create the tables in the script, and leave the catalog out"))
}

impl Syntax {
    /// The part of a dotted name that stands before this one.
    pub fn qualifier(&self, name: &Ident) -> Option<Ident> {
        let [.., part, dot] = self.tokens_before(name.span.start) else { return None };
        let (Token::Word(word), Token::Period) = (&part.token, &dot.token) else { return None };
        Some(word.to_ident(part.span))
    }

    /// Whether the list of the `SELECT` at a position starts with `*`.
    pub fn selects_star(&self, select: Position) -> bool {
        let is_keyword = |token: &Token| ["SELECT", "DISTINCT", "ALL"].iter().any(|word| cursor::is_word(token, word));
        self.tokens_from(select).iter().map(|next| &next.token).find(|next| !is_keyword(next)) == Some(&Token::Mul)
    }

    fn tokens_before(&self, at: Position) -> &[sqlparser::tokenizer::TokenWithSpan] {
        &self.tokens()[..self.tokens().len() - self.tokens_from(at).len()]
    }
}

/// A part of a script as it is written.
pub fn written(script: &str, Range { start, end }: &Range<Position>) -> String {
    let lines = (1..).zip(script.split_inclusive('\n')).filter(|(line, _)| (start.line..=end.line).contains(line));
    let letters = lines.flat_map(|(line, text)| (1..).map(move |column| Position::new(line, column)).zip(text.chars()));
    letters.filter(|(at, _)| start <= at && at < end).map(|(_, letter)| letter).collect()
}

pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quoted_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
