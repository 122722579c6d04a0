//! The `thalweg` command with its embedded cluster, the two daemons' command lines, and that of a user's program.

mod answer;
mod client;
mod commands;
mod daemons;
mod embedded;
mod output;
mod process;
mod script;
mod setting_flags;
mod shell;

pub use commands::{client_main, program_main};
pub use daemons::{jobmanager_main, taskmanager_main};
