//! The databases, tables and views of a script. A temporary object hides a permanent one of the same name.

use std::collections::BTreeMap;
use std::fmt;

use sqlparser::ast::Ident;
use thalweg_plan::custom::FunctionSignature;

use super::table::Table;
use crate::diagnostic::{Diagnostic, Result};
use crate::syntax::{Creation, DEFAULT_CATALOG, DEFAULT_DATABASE, Existing, ObjectKind, Syntax, ViewDefinition};

pub enum Object {
    Table(Box<Table>),
    /// As in Flink, a view is bound at each use, against the tables of that moment.
    View {
        view: ViewDefinition,
        /// The one that was in use when it was created.
        database: String,
    },
}

impl Object {
    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Table(_) => ObjectKind::Table,
            Self::View { .. } => ObjectKind::View,
        }
    }
}

#[derive(Default)]
pub struct Database {
    pub comment: Option<String>,
    pub options: BTreeMap<String, String>,
    /// By name and by whether they are temporary.
    objects: BTreeMap<(String, bool), Object>,
}

impl Database {
    /// The objects that are not hidden, by name.
    pub fn visible(&self) -> BTreeMap<&str, &Object> {
        self.objects.iter().map(|((name, _), object)| (name.as_str(), object)).collect()
    }
}

/// The full name of a table or view.
#[derive(Clone, Debug)]
pub struct Path {
    pub database: Ident,
    pub name: Ident,
}

impl Path {
    /// The name in plans, which state ids are made from.
    pub fn stored(&self) -> String {
        match self.database.value.as_str() {
            DEFAULT_DATABASE => self.name.value.clone(),
            database => format!("{database}.{}", self.name.value),
        }
    }

    fn key(&self, temporary: bool) -> (String, bool) {
        (self.name.value.clone(), temporary)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [DEFAULT_CATALOG, &self.database.value, &self.name.value];
        f.write_str(&parts.map(crate::syntax::quoted_name).join("."))
    }
}

pub struct Catalog {
    databases: BTreeMap<String, Database>,
    current: String,
    /// By their names in upper case. They belong to no database.
    pub functions: BTreeMap<String, FunctionSignature>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            databases: [(DEFAULT_DATABASE.into(), Database::default())].into(),
            current: DEFAULT_DATABASE.into(),
            functions: BTreeMap::new(),
        }
    }
}

/// The catalog as names in a script find it.
#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    pub catalog: &'a Catalog,
    pub syntax: &'a Syntax,
    /// For the names that have none.
    pub database: &'a str,
}

impl<'a> Namespace<'a> {
    /// The full name, with the database that the script has before it.
    pub fn path(self, name: &Ident) -> Path {
        let database = self.syntax.qualifier(name).unwrap_or_else(|| Ident::with_span(name.span, self.database));
        Path { database, name: name.clone() }
    }

    /// The object of this name. `also_known` are other names that the error may suggest.
    pub fn find(self, name: &Ident, also_known: &[&str]) -> Result<&'a Object> {
        self.catalog.find(&self.path(name), also_known).map(|(object, _)| object)
    }

    /// The table of this name, for a `usage` that a view cannot serve.
    pub fn table(self, name: &Ident, usage: &str) -> Result<&'a Table> {
        match self.find(name, &[])? {
            Object::Table(table) => Ok(table),
            Object::View { .. } => Err(Diagnostic::new(
                name.span.start,
                format!("'{}' is a view", name.value),
                format!("{usage} needs a table"),
            )),
        }
    }
}

impl Catalog {
    pub fn current(&self) -> &str {
        &self.current
    }

    pub fn database_names(&self) -> impl Iterator<Item = &str> {
        self.databases.keys().map(String::as_str)
    }

    pub fn database(&self, name: &Ident) -> Result<&Database> {
        let unknown = || Diagnostic::unknown(name.span.start, "database", &name.value, self.database_names());
        self.databases.get(&name.value).ok_or_else(unknown)
    }

    pub fn database_mut(&mut self, name: &Ident) -> Result<&mut Database> {
        self.database(name)?;
        Ok(self.databases.entry(name.value.clone()).or_default())
    }

    pub fn use_database(&mut self, name: &Ident) -> Result<()> {
        self.database(name)?;
        self.current.clone_from(&name.value);
        Ok(())
    }

    /// The new database, unless it exists.
    pub fn create_database(&mut self, name: &Ident, if_not_exists: bool) -> Result<Option<&mut Database>> {
        match self.databases.contains_key(&name.value) {
            true if if_not_exists => Ok(None),
            true => Err(exists_already("database", name)),
            false => Ok(Some(self.databases.entry(name.value.clone()).or_default())),
        }
    }

    pub fn drop_database(&mut self, name: &Ident, if_exists: bool, cascade: bool) -> Result<()> {
        let refuse =
            |why: &str, hint| Diagnostic::new(name.span.start, format!("database '{}' {why}", name.value), hint);
        match self.database(name) {
            Err(_) if if_exists => {}
            Err(error) => return Err(error),
            Ok(_) if self.current == name.value => return Err(refuse("is in use", "USE another one first")),
            Ok(database) if !cascade && !database.objects.is_empty() => {
                return Err(refuse("is not empty", "add CASCADE to drop its tables and views too"));
            }
            Ok(_) => _ = self.databases.remove(&name.value),
        }
        Ok(())
    }

    pub fn get(&self, path: &Path, temporary: bool) -> Option<&Object> {
        self.databases.get(&path.database.value)?.objects.get(&path.key(temporary))
    }

    /// The object, and whether it is temporary.
    pub fn find(&self, path: &Path, also_known: &[&str]) -> Result<(&Object, bool)> {
        let (database, name) = (self.database(&path.database)?, &path.name);
        let found = [true, false].into_iter().find_map(|temporary| Some((self.get(path, temporary)?, temporary)));
        found.ok_or_else(|| {
            let known = also_known.iter().copied().chain(database.visible().into_keys());
            let error = Diagnostic::unknown(name.span.start, "table or view", &name.value, known);
            match self.databases.iter().find(|(_, other)| other.visible().contains_key(name.value.as_str())) {
                Some((other, _)) => error.with_hint(format!("database '{other}' has one: write {other}.{name}")),
                None => error,
            }
        })
    }

    /// Like [`Self::find`], for a statement that names the object's kind.
    pub fn find_as(&self, path: &Path, kind: ObjectKind, verb: &str) -> Result<(&Object, bool)> {
        let (object, temporary) = self.find(path, &[])?;
        if object.kind() == kind { Ok((object, temporary)) } else { Err(is_another(path, object, false, verb)) }
    }

    pub fn create(&mut self, path: &Path, Creation { temporary, existing }: Creation, object: Object) -> Result<()> {
        match (self.get(path, temporary), existing) {
            (Some(_), Existing::Stays) => return Ok(()),
            (Some(_), Existing::IsAnError) => return Err(exists_already("table or view", &path.name)),
            (Some(old), _) if old.kind() != object.kind() => return Err(is_another(path, old, temporary, "DROP")),
            (None, Existing::MustBeReplaced) => {
                let message = format!("there is no table '{}' to replace", path.name.value);
                return Err(Diagnostic::new(path.name.span.start, message, "write CREATE OR REPLACE TABLE"));
            }
            _ => {}
        }
        self.database_mut(&path.database)?.objects.insert(path.key(temporary), object);
        Ok(())
    }

    /// Renames an object within its database.
    pub fn rename(&mut self, path: &Path, kind: ObjectKind, name: &Ident) -> Result<()> {
        let (_, temporary) = self.find_as(path, kind, "ALTER")?;
        let (objects, key) = (&mut self.database_mut(&path.database)?.objects, (name.value.clone(), temporary));
        if objects.contains_key(&key) {
            return Err(exists_already("table or view", name).with_hint("choose another name, or DROP it first"));
        }
        let object = objects.remove(&path.key(temporary));
        objects.extend(object.map(|object| (key, object)));
        Ok(())
    }

    pub fn remove(&mut self, path: &Path, kind: ObjectKind, temporary: bool, if_exists: bool) -> Result<()> {
        let found = self.get(path, temporary).filter(|object| object.kind() == kind);
        let hidden = !temporary && self.get(path, true).is_some();
        if found.is_some() && !hidden {
            self.database_mut(&path.database)?.objects.remove(&path.key(temporary));
            return Ok(());
        }
        if if_exists && !hidden {
            return Ok(());
        }
        let (object, temporary) = self.find(path, &[])?;
        Err(is_another(path, object, temporary, "DROP"))
    }
}

fn exists_already(kind: &str, name: &Ident) -> Diagnostic {
    let message = format!("a {kind} '{}' exists already", name.value);
    Diagnostic::new(name.span.start, message, "choose another name, DROP it first, or add IF NOT EXISTS")
}

fn is_another(path: &Path, object: &Object, temporary: bool, verb: &str) -> Diagnostic {
    let word = if object.kind() == ObjectKind::Table { "TABLE" } else { "VIEW" };
    let what = if temporary { format!("TEMPORARY {word}") } else { word.to_owned() };
    let message = format!("'{}' is a {}", path.name.value, what.to_lowercase());
    Diagnostic::new(path.name.span.start, message, format!("write {verb} {what}"))
}
