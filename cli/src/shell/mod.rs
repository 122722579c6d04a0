//! `thalweg sql`: statements one at a time, from a terminal, a file or a pipe.

mod input;
mod jobs;
mod prompt;
mod query;
mod result;
mod screen;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result};
use thalweg_sql::{Entered, Prepared, Session};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::input::Input;
use self::jobs::Jobs;
use self::prompt::{Prompt, Typed};
use crate::answer;
use crate::client::Client;
use crate::commands::Patience;
use crate::embedded::EmbeddedCluster;
use crate::output::{self, Format, Reader};
use crate::script::Submitter;
use crate::setting_flags::{JobFlags, count};

const FILE_NAME: &str = "sql";
/// Room for a few jobs at once. Each slot gets its share of the buffers whether or not it is used.
const DEFAULT_SLOTS: u32 = 16;
const HELP: &str = "\
End each statement with a semicolon. It may have several lines.

  CREATE, ALTER, DROP    Tables, views and databases, for this session
  SELECT ...             Shows its result until it ends, or until Ctrl-C
  INSERT INTO ...        Is waited for if its input ends, and otherwise runs in the background
  SHOW JOBS              The jobs of the cluster
  STOP JOB 'name'        Ends one, perhaps WITH SAVEPOINT
  SHOW TABLES, DESCRIBE t, SHOW CREATE TABLE t, EXPLAIN query
  SET 'key' = 'value'    Such as 'sql-client.execution.result-mode': table, changelog or tableau
  HELP, CLEAR, QUIT      These need no semicolon. Ctrl-D quits too.

Tab completes a word, and Ctrl-R searches the history.
";

#[derive(Args)]
pub struct ShellFlags {
    /// Run this script and quit; its first error ends it
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,

    /// Run this script first, to create tables and make settings
    #[arg(short, long, value_name = "FILE")]
    init: Option<PathBuf>,

    /// Where entered statements are kept [default: $XDG_STATE_HOME/thalweg/sql-history]
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,

    /// The embedded cluster's slots [default: 16, or -p if that is more]
    #[arg(long, value_name = "N", value_parser = count())]
    slots: Option<u32>,

    #[command(flatten)]
    settings: JobFlags,

    #[command(flatten)]
    patience: Patience,
}

pub async fn shell(flags: ShellFlags, mut named_cluster: Option<Client>, format: Format) -> Result<()> {
    let mut submitter = Submitter::new(flags.settings.read()?, FILE_NAME.to_owned())?;
    if let Some(client) = &mut named_cluster {
        // Statements that need no cluster work while it is down.
        submitter.learn_functions(client).await.ok();
    }
    let read = |path: &Option<PathBuf>| path.as_deref().map(Input::file).transpose();
    let (init, file) = (read(&flags.init)?, read(&flags.file)?);
    let (mut terminate, mut hang_up) = (catch(SignalKind::terminate())?, catch(SignalKind::hangup())?);
    let session = Session::new(submitter.compile_options()?);
    let (client, embedded) = match named_cluster {
        Some(client) => (client, None),
        None => {
            let parallelism = submitter.layers.merged().get(&keys::PARALLELISM);
            let slots = flags.slots.unwrap_or(DEFAULT_SLOTS.max(parallelism));
            let cluster = EmbeddedCluster::temporary(slots, &submitter.layers).await?;
            (Client::of_embedded(&cluster.jobmanager)?, Some(cluster))
        }
    };
    let jobs = Jobs::new(client, submitter, flags.patience, embedded.is_some());
    let mut shell = Shell { session, jobs, format, is_typed: false };
    // A signal may come while the line editor has the terminal, on a thread that cannot be stopped.
    let modes = terminal::SavedModes::of_stdin();
    let outcome = tokio::select! {
        outcome = shell.all(init, file, flags.history) => outcome,
        _ = terminate.recv() => Err(Error::user("the shell was terminated")),
        _ = hang_up.recv() => Err(Error::user("the terminal is gone")),
    };
    drop(modes);
    shell.jobs.leave().await;
    if let Some(cluster) = embedded {
        cluster.shut_down().await;
    }
    outcome
}

/// The signals of this kind from now on.
fn catch(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| Error::io("catch signals", &error))
}

/// What follows a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Statement,
    /// After Ctrl-C, the rest of the input is dropped.
    Prompt,
    Quit,
}

impl From<Reader> for Next {
    fn from(reader: Reader) -> Self {
        if reader == Reader::Gone { Self::Quit } else { Self::Statement }
    }
}

struct Shell {
    session: Session,
    jobs: Jobs,
    format: Format,
    /// Whether somebody types the statements.
    is_typed: bool,
}

impl Shell {
    async fn all(&mut self, init: Option<Input>, file: Option<Input>, history: Option<PathBuf>) -> Result<()> {
        let script = file.or_else(|| (!io::stdin().is_terminal()).then(Input::pipe));
        let mut words = Vec::new();
        if let Some(init) = init {
            words.push(init.text().to_owned());
            if self.script(init).await? == Next::Quit {
                return Ok(());
            }
        }
        let Some(script) = script else { return self.converse(Prompt::new(history, &words)?).await };
        if self.script(script).await? == Next::Statement {
            self.jobs.outlast_background().await?;
        }
        Ok(())
    }

    /// Runs statements that nobody watches, so that an error or an interrupt ends the shell.
    async fn script(&mut self, input: Input) -> Result<Next> {
        match self.statements(input).await? {
            Next::Prompt => Err(Error::user("the script was interrupted")),
            next => Ok(next),
        }
    }

    async fn converse(&mut self, mut prompt: Prompt) -> Result<()> {
        self.is_typed = true;
        let (version, cluster) = (env!("CARGO_PKG_VERSION"), self.jobs.cluster_in_words());
        output::note(format_args!("Thalweg {version} on {cluster}. HELP lists the statements."));
        loop {
            self.jobs.report_ended().await;
            let typed;
            (prompt, typed) = tokio::task::spawn_blocking(|| prompt.read()).await.map_err(Error::internal)?;
            let Typed::Text(text) = typed? else { return Ok(()) };
            match self.statements(Input::typed(text)).await {
                Ok(Next::Quit) => return Ok(()),
                Ok(Next::Statement | Next::Prompt) => {}
                Err(error) => output::note(format_args!("error: {error}")),
            }
        }
    }

    async fn statements(&mut self, mut input: Input) -> Result<Next> {
        let mut interrupt = catch(SignalKind::interrupt())?;
        loop {
            let statement = async {
                let Some(entered) = input.next().await? else { return Ok(None) };
                self.statement(entered).await.map(Some)
            };
            let next = tokio::select! {
                next = statement => next,
                _ = interrupt.recv() => Ok(Some(Next::Prompt)),
            };
            self.jobs.cancel_awaited().await;
            match next? {
                Some(Next::Statement) => {}
                Some(next) => return Ok(next),
                None => return Ok(Next::Statement),
            }
        }
    }

    async fn statement(&mut self, entered: Entered) -> Result<Next> {
        match input::command(&entered.text) {
            Some(input::Command::Quit) => return Ok(Next::Quit),
            Some(input::Command::Help) => return output::write(HELP).map(Next::from),
            Some(input::Command::Clear) => return terminal::clear().map(Next::from),
            Some(input::Command::ShowJobs) => return self.jobs.show(self.format).await.map(Next::from),
            Some(input::Command::StopJob(rest)) => return self.jobs.stop(&rest, self.format).await.map(Next::from),
            None => {}
        }
        let prepared = self.session.prepare(entered)?;
        output::warn_all(&prepared.compiled.warnings);
        if !prepared.compiled.jobs.is_empty() {
            return self.job(&prepared).await;
        }
        self.session.keep(&prepared);
        let Some(shown) = prepared.compiled.answers.first() else {
            self.is_typed.then(|| output::note("OK"));
            return Ok(Next::Statement);
        };
        answer::print(&shown.columns, &shown.rows, self.format).map(Next::from)
    }

    async fn job(&mut self, prepared: &Prepared) -> Result<Next> {
        let job = &prepared.compiled.jobs[0];
        let name = self.jobs.submit(job, &prepared.script).await?;
        self.session.keep(prepared);
        let settings = self.session.shell();
        if job.plan.collector().is_some() {
            return query::show(&mut self.jobs, &name, job, settings, self.format, self.is_typed).await;
        }
        self.jobs.insert(&name, settings.waits_for_inserts().unwrap_or(job.bounded)).await?;
        Ok(Next::Statement)
    }
}
