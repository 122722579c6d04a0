//! The flags that give settings: `--config`, `-D`, `-p` and `--resource-plan`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings, text_file};

use crate::output;

const MAX_RESOURCE_PLAN_BYTES: u64 = 64 << 10;

#[derive(Args, Clone, Debug, Default)]
pub struct SettingFlags {
    /// A YAML file of settings, flat or nested
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A setting, which overrides the file and the script; may be repeated
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = key_and_value)]
    defined: Vec<(String, String)>,
}

/// The settings of a job.
#[derive(Args, Clone, Debug)]
pub struct JobFlags {
    /// Subtasks of each operator: parallelism.default
    #[arg(short, long, value_name = "N", value_parser = count())]
    parallelism: Option<u32>,

    /// A YAML file that gives groups of operators their parallelism, CPU and memory
    #[arg(long, value_name = "FILE", conflicts_with = "parallelism")]
    resource_plan: Option<PathBuf>,

    /// The queue whose quota the job counts against: pipeline.queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,

    /// From 0 to 1000; of the jobs that wait, the highest gets slots first: pipeline.priority
    #[arg(long, value_name = "N")]
    priority: Option<String>,

    #[command(flatten)]
    settings: SettingFlags,
}

/// Settings by precedence. A script's `SET` comes between the two.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    pub file: Settings,
    pub flags: Settings,
}

impl Layers {
    pub fn merged(&self) -> Settings {
        self.file.overlaid(&self.flags)
    }
}

impl SettingFlags {
    /// Checks the settings and prints their warnings.
    pub fn read(&self) -> Result<Layers> {
        let (layers, warnings) = self.load()?;
        output::warn_all(&warnings);
        Ok(layers)
    }

    pub fn load(&self) -> Result<(Layers, Vec<String>)> {
        let (mut layers, mut warnings) = (Layers::default(), Vec::new());
        if let Some(path) = &self.config {
            layers.file = Settings::from_file(path, &mut warnings)?;
        }
        layers.flags.set_all(self.defined.iter().map(|(key, value)| (key, value)), &mut warnings)?;
        Ok((layers, warnings))
    }
}

impl JobFlags {
    pub fn read(&self) -> Result<Layers> {
        let mut layers = self.settings.read()?;
        if let Some(parallelism) = self.parallelism {
            if layers.flags.text(&keys::PARALLELISM).is_some() && layers.flags.get(&keys::PARALLELISM) != parallelism {
                return Err(Error::user("-p and -D parallelism.default differ; give only one"));
            }
            layers.flags.set(keys::PARALLELISM.name, &parallelism.to_string())?;
        }
        for (key, value) in [(keys::QUEUE.name, &self.queue), (keys::PRIORITY.name, &self.priority)] {
            let Some(value) = value else { continue };
            if layers.flags.iter().any(|(given, other)| given == key && other != value) {
                return Err(Error::user(format!("a flag and -D {key} differ; give only one")));
            }
            layers.flags.set(key, value)?;
        }
        if let Some(path) = &self.resource_plan {
            let plan = text_file::read(path, MAX_RESOURCE_PLAN_BYTES)?;
            layers.flags.set(keys::RESOURCE_PLAN.name, &plan).map_err(|error| error.at(path.display()))?;
        }
        Ok(layers)
    }

    /// The settings for a job that exists. A file may be the cluster's own, with the daemons' settings too.
    pub fn read_for_deployment(&self) -> Result<BTreeMap<String, String>> {
        self.read().map(|layers| layers.file.for_jobs().overlaid(&layers.flags).to_map())
    }
}

/// Reads a URL, or a path that starts at the working directory.
pub fn place(text: &str) -> Result<String> {
    if text.contains("://") || text.starts_with("file:") {
        return Ok(text.to_owned());
    }
    let path = std::path::absolute(text).map_err(|error| Error::io(format_args!("find '{text}'"), &error))?;
    Ok(path.canonicalize().unwrap_or(path).to_string_lossy().into_owned())
}

pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// Reads a `HOST:PORT` flag.
pub fn address(text: &str) -> Result<String> {
    thalweg_proto::check_address(text.trim())
}

/// Reads a parallelism or a number of slots.
pub fn count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(thalweg_common::key_group::MAX_KEY_GROUPS))
}
