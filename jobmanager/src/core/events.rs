//! What has happened to a job, in words. It is replicated, so it outlasts a leader.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Change, Ending, Job, Phase};

const REMEMBERED_EVENTS: usize = 100;
const MAX_CHARS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at_ms: i64,
    pub severity: Severity,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Info,
    Warning,
    Failure,
}

impl Job {
    /// What is worth telling of a change that is about to be made.
    pub fn news_of(&self, change: &Change) -> Option<(Severity, String)> {
        let warning = |text| Some((Severity::Warning, text));
        let text = match change {
            Change::Fail(error) | Change::FailTasks { error, .. } => {
                return Some((Severity::Failure, error.to_string()));
            }
            Change::FailCheckpoint(reason) => return warning(format!("a checkpoint failed: {reason}")),
            Change::DropUpdate(reason) => return warning(format!("the update was dropped: {reason}")),
            Change::DropUpgrade(reason) => return warning(format!("the upgrade was dropped: {reason}")),
            Change::SavepointDone(Err(error)) => return warning(format!("the savepoint failed: {error}")),
            Change::SavepointDone(Ok(())) => {
                format!("saved to {}", self.execution()?.savepoint.as_ref()?.url.as_ref()?)
            }
            Change::Deploy(places) => {
                let hosts: BTreeSet<_> = places.iter().map(|place| place.taskmanager.0.as_str()).collect();
                format!("deploying to {}", Vec::from_iter(hosts).join(", "))
            }
            Change::DeployRegions(_) => "recovering only the regions that failed".to_owned(),
            Change::Withdraw => "deploying again what the last leader did not deliver".to_owned(),
            Change::GiveWay => "giving up its slots, as other jobs wait for slots too".to_owned(),
            Change::Started => format!("running from checkpoint {}", self.latest.id),
            Change::Update { update, .. } => {
                let changes = self.desired.changes_in(&update.desired).into_iter();
                let changes: Vec<_> = changes.map(|(key, value)| format!("{key} = {value}")).collect();
                (!changes.is_empty()).then(|| format!("{}: {}", update.cause, changes.join(", ")))?
            }
            Change::Move { cause, .. } => format!("moving, for the {cause}"),
            Change::CutDone { pause_us } => format!("rescaled, with a pause of {:.2} ms", *pause_us as f64 / 1000.0),
            Change::Upgrade { replacement, .. } => format!("{}: building the new tasks", replacement.cause),
            Change::Resume { .. } => "started again".to_owned(),
            Change::OriginCopied => format!("no longer needs {}", self.origin_url.as_ref()?),
            _ => return None,
        };
        Some((Severity::Info, text))
    }

    pub(super) fn record_event(&mut self, severity: Severity, text: &str, at_ms: i64) {
        if self.events.len() >= REMEMBERED_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(Event { at_ms, severity, text: text.chars().take(MAX_CHARS).collect() });
    }

    pub(super) fn record_end(&mut self) {
        let Phase::Ended { ending, at_ms } = self.phase else { return };
        let (severity, text) = match ending {
            Ending::Finished => (Severity::Info, "finished"),
            Ending::Stopped => (Severity::Info, "stopped"),
            Ending::Canceled => (Severity::Info, "canceled"),
            Ending::Failed => (Severity::Warning, "failed, and is not restarted"),
        };
        self.record_event(severity, text, at_ms);
    }
}
