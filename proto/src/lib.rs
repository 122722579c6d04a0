//! The gRPC services and their messages, and how errors and connections look on the wire.

mod client;
mod connect;
mod guard;
mod listen;
mod search;
mod security;
mod serve;
mod status;
mod tls;
mod tokens;
mod version;

pub use client::{LeaderClient, Stub, is_connection_trouble};
pub use connect::{Channel, Dialer, check_address, endpoint, server};
pub use guard::{Denial, Guard, Role};
pub use listen::{Incoming, Peer, is_loopback, listen};
pub use search::LeaderSearch;
pub use security::Security;
pub use serve::{health_service, reflection_services, serve};
pub use status::{describe, no_leader, not_leader, to_status};
pub use tls::ClientTls;
pub use tokens::read_token;
pub use version::PROTOCOL_VERSION;

#[allow(missing_docs, clippy::all, reason = "generated")]
mod generated {
    tonic::include_proto!("thalweg.v1");
}
pub use generated::*;

/// The largest message between daemons. A batch or a handover is far smaller as a rule.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

impl std::ops::AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.late_rows += other.late_rows;
        self.bad_rows += other.bad_rows;
        self.acknowledgements += other.acknowledgements;
        self.notices += other.notices;
        self.unmatched_retractions += other.unmatched_retractions;
    }
}

impl DeploymentState {
    /// Whether the deployment has stopped for good.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Finished | Self::Canceled | Self::Failed)
    }
}

impl Deployment {
    /// What all its sources read.
    pub fn rows_per_second(&self) -> f64 {
        self.operators.iter().filter(|it| it.inputs.is_empty()).fold(0.0, |sum, source| sum + source.rows_per_second)
    }
}
