//! What the tasks of one epoch of one job share on this TaskManager.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use thalweg_common::{Epoch, Error, JobId, NodeId, Result, Settings, SlotId};
use thalweg_plan::JobPlan;
use thalweg_proto::{Channel, JobDescription};
use thalweg_storage::Storage;

use crate::Worker;
use crate::collect::Collector;
use crate::exchange::Mailbox;

/// A task of a job: one subtask of each operator of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub chain: NodeId,
    pub slot: SlotId,
}

pub struct Attempt {
    pub worker: Arc<Worker>,
    pub job: JobId,
    pub name: String,
    pub epoch: Epoch,
    pub plan: Arc<JobPlan>,
    pub loop_bodies: BTreeSet<NodeId>,
    pub settings: Settings,
    /// If it cannot be opened here, that is the failure of this job's tasks and of no others.
    pub storage: Result<Storage>,
    /// The rows of a `SELECT` in each slot that has collected them, until their reader comes.
    pub collectors: Mutex<HashMap<SlotId, Option<Collector>>>,
    pub mailboxes: Mutex<HashMap<TaskId, Arc<Mailbox>>>,
    /// Made afresh for each deployment and rescale, so that a recovery never meets the dead connection that caused it.
    peers: Mutex<HashMap<String, Channel>>,
}

impl Attempt {
    pub fn new(worker: Arc<Worker>, job: JobId, epoch: Epoch, description: &JobDescription) -> Result<Self> {
        let mut settings = Settings::default();
        settings.set_all(&description.settings, &mut Vec::new())?;
        let origin = description.origin_url.as_deref().map(Storage::open).transpose();
        let plan: Arc<JobPlan> = from_json(&description.plan_json)?;
        worker.confinement.check_plan(&plan)?;
        Ok(Self {
            worker,
            job,
            name: description.name.clone(),
            epoch,
            loop_bodies: plan.loop_bodies(),
            plan,
            settings,
            storage: origin.and_then(|origin| Ok(Storage::open(&description.storage_url)?.with_fallback(origin))),
            collectors: Mutex::default(),
            mailboxes: Mutex::default(),
            peers: Mutex::default(),
        })
    }

    pub fn forget_peers(&self) {
        self.peers.lock().clear();
    }

    /// The connection to another TaskManager, which all links to it share.
    pub fn peer(&self, address: &str) -> Result<Channel> {
        let _runtime = self.worker.io.enter();
        let mut peers = self.peers.lock();
        if !peers.contains_key(address) {
            peers.insert(address.to_owned(), self.worker.dialer.channel(address)?);
        }
        Ok(peers[address].clone())
    }
}

/// Reads a message's `_json` field.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::internal(format_args!("a message cannot be read: {error}")))
}

/// Writes a message's `_json` field.
pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}
