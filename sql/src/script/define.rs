//! The statements that change the catalog.

use sqlparser::ast::Ident;

use super::Run;
use crate::bind::Path;
use crate::diagnostic::{Diagnostic, Result};
use crate::syntax::{Creation, Definition, Existing, ObjectKind, TableOption};

impl Run<'_> {
    pub(super) fn define(&mut self, definition: Definition) -> Result<()> {
        match definition {
            Definition::CreateTable { creation, table, like } => {
                self.last_table = Some(table.name.clone());
                let (path, table) = (self.path(&table.name), self.binder().define_table(*table, like.as_ref())?);
                self.catalog.create(&path, creation, table)
            }
            Definition::CreateView { creation, name, view } => {
                let (path, view) = (self.path(&name), self.binder().define_view(&name, view)?);
                self.catalog.create(&path, creation, view)
            }
            Definition::CreateFunction(function) => self.create_function(*function),
            Definition::DropFunction { if_exists, name } => self.drop_function(&name, if_exists),
            Definition::AlterTable { if_exists: true, name, .. } | Definition::Rename { if_exists: true, name, .. }
                if self.binder().catalog.find(&name, &[]).is_err() =>
            {
                Ok(())
            }
            Definition::AlterTable { if_exists: _, name, change } => {
                let (path, replacement) = self.altered(&name, ObjectKind::Table)?;
                let table = self.binder().alter_table(&name, *change)?;
                self.catalog.create(&path, replacement, table)
            }
            Definition::AlterView { name, view } => {
                let (path, replacement) = self.altered(&name, ObjectKind::View)?;
                let view = self.binder().define_view(&name, view)?;
                self.catalog.create(&path, replacement, view)
            }
            Definition::Rename { kind, if_exists: _, name, to } => {
                let path = self.path(&name);
                match self.syntax.qualifier(&to).filter(|database| database.value != path.database.value) {
                    Some(other) => {
                        let message = format!("'{}' cannot move to another database", name.value);
                        Err(Diagnostic::new(other.span.start, message, "create it there, and drop it here"))
                    }
                    None => self.catalog.rename(&path, kind, &to),
                }
            }
            Definition::Drop { kind, temporary, if_exists, name } => {
                let path = self.path(&name);
                self.catalog.remove(&path, kind, temporary, if_exists)
            }
            Definition::CreateDatabase { if_not_exists, name, comment, options } => {
                if let Some(database) = self.catalog.create_database(&name, if_not_exists)? {
                    (database.comment, database.options) = (comment, options.into_iter().map(pair).collect());
                }
                Ok(())
            }
            Definition::AlterDatabase { name, options } => {
                self.catalog.database_mut(&name).map(|database| database.options.extend(options.into_iter().map(pair)))
            }
            Definition::DropDatabase { if_exists, name, cascade } => {
                self.catalog.drop_database(&name, if_exists, cascade)
            }
            Definition::Use(Some(database)) => self.catalog.use_database(&database),
            Definition::Use(None) => Ok(()),
        }
    }

    pub(super) fn path(&self, name: &Ident) -> Path {
        self.binder().catalog.path(name)
    }

    /// Where the new form of an object goes.
    fn altered(&self, name: &Ident, kind: ObjectKind) -> Result<(Path, Creation)> {
        let path = self.path(name);
        let (_, temporary) = self.catalog.find_as(&path, kind, "ALTER")?;
        Ok((path, Creation { temporary, existing: Existing::IsReplaced }))
    }
}

fn pair(option: TableOption) -> (String, String) {
    (option.key, option.value)
}
