//! Clusters on Hadoop YARN.
//!
//! [`application`] ships this program and starts one. Its ApplicationMaster ([`master`]) is a JobManager, and starts and
//! stops TaskManagers as [`fleet`] decides. Hadoop's own client does the talking, behind [`launcher`].

mod application;
mod fleet;
mod launcher;
mod master;
mod spelling;

use clap::{Args, Subcommand};
use serde_json::json;
use thalweg_common::units::parse_size;
use thalweg_common::{Error, Result, Settings};

use self::application::{Report, Started, Wanted};
pub use self::application::{address_of, connect, kill, start};
use self::launcher::Launcher;
pub use self::spelling::respell;
use crate::output::{self, Format};
use crate::process::StopSignals;
use crate::setting_flags::{SettingFlags, address, count};

/// What Flink's users give in place of a JobManager's address.
pub const PER_JOB: &str = "yarn-cluster";
const DEFAULT_JOBMANAGER_MIB: u64 = 1024;
const DEFAULT_TASKMANAGER_MIB: u64 = 2048;
const LEAST_MIB: u64 = 256;

#[derive(Subcommand)]
pub enum Action {
    /// Start a cluster that takes any number of jobs
    Session(SessionFlags),
    /// Show Thalweg's applications that have not ended
    List {
        /// Show those that have, too
        #[arg(long)]
        all: bool,
    },
    /// Show one application
    Status {
        /// Its id
        #[arg(value_parser = application_id)]
        application: String,
    },
    /// End an application with its jobs; their checkpoints stay
    Kill {
        /// Its id
        #[arg(value_parser = application_id)]
        application: String,
    },
    #[command(hide = true)]
    Master,
    #[command(hide = true)]
    Worker {
        #[arg(value_parser = address)]
        master: String,
    },
}

#[derive(Args)]
pub struct SessionFlags {
    /// TaskManagers that it keeps however little work it has; more come and go with the jobs
    #[arg(short = 'n', long, value_name = "TASKMANAGERS", default_value = "0")]
    container: u32,
    /// Slots of each TaskManager [default: taskmanager.numberOfTaskSlots]
    #[arg(short, long, value_name = "N", value_parser = count())]
    slots: Option<u32>,
    /// The JobManager's container (-jm) [default: 1g]
    #[arg(long = "jobManagerMemory", value_name = "MEM", value_parser = mebibytes)]
    jobmanager_mib: Option<u64>,
    /// Each TaskManager's container (-tm) [default: 2g]
    #[arg(long = "taskManagerMemory", value_name = "MEM", value_parser = mebibytes)]
    taskmanager_mib: Option<u64>,
    /// YARN's queue (-qu)
    #[arg(long, value_name = "QUEUE")]
    queue: Option<String>,
    /// The application's name (-nm)
    #[arg(long, value_name = "NAME", default_value = "Thalweg session")]
    name: String,
    /// Return once it runs; otherwise Ctrl-C ends it
    #[arg(short, long)]
    detached: bool,

    #[command(flatten)]
    settings: SettingFlags,
}

/// The same for an application that runs one script.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With -m yarn-cluster")]
pub struct PerJobFlags {
    /// TaskManagers that it keeps however few the job needs (-yn)
    #[arg(long, value_name = "TASKMANAGERS")]
    yarncontainer: Option<u32>,
    /// Slots of each TaskManager (-ys)
    #[arg(long, value_name = "N", value_parser = count())]
    yarnslots: Option<u32>,
    /// The JobManager's container (-yjm) [default: 1g]
    #[arg(long = "yarnjobManagerMemory", value_name = "MEM", value_parser = mebibytes)]
    jobmanager_mib: Option<u64>,
    /// Each TaskManager's container (-ytm) [default: 2g]
    #[arg(long = "yarntaskManagerMemory", value_name = "MEM", value_parser = mebibytes)]
    taskmanager_mib: Option<u64>,
    /// YARN's queue (-yqu)
    #[arg(long, value_name = "QUEUE")]
    yarnqueue: Option<String>,
    /// The application's name (-ynm)
    #[arg(long, value_name = "NAME")]
    yarnname: Option<String>,
}

impl PerJobFlags {
    pub fn check_unused(&self) -> Result<()> {
        let refusal =
            || Error::user("-yn, -ys, -yjm, -ytm, -yqu and -ynm describe a new application; add -m yarn-cluster");
        (*self == Self::default()).then_some(()).ok_or_else(refusal)
    }

    /// Of the script's `settings` it takes those that are a daemon's.
    pub fn application(&self, name: &str, mut settings: Settings) -> Wanted {
        settings.for_jobs().iter().for_each(|(key, _)| settings.reset(key));
        Wanted {
            name: self.yarnname.clone().unwrap_or_else(|| name.to_owned()),
            queue: self.yarnqueue.clone(),
            least_taskmanagers: self.yarncontainer.unwrap_or(0),
            slots: self.yarnslots,
            jobmanager_mib: self.jobmanager_mib.unwrap_or(DEFAULT_JOBMANAGER_MIB),
            taskmanager_mib: self.taskmanager_mib.unwrap_or(DEFAULT_TASKMANAGER_MIB),
            is_per_job: true,
            settings,
        }
    }
}

/// A session with so many TaskManagers, in containers of the default sizes.
pub fn session_of(name: &str, taskmanagers: u32, slots: u32, settings: Settings) -> Wanted {
    let flags = PerJobFlags { yarncontainer: Some(taskmanagers), yarnslots: Some(slots), ..PerJobFlags::default() };
    Wanted { is_per_job: false, ..flags.application(name, settings) }
}

pub fn is_application_id(text: &str) -> bool {
    let numbers = text.strip_prefix("application_").and_then(|rest| rest.split_once('_'));
    numbers.is_some_and(|(cluster, number)| cluster.parse::<u64>().is_ok() && number.parse::<u32>().is_ok())
}

fn application_id(text: &str) -> Result<String> {
    let refusal = || Error::user("an id has the form application_1700000000000_0001; `thalweg yarn list` shows them");
    is_application_id(text).then(|| text.to_owned()).ok_or_else(refusal)
}

/// As on Flink's command line, a bare number is MiB.
fn mebibytes(text: &str) -> Result<u64> {
    let mebibytes = text.trim().parse().or_else(|_| parse_size(text).map(|bytes| bytes >> 20))?;
    (mebibytes >= LEAST_MIB).then_some(mebibytes).ok_or_else(|| Error::user(format!("the least is {LEAST_MIB}m")))
}

impl Action {
    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Master | Self::Worker { .. })
    }
}

pub async fn yarn(action: Action, format: Format) -> Result<()> {
    match action {
        Action::Session(flags) => session(flags, format).await,
        Action::List { all } => {
            let mut reports = Report::all(&mut Launcher::start()?).await?;
            reports.retain(|report| all || !report.has_ended());
            let rows =
                reports.iter().map(|it| [&it.application, &it.name, &it.user, &it.queue, &it.state].map(String::clone));
            format.print(&json!(reports), || output::headed(["APPLICATION", "NAME", "USER", "QUEUE", "STATE"], rows))
        }
        Action::Status { application } => print(&Report::of(&mut Launcher::start()?, &application).await?, format),
        Action::Kill { application } => print(&kill(&application).await?, format),
        Action::Master => master::run_master().await,
        Action::Worker { master } => master::run_worker(master).await,
    }
}

async fn session(flags: SessionFlags, format: Format) -> Result<()> {
    let wanted = Wanted {
        name: flags.name,
        queue: flags.queue,
        least_taskmanagers: flags.container,
        slots: flags.slots,
        jobmanager_mib: flags.jobmanager_mib.unwrap_or(DEFAULT_JOBMANAGER_MIB),
        taskmanager_mib: flags.taskmanager_mib.unwrap_or(DEFAULT_TASKMANAGER_MIB),
        is_per_job: false,
        settings: flags.settings.read()?.merged(),
    };
    let mut signals = StopSignals::catch()?;
    let Started { report, .. } = start(wanted, &mut signals).await?;
    let id = &report.application;
    format.print(&json!(report), || format!("export THALWEG_JOBMANAGER={id}\n"))?;
    if flags.detached {
        return Ok(());
    }
    output::note("Ctrl-C ends the session");
    tokio::select! {
        ended = application::until_ended(id) => Err(ended?),
        () = signals.received() => kill(id).await.map(drop),
    }
}

fn print(report: &Report, format: Format) -> Result<()> {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    format.print(&json!(report), || {
        output::facts([
            ("Application", given(&report.application)),
            ("Name", given(&report.name)),
            ("User", given(&report.user)),
            ("Queue", given(&report.queue)),
            ("State", given(&report.state)),
            ("Attempt", given(&report.attempt)),
            ("JobManager", report.jobmanager.clone()),
            ("Console", report.console.clone()),
            ("Containers", report.containers.map(|count| count.to_string())),
            ("Diagnostics", given(&report.diagnostics)),
        ])
    })
}
