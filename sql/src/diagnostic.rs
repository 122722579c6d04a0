//! Errors in a script: each has a position, a message and a hint, and is shown as a compiler would.

use std::fmt::Display;

use sqlparser::parser::ParserError;
use thalweg_common::Error;
use thalweg_common::suggest::closest;
use thalweg_connectors::secret::{is_secret, masked};
use unicode_width::UnicodeWidthChar;

use crate::limits;

/// A line and a column, both counted from 1.
pub type Position = sqlparser::tokenizer::Location;

/// A result whose error points into the script.
pub type Result<T> = std::result::Result<T, Diagnostic>;

/// How much of a long line is shown on each side of the caret.
const EXCERPT_CHARS: usize = 100;
/// Messages quote the script, so they are cut too.
const MESSAGE_CHARS: usize = 600;

/// What is wrong, where, and what to do.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub at: Position,
    pub message: String,
    hint: String,
}

impl Diagnostic {
    /// SQL that is wrong.
    pub fn new(at: Position, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { at, message: message.into(), hint: hint.into() }
    }

    /// SQL that Flink runs and we do not.
    pub fn not_yet(at: Position, feature: impl Display, hint: impl Into<String>) -> Self {
        Self::new(at, format!("{feature} is not supported yet"), hint)
    }

    /// Syntax of another SQL dialect.
    pub fn foreign(at: Position, feature: impl Display) -> Self {
        Self::new(at, format!("{feature} is not Flink SQL"), "docs/sql.md lists the syntax that is accepted")
    }

    /// A name that is none of `known`, with the closest as a suggestion, or else the first few.
    pub fn unknown<'a>(at: Position, kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match closest(name, known.iter().copied()) {
            Some(near) if near.to_lowercase() == name.to_lowercase() => {
                format!("did you mean '{near}'? Names are case-sensitive")
            }
            Some(near) => format!("did you mean '{near}'?"),
            None if known.is_empty() => format!("no {kind} is defined at this point"),
            None if known.len() > 20 => format!("known here: {}, ...", known[..20].join(", ")),
            None => format!("known here: {}", known.join(", ")),
        };
        Self::new(at, format!("unknown {kind} '{name}'"), hint)
    }

    /// Another crate's message. Its advice follows a semicolon; without any, `hint` serves.
    pub fn from_cause(at: Position, cause: impl Display, hint: &str) -> Self {
        let cause = cause.to_string();
        let outside_quotes = |&(index, _): &(usize, &str)| cause[..index].matches('\'').count().is_multiple_of(2);
        match cause.match_indices("; ").take(20).find(outside_quotes) {
            Some((index, _)) => Self::new(at, &cause[..index], &cause[index + 2..]),
            None => Self::new(at, cause, hint),
        }
    }

    /// An error of sqlparser, which has its position only as text, and not always.
    pub fn from_parser(error: ParserError, fallback: Position) -> Self {
        let text = match error {
            ParserError::RecursionLimitExceeded => return limits::nested_too_deeply(fallback),
            ParserError::TokenizerError(text) | ParserError::ParserError(text) => text,
        };
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Position::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, at) = located.unwrap_or((&text, fallback));
        match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found")) {
            Some((expected, found)) => Self::unexpected(at, found.trim_start_matches(':').trim(), expected),
            None => Self::new(at, format!("syntax error: {message}"), "docs/sql.md lists the syntax that is accepted"),
        }
    }

    /// A token that does not belong where it is.
    pub fn unexpected(at: Position, found: &str, expected: &str) -> Self {
        let message = match found {
            "EOF" => "syntax error: the statement ends too early".to_owned(),
            // It may be a secret whose key lacks its equals sign.
            _ if found.starts_with('\'') => "syntax error: unexpected string".to_owned(),
            _ => format!("syntax error: unexpected '{found}'"),
        };
        let expected = match expected {
            _ if expected.len() == 1 => format!("'{expected}'"),
            "an identifier after AS" | "table name" => "a name; a reserved word is one only in `backticks`".to_owned(),
            _ => expected.to_owned(),
        };
        Self::new(at, message, format!("expected {expected}"))
    }

    /// The same error with better advice.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// The same error at another position.
    pub fn moved_to(self, at: Position) -> Self {
        Self { at, ..self }
    }

    /// The error as the user sees it.
    pub fn render(&self, file_name: &str, script: &str) -> Error {
        let (line, column) = (self.at.line.max(1), self.at.column.max(1));
        let text = lines_without_secrets(script).nth(line as usize - 1).unwrap_or_default();
        let caret = (column as usize - 1).min(text.len());
        let (from, to) = (caret.saturating_sub(EXCERPT_CHARS), (caret + EXCERPT_CHARS).min(text.len()));
        let ellipsis = |cut: bool| if cut { "..." } else { "" };
        let (before, after) = (ellipsis(from > 0), ellipsis(to < text.len()));
        let excerpt: String = text[from..to].iter().collect();
        let indent = before.len() + text[from..caret].iter().filter_map(|letter| letter.width()).sum::<usize>();
        let (gutter, indent) = (" ".repeat(line.to_string().len()), " ".repeat(indent));
        let (message, hint) = (shortened(&self.message), shortened(&self.hint));
        Error::user(format!(
            "{file_name}:{line}:{column}: {message} (line {line}, column {column})\n \
             {line} | {before}{excerpt}{after}\n {gutter} | {indent}^\nhint: {hint}"
        ))
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MESSAGE_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// A part of a script as it may be shown.
pub fn text_without_secrets(text: &str) -> String {
    lines_without_secrets(text).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

fn lines_without_secrets(text: &str) -> impl Iterator<Item = Vec<char>> {
    // A value may stand on the line after its key.
    text.split('\n').scan(false, |secret, line| Some(without_secrets(line, secret)))
}

/// The line with a star for each character of a secret's value, and a space for each control character.
fn without_secrets(line: &str, secret: &mut bool) -> Vec<char> {
    const SECRET_KEYS: [&str; 6] = ["password", "secret", "token", "jaas", "credential", "access-key"];
    let is_key = |part: &str| is_secret(part) || SECRET_KEYS.iter().any(|key| part.to_lowercase().contains(key));
    let (mut shown, mut quoted, mut previous) = (Vec::new(), true, "");
    for (index, part) in line.split('\'').enumerate() {
        quoted = !quoted;
        // An apostrophe in a comment or a name has swapped the inside and the outside.
        if quoted && index > 1 && part.trim() == "=" && is_key(previous) {
            (quoted, *secret) = (false, true);
        }
        if index > 0 {
            shown.push('\'');
        }
        // A URL or a JAAS entry can hold a password under any key, and on a line of its own.
        let hidden = (quoted && *secret) || masked("", part) != part;
        shown.extend(part.chars().map(|letter| match letter {
            _ if hidden => '*',
            _ if letter.is_control() => ' ',
            _ => letter,
        }));
        *secret = if quoted { *secret || is_key(part) } else { *secret && matches!(part.trim(), "" | "=") };
        previous = part;
    }
    shown
}
