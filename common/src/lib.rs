//! What every other crate agrees on: ids, key groups, settings, the clock and error kinds.

pub mod clock;
pub mod error;
pub mod fail_point;
pub mod ids;
pub mod key_group;
pub mod offered;
pub mod resources;
pub mod settings;
pub mod suggest;
pub mod text_file;
pub mod units;
mod yaml;
pub mod zone;

pub use clock::Clock;
pub use error::{Error, ErrorKind, Refusal, Result};
pub use ids::{CheckpointId, Epoch, JobId, LayoutVersion, NodeId, SlotId, StateId, TaskManagerId};
pub use key_group::{KeyGroup, Ownership};
pub use settings::Settings;
pub use zone::Zone;

/// The release of the engine, as stored in snapshots.
pub const ENGINE_VERSION: &str = env!("CARGO_PKG_VERSION");
