//! Users' programs: the examples of the API, and the cases of `tests/dataflows`.

mod deployment;
mod edits;
mod examples;
mod functions;
mod keyed;
mod loops;

use crate::harness::{Process, Site};

impl Site {
    /// Chooses the case and its parameters for the processes that are started from now on.
    fn choose(&mut self, case: &str, parameters: &[(&'static str, u64)]) {
        self.env.push(("CASE", case.to_owned()));
        self.env.extend(parameters.iter().map(|(name, value)| (*name, value.to_string())));
    }

    fn program(&self, arguments: &str) -> Process {
        self.spawn_example("test_cases", arguments)
    }

    fn program_as_taskmanager(&self, data_dir: &str, slots: u32, flags: &str) -> Process {
        self.registered(data_dir, slots, flags, |flags| self.program(&format!("taskmanager {flags}")))
    }

    #[track_caller]
    fn program_refusal(&self, arguments: &str, parts: &[&str]) {
        let mut process = self.program(arguments);
        assert_eq!(process.exit_code(), Some(1), "{arguments}");
        let message = process.stderr();
        parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in: {message}"));
    }
}

fn embedded(case: &str, parameters: &[(&'static str, u64)]) -> Site {
    let mut site = Site::embedded();
    site.choose(case, parameters);
    site
}

/// A cluster with a JobManager and no TaskManager yet.
fn cluster(case: &str, parameters: &[(&'static str, u64)]) -> (Site, Process) {
    let mut site = Site::with_jobmanagers(1);
    site.choose(case, parameters);
    let jobmanager = site.jobmanager(0, "");
    (site, jobmanager)
}

/// What a program prints, which must succeed.
#[track_caller]
fn printed(mut process: Process) -> String {
    assert_eq!(process.exit_code(), Some(0));
    process.stdout()
}

fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<_> = lines.into_iter().map(Into::into).collect();
    lines.sort();
    lines
}

fn operator<'a>(status: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    status["operators"].as_array().unwrap().iter().find(|operator| operator["name"] == name).unwrap()
}
