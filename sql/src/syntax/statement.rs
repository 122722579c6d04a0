//! The statements of a script, read one at a time so that errors come in the script's order.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use thalweg_common::suggest::closest;

use super::cursor::{Cursor, is_word};
use super::definition::{CreateAs, Creation, Definition, Existing};
use super::inquiry::{Inquiry, Subject};
use super::{Syntax, tokens};
use crate::diagnostic::{Diagnostic, Position, Result};

/// The statements that are read by their first words.
const OPENINGS: &[&str] = &[
    "CREATE",
    "REPLACE TABLE",
    "ALTER",
    "DROP",
    "USE",
    "SHOW",
    "DESCRIBE",
    "DESC",
    "SET",
    "RESET",
    "EXPLAIN",
    "BEGIN",
];
const QUERY_WORDS: [&str; 3] = ["SELECT", "WITH", "VALUES"];
pub(super) const SEE_STATEMENTS: &str = "docs/sql.md lists the statements that a script may use";
const NO_JARS: &str = "connectors and formats are built in, and functions are written in Rust; remove the statement";
const BATCH_ONLY: &str = "Flink runs it in batch mode only";
const NO_PLANS: &str = "a deployment keeps its compiled plan by itself; submit the INSERT";

/// Flink's other statements, each with advice.
const OTHER_STATEMENTS: [(&str, &str); 14] = [
    ("ADD JAR", NO_JARS),
    ("REMOVE JAR", NO_JARS),
    ("LOAD MODULE", NO_JARS),
    ("UNLOAD MODULE", NO_JARS),
    ("USE MODULES", NO_JARS),
    ("ANALYZE", BATCH_ONLY),
    ("DELETE", BATCH_ONLY),
    ("TRUNCATE", BATCH_ONLY),
    ("UPDATE", BATCH_ONLY),
    ("UPSERT", "INSERT INTO a table with a PRIMARY KEY writes upserts"),
    ("CALL", SEE_STATEMENTS),
    ("COMPILE", NO_PLANS),
    ("EXECUTE PLAN", NO_PLANS),
    ("STOP JOB", "use `thalweg stop` or `thalweg cancel`, or `thalweg sql`"),
];
const EXPLAIN_DETAILS: [&str; 4] = ["CHANGELOG_MODE", "ESTIMATED_COST", "PLAN_ADVICE", "JSON_EXECUTION_PLAN"];

#[derive(Debug)]
pub enum Statement {
    Define(Definition),
    CreateAs(Box<CreateAs>),
    Inquire(Inquiry),
    Explain(Box<Statement>),
    Set {
        at: Position,
        key: String,
        value: String,
    },
    /// `RESET` of one key, or of all.
    Reset(Option<(Position, String)>),
    Select(Box<Query>),
    /// One `INSERT`, or a statement set.
    Inserts(Vec<Insert>),
}

#[derive(Debug)]
pub struct Insert {
    pub table: Ident,
    /// The columns and values of `PARTITION (column = value)`.
    pub partition: Vec<(Ident, Expr)>,
    /// Empty without a column list.
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
    /// Where it says `ON CONFLICT DO DEDUPLICATE`.
    pub on_conflict: Option<Position>,
}

/// A cursor over a script's statements.
pub struct Statements<'a> {
    syntax: &'a Syntax,
    pub(super) parser: Parser<'a>,
}

impl<'a> Statements<'a> {
    pub fn new(syntax: &'a Syntax) -> Self {
        Self { syntax, parser: syntax.parser(syntax.tokens()) }
    }

    /// Where reading goes on.
    pub fn position(&self) -> Position {
        self.parser.position()
    }

    /// The next statement and its position.
    pub fn read(&mut self) -> Result<Option<(Position, Statement)>> {
        while self.parser.consume_token(&Token::SemiColon) {}
        // Flink's client reads no further than these.
        let quits = (self.parser.sees("QUIT") || self.parser.sees("EXIT")) && self.ends_at(1);
        if quits || self.parser.peek_token_ref().token == Token::EOF {
            return Ok(None);
        }
        let at = self.position();
        let statement = self.statement().and_then(|statement| self.end().map(|()| statement));
        statement.map(|statement| Some((at, statement))).map_err(|error| self.syntax.cause(error))
    }

    fn ends_at(&self, ahead: usize) -> bool {
        matches!(self.parser.peek_nth_token_ref(ahead).token, Token::SemiColon | Token::EOF)
    }

    fn at_end(&self) -> bool {
        self.ends_at(0)
    }

    /// Takes a word that would be a name if nothing followed it.
    pub(super) fn accept_before_name(&mut self, word: &str) -> bool {
        matches!(self.parser.peek_nth_token_ref(1).token, Token::Word(_)) && self.parser.accept(word)
    }

    fn end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.parser.unexpected("';' at the end of the statement")) }
    }

    fn statement(&mut self) -> Result<Statement> {
        let at = self.position();
        if let Some((other, hint)) = OTHER_STATEMENTS.iter().find(|(words, _)| self.parser.sees(words)) {
            return Err(Diagnostic::not_yet(at, format_args!("the {other} statement"), *hint));
        }
        match self.parser.one_of(OPENINGS) {
            Some("CREATE") => self.create(at),
            Some("REPLACE TABLE") => {
                self.create_table(Creation { temporary: false, existing: Existing::MustBeReplaced })
            }
            Some("ALTER") => self.alter(at).map(Statement::Define),
            Some("DROP") => self.drop_object(at).map(Statement::Define),
            Some("USE") => self.use_database().map(Statement::Define),
            Some("SHOW") => self.show(at).map(Statement::Inquire),
            Some("DESCRIBE" | "DESC") => self.describe(at).map(Statement::Inquire),
            Some("SET") if self.at_end() => Ok(Statement::Inquire(Inquiry { subject: Subject::Settings, like: None })),
            Some("SET") => {
                let (at, key) = (self.position(), self.setting_text("a setting's key", true)?);
                self.parser.symbol(&Token::Eq, "=")?;
                Ok(Statement::Set { at, key, value: self.setting_text("the setting's value", false)? })
            }
            Some("RESET") if self.at_end() => Ok(Statement::Reset(None)),
            Some("RESET") => Ok(Statement::Reset(Some((self.position(), self.setting_text("a setting's key", true)?)))),
            Some("EXPLAIN") => self.explain(),
            Some(_) => self.statement_set("STATEMENT SET", at),
            None => self.job(at),
        }
    }

    /// The plan always shows changelog modes and state, so the details that are asked for change nothing.
    fn explain(&mut self) -> Result<Statement> {
        let has_details =
            EXPLAIN_DETAILS.iter().any(|detail| is_word(&self.parser.peek_nth_token_ref(1).token, detail));
        let detail = |parser: &mut Parser| match (parser.position(), parser.one_of(&EXPLAIN_DETAILS)) {
            (at, Some("JSON_EXECUTION_PLAN")) => {
                Err(Diagnostic::not_yet(at, "JSON_EXECUTION_PLAN", "run `thalweg explain --output json FILE`"))
            }
            (_, found) => found.ok_or_else(|| parser.unexpected(&EXPLAIN_DETAILS.join(", "))),
        };
        if has_details && self.parser.peek_token_ref().token == Token::LParen {
            self.parser.parenthesized(detail)?;
        } else if EXPLAIN_DETAILS.iter().any(|detail| self.parser.sees(detail)) {
            self.parser.list(detail)?;
        } else {
            self.parser.accept("PLAN FOR");
        }
        let at = self.position();
        let explained = match self.parser.one_of(&["CREATE", "REPLACE TABLE", "STATEMENT"]) {
            Some("CREATE") => self.create(at),
            Some("STATEMENT") => self.statement_set("SET BEGIN", at),
            Some(_) => self.create_table(Creation { temporary: false, existing: Existing::MustBeReplaced }),
            None => self.job(at),
        };
        Ok(Statement::Explain(Box::new(explained?)))
    }

    fn job(&mut self, at: Position) -> Result<Statement> {
        if self.parser.accept("EXECUTE") && self.parser.accept("STATEMENT") {
            return self.statement_set("SET BEGIN", at);
        }
        if self.parser.sees("INSERT") {
            return Ok(Statement::Inserts(vec![self.insert()?]));
        }
        if self.starts_query(0) {
            return Ok(Statement::Select(self.query()?));
        }
        let found = self.parser.peek_token_ref().to_string();
        let first_words = OPENINGS.iter().copied().chain(QUERY_WORDS).chain(["INSERT", "EXECUTE"]);
        Err(self.parser.unexpected(&match closest(&found, first_words) {
            Some(word) => format!("a statement; did you mean {word}?"),
            None => format!("a statement; {SEE_STATEMENTS}"),
        }))
    }

    /// A string, or bare text as Flink's SQL client also takes it.
    fn setting_text(&mut self, expected: &str, is_key: bool) -> Result<String> {
        if self.at_end() || matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_) | Token::Eq) {
            return self.parser.string(expected);
        }
        let (mut text, mut end) = (String::new(), self.position());
        while !(self.at_end() || is_key && self.parser.peek_token_ref().token == Token::Eq) {
            if self.position().line != end.line {
                break;
            }
            let next = self.parser.next_token();
            text.push_str(if next.span.start == end { "" } else { " " });
            text.push_str(&next.to_string());
            end = next.span.end;
        }
        Ok(text)
    }

    fn statement_set(&mut self, opening: &str, at: Position) -> Result<Statement> {
        self.parser.require(opening)?;
        let mut inserts = Vec::new();
        loop {
            while self.parser.consume_token(&Token::SemiColon) {}
            if self.parser.accept("END") {
                break;
            }
            if !self.parser.sees("INSERT") {
                return Err(self.parser.unexpected("INSERT, or END to close the statement set"));
            }
            inserts.push(self.insert()?);
            self.end()?;
        }
        if inserts.is_empty() {
            return Err(Diagnostic::new(at, "the statement set is empty", "put at least one INSERT into it"));
        }
        Ok(Statement::Inserts(inserts))
    }

    fn insert(&mut self) -> Result<Insert> {
        let at = self.position();
        if self.parser.accept("INSERT OVERWRITE") {
            return Err(Diagnostic::new(
                at,
                "INSERT OVERWRITE needs batch mode, which is not supported yet",
                "use INSERT INTO",
            ));
        }
        self.parser.require("INSERT INTO")?;
        let table = self.parser.table_name()?;
        let mut partition = Vec::new();
        if self.parser.accept("PARTITION") {
            partition = self.parser.parenthesized(|parser| {
                let column = parser.name("a partition column")?;
                parser.symbol(&Token::Eq, "=")?;
                Ok((column, parser.expression()?))
            })?;
        }
        let columns = if self.starts_query(1) { Vec::new() } else { self.column_list()? };
        let query = self.query()?;
        Ok(Insert { table, partition, columns, query, on_conflict: self.on_conflict()? })
    }

    fn on_conflict(&mut self) -> Result<Option<Position>> {
        let at = self.position();
        if !self.parser.accept("ON CONFLICT") {
            return Ok(None);
        }
        self.parser.require("DO")?;
        match self.parser.one_of(&["DEDUPLICATE", "ERROR", "NOTHING"]) {
            Some("DEDUPLICATE") => Ok(Some(at)),
            Some(action) => {
                let hint = "DO DEDUPLICATE keeps the latest row of each key";
                Err(Diagnostic::not_yet(at, format_args!("ON CONFLICT DO {action}"), hint))
            }
            None => Err(self.parser.unexpected("DEDUPLICATE, ERROR or NOTHING")),
        }
    }

    pub(super) fn column_list(&mut self) -> Result<Vec<Ident>> {
        if self.parser.peek_token_ref().token != Token::LParen {
            return Ok(Vec::new());
        }
        self.parser.parenthesized(|parser| parser.name("a column"))
    }

    fn starts_query(&self, ahead: usize) -> bool {
        let token = &self.parser.peek_nth_token_ref(ahead).token;
        *token == Token::LParen || QUERY_WORDS.iter().any(|word| is_word(token, word))
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        if !self.starts_query(0) {
            return Err(self.parser.unexpected("a query, which starts with SELECT or WITH"));
        }
        let rest = self.syntax.tokens_from(self.position());
        let length = rest.iter().position(|token| token.token == Token::SemiColon).map_or(rest.len(), |end| end + 1);
        tokens::refuse_unread(&rest[..length])?;
        self.parser.delegate(Parser::parse_query).map_err(|error| {
            let reported = self.syntax.cause(error);
            let inner = self.subquery_error(&rest[..length]).filter(|inner| inner.at > reported.at);
            inner.unwrap_or(reported)
        })
    }

    /// sqlparser drops the error of a subquery and tries another reading, so each is parsed alone, innermost first.
    fn subquery_error(&self, tokens: &[TokenWithSpan]) -> Option<Diagnostic> {
        let mut open = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            match token.token {
                Token::LParen => open.push(index + 1),
                Token::RParen | Token::SemiColon | Token::EOF => {
                    while let Some(start) = open.pop() {
                        let mut parser = self.syntax.parser(&tokens[start..=index]);
                        if parser.sees("SELECT") || parser.sees("WITH") {
                            let parsed = parser.delegate(Parser::parse_query);
                            if let Err(error) = parsed.and_then(|_| parser.symbol(&Token::RParen, ")")) {
                                return Some(error);
                            }
                        }
                        if token.token == Token::RParen {
                            break;
                        }
                    }
                }
                _ => {}
            }
        }
        None
    }
}
