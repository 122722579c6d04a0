//! The `--config` file: YAML, flat or nested.

use std::path::Path;

use yaml_rust2::Yaml;

use super::{Settings, keys};
use crate::{Error, Result, yaml};

const MAX_FILE_BYTES: u64 = 1 << 20;
const LISTS: [&str; 4] =
    [keys::QUEUES.name, keys::ALLOWED_PATHS.name, keys::ALLOWED_SECRETS.name, keys::ALLOWED_HOSTS.name];

impl Settings {
    /// Reads a configuration file, adding to `warnings` for Flink keys that mean nothing here.
    pub fn from_file(path: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let text = crate::text_file::read(path, MAX_FILE_BYTES)?;
        Self::from_yaml(&text, warnings).map_err(|error| error.at(path.display()))
    }

    fn from_yaml(text: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let documents = yaml::load(text)?;
        let mut pairs = Vec::new();
        for document in &documents {
            match document {
                Yaml::Hash(_) => flatten("", document, &mut pairs)?,
                Yaml::Null | Yaml::BadValue => {}
                _ => return Err(Error::user("expected lines of the form 'key: value'")),
            }
        }
        let mut settings = Self::default();
        settings.set_all(pairs, warnings)?;
        Ok(settings)
    }
}

fn flatten(prefix: &str, node: &Yaml, pairs: &mut Vec<(String, String)>) -> Result<()> {
    let Yaml::Hash(entries) = node else {
        let value = match node {
            Yaml::Array(items) if LISTS.contains(&prefix) => {
                items.iter().map(yaml::scalar).collect::<Option<Vec<_>>>().map(|items| items.join(";"))
            }
            _ => yaml::scalar(node),
        };
        let value = value.ok_or_else(|| Error::user(format!("setting '{prefix}' needs a single value")))?;
        pairs.push((prefix.to_owned(), value));
        return Ok(());
    };
    for (key, value) in entries {
        let key = yaml::scalar(key).ok_or_else(|| Error::user(format!("a key under '{prefix}' is not text")))?;
        flatten(&if prefix.is_empty() { key } else { format!("{prefix}.{key}") }, value, pairs)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Settings> {
        Settings::from_yaml(text, &mut Vec::new())
    }

    #[test]
    fn nested_and_flat_files_read_alike() {
        let flat = read("parallelism.default: 3\r\n\r\nexecution.checkpointing.interval: 5 s\r\n").unwrap();
        let nested = read("parallelism:\n  default: 3\nexecution:\n  checkpointing.interval: 5 s\n").unwrap();
        assert_eq!(flat, nested);
        assert_eq!(flat.iter().count(), 2);
    }

    #[test]
    fn a_list_may_be_yamls_or_one_line() {
        let listed = read("security.allowed-paths:\n  - /a\n  - s3://b\nscheduler.queues: [etl=2, adhoc=1]").unwrap();
        let in_line = read("security.allowed-paths: /a, s3://b\nscheduler.queues: etl=2; adhoc=1").unwrap();
        for settings in [listed, in_line] {
            assert_eq!(settings.get(&keys::ALLOWED_PATHS).unwrap(), ["/a", "s3://b"]);
            assert_eq!(settings.get(&keys::QUEUES), [("adhoc".to_owned(), 1), ("etl".to_owned(), 2)].into());
        }
    }

    #[test]
    fn what_is_not_a_setting_is_refused() {
        assert!(read("parallelism.default=3").unwrap_err().message().contains("key: value"));
        assert!(read("parallelism.default:").unwrap_err().message().contains("needs a single value"));
        assert!(read("a: [").unwrap_err().message().contains("line"));
    }
}
