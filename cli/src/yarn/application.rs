//! An application as its client sees it: shipping and starting it, finding its JobManager, and ending it.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thalweg_common::settings::{Key, keys};
use thalweg_common::{Error, Result, Settings};
use thalweg_proto::{Dialer, Security};
use thalweg_storage::Storage;
use tokio::time::{self, Instant};

use super::launcher::{self, JAR, Launcher};
use crate::client::Client;
use crate::embedded::private_tokens;
use crate::output;
use crate::process::StopSignals;

const DESCRIPTION: &str = "application.json";
/// The files that settings name, and their names in a container.
const CREDENTIALS: [(&Key<Option<String>>, &str); 4] = [
    (&keys::TOKENS_FILE, "tokens"),
    (&keys::TLS_AUTHORITY, "ca.pem"),
    (&keys::TLS_CERTIFICATE, "certificate.pem"),
    (&keys::TLS_KEY, "key.pem"),
];
const MASTER_COMMAND: &str = "exec ./thalweg yarn master 1><LOG_DIR>/jobmanager.out 2><LOG_DIR>/jobmanager.log";
const POLL: Duration = Duration::from_millis(200);
const QUIET_WAIT: Duration = Duration::from_secs(10);

/// What the user asks for.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub name: String,
    pub queue: Option<String>,
    pub least_taskmanagers: u32,
    pub slots: Option<u32>,
    pub jobmanager_mib: u64,
    pub taskmanager_mib: u64,
    /// It ends once its jobs have.
    pub is_per_job: bool,
    pub settings: Settings,
}

/// What every container is given.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub wanted: Wanted,
    /// The application's private folder. `files` in it is shipped.
    pub staging: String,
}

impl Description {
    /// Reads it from the folder that has the shipped files.
    pub fn read(folder: &Path) -> Result<Self> {
        let text =
            std::fs::read(folder.join(DESCRIPTION)).map_err(|error| Error::io("read application.json", &error))?;
        let mut description: Self = serde_json::from_slice(&text).map_err(Error::internal)?;
        let settings = &mut description.wanted.settings;
        for (key, name) in CREDENTIALS {
            if settings.text(key).is_some() {
                settings.set(key.name, &folder.join(name).to_string_lossy())?;
            }
        }
        Ok(description)
    }
}

/// What YARN says of an application.
#[derive(Serialize)]
pub struct Report {
    pub application: String,
    pub name: String,
    pub user: String,
    pub queue: String,
    /// Once it has ended: SUCCEEDED, FAILED or KILLED.
    pub state: String,
    pub attempt: String,
    pub jobmanager: Option<String>,
    pub console: Option<String>,
    pub containers: Option<u32>,
    pub diagnostics: String,
}

impl Report {
    fn new(row: [String; 11]) -> Self {
        let [application, name, user, queue, state, ending, attempt, jobmanager, console, containers, diagnostics] =
            row;
        let runs = state == "RUNNING" && ending == "UNDEFINED" && thalweg_proto::check_address(&jobmanager).is_ok();
        Self {
            application,
            name,
            user,
            queue,
            state: if ending == "UNDEFINED" { state } else { ending },
            attempt,
            jobmanager: runs.then_some(jobmanager),
            console: runs.then_some(console),
            containers: containers.parse().ok(),
            diagnostics,
        }
    }

    pub async fn of(launcher: &mut Launcher, id: &str) -> Result<Self> {
        launcher.row(&["report", id]).await.map(Self::new)
    }

    pub async fn all(launcher: &mut Launcher) -> Result<Vec<Self>> {
        let mut all: Vec<_> = launcher.rows(&["list"]).await?.into_iter().map(Self::new).collect();
        all.sort_by(|a, b| a.application.cmp(&b.application));
        Ok(all)
    }

    pub fn has_ended(&self) -> bool {
        matches!(&*self.state, "SUCCEEDED" | "FAILED" | "KILLED" | "ENDED" | "FINISHED")
    }

    fn ending(&self) -> Error {
        let Self { application: id, state, diagnostics, .. } = self;
        Error::user(format!("{id} has ended as {state}: {diagnostics}\n`yarn logs -applicationId {id}` has its logs"))
    }
}

pub struct Started {
    pub report: Report,
    pub client: Client,
}

/// Returns once its JobManager serves. A signal before that ends it.
pub async fn start(mut wanted: Wanted, signals: &mut StopSignals) -> Result<Started> {
    // Its ports are open to the whole Hadoop cluster.
    let tokens = private_tokens()?;
    if wanted.settings.text(&keys::TOKENS_FILE).is_none() {
        wanted.settings.set(keys::TOKENS_FILE.name, &tokens.path().to_string_lossy())?;
    }
    if wanted.settings.text(&keys::TASKMANAGER_HOST).is_some() {
        return Err(Error::user("taskmanager.host cannot be set, since YARN chooses the hosts"));
    }
    let dialer = Security::from_settings(&wanted.settings)?.dialer;

    let mut launcher = Launcher::start()?;
    let id = tokio::select! {
        id = create(&mut launcher, &wanted) => id?,
        () = signals.received() => return Err(Error::user("interrupted")),
    };
    let started = async {
        submit(&mut launcher, &id, wanted).await?;
        output::note(format_args!("submitted {id}"));
        until_running(&mut launcher, &id).await
    };
    let outcome = tokio::select! {
        outcome = started => outcome,
        () = signals.received() => Err(Error::user(format!("{id} was interrupted"))),
    };
    match outcome {
        Ok((report, address)) => Ok(Started { report, client: Client::of_application(&id, address, dialer)? }),
        Err(error) => {
            // A call may have been cut off, and YARN may not know the id.
            let mut launcher = Launcher::start()?;
            drop(launcher.tell(&["kill", &id]).await);
            drop(remove_staging(&mut launcher, &id).await);
            Err(error)
        }
    }
}

async fn create(launcher: &mut Launcher, wanted: &Wanted) -> Result<String> {
    let [id, most_mib] = launcher.row(&["create"]).await?;
    let largest = wanted.jobmanager_mib.max(wanted.taskmanager_mib);
    if most_mib.parse().is_ok_and(|most: u64| largest > most) {
        return Err(Error::user(format!(
            "a container of {largest} MiB is asked for, and YARN's largest has {most_mib} MiB"
        )));
    }
    Ok(id)
}

async fn staging_of(launcher: &mut Launcher, id: &str) -> Result<(String, String)> {
    let [home] = launcher.row(&["home"]).await?;
    Ok((format!("{home}/.thalweg/{id}"), format!("{home}/.thalweg/checkpoints")))
}

async fn remove_staging(launcher: &mut Launcher, id: &str) -> Result<()> {
    let (staging, _) = staging_of(launcher, id).await?;
    launcher.tell(&["delete", &staging]).await
}

async fn submit(launcher: &mut Launcher, id: &str, mut wanted: Wanted) -> Result<()> {
    let (staging, checkpoints) = staging_of(launcher, id).await?;
    thalweg_storage::plain_form(&staging).map_err(|error| error.at("Hadoop's default file system"))?;
    match wanted.settings.get(&keys::CHECKPOINT_DIR) {
        Some(url) => drop(Storage::open(&url)?),
        None => {
            launcher.tell(&["private-folder", &checkpoints]).await?;
            wanted.settings.set(keys::CHECKPOINT_DIR.name, &checkpoints)?;
        }
    }
    let credentials = CREDENTIALS.into_iter().filter_map(|(key, name)| Some((wanted.settings.get(key)?.into(), name)));
    let mut shipped: Vec<_> = credentials.chain([(launcher::program()?, "thalweg"), (launcher::jar()?, JAR)]).collect();
    let (name, queue, memory) = (wanted.name.clone(), wanted.queue.clone(), wanted.jobmanager_mib.to_string());
    let (files, description) = (format!("{staging}/files"), Description { wanted, staging: staging.clone() });
    let written = tempfile::NamedTempFile::new().map_err(|error| Error::io("make a temporary file", &error))?;
    serde_json::to_writer(&written, &description).map_err(Error::internal)?;
    shipped.push((written.path().to_owned(), DESCRIPTION));

    launcher.tell(&["private-folder", &staging]).await?;
    for (path, name) in shipped {
        launcher.tell(&["upload", &path.to_string_lossy(), &format!("{files}/{name}")]).await?;
    }
    launcher.tell(&["submit", id, &name, &queue.unwrap_or_default(), &memory, &files, MASTER_COMMAND]).await
}

async fn until_running(launcher: &mut Launcher, id: &str) -> Result<(Report, String)> {
    let mut tell_at = Some(Instant::now() + QUIET_WAIT);
    loop {
        let report = Report::of(launcher, id).await?;
        if let Some(address) = report.jobmanager.clone() {
            return Ok((report, address));
        }
        if report.has_ended() {
            return Err(report.ending());
        }
        if tell_at.take_if(|at| Instant::now() >= *at).is_some() {
            output::note(format_args!("waiting for YARN to start {id}. {}", report.diagnostics));
        }
        time::sleep(POLL).await;
    }
}

/// Returns how it has ended.
pub async fn until_ended(id: &str) -> Result<Error> {
    let mut launcher = Launcher::start()?;
    loop {
        let report = Report::of(&mut launcher, id).await?;
        if report.has_ended() {
            return Ok(report.ending());
        }
        time::sleep(10 * POLL).await;
    }
}

/// Where its JobManager is. It waits while YARN starts another.
pub async fn address_of(id: &str) -> Result<String> {
    until_running(&mut Launcher::start()?, id).await.map(|(_, address)| address)
}

/// Without a `dialer` it uses the application's own credentials, which only the user who started it can read.
pub async fn connect(id: &str, dialer: Option<Dialer>) -> Result<Client> {
    let mut launcher = Launcher::start()?;
    let (_, address) = until_running(&mut launcher, id).await?;
    if let Some(dialer) = dialer {
        return Client::of_application(id, address, dialer);
    }
    let (staging, _) = staging_of(&mut launcher, id).await?;
    let folder = tempfile::tempdir().map_err(|error| Error::io("make a temporary folder", &error))?;
    let mut download = async |name: &str| {
        let (url, path) = (format!("{staging}/files/{name}"), folder.path().join(name));
        let copied = launcher.tell(&["download", &url, &path.to_string_lossy()]).await;
        copied.map_err(|error| error.at(format_args!("{id} needs a token from whoever started it")))
    };
    download(DESCRIPTION).await?;
    let settings = Description::read(folder.path())?.wanted.settings;
    for (_, name) in CREDENTIALS.into_iter().filter(|(key, _)| settings.text(key).is_some()) {
        download(name).await?;
    }
    Client::of_application(id, address, Security::from_settings(&settings)?.dialer)
}

pub async fn kill(id: &str) -> Result<Report> {
    let mut launcher = Launcher::start()?;
    // It refuses an application that is not Thalweg's.
    Report::of(&mut launcher, id).await?;
    launcher.tell(&["kill", id]).await?;
    remove_staging(&mut launcher, id).await?;
    Report::of(&mut launcher, id).await
}
