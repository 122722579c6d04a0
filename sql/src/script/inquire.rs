//! The answers to `SHOW` and `DESCRIBE`, with Flink's columns.

use serde_json::{Value, json};
use sqlparser::ast::Ident;
use thalweg_connectors::secret::masked;

use super::Run;
use crate::Answer;
use crate::bind::DESCRIPTION;
use crate::diagnostic::{Position, Result};
use crate::limits;
use crate::syntax::{DEFAULT_CATALOG, Inquiry, ObjectKind, Pattern, Subject};

type Rows = Vec<Vec<Value>>;

impl Run<'_> {
    pub(super) fn inquire(&mut self, Inquiry { subject, like }: Inquiry) -> Result<()> {
        let (columns, mut rows) = self.rows_of(subject)?;
        if let Some(like) = like {
            rows.retain(|row| row.first().and_then(Value::as_str).is_some_and(|name| matches(&like, name)));
        }
        self.answer(columns, rows)
    }

    pub(super) fn answer(&mut self, columns: Vec<&'static str>, rows: Rows) -> Result<()> {
        let sizes = rows.iter().flatten().map(|value| limits::text_size(value.as_str().map_or(0, str::len)));
        self.budget.spend(sizes.sum(), Position::empty())?;
        // What follows a job that never ends is answered before that job.
        let after_jobs = self.effects.jobs.iter().filter(|job| job.bounded).count();
        self.effects.answers.push(Answer { after_jobs, columns, rows });
        self.effects.replayed_as = Some(String::new());
        Ok(())
    }

    fn rows_of(&mut self, subject: Subject) -> Result<(Vec<&'static str>, Rows)> {
        let catalog = &self.catalog;
        Ok(match subject {
            Subject::Catalogs => list("catalog name", [DEFAULT_CATALOG]),
            Subject::CurrentCatalog => list("current catalog name", [DEFAULT_CATALOG]),
            Subject::Databases => list("database name", catalog.database_names()),
            Subject::CurrentDatabase => list("current database name", [catalog.current()]),
            Subject::Database { name, extended } => {
                let database = catalog.database(&name)?;
                let option = |(key, value): (&String, &String)| format!("('{key}','{}')", masked(key, value));
                let options = database.options.iter().map(option).collect::<Vec<_>>().join(", ");
                let facts = [("name", json!(name.value)), ("comment", json!(database.comment))];
                let facts = facts.into_iter().chain(extended.then(|| ("properties", json!(options))));
                (vec!["info name", "info value"], facts.map(|(fact, value)| vec![json!(fact), value]).collect())
            }
            Subject::Objects { only_views, database } => {
                let objects = catalog.database(&database.unwrap_or_else(|| Ident::new(catalog.current())))?.visible();
                let shown = objects.into_iter().filter(|(_, object)| !only_views || object.kind() == ObjectKind::View);
                list(if only_views { "view name" } else { "table name" }, shown.map(|(name, _)| name))
            }
            Subject::Columns(name) => {
                let rows = self.binder().describe(&name, self.script)?;
                (DESCRIPTION[..rows.first().map_or(0, Vec::len)].to_vec(), rows)
            }
            Subject::Create(kind, name) => {
                let path = self.path(&name);
                let (_, temporary) = catalog.find_as(&path, kind, "SHOW CREATE")?;
                list("result", [self.binder().creation(&path, temporary, self.script, masked)?.as_str()])
            }
            Subject::Functions { built_in } => {
                let mut names = if built_in { function_names() } else { Vec::new() };
                names.extend(self.catalog.functions.keys().map(|name| name.to_lowercase()));
                names.sort_unstable();
                names.dedup();
                list("function name", names.iter().map(String::as_str))
            }
            Subject::Modules { full: false } => list("module name", ["core"]),
            Subject::Modules { full: true } => (vec!["module name", "used"], vec![vec![json!("core"), json!(true)]]),
            Subject::Jars => list("jars", []),
            Subject::Settings => {
                self.unused_settings.clear();
                let settings = self.settings();
                let mut all: Vec<_> =
                    settings.iter().chain(self.effects.shell.iter().flat_map(|it| it.iter())).collect();
                all.sort_unstable();
                (
                    vec!["key", "value"],
                    all.into_iter().map(|(key, it)| vec![json!(key), json!(masked(key, it))]).collect(),
                )
            }
        })
    }
}

/// In lower case, as Flink shows them.
fn function_names() -> Vec<String> {
    thalweg_expr::function_names().map(str::to_lowercase).collect()
}

fn list<'a>(column: &'static str, names: impl IntoIterator<Item = &'a str>) -> (Vec<&'static str>, Rows) {
    (vec![column], names.into_iter().map(|name| vec![json!(name)]).collect())
}

fn matches(Pattern { text, negated, ignores_case }: &Pattern, name: &str) -> bool {
    let folded = |text: &str| if *ignores_case { text.to_lowercase() } else { text.to_owned() };
    let (name, pattern) = (folded(name).chars().collect::<Vec<_>>(), folded(text));
    // Whether the pattern so far matches the name's first n characters, for each n.
    let mut reached: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    let mut pattern = pattern.chars();
    while let Some(next) = pattern.next() {
        if next == '%' {
            (1..reached.len()).for_each(|length| reached[length] |= reached[length - 1]);
            continue;
        }
        let wanted = if next == '\\' { pattern.next() } else { Some(next).filter(|next| *next != '_') };
        let steps =
            name.iter().zip(&reached).map(|(letter, reached)| *reached && wanted.is_none_or(|it| it == *letter));
        reached = [false].into_iter().chain(steps).collect();
    }
    reached[name.len()] != *negated
}
