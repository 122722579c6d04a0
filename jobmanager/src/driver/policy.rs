//! What a JobManager's settings ask of it as a leader.

use thalweg_common::settings::keys;
use thalweg_common::{Result, Settings};
use thalweg_connectors::Confinement;
use thalweg_plan::{JobPlan, Shape};
use thalweg_proto::Dialer;

use crate::leader::{Capacity, Heartbeat};

pub struct Policy {
    pub heartbeat: Heartbeat,
    pub capacity: Capacity,
    pub dialer: Dialer,
    confinement: Confinement,
    /// The cluster's own folders, which are open to snapshots and not to tables.
    snapshot_folders: Vec<String>,
}

impl Policy {
    pub fn new(settings: &Settings, job_defaults: &Settings, dialer: Dialer, is_elastic: bool) -> Result<Self> {
        Ok(Self {
            heartbeat: Heartbeat::from_settings(settings)?,
            capacity: Capacity { quotas: settings.get(&keys::QUEUES), is_elastic },
            dialer,
            confinement: Confinement::from_settings(settings)?,
            snapshot_folders: snapshot_folders(job_defaults).collect(),
        })
    }

    /// Refuses a job that the allow-lists forbid, or that its queue could never hold.
    pub fn admit(&self, plan: &JobPlan, settings: &Settings) -> Result<()> {
        self.admit_tables(plan)?;
        snapshot_folders(settings).try_for_each(|url| self.admit_storage(&url))?;
        self.capacity.check_queue(settings, Shape::of(plan, settings)?.slots.len() as u32)
    }

    pub fn admit_tables(&self, plan: &JobPlan) -> Result<()> {
        self.confinement.check_plan(plan)
    }

    pub fn admit_storage(&self, url: &str) -> Result<()> {
        self.confinement.check_storage(url, &self.snapshot_folders)
    }
}

fn snapshot_folders(settings: &Settings) -> impl Iterator<Item = String> {
    [&keys::CHECKPOINT_DIR, &keys::SAVEPOINT_DIR].into_iter().filter_map(|key| settings.get(key))
}
