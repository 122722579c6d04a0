//! One error type, whose kind tells the caller what to do next.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result with the engine's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The script, a setting or a row is wrong. Another attempt would fail in the same way.
    User,
    /// The surroundings failed: a disk, a connection, a process. Another attempt may work.
    Retryable,
    /// The caller's term or epoch is over, or it was cancelled. It stops and reports nothing.
    Fenced,
    /// Stored data is missing or damaged. The message names the file.
    Corrupt,
    /// A bug in the engine.
    Internal,
}

/// Why a request is refused, where an API has a code for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// It is wrong in itself, whatever the cluster's state.
    Invalid,
    /// What it names does not exist.
    NotFound,
    /// What it would create exists.
    Exists,
    /// There are too few slots.
    Exhausted,
    /// An allow-list forbids it.
    Forbidden,
}

/// An error with a message for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<Refusal>,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), refusal: None }
    }

    /// Says why a user's error refuses a request, unless that is said already.
    #[must_use]
    pub fn because(self, refusal: Refusal) -> Self {
        Self { refusal: self.refusal.or((self.kind == ErrorKind::User).then_some(refusal)), ..self }
    }

    /// What [`Error::because`] was told.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// See [`ErrorKind::User`].
    pub fn user(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::User, message)
    }

    /// See [`ErrorKind::Retryable`].
    pub fn retryable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retryable, message)
    }

    /// See [`ErrorKind::Fenced`].
    pub fn fenced(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fenced, message)
    }

    /// See [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// See [`ErrorKind::Internal`].
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {cause}"))
    }

    /// An I/O failure during `action`. It is the user's if only a person can mend it.
    pub fn io(action: impl fmt::Display, cause: &std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let kind = match cause.kind() {
            NotFound | PermissionDenied | NotADirectory | IsADirectory | InvalidFilename | AlreadyExists => {
                ErrorKind::User
            }
            _ => ErrorKind::Retryable,
        };
        Self::new(kind, format!("cannot {action}: {cause}"))
    }

    /// Says where the error happened, in front of its message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The text for the user.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
