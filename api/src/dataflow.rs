//! A dataflow in the making, and the `main` of a program that has one.

use std::cell::RefCell;
use std::ffi::OsString;
use std::process::ExitCode;
use std::rc::Rc;

use thalweg_common::Settings;
use thalweg_sql::dataflow::PlanFile;

use crate::error::{EngineError, EngineResult, for_engine};
use crate::graph::Graph;
use crate::{Error, Result};

/// A job that is being put together: streams start here, and end in sinks.
pub struct Dataflow {
    name: String,
    pub(crate) graph: Rc<RefCell<Graph>>,
}

impl Dataflow {
    /// An empty dataflow. [`main`] makes one; this is for a program that only wants its [`plan`](Self::plan).
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), graph: Rc::default() }
    }

    /// Gives the job a setting, as a script's `SET` does.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        Settings::default().set(key, value)?;
        self.graph.borrow_mut().settings.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// The plan as JSON, which `thalweg` commands and the gRPC API take in place of a script.
    pub fn plan(&self) -> Result<String> {
        self.plan_text().map_err(Error::from)
    }

    fn plan_text(&self) -> EngineResult<String> {
        let graph = self.graph.borrow();
        let file = PlanFile { settings: graph.settings.clone(), plan: graph.plan(&self.name)? };
        serde_json::to_string(&file).map_err(EngineError::internal)
    }
}

/// Builds a dataflow, and does what the command line asks: `run`, which is the default, `submit`, `explain`, `plan`
/// or `taskmanager`.
///
/// `build` runs in every process of the program, TaskManagers too, and must make the same operators in each.
pub fn main(name: &str, build: impl FnOnce(&Dataflow) -> Result<()>) -> ExitCode {
    main_with(name, std::env::args_os().skip(1), build)
}

/// [`main`] for a program with arguments of its own. It passes on those that are left, without its own name.
pub fn main_with(
    name: &str,
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    build: impl FnOnce(&Dataflow) -> Result<()>,
) -> ExitCode {
    crate::allocator::return_large_blocks();
    let flow = Dataflow::new(name);
    if let Err(error) = build(&flow).map_err(for_engine).and_then(|()| flow.graph.borrow().offer(name)) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    thalweg_cli::program_main(name, arguments.into_iter().map(Into::into).collect(), || flow.plan_text())
}
