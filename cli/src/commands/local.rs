//! `thalweg local`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use thalweg_common::Result;
use thalweg_common::settings::keys;
use thalweg_jobmanager::OpenStore;

use crate::daemons::ServingFlags;
use crate::embedded::{EmbeddedCluster, EmbeddedConfig, FREE_LOOPBACK_PORT};
use crate::output::Format;
use crate::process::StopSignals;
use crate::setting_flags::{address, count};

const DEFAULT_SLOTS: u32 = 8;

#[derive(Args)]
pub struct LocalFlags {
    /// Keeps deployments and checkpoints over a restart [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Where to serve clients
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value = FREE_LOOPBACK_PORT)]
    listen: String,

    /// Where to serve the console, Flink's REST paths, health checks and metrics
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value = FREE_LOOPBACK_PORT)]
    http: String,

    /// Slots to offer [default: 8]
    #[arg(long, value_name = "N", value_parser = count())]
    slots: Option<u32>,

    #[command(flatten)]
    pub serving: ServingFlags,
}

pub async fn local(flags: LocalFlags, store: OpenStore, format: Format) -> Result<()> {
    let LocalFlags { data_dir, listen, http, slots, serving } = flags;
    let (mut signals, settings) = (StopSignals::catch()?, serving.settings_for(&listen, Some(&http))?);
    let configured = settings.text(&keys::TASK_SLOTS).map(|_| settings.get(&keys::TASK_SLOTS));
    let slots = slots.or(configured).unwrap_or(DEFAULT_SLOTS);
    let data_dir = data_dir.map(|folder| (folder, store));
    let mut cluster =
        EmbeddedCluster::start(EmbeddedConfig { data_dir, listen, http: Some(http), slots, settings }).await?;

    let address = cluster.jobmanager.address().to_owned();
    let http = cluster.jobmanager.http_url().unwrap_or_default();
    format.print(&json!({ "jobmanager": address, "http": http, "slots": slots }), || {
        format!(
            "export THALWEG_JOBMANAGER={address}\n# {slots} slots; the console is at {http}; Ctrl-C stops the cluster\n"
        )
    })?;

    let outcome = tokio::select! {
        error = cluster.jobmanager.failure() => Err(error),
        () = signals.received() => Ok(()),
    };
    cluster.shut_down().await;
    outcome
}
