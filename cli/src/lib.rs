//! The `thalweg` command with its embedded cluster, the two daemons' command lines, and that of a user's program.

mod answer;
mod bench;
mod client;
mod client_flags;
mod commands;
mod daemons;
mod embedded;
mod logs;
mod output;
mod process;
mod script;
mod setting_flags;
mod shell;
mod systemd;
mod yarn;

pub use commands::{client_main, program_main};
pub use daemons::{jobmanager_main, taskmanager_main};
