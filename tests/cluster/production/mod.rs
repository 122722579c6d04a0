//! What operators rely on: systemd, queues, security, metrics and Flink's REST paths.

mod confinement;
mod observability;
mod queues;
mod rest;
mod security;
mod systemd;

use crate::workloads::{ENDLESS, sequence};

/// A job that runs until it is ended, and writes nothing.
fn endless() -> String {
    format!(
        "{} CREATE TABLE nowhere (k BIGINT, n BIGINT) WITH ('connector' = 'blackhole');
         INSERT INTO nowhere SELECT MOD(id, 7), COUNT(*) FROM numbers GROUP BY MOD(id, 7);",
        sequence("numbers", ENDLESS, 100)
    )
}
