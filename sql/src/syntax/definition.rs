//! The statements that change the catalog: `CREATE`, `ALTER`, `DROP` and `USE`.

use std::ops::Range;
use std::rc::Rc;

use sqlparser::ast::{Ident, Query};
use sqlparser::tokenizer::Token;

use super::alter::{self, TableChange};
use super::cursor::Cursor;
use super::statement::{SEE_STATEMENTS, Statement, Statements};
use super::table::{self, Like, TableDefinition, TableOption};
use crate::diagnostic::{Diagnostic, Position, Result};

const ONE_CATALOG: &str = "there is one catalog, default_catalog, which holds what the script creates";

/// Flink's other objects, each with advice.
const OTHER_OBJECTS: [(&str, &str); 6] = [
    ("FUNCTION", "DROP it, and CREATE it again"),
    ("CATALOG", ONE_CATALOG),
    ("MATERIALIZED TABLE", "write CREATE TABLE ... AS SELECT"),
    ("OR ALTER MATERIALIZED TABLE", "write CREATE TABLE ... AS SELECT"),
    ("MODEL", SEE_STATEMENTS),
    ("CONNECTION", SEE_STATEMENTS),
];

#[derive(Debug)]
pub enum Definition {
    CreateTable {
        creation: Creation,
        table: Box<TableDefinition>,
        like: Option<Like>,
    },
    CreateView {
        creation: Creation,
        name: Ident,
        view: ViewDefinition,
    },
    CreateDatabase {
        if_not_exists: bool,
        name: Ident,
        comment: Option<String>,
        options: Vec<TableOption>,
    },
    CreateFunction(Box<CreateFunction>),
    DropFunction {
        if_exists: bool,
        name: Ident,
    },
    AlterTable {
        if_exists: bool,
        name: Ident,
        change: Box<TableChange>,
    },
    /// `ALTER VIEW ... AS`.
    AlterView {
        name: Ident,
        view: ViewDefinition,
    },
    AlterDatabase {
        name: Ident,
        options: Vec<TableOption>,
    },
    Rename {
        kind: ObjectKind,
        if_exists: bool,
        name: Ident,
        to: Ident,
    },
    Drop {
        kind: ObjectKind,
        temporary: bool,
        if_exists: bool,
        name: Ident,
    },
    DropDatabase {
        if_exists: bool,
        name: Ident,
        cascade: bool,
    },
    /// `USE`, or with no name `USE CATALOG`.
    Use(Option<Ident>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
}

#[derive(Clone, Copy, Debug)]
pub struct Creation {
    pub temporary: bool,
    pub existing: Existing,
}

/// What becomes of an object that has the name already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    IsAnError,
    Stays,
    IsReplaced,
    /// `REPLACE TABLE`.
    MustBeReplaced,
}

#[derive(Clone, Debug)]
pub struct ViewDefinition {
    /// Empty without a column list.
    pub columns: Vec<Ident>,
    pub comment: Option<String>,
    pub query: Rc<Query>,
    /// Where the query is in the script.
    pub written: Range<Position>,
}

#[derive(Debug)]
pub struct CreateFunction {
    pub existing: Existing,
    pub name: Ident,
    /// The name that a program offers it by, and where that is written.
    pub code: (Position, String),
    /// One of Flink's languages, and where it is named.
    pub foreign_language: Option<(Position, &'static str)>,
}

/// `CREATE TABLE ... AS`.
#[derive(Debug)]
pub struct CreateAs {
    pub creation: Creation,
    pub table: TableDefinition,
    /// The query's columns in the table's order, if only their names are listed.
    pub order: Vec<Ident>,
    pub query: Box<Query>,
}

impl Statements<'_> {
    /// `TABLE`, `VIEW`, or else `DATABASE`.
    fn object_kind(&mut self, verb: &str, at: Position, may_be_database: bool) -> Result<Option<ObjectKind>> {
        if let Some((other, hint)) = OTHER_OBJECTS.iter().find(|(words, _)| self.parser.sees(words)) {
            return Err(Diagnostic::not_yet(at, format_args!("{verb} {other}"), *hint));
        }
        match self.parser.one_of(&["TABLE", "VIEW"]) {
            Some("TABLE") => Ok(Some(ObjectKind::Table)),
            Some(_) => Ok(Some(ObjectKind::View)),
            None if may_be_database && self.parser.accept("DATABASE") => Ok(None),
            None if may_be_database => Err(self.parser.unexpected("TABLE, VIEW or DATABASE")),
            None => Err(self.parser.unexpected("TABLE or VIEW")),
        }
    }

    pub(super) fn database_name(&mut self) -> Result<Ident> {
        let first = self.parser.name("the name of a database")?;
        if !self.parser.consume_token(&Token::Period) {
            return Ok(first);
        }
        super::check_catalog(&first)?;
        self.parser.name("the name of a database")
    }

    pub(super) fn create(&mut self, at: Position) -> Result<Statement> {
        let replaces = self.parser.accept("OR REPLACE");
        let temporary = self.parser.accept("TEMPORARY");
        let is_function = self.accept_function();
        let kind = if is_function { None } else { self.object_kind("CREATE", at, !replaces && !temporary)? };
        let if_not_exists = !replaces && self.parser.accept("IF NOT EXISTS");
        let existing = match (replaces, if_not_exists) {
            (true, _) => Existing::IsReplaced,
            (_, true) => Existing::Stays,
            _ => Existing::IsAnError,
        };
        let creation = Creation { temporary, existing };
        Ok(Statement::Define(match kind {
            Some(ObjectKind::Table) => return self.create_table(creation),
            Some(ObjectKind::View) => {
                let (name, columns) = (self.parser.table_name()?, self.column_list()?);
                let comment = table::comment(&mut self.parser)?;
                Definition::CreateView { creation, name, view: ViewDefinition { columns, comment, ..self.view()? } }
            }
            None if is_function => Definition::CreateFunction(Box::new(self.function(existing)?)),
            None => {
                let (name, comment) = (self.database_name()?, table::comment(&mut self.parser)?);
                let options = if self.parser.accept("WITH") { table::options(&mut self.parser)? } else { Vec::new() };
                Definition::CreateDatabase { if_not_exists, name, comment, options }
            }
        }))
    }

    fn accept_function(&mut self) -> bool {
        self.parser.accept("FUNCTION") || self.parser.accept("SYSTEM FUNCTION")
    }

    fn function(&mut self, existing: Existing) -> Result<CreateFunction> {
        let name = self.parser.name("the function's name")?;
        self.parser.require("AS")?;
        let code = (self.position(), self.parser.string("the name that a program offers it by, in quotes")?);
        let mut foreign_language = None;
        if self.parser.accept("LANGUAGE") && !self.parser.accept("RUST") {
            let (at, language) = (self.position(), self.parser.one_of(&["JAVA", "SCALA", "PYTHON"]));
            foreign_language = Some((at, language.ok_or_else(|| self.parser.unexpected("RUST"))?));
        }
        if self.parser.sees("USING") {
            let hint = "remove it; a function is written in Rust, and offered by a TaskManager (docs/dataflows.md)";
            return Err(Diagnostic::not_yet(self.position(), "USING JAR", hint));
        }
        Ok(CreateFunction { existing, name, code, foreign_language })
    }

    pub(super) fn create_table(&mut self, creation: Creation) -> Result<Statement> {
        let (table, order) = table::parse(&mut self.parser)?;
        if creation.existing == Existing::MustBeReplaced || !order.is_empty() || self.parser.sees("AS") {
            self.parser.require("AS")?;
            return Ok(Statement::CreateAs(Box::new(CreateAs { creation, table, order, query: self.query()? })));
        }
        let like = self.parser.accept("LIKE").then(|| table::like(&mut self.parser)).transpose()?;
        Ok(Statement::Define(Definition::CreateTable { creation, table: Box::new(table), like }))
    }

    /// `AS` and a query.
    fn view(&mut self) -> Result<ViewDefinition> {
        self.parser.require("AS")?;
        let (start, query) = (self.position(), self.query()?.into());
        Ok(ViewDefinition { columns: Vec::new(), comment: None, query, written: table::since(start, &self.parser) })
    }

    pub(super) fn alter(&mut self, at: Position) -> Result<Definition> {
        let Some(kind) = self.object_kind("ALTER", at, true)? else {
            let name = self.database_name()?;
            self.parser.require("SET")?;
            return Ok(Definition::AlterDatabase { name, options: table::options(&mut self.parser)? });
        };
        let (if_exists, name) =
            (kind == ObjectKind::Table && self.parser.accept("IF EXISTS"), self.parser.table_name()?);
        Ok(match kind {
            _ if self.parser.accept("RENAME TO") => {
                Definition::Rename { kind, if_exists, name, to: self.parser.table_name()? }
            }
            ObjectKind::View => Definition::AlterView { name, view: self.view()? },
            ObjectKind::Table => {
                Definition::AlterTable { if_exists, change: Box::new(alter::parse(&mut self.parser, &name)?), name }
            }
        })
    }

    pub(super) fn drop_object(&mut self, at: Position) -> Result<Definition> {
        let temporary = self.parser.accept("TEMPORARY");
        if self.accept_function() {
            let if_exists = self.parser.accept("IF EXISTS");
            return Ok(Definition::DropFunction { if_exists, name: self.parser.name("the function's name")? });
        }
        let (kind, if_exists) = (self.object_kind("DROP", at, !temporary)?, self.parser.accept("IF EXISTS"));
        let Some(kind) = kind else {
            let name = self.database_name()?;
            let cascade = self.parser.one_of(&["CASCADE", "RESTRICT"]) == Some("CASCADE");
            return Ok(Definition::DropDatabase { if_exists, name, cascade });
        };
        Ok(Definition::Drop { kind, temporary, if_exists, name: self.parser.table_name()? })
    }

    pub(super) fn use_database(&mut self) -> Result<Definition> {
        if self.parser.accept("CATALOG") {
            return super::check_catalog(&self.parser.name("the name of a catalog")?).map(|()| Definition::Use(None));
        }
        self.database_name().map(|name| Definition::Use(Some(name)))
    }
}
