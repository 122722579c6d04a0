//! What can be asked of the state machine, and what it asks of the leader in return.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use thalweg_common::resources::Resources;
use thalweg_common::{CheckpointId, Epoch, Error, JobId, NodeId, Result, Settings, SlotId, TaskManagerId};
use thalweg_snapshot::SplitState;

use super::{Draft, Job, Replacement, Submission, Update};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Once a new leader has applied this, it has applied everything before it.
    Noop,
    /// Gives the cluster its id, unless it has one.
    Identify(String),
    Submit(Box<Submission>),
    /// Adds a job from a backup, unless its name is in use.
    Restore(Box<Job>),
    /// Refused unless the job is still in `epoch`, so a stale decision changes nothing.
    Change {
        job: JobId,
        epoch: Epoch,
        now_ms: i64,
        change: Change,
    },
    /// Commands that share one write to the log. Its only effect is [`Effect::Outcomes`].
    Batch(Vec<Command>),
}

impl Command {
    /// Whether it takes free slots, so that no other placement may be chosen before it is applied.
    pub fn takes_slots(&self) -> bool {
        use Change::{Deploy, DeployRegions, Move, Update, Upgrade};
        matches!(
            self,
            Self::Change { change: Deploy(_) | DeployRegions(_) | Update { .. } | Upgrade { .. } | Move { .. }, .. }
        )
    }
}

/// A free slot on a TaskManager.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub taskmanager: TaskManagerId,
    pub address: String,
    pub resources: Option<Resources>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Starts the next epoch from the latest checkpoint.
    Deploy(Vec<Place>),
    /// Every task runs, after a `Deploy` or a `DeployRegions`.
    Started,
    /// Takes back a deployment whose orders were lost with a leader. It is no recovery.
    Withdraw,
    /// Recovers from a retryable error if the restart strategy allows it, and otherwise ends the job.
    Fail(Error),
    /// The same for a failure of these tasks and the loss of these slots. Only their regions recover, if they can.
    FailTasks {
        error: Error,
        tasks: Vec<(NodeId, SlotId)>,
        lost: Vec<SlotId>,
    },
    /// Starts those regions from the latest checkpoint, with these slots for the lost ones.
    DeployRegions(Vec<Place>),
    /// The regions find no slots, and another job could use those that this one holds.
    GiveWay,
    Cancel,
    /// The final checkpoint's output is committed.
    Finish,

    BeginCheckpoint,
    /// Its metadata is durable. It is final if every task had drained.
    CompleteCheckpoint {
        id: CheckpointId,
        is_final: bool,
    },
    FailCheckpoint(String),
    AddSplits {
        source: NodeId,
        splits: Vec<SplitState>,
    },

    /// Applies dynamic settings and saves the others. If the layout changes, reserves the `added` slots first.
    Update {
        update: Update,
        added: Vec<Place>,
    },
    /// A rescale that puts other slots in place of these, and changes no setting.
    Move {
        cause: String,
        places: Vec<(SlotId, Place)>,
    },
    /// Gives up a rescale that is not decided yet.
    DropUpdate(String),
    /// From here the rescale only rolls forward.
    Decide,
    /// Every task runs under the new layout.
    CutDone {
        pause_us: u64,
    },

    /// Has the tasks of another plan built beside those that run, after reserving the `added` slots.
    Upgrade {
        replacement: Box<Replacement>,
        added: Vec<Place>,
    },
    /// Gives up an upgrade that has not switched yet.
    DropUpgrade(String),
    /// Stops the old plan at the next checkpoint. The `SavepointDone` of that stop is the switch.
    Suspend,

    /// The next checkpoint is kept until it has been copied to `url`. Without one it is only stopped at.
    Savepoint {
        request_id: String,
        url: Option<String>,
        stop: bool,
    },
    SavepointDone(Result<()>),
    /// Runs a job that has ended again, from its latest checkpoint.
    Resume {
        request_id: String,
        settings: Settings,
    },
    /// The job has its own copy of all that it needs of the snapshot that it started from.
    OriginCopied,
    SaveDraft(Draft),
}

/// What the leader does about a change to a job. The details are read from the job as it now is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Deploy,
    Trigger(CheckpointId),
    /// Tell the subscribers, and delete what no retained checkpoint names.
    Completed(CheckpointId),
    /// Stop waiting for the checkpoint under way.
    Aborted,
    /// The same, though it has not failed.
    Interrupt,
    Prepare,
    /// Have an upgrade's tasks built.
    Stage,
    /// These TaskManagers end the tasks of the epoch before, and keep the staged ones.
    Supersede(BTreeSet<TaskManagerId>),
    /// Sources that were suspended for a stop must go on.
    Unsuspend,
    /// These TaskManagers end the tasks that the job no longer has.
    Retain(BTreeSet<TaskManagerId>),
    /// These TaskManagers end the epoch's tasks.
    Release(BTreeSet<TaskManagerId>),
    /// What became of each command of a batch.
    Outcomes(Vec<Result<Vec<Effect>>>),
}
