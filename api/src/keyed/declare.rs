//! What an operator says before it runs: its states, their versions, and what it wants to hear of checkpoints.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use thalweg_plan::custom::{Declared, DeclaredState, StateKind};

use super::{ListState, MapState, State, ValueState};
use crate::data::{self, Stored};
use crate::{Data, Result};

/// Replaces the bytes with the present form of a stored value.
pub(super) type Migrate = Arc<dyn Fn(Stored, &mut Vec<u8>) -> Result<()> + Send + Sync>;

/// Takes an operator's declarations. The plan has them, so the scheduler and `thalweg check` can act on them.
pub struct Declare {
    pub(crate) declared: Declared,
    /// For each state with a version above the first.
    pub(super) migrations: Vec<Option<Migrate>>,
    pub(crate) fault: Option<String>,
    checkpoints: thalweg_connectors::Checkpoints,
}

impl Declare {
    pub(super) fn new(uid: &str, checkpoints: thalweg_connectors::Checkpoints) -> Self {
        let declared = Declared { uid: uid.to_owned(), ..Declared::default() };
        Self { declared, migrations: Vec::new(), fault: None, checkpoints }
    }

    /// For an operator that is made only to see what it declares.
    pub(super) fn on_trial(uid: &str) -> Self {
        let declare = Self::new(uid, thalweg_connectors::Checkpoints::default());
        declare.checkpoints.close();
        declare
    }

    /// One value for each key.
    pub fn value<T: Data>(&mut self, name: &str) -> ValueState<T> {
        ValueState::at(self.add(name, StateKind::Value))
    }

    /// A list for each key. It need not fit in memory.
    pub fn list<T: Data>(&mut self, name: &str) -> ListState<T> {
        ListState::at(self.add(name, StateKind::List))
    }

    /// A map for each key. It need not fit in memory.
    pub fn map<M: Data, T: Data>(&mut self, name: &str) -> MapState<M, T> {
        MapState::at(self.add(name, StateKind::Map))
    }

    fn add(&mut self, name: &str, kind: StateKind) -> usize {
        if self.declared.states.iter().any(|state| state.name == name) {
            self.fault = Some(format!("two of its states have the name '{name}'"));
        }
        self.declared.states.push(DeclaredState {
            name: name.to_owned(),
            kind,
            version: 1,
            migrates: false,
            ttl_ms: None,
        });
        self.migrations.push(None);
        self.migrations.len() - 1
    }

    /// Has each value of a state expire this long after it was written, by the wall clock.
    pub fn expire(&mut self, state: &impl State, ttl: Duration) {
        self.declared.states[state.index()].ttl_ms = Some(ttl.as_millis().clamp(1, i64::MAX as u128) as u64);
    }

    /// Gives a state's values a version, which is 1 at first, and the function that brings earlier ones to it.
    ///
    /// A value is migrated when it is first read, and the rest in the background. Keep the function able to read
    /// every version that a checkpoint may still hold. The keys of a map are not migrated.
    pub fn migrate<S: State>(
        &mut self,
        state: &S,
        version: u16,
        migrate: impl Fn(Stored) -> Result<S::Value> + Send + Sync + 'static,
    ) {
        let declared = &mut self.declared.states[state.index()];
        (declared.version, declared.migrates) = (version, true);
        if version == 0 {
            self.fault = Some(format!("the state '{}' has version 0, and versions count from 1", declared.name));
        }
        let migration: Migrate = Arc::new(move |stored, bytes| Ok(data::encode(&migrate(stored)?, bytes).map(drop)?));
        self.migrations[state.index()] = (version > 1).then_some(migration);
    }

    /// Gives a state's values a version with no migration. Earlier ones are read as the present type, which only a
    /// start can try, so `thalweg check` says `UNDETERMINED`.
    pub fn version<S: State>(&mut self, state: &S, version: u16) {
        self.migrate(state, version, |stored| stored.read());
        self.declared.states[state.index()].migrates = false;
    }

    /// Has [`Process::on_commit`](super::Process::on_commit) called for every completed checkpoint.
    pub fn commit_notices(&mut self) {
        self.declared.wants_commit_notices = true;
    }

    /// Lets the operator ask for completed checkpoints at its own pace. While it does not ask, no notice is sent.
    pub fn checkpoints(&mut self) -> Checkpoints {
        self.declared.asks_for_checkpoints = true;
        Checkpoints(self.checkpoints.clone())
    }
}

/// Asks for completed checkpoints, from any thread.
#[derive(Clone)]
pub struct Checkpoints(thalweg_connectors::Checkpoints);

impl Checkpoints {
    /// The next completed checkpoint that covers all that the subtask has processed so far.
    pub fn next_completed(&self) -> NextCheckpoint {
        NextCheckpoint(self.0.next_completed())
    }
}

/// The id of a checkpoint once it is complete, or `None` if the subtask ends first. Dropping it withdraws the request.
pub struct NextCheckpoint(thalweg_connectors::NextCheckpoint);

impl NextCheckpoint {
    /// Blocks until it resolves. Only another thread may do that, since the checkpoint needs the operator's own.
    pub fn wait(self) -> Option<u64> {
        futures::executor::block_on(self)
    }

    /// The id, if the checkpoint has completed by now.
    pub fn try_take(&mut self) -> Option<u64> {
        self.0.try_take().map(|checkpoint| checkpoint.id.0)
    }
}

impl Future for NextCheckpoint {
    type Output = Option<u64>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<u64>> {
        self.0.poll_unpin(context).map(|completed| completed.map(|checkpoint| checkpoint.id.0))
    }
}
