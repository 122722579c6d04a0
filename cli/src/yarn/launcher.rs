//! The Java process that holds Hadoop's client. deploy/yarn has its source, and the calls that it takes.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;

use thalweg_common::{Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use url::form_urlencoded;

pub const JAR: &str = "thalweg-yarn.jar";
/// It shares the JobManager's container.
const SMALL_JVM: [&str; 5] =
    ["-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:CompressedClassSpaceSize=64m", "-XX:-UsePerfData"];

pub struct Launcher {
    calls: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

/// This program's own file.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe().map_err(|error| Error::io("find this program's file", &error))
}

pub fn jar() -> Result<PathBuf> {
    let program = program()?;
    let installed = [JAR.into(), program.with_file_name(JAR), program.with_file_name("../share/thalweg").join(JAR)];
    // The first is where YARN puts it in a container.
    let in_container = std::env::var_os("CONTAINER_ID").is_some();
    let candidates = match std::env::var_os("THALWEG_YARN_JAR") {
        Some(named) => vec![named.into()],
        None => installed[usize::from(!in_container)..].to_vec(),
    };
    let missing =
        || Error::user(format!("{JAR} is missing; build it with `make yarn`, or name it in THALWEG_YARN_JAR"));
    candidates.into_iter().find(|path| path.is_file()).ok_or_else(missing)
}

fn hadoop_classpath() -> Result<OsString> {
    if let Some(given) = std::env::var_os("HADOOP_CLASSPATH").filter(|given| !given.is_empty()) {
        return Ok(given);
    }
    let asked = std::process::Command::new("hadoop").arg("classpath").output().ok().filter(|it| it.status.success());
    let missing = || Error::user("Hadoop's client is not found; export HADOOP_CLASSPATH=$(hadoop classpath)");
    asked.map(|it| String::from_utf8_lossy(&it.stdout).trim().into()).ok_or_else(missing)
}

impl Launcher {
    pub fn start() -> Result<Self> {
        let hadoop = hadoop_classpath()?;
        let folders = ["HADOOP_CONF_DIR", "YARN_CONF_DIR"].into_iter().filter_map(std::env::var_os);
        let classpath: Vec<_> = [jar()?.into()].into_iter().chain(folders).chain([hadoop.clone()]).collect();
        let java = std::env::var_os("JAVA_HOME").map_or("java".into(), |home| PathBuf::from(home).join("bin/java"));
        let mut command = Command::new(&java);
        command.args(SMALL_JVM).arg("-cp").arg(classpath.join(":".as_ref())).arg("thalweg.yarn.Launcher");
        // In a group of its own, so that it outlives Ctrl-C and can still end the application.
        command.env("HADOOP_CLASSPATH", hadoop).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut process = command.kill_on_drop(true).spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                Error::user(format!("YARN needs Java, and {} is missing; set JAVA_HOME", java.display()))
            }
            _ => Error::io("start Java", &error),
        })?;
        let (calls, answers) =
            process.stdin.take().zip(process.stdout.take()).ok_or_else(|| Error::internal("no pipes"))?;
        Ok(Self { calls, answers: BufReader::new(answers).lines(), _process: process })
    }

    /// Makes a call, and returns the rows of its answer.
    pub async fn rows<const N: usize>(&mut self, call: &[&str]) -> Result<Vec<[String; N]>> {
        let gone = || Error::user("Hadoop's client has ended; check HADOOP_CLASSPATH and HADOOP_CONF_DIR");
        let words: Vec<String> =
            call.iter().map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect()).collect();
        self.calls.write_all((words.join(" ") + "\n").as_bytes()).await.map_err(|_| gone())?;
        let mut rows = Vec::new();
        loop {
            let line = self.answers.next_line().await.ok().flatten().ok_or_else(gone)?;
            let decoded =
                |word: &str| form_urlencoded::parse(word.as_bytes()).map(|(text, _)| text).collect::<String>();
            let fields: Vec<_> = line.split(' ').skip(1).map(decoded).collect();
            match line.split(' ').next() {
                Some("ok") => return Ok(rows),
                Some("error") => return Err(Error::user(format!("YARN: {}", fields.concat()))),
                Some("row") => {
                    rows.push(fields.try_into().map_err(|_| Error::user(format!("{JAR} is of another release")))?);
                }
                // The JVM prints some warnings here.
                _ => tracing::warn!(line, "from Java"),
            }
        }
    }

    pub async fn row<const N: usize>(&mut self, call: &[&str]) -> Result<[String; N]> {
        self.rows(call).await?.pop().ok_or_else(|| Error::internal("Hadoop's client gave no answer"))
    }

    pub async fn tell(&mut self, call: &[&str]) -> Result<()> {
        self.rows::<0>(call).await.map(drop)
    }
}
