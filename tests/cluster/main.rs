//! Tests of the three programs as real processes, driven through the command line.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bad_input;
mod bad_rows;
mod commits;
mod dataflows;
mod drain;
mod edits;
mod fail_points;
mod failover;
mod files;
mod fuzz;
mod harness;
mod high_availability;
mod joins;
mod lifecycle;
mod limits;
mod partitions;
mod pressure;
mod production;
mod recovery;
mod rescale;
mod savepoints;
mod scripts;
mod shell;
mod splits;
mod stored_formats;
mod time;
mod updates;
mod upgrade;
mod workloads;
