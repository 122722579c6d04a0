//! Vectorised operators. They are synchronous and push-driven, and know nothing of alignment,
//! channels or ownership: the task loop handles those once for all of them.
//!
//! [`build`] makes the [`Operator`] for a node of the plan. A source's computed columns and
//! watermarks are a [`Scan`].

mod accumulator;
mod aggregate;
mod build;
mod calc;
mod changelog;
mod copies;
pub mod custom;
mod feedback;
mod gather;
mod join;
mod lookup;
mod migrate;
mod operator;
mod over;
mod pattern;
mod projection;
mod rank;
mod scan;
mod sort;
mod stored_rows;
mod unnest;
mod window;

pub use build::{OperatorContext, build};
pub use feedback::FeedbackQueue;
pub use operator::{Operator, Output, Progress};
pub use scan::{Scan, Scanned};
