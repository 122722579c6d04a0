//! A JobManager and a TaskManager in this process. They are the daemons' code, and talk gRPC on loopback.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use thalweg_jobmanager::{JobManager, OpenStore};
use thalweg_taskmanager::TaskManager;

use crate::client::Client;
use crate::commands::describe;
use crate::setting_flags::Layers;

pub const FREE_LOOPBACK_PORT: &str = "127.0.0.1:0";

pub struct EmbeddedConfig {
    /// Without it the cluster is temporary.
    pub data_dir: Option<(PathBuf, OpenStore)>,
    pub listen: String,
    pub http: Option<String>,
    pub slots: u32,
    pub settings: Settings,
}

pub struct EmbeddedCluster {
    pub jobmanager: JobManager,
    taskmanager: TaskManager,
    _temporary: Option<TempDir>,
    _tokens: Option<NamedTempFile>,
}

/// A file with a new admin token, which only this user can read.
pub fn private_tokens() -> Result<NamedTempFile> {
    let file = NamedTempFile::with_prefix("thalweg-").and_then(|mut file| {
        writeln!(file, "admin {}", uuid::Uuid::new_v4().simple())?;
        Ok(file)
    });
    file.map_err(|error| Error::io("make a temporary file", &error))
}

impl EmbeddedCluster {
    /// A cluster for one command. Of the command's settings it takes those that are a daemon's and not a job's.
    pub async fn temporary(slots: u32, layers: &Layers) -> Result<Self> {
        let mut settings = layers.merged();
        settings.for_jobs().iter().for_each(|(key, _)| settings.reset(key));
        // Other users of this machine reach its ports too, and nobody else needs to.
        let tokens = private_tokens()?;
        let tls = [&keys::TLS_AUTHORITY, &keys::TLS_CERTIFICATE, &keys::TLS_KEY, &keys::TLS_SERVER_NAME];
        tls.into_iter().for_each(|key| settings.reset(key.name));
        settings.set(keys::TOKENS_FILE.name, &tokens.path().to_string_lossy())?;
        let listen = FREE_LOOPBACK_PORT.to_owned();
        let cluster = Self::start(EmbeddedConfig { data_dir: None, listen, http: None, slots, settings }).await?;
        Ok(Self { _tokens: Some(tokens), ..cluster })
    }

    pub async fn start(config: EmbeddedConfig) -> Result<Self> {
        let EmbeddedConfig { data_dir, listen, http, slots, settings } = config;
        let (data_dir, durable) = data_dir.unzip();
        let (folder, temporary) = match data_dir {
            Some(folder) => (folder, None),
            None => {
                let temporary =
                    TempDir::with_prefix("thalweg-").map_err(|e| Error::io("make a temporary folder", &e))?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let jobmanager = JobManager::start(thalweg_jobmanager::Config {
            data_dir: folder.join("jobmanager"),
            durable,
            listen,
            http,
            peers: Vec::new(),
            join: false,
            settings: settings.clone(),
        })
        .await?;
        let taskmanager = TaskManager::start(thalweg_taskmanager::Config {
            data_dir: folder.join("taskmanager"),
            jobmanagers: vec![jobmanager.address().to_owned()],
            slots,
            listen: FREE_LOOPBACK_PORT.to_owned(),
            http: None,
            settings,
        })
        .await?;
        // Until then the functions of this process are unknown to the JobManager.
        let mut client = Client::of_embedded(&jobmanager)?;
        while describe(&mut client).await?.taskmanagers.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(Self { jobmanager, taskmanager, _temporary: temporary, _tokens: None })
    }

    /// The JobManager stops first, or it would take the TaskManager's end for a failure.
    pub async fn shut_down(self) {
        self.jobmanager.shut_down().await;
        self.taskmanager.shut_down().await;
    }
}
