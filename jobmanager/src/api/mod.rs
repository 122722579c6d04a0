//! What a JobManager serves: the client's API, the TaskManagers' streams, and its health and metrics.

mod backup;
mod check;
mod cluster;
mod control;
mod draft;
mod drain;
mod edit;
mod members;
mod results;
mod savepoint;
mod start;
mod submit;
mod update;
mod upgrade;
mod vitals;
mod watch;

pub use check::compatibility;
pub use cluster::ClusterService;
pub use control::ControlService;
pub use vitals::{JobManagerVitals, report_health};
