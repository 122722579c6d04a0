//! Settings under Flink's keys. A value is checked when it is set, so reading one cannot fail.

mod config_file;
pub mod keys;
mod without_meaning;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::suggest::did_you_mean;
use crate::{Error, Result};

/// Who reads a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A job, when it starts. On a JobManager it is the default for jobs.
    Job,
    /// A job, and `update` can change it while the job runs.
    Dynamic,
    /// A daemon.
    Daemon,
}

/// A setting whose value has the type `T`. [`keys`] lists them all.
pub struct Key<T> {
    /// The key as Flink spells it today.
    pub name: &'static str,
    parse: fn(&str) -> Result<T>,
    default: fn() -> T,
}

/// What is known of a setting whatever its type.
struct Entry {
    name: &'static str,
    aliases: &'static [&'static str],
    scope: Scope,
    check: fn(&str) -> Result<()>,
}

fn entry(key: &str) -> Option<&'static Entry> {
    keys::ALL.iter().find(|entry| entry.name == key || entry.aliases.contains(&key))
}

/// Who reads the setting `key`, if it is one of ours.
pub fn scope(key: &str) -> Option<Scope> {
    entry(key).map(|entry| entry.scope)
}

/// The settings that were given, by their current keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Checks and stores a value. A Flink key that means nothing here returns a warning instead.
    pub fn set(&mut self, key: &str, value: &str) -> Result<Option<String>> {
        if let Some(entry) = entry(key) {
            (entry.check)(value).map_err(|error| error.at(format_args!("setting '{key}'")))?;
            self.0.insert(entry.name.to_owned(), value.trim().to_owned());
            return Ok(None);
        }
        without_meaning::judge(key, value).unwrap_or_else(|| {
            let names = keys::ALL.iter().flat_map(|entry| entry.aliases.iter().copied().chain([entry.name]));
            let hint = did_you_mean(key, names.chain(without_meaning::names()));
            Err(Error::user(format!("unknown setting '{key}'{hint}")))
        })
    }

    /// Like [`Settings::set`] for each pair, adding each warning once.
    pub fn set_all<K: AsRef<str>, V: AsRef<str>>(
        &mut self,
        pairs: impl IntoIterator<Item = (K, V)>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        for (key, value) in pairs {
            let warning = self.set(key.as_ref(), value.as_ref())?;
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        Ok(())
    }

    /// Forgets the value of `key`, in any of its spellings.
    pub fn reset(&mut self, key: &str) {
        self.0.remove(entry(key).map_or(key, |entry| entry.name));
    }

    /// The value of a setting, or its default.
    pub fn get<T>(&self, key: &Key<T>) -> T {
        self.text(key).and_then(|text| (key.parse)(text).ok()).unwrap_or_else(key.default)
    }

    /// The value of a setting as it was written, if it was given.
    pub fn text<T>(&self, key: &Key<T>) -> Option<&str> {
        self.0.get(key.name).map(String::as_str)
    }

    /// These settings, overridden by `higher`.
    #[must_use]
    pub fn overlaid(&self, higher: &Self) -> Self {
        Self(self.0.iter().chain(&higher.0).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// Only the settings that jobs read.
    #[must_use]
    pub fn for_jobs(&self) -> Self {
        let mut settings = self.clone();
        settings.0.retain(|key, _| scope(key) != Some(Scope::Daemon));
        settings
    }

    /// These settings, with those that can change on a running job taken from `desired`.
    #[must_use]
    pub fn with_dynamic_of(&self, desired: &Self) -> Self {
        let is_dynamic = |(key, _): &(&String, &String)| scope(key) == Some(Scope::Dynamic);
        let kept = self.0.iter().filter(|setting| !is_dynamic(setting)).chain(desired.0.iter().filter(is_dynamic));
        Self(kept.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// The settings that `other` gives differently, each with its value there or "(default)".
    pub fn changes_in(&self, other: &Self) -> BTreeMap<String, String> {
        let differing = self.0.keys().chain(other.0.keys()).filter(|key| self.0.get(*key) != other.0.get(*key));
        differing.map(|key| (key.clone(), other.0.get(key).map_or("(default)", String::as_str).to_owned())).collect()
    }

    /// The settings as a message carries them.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0.clone()
    }

    /// Every key and value that was given.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_spelling_sets_the_same_setting() {
        let mut settings = Settings::default();
        assert_eq!(settings.set("state.checkpoints.dir", "file:///a"), Ok(None));
        assert_eq!(settings.get(&keys::CHECKPOINT_DIR).as_deref(), Some("file:///a"));
    }

    #[test]
    fn an_unknown_key_gets_a_suggestion_and_a_bad_value_its_key() {
        let mut settings = Settings::default();
        assert_eq!(
            settings.set("execution.checkpoint.interval", "1s").unwrap_err().message(),
            "unknown setting 'execution.checkpoint.interval'; did you mean 'execution.checkpointing.interval'?"
        );
        assert!(settings.set("parallelism.default", "0").unwrap_err().message().contains("'parallelism.default'"));
    }

    #[test]
    fn a_flink_key_without_meaning_warns_once_unless_it_would_change_results() {
        let (mut settings, mut warnings) = (Settings::default(), Vec::new());
        settings.set_all([("state.backend.type", "rocksdb"), ("state.backend.type", "forst")], &mut warnings).unwrap();
        assert_eq!((warnings.len(), settings.iter().count()), (1, 0));
        assert_eq!(settings.set("execution.runtime-mode", "STREAMING"), Ok(None));
        assert!(settings.set("execution.runtime-mode", "batch").is_err());
    }

    #[test]
    fn flinks_keys_are_told_from_misspelt_ones() {
        let verdict =
            |key| Settings::default().set(key, "1").map_or_else(|it| it.to_string(), Option::unwrap_or_default);
        for (key, expected) in [
            ("table.optimizer.join-reorder-enabled", "has no effect: it chooses among Flink's plans"),
            ("metrics.reporter.prom.port", "has no effect"),
            ("table.optimizer.reuse-source-enable", "did you mean 'table.optimizer.reuse-source-enabled'?"),
            ("table.exec.state.tll", "did you mean 'table.exec.state.ttl'?"),
            ("s3.access-key", "is not supported yet; S3 is set up by"),
            ("security.ssl.internal.enabled", "TLS is set up from PEM files"),
        ] {
            assert!(verdict(key).contains(expected), "{}", verdict(key));
        }
    }
}
