//! The allow-lists: where a daemon's jobs may read and write, and which secrets they may refer to.

use std::path::{Component, Path, PathBuf};

use thalweg_common::settings::keys;
use thalweg_common::{Error, Refusal, Result, Settings};
use thalweg_plan::{JobPlan, TableSpec};

use crate::options::Options;
use crate::secret::{self, Reference};
use crate::{filesystem, jdbc, registry};

/// A key with such an ending names a certificate or a key.
const CREDENTIAL_FILES: [&str; 2] = [".location", ".filepath"];

/// A daemon's allow-lists. The default allows everything.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    folders: Option<Vec<String>>,
    secrets: Option<Secrets>,
}

#[derive(Clone, Debug, Default)]
struct Secrets {
    /// One that ends in `*` stands for all that begin so.
    variables: Vec<String>,
    files: Vec<String>,
}

impl Confinement {
    /// Reads `security.allowed-paths` and `security.allowed-secrets`.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let wrong = |key: &str, item: &str, form: &str| Error::user(format!("setting '{key}': '{item}' is not {form}"));
        let folder = |item: &String| {
            let form = "an absolute path without '..', or a file://, s3:// or hdfs:// URL";
            thalweg_storage::plain_form(item).map_err(|_| wrong(keys::ALLOWED_PATHS.name, item, form))
        };
        let folders = settings.get(&keys::ALLOWED_PATHS).map(|items| items.iter().map(folder).collect()).transpose()?;
        let secrets = settings.get(&keys::ALLOWED_SECRETS).map(|items| {
            let mut secrets = Secrets::default();
            for item in items {
                match item.split_once(':') {
                    Some(("env", name)) if !name.is_empty() => secrets.variables.push(name.to_owned()),
                    Some(("file", path)) if path.starts_with('/') => secrets.files.push(path.to_owned()),
                    _ => return Err(wrong(keys::ALLOWED_SECRETS.name, &item, "env:NAME, env:PREFIX* or file:/path")),
                }
            }
            Ok(secrets)
        });
        Ok(Self { folders, secrets: secrets.transpose()? })
    }

    /// Refuses a place for snapshots that is neither allowed nor under one of `also`.
    pub fn check_storage(&self, url: &str, also: &[String]) -> Result<()> {
        if self.folders.is_none() {
            return Ok(());
        }
        let also: Vec<_> = also.iter().map(|url| thalweg_storage::plain_form(url)).collect::<Result<_>>()?;
        let place = thalweg_storage::plain_form(url)?;
        if is_under(&place, &also) { Ok(()) } else { self.check_path(&place, url) }
    }

    /// Refuses a plan with a table that reaches outside the lists.
    pub fn check_plan(&self, plan: &JobPlan) -> Result<()> {
        let check =
            |table: &TableSpec| self.check_table(table).map_err(|it| it.at(format_args!("table '{}'", table.name)));
        plan.tables().try_for_each(check)
    }

    fn check_table(&self, table: &TableSpec) -> Result<()> {
        let connector = registry::find(&mut Options::new(&table.options)).map(|connector| connector.name).ok();
        for (key, value) in &table.options {
            let check = || {
                self.check_references(value)?;
                let files = match (connector, key.as_str()) {
                    _ if self.folders.is_none() => return Ok(()),
                    (Some("filesystem"), "path") => return self.check_path(&filesystem::place_of(table), value),
                    (Some("jdbc"), "url") => jdbc::files_of(&secret::resolve(value)?)?,
                    _ if CREDENTIAL_FILES.iter().any(|ending| key.ends_with(ending)) => vec![secret::resolve(value)?],
                    _ => return Ok(()),
                };
                let secret_files = self.secrets.as_ref().map_or(&[][..], |secrets| &secrets.files);
                let mut others = files.iter().filter(|file| !is_under(file, secret_files));
                others.try_for_each(|file| {
                    self.check_path(file, if secret::has_reference(value) { "its file" } else { file })
                })
            };
            check().map_err(|error| error.at(format_args!("option '{key}'")))?;
        }
        Ok(())
    }

    fn check_references(&self, value: &str) -> Result<()> {
        let Some(Secrets { variables, files }) = &self.secrets else { return Ok(()) };
        for (range, reference) in secret::references(value).map_err(Error::user)? {
            let is_allowed = match reference {
                Reference::File(path) => is_under(path, files),
                Reference::Variable(name) => {
                    variables.iter().any(|it| it.strip_suffix('*').map_or(it == name, |start| name.starts_with(start)))
                }
            };
            if !is_allowed {
                return Err(forbidden(&value[range], keys::ALLOWED_SECRETS.name));
            }
        }
        Ok(())
    }

    fn check_path(&self, path: &str, shown: &str) -> Result<()> {
        match &self.folders {
            Some(folders) if !is_under(path, folders) => Err(forbidden(shown, keys::ALLOWED_PATHS.name)),
            _ => Ok(()),
        }
    }
}

fn forbidden(what: &str, setting: &str) -> Error {
    Error::user(format!("{what} is outside this cluster's {setting}")).because(Refusal::Forbidden)
}

fn is_under(path: &str, folders: &[String]) -> bool {
    real(path)
        .is_some_and(|path| folders.iter().filter_map(|folder| real(folder)).any(|folder| path.starts_with(folder)))
}

/// Where a path leads once its links are followed. `None` if that cannot be told.
fn real(path: &str) -> Option<PathBuf> {
    if path.starts_with("s3://") || path.starts_with("hdfs://") {
        return Some(path.into());
    }
    let path = Path::new(path);
    let present = path.ancestors().find(|it| it.is_absolute() && it.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(present).ok()?;
    let only_descends = rest.components().all(|part| matches!(part, Component::Normal(_)));
    only_descends.then_some(present.canonicalize().ok()?.join(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_leads_out_of_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| format!("{}/{path}", folder.path().display());
        ["data", "data2"].into_iter().for_each(|name| std::fs::create_dir(at(name)).unwrap());
        for (target, link) in [("data2", "data/out"), ("nowhere", "data/dangling"), ("data", "alias")] {
            std::os::unix::fs::symlink(at(target), at(link)).unwrap();
        }
        let allowed = [at("data"), "s3://bucket/jobs".to_owned()];
        for inside in
            [at("data"), at("data/new/deep"), at("alias/new"), at("data2/../data"), "s3://bucket/jobs/a".into()]
        {
            assert!(is_under(&inside, &allowed), "{inside}");
        }
        let local = ["data2", "data/..", "data/new/../../data2", "data/out/new", "data/dangling/new"].map(at);
        for outside in local.iter().map(String::as_str).chain(["data", "s3://bucket/jobs2", "s3://bucket"]) {
            assert!(!is_under(outside, &allowed), "{outside}");
        }
    }
}
