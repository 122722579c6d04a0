//! The engine's errors as gRPC statuses and messages.

use thalweg_common::{Error, ErrorKind, Refusal};
use tonic::{Code, Status};

use crate::Failure;
use crate::failure::Kind;

pub(crate) const LEADER_METADATA: &str = "thalweg-leader";

/// The status that tells a client what to do about `error`.
pub fn to_status(error: Error) -> Status {
    let code = match error.kind() {
        ErrorKind::User => match error.refusal() {
            Some(Refusal::Invalid) => Code::InvalidArgument,
            Some(Refusal::NotFound) => Code::NotFound,
            Some(Refusal::Exists) => Code::AlreadyExists,
            Some(Refusal::Exhausted) => Code::ResourceExhausted,
            Some(Refusal::Forbidden) => Code::PermissionDenied,
            None => Code::FailedPrecondition,
        },
        ErrorKind::Retryable => Code::Aborted,
        ErrorKind::Fenced => Code::Unavailable,
        ErrorKind::Corrupt => Code::DataLoss,
        ErrorKind::Internal => Code::Internal,
    };
    Status::new(code, error.message())
}

/// The answer of a JobManager that knows another to lead.
pub fn not_leader(leader: &str) -> Status {
    let mut status = Status::unavailable(format!("this JobManager is not the leader; {leader} is"));
    if let Ok(address) = leader.parse() {
        status.metadata_mut().insert(LEADER_METADATA, address);
    }
    status
}

/// The answer of a JobManager that knows of no leader, with the members that it misses.
pub fn no_leader(missing: &[String]) -> Status {
    let missing = if missing.is_empty() { String::new() } else { format!(" (missing: {})", missing.join(", ")) };
    Status::unavailable(format!("no leader has been elected; a majority of the JobManagers must be up{missing}"))
}

/// A status's root cause, since a transport error's own text says nothing.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::User => Kind::User,
            ErrorKind::Retryable => Kind::Retryable,
            ErrorKind::Fenced => Kind::Fenced,
            ErrorKind::Corrupt => Kind::Corrupt,
            ErrorKind::Internal => Kind::Internal,
        };
        Self { kind: kind.into(), message: error.message().to_owned() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.kind() {
            Kind::User => ErrorKind::User,
            Kind::Retryable => ErrorKind::Retryable,
            Kind::Fenced => ErrorKind::Fenced,
            Kind::Corrupt => ErrorKind::Corrupt,
            Kind::Internal => ErrorKind::Internal,
        };
        Self::new(kind, failure.message)
    }
}
