//! Starts daemons and runs commands in a temporary folder. A failed test prints the daemons' logs.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Only a test that has hung gets near this.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` has an answer.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// An address that nothing listens on. Each call has a loopback host to itself, so no other test
/// can take the port while a daemon is down.
pub fn free_address() -> String {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let [.., process_high, process_low] = std::process::id().to_be_bytes();
    let host = format!("127.{}.{process_low}.{}", process_high | 1, 1 + CALLS.fetch_add(1, Ordering::Relaxed) % 240);
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

/// A process that is killed when it is dropped.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    fn spawn(mut command: Command, folder: &Path) -> Self {
        static SPAWNED: AtomicU32 = AtomicU32::new(0);
        let stem = folder.join(format!("process-{}", SPAWNED.fetch_add(1, Ordering::Relaxed)));
        let (stdout, stderr) = (stem.with_extension("out"), stem.with_extension("log"));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.child.id().to_string()]).status();
        assert!(sent.unwrap().success());
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("a process to end", || self.child.try_wait().unwrap()).code()
    }

    /// The whole lines that it has printed so far.
    pub fn stdout(&self) -> String {
        let mut text = fs::read_to_string(&self.stdout).unwrap();
        text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
        text
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.stderr.display(), self.stderr());
        }
    }
}

/// A working directory, and the cluster that commands run in it talk to. With no JobManagers it is embedded.
pub struct Site {
    pub jobmanagers: Vec<String>,
    /// Variables for the processes that are started from now on.
    pub env: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Site {
    pub fn embedded() -> Self {
        Self::with_jobmanagers(0)
    }

    pub fn with_jobmanagers(count: usize) -> Self {
        Self {
            jobmanagers: (0..count).map(|_| free_address()).collect(),
            env: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file so that it appears whole.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let (path, unfinished) = (self.path(name), self.path(".writing"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&unfinished, contents).unwrap();
        fs::rename(unfinished, path).unwrap();
    }

    /// Every line of the committed files in a folder, sorted.
    pub fn committed_lines(&self, folder: &str) -> Vec<String> {
        let files = self.file_names(folder).into_iter().filter(|name| !name.starts_with(['.', '_']));
        let text: String = files.map(|name| fs::read_to_string(self.path(folder).join(name)).unwrap()).collect();
        let mut lines: Vec<_> = text.lines().map(|line| line.replace('"', "")).collect();
        lines.sort();
        lines
    }

    pub fn file_names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("TZ", "UTC").env_remove("THALWEG_LOG").env_remove("THALWEG_JOBMANAGER");
        // A JobManager that is starting, or an election, may take any time on a busy machine.
        command.env("THALWEG_CONNECT_TIMEOUT", "1min");
        command.envs(self.env.iter().cloned());
        if !self.jobmanagers.is_empty() {
            command.env("THALWEG_JOBMANAGER", self.jobmanagers.join(","));
        }
        command
    }

    /// Starts a JobManager, with the data that it had before if it has run.
    pub fn jobmanager(&self, index: usize, flags: &str) -> Process {
        let flags = format!("--peers {} {flags}", self.jobmanagers.join(","));
        self.jobmanager_at(&format!("jm{index}"), &self.jobmanagers[index], &flags)
    }

    /// Unless `flags` say otherwise, no TaskManager is lost for being slow.
    pub fn jobmanager_at(&self, data_dir: &str, address: &str, flags: &str) -> Process {
        let patience = if flags.contains("heartbeat.timeout") { "" } else { "-D heartbeat.timeout=1min" };
        let flags = format!(
            "--data-dir {data_dir} --listen {address} -D execution.checkpointing.dir={} {patience} {flags}",
            self.path("checkpoints").display(),
        );
        Process::spawn(self.command(env!("CARGO_BIN_EXE_thalweg-jobmanager"), &flags), self.folder.path())
    }

    /// Starts a TaskManager and waits until it has registered.
    pub fn taskmanager(&self, data_dir: &str, slots: u32, flags: &str) -> Process {
        self.registered(data_dir, slots, flags, |flags| self.spawn_taskmanager(flags))
    }

    /// The same for what `spawn` starts with a TaskManager's flags.
    pub fn registered(&self, data_dir: &str, slots: u32, flags: &str, spawn: impl FnOnce(&str) -> Process) -> Process {
        let address = free_address();
        let flags = format!("--data-dir {data_dir} --slots {slots} --listen {address} {flags}");
        let process = spawn(&flags);
        wait_until("a TaskManager to register", || {
            self.output("cluster").stdout.windows(address.len()).any(|text| text == address.as_bytes())
        });
        process
    }

    pub fn spawn_taskmanager(&self, flags: &str) -> Process {
        Process::spawn(self.command(env!("CARGO_BIN_EXE_thalweg-taskmanager"), flags), self.folder.path())
    }

    /// Starts one of the workspace's examples, which `cargo test` builds.
    pub fn spawn_example(&self, name: &str, arguments: &str) -> Process {
        let program = Path::new(env!("CARGO_BIN_EXE_thalweg")).with_file_name("examples").join(name);
        assert!(program.exists(), "build {} with cargo build --workspace --examples", program.display());
        Process::spawn(self.command(program.to_str().unwrap(), arguments), self.folder.path())
    }

    pub fn spawn_command(&self, command: Command) -> Process {
        Process::spawn(command, self.folder.path())
    }

    pub fn client(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_thalweg"), arguments)
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(self.client(arguments), self.folder.path())
    }

    pub fn output(&self, arguments: &str) -> Output {
        self.client(arguments).output().unwrap()
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub fn text(&self, arguments: &str) -> String {
        let mut process = self.spawn(arguments);
        assert_eq!(process.exit_code(), Some(0), "thalweg {arguments}");
        process.stdout()
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --output json"))).unwrap()
    }

    /// Runs a command that must be refused, and checks that its message has each of `parts`.
    pub fn refusal(&self, arguments: &str, parts: &[&str]) -> String {
        let mut process = self.spawn(arguments);
        assert_eq!(process.exit_code(), Some(1), "thalweg {arguments}");
        let message = process.stderr();
        parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in: {message}"));
        message
    }

    /// Waits until a deployment's status passes `test`. It must not fail meanwhile.
    pub fn wait_for_status(&self, name: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            let status = self.json(&format!("status {name}"));
            assert!(test(&status) || status["state"] != "FAILED", "{status:#}");
            test(&status).then_some(status)
        })
    }

    pub fn wait_for_state(&self, name: &str, state: &str) -> Value {
        self.wait_for_status(name, state, |status| status["state"] == state)
    }

    /// Waits until more lines are committed in a folder than are now.
    pub fn wait_for_more_output(&self, folder: &str) {
        let before = self.committed_lines(folder).len();
        wait_until("more committed output", || self.committed_lines(folder).len() > before);
    }

    pub fn free_slots(&self) -> u64 {
        let cluster = self.json("cluster");
        cluster["taskmanagers"].as_array().unwrap().iter().map(|it| it["free_slots"].as_u64().unwrap()).sum()
    }
}

/// A file of the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The status and the body that curl gets. The status is 0 if it got no answer.
pub fn curl(arguments: &[&str]) -> (u16, String) {
    let options = ["--silent", "--noproxy", "*", "--max-time", "100", "--write-out", "\n%{http_code}"];
    let text = String::from_utf8(Command::new("curl").args(options).args(arguments).output().unwrap().stdout).unwrap();
    let (body, status) = text.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), body.to_owned())
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
