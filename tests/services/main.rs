//! Tests of the three programs against real services and real disks. `make test-services` runs them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[allow(dead_code, reason = "the cluster tests use the rest")]
#[path = "../cluster/harness.rs"]
mod harness;
#[allow(dead_code, reason = "the cluster tests use the rest")]
#[path = "../cluster/workloads.rs"]
mod workloads;

mod bench;
mod bucket;
mod damaged_checkpoint;
mod database;
mod fed_job;
mod full_disk;
mod grpc_tools;
mod kafka_broker;
mod kafka_faults;
mod kafka_security;
mod kafka_sink;
mod kafka_source;
mod kafka_transactions;
mod kafka_upsert;
mod postgres_lookup;
mod postgres_sink;
mod redis_tables;
mod s3_faults;
mod s3_sink;
mod s3_source;
mod units;
mod yarn;
