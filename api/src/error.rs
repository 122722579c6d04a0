//! Users' errors and panics, and what they mean for a job.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use thalweg_common::{Error as EngineError, Result as EngineResult};

/// Any error. One from user code fails the job, unless it comes from [`retry`] or is an I/O error that may pass.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A result with any [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error after which the job recovers from its last checkpoint, under its restart strategy.
pub fn retry(cause: impl Display) -> Error {
    EngineError::retryable(cause.to_string()).into()
}

/// The engine's own errors keep their kind on their way through user code.
pub(crate) fn for_engine(error: Error) -> EngineError {
    let error = match error.downcast::<EngineError>() {
        Ok(own) => return *own,
        Err(error) => error,
    };
    let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
    let message = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    match error.downcast_ref::<std::io::Error>() {
        Some(cause) => EngineError::new(EngineError::io("", cause).kind(), message),
        None => EngineError::user(message),
    }
}

/// Runs user code. A panic is its author's error, and no bug of the engine.
pub(crate) fn guarded<T>(code: impl FnOnce() -> Result<T>) -> EngineResult<T> {
    match catch_unwind(AssertUnwindSafe(code)) {
        Ok(outcome) => outcome.map_err(for_engine),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            Err(EngineError::user(format!("panicked: {}", text.unwrap_or("with no message"))))
        }
    }
}
