//! What runs in an application's containers: the ApplicationMaster with its JobManager, and the TaskManagers.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use thalweg_common::settings::keys;
use thalweg_common::{Error, Result};
use thalweg_jobmanager::{Demand, JobManager};
use thalweg_proto::DeploymentState;
use thalweg_storage::{Storage, journal};

use super::application::{Description, Wanted};
use super::fleet::Fleet;
use super::launcher::Launcher;
use crate::daemons::run_taskmanager;

/// YARN grants containers only in answer to a heartbeat.
const BEAT: Duration = Duration::from_millis(250);
/// A script's next job, or a `restart`, comes within this time, and its client has seen the end.
const LINGER: Duration = Duration::from_secs(5);
const FIRST_JOB_TIMEOUT: Duration = Duration::from_secs(300);
/// The share of a container that is its TaskManager's budget, in percent. YARN kills one that exceeds its size.
const BUDGET_SHARE: u64 = 80;

fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| Error::user(format!("{name} is not set; only YARN runs this command")))
}

fn description() -> Result<Description> {
    Description::read(Path::new("."))
}

impl Wanted {
    fn slots_each(&self) -> u32 {
        self.slots.unwrap_or(self.settings.get(&keys::TASK_SLOTS))
    }
}

pub async fn run_worker(master: String) -> Result<()> {
    let (id, host, wanted) = (variable("CONTAINER_ID")?, variable("NM_HOST")?, description()?.wanted);
    let (data_dir, mut settings) = (PathBuf::from("data"), wanted.settings.clone());
    if settings.text(&keys::TASKMANAGER_MEMORY).is_none() {
        settings.set(keys::TASKMANAGER_MEMORY.name, &format!("{}m", wanted.taskmanager_mib * BUDGET_SHARE / 100))?;
    }
    let named = std::fs::create_dir_all(&data_dir)
        .and_then(|()| std::fs::write(data_dir.join(thalweg_taskmanager::ID_FILE), id));
    named.map_err(|error| Error::io("write to the container's folder", &error))?;
    let (jobmanagers, slots, listen) = (vec![master], wanted.slots_each(), format!("{host}:0"));
    run_taskmanager(thalweg_taskmanager::Config { data_dir, jobmanagers, slots, listen, http: None, settings }).await
}

/// If it fails, YARN starts the next attempt, which finds the same Raft log.
pub async fn run_master() -> Result<()> {
    let (host, Description { wanted, staging }) = (variable("NM_HOST")?, description()?);
    let mut launcher = Launcher::start()?;
    let [attempt] = launcher.row(&["attempt"]).await?;
    let log = Storage::open(&format!("{staging}/jobmanager"))?;
    let store = journal::open(log, attempt.parse().map_err(Error::internal)?).await?;
    let config = thalweg_jobmanager::Config {
        data_dir: "data".into(),
        durable: None,
        listen: format!("{host}:0"),
        http: Some(format!("{host}:0")),
        peers: Vec::new(),
        join: false,
        settings: wanted.settings.clone(),
    };
    let mut jobmanager = JobManager::start_elastic(config, store).await?;
    let port = jobmanager.address().rsplit(':').next().unwrap_or_default();
    launcher.tell(&["register", &host, port, &jobmanager.http_url().unwrap_or_default()]).await?;

    let idle_timeout = wanted.settings.get(&keys::IDLE_CONTAINER_TIMEOUT);
    let fleet = Fleet::new(wanted.least_taskmanagers, wanted.slots_each(), idle_timeout);
    let mut master = Master { launcher, fleet, files: format!("{staging}/files"), wanted, worked_at: Instant::now() };
    let (status, diagnostics) = loop {
        if let Some(ending) = master.beat(&jobmanager).await? {
            break ending;
        }
        if let Ok(error) = tokio::time::timeout(BEAT, jobmanager.failure()).await {
            return Err(error);
        }
    };
    jobmanager.shut_down().await;
    master.launcher.tell(&["finish", status, &diagnostics]).await?;
    master.launcher.tell(&["delete", &staging]).await
}

struct Master {
    launcher: Launcher,
    fleet: Fleet,
    files: String,
    wanted: Wanted,
    /// When it last had a job that had not ended.
    worked_at: Instant,
}

/// YARN's final status, and the reason.
type Ending = (&'static str, String);

impl Master {
    async fn beat(&mut self, jobmanager: &JobManager) -> Result<Option<Ending>> {
        let Some(demand) = jobmanager.demand().await else { return Ok(None) };
        let steps = self.fleet.plan(&demand, Instant::now());
        for id in steps.idle {
            if jobmanager.retire_if_idle(&id).await {
                self.release(&id, "it has no work").await?;
            }
        }
        for id in steps.hung {
            self.release(&id, "its TaskManager does not answer").await?;
        }

        let asked = [steps.missing.into(), self.wanted.taskmanager_mib, self.wanted.slots_each().into()];
        let [count, memory, cores] = asked.map(|number| number.to_string());
        let (mut missing, mut last_loss) = (steps.missing, String::new());
        for [event, id, detail] in self.launcher.rows(&["allocate", &count, &memory, &cores]).await? {
            if event == "ended" {
                if self.fleet.remove(&id) {
                    tracing::warn!(container = id, detail, "a container was lost");
                    last_loss = detail;
                }
            } else if let Some(left) = missing.checked_sub(1) {
                missing = left;
                last_loss = self.start(id, jobmanager.address()).await?.unwrap_or(last_loss);
            } else {
                self.release(&id, "it is not needed any more").await?;
            }
        }
        if self.fleet.is_hopeless() {
            return Ok(Some(("FAILED", format!("one TaskManager after another failed to start: {last_loss}"))));
        }
        Ok(self.ending(&demand))
    }

    /// Returns why it could not be started, if so.
    async fn start(&mut self, id: String, jobmanager: &str) -> Result<Option<String>> {
        let command =
            format!("exec ./thalweg yarn worker {jobmanager} 1><LOG_DIR>/taskmanager.out 2><LOG_DIR>/taskmanager.log");
        tracing::info!(container = id, "starting a TaskManager");
        self.fleet.add(id.clone(), Instant::now());
        let Err(error) = self.launcher.tell(&["start", &id, &self.files, &command]).await else { return Ok(None) };
        self.release(&id, error.message()).await.map(|()| Some(error.to_string()))
    }

    async fn release(&mut self, id: &str, reason: &str) -> Result<()> {
        tracing::info!(container = id, reason, "giving a container back");
        self.fleet.remove(id);
        self.launcher.tell(&["release", id]).await
    }

    fn ending(&mut self, Demand { jobs, .. }: &Demand) -> Option<Ending> {
        if !self.wanted.is_per_job || jobs.iter().any(|(state, _)| !state.has_ended()) {
            self.worked_at = Instant::now();
        }
        if self.worked_at.elapsed() < if jobs.is_empty() { FIRST_JOB_TIMEOUT } else { LINGER } {
            return None;
        }
        let with = |wanted| jobs.iter().find(|(state, _)| *state == wanted);
        Some(match (with(DeploymentState::Failed), with(DeploymentState::Canceled)) {
            _ if jobs.is_empty() => ("FAILED", "no job was submitted".to_owned()),
            (Some((_, error)), _) => ("FAILED", error.clone().unwrap_or_default()),
            (None, Some(_)) => ("KILLED", "its job was canceled".to_owned()),
            (None, None) => ("SUCCEEDED", String::new()),
        })
    }
}
