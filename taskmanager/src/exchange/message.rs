//! What travels from task to task.

use thalweg_common::{CheckpointId, LayoutVersion};
use thalweg_plan::ChangeBatch;
use thalweg_proto::Handover;

use crate::task::Watermark;

/// Watermarks cost credit too, or they would pile up before a receiver that has stopped.
const WATERMARK_COST_BYTES: u64 = 64;

/// Divides a stream in two. Checkpoints and cuts take their ids from one sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub id: CheckpointId,
    /// The layout that rules from here on, if this is a rescale's cut and not a checkpoint.
    pub cut_to: Option<LayoutVersion>,
    /// The checkpoint is for a savepoint or a stop, so it must name no output that stays open.
    pub is_savepoint: bool,
}

#[derive(Clone, Debug)]
pub enum Message {
    Rows(ChangeBatch),
    Watermark(Watermark),
    Barrier(Barrier),
    /// The sender will pass on no barrier up to this one.
    GiveUp(CheckpointId),
    /// How far a loop's watermark may go. See `task/iteration.rs`.
    Census(Watermark),
    Handover(Handover),
}

impl Message {
    /// The credit that the message needs. All but rows and watermarks are few, and must never wait.
    pub fn cost_bytes(&self) -> u64 {
        match self {
            Self::Rows(batch) => batch.memory_bytes() as u64,
            Self::Watermark(_) => WATERMARK_COST_BYTES,
            Self::Barrier(_) | Self::GiveUp(_) | Self::Census(_) | Self::Handover(_) => 0,
        }
    }
}
