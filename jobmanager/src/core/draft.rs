//! Changes that somebody has saved for later. They have no effect until an update, an upgrade or a start gives them.

use serde::{Deserialize, Serialize};
use thalweg_common::{Result, Settings};

use super::{Effect, Job};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub settings: Settings,
    pub script: Option<String>,
}

impl Job {
    pub(super) fn save_draft(&mut self, draft: Draft) -> Result<Vec<Effect>> {
        self.draft = draft;
        self.prune_draft();
        Ok(Vec::new())
    }

    /// Drops what the job has already, so that a later rollback does not bring it up again.
    pub(super) fn prune_draft(&mut self) {
        let same = self.desired.iter().filter(|setting| self.draft.settings.iter().any(|saved| saved == *setting));
        same.collect::<Vec<_>>().into_iter().for_each(|(key, _)| self.draft.settings.reset(key));
        self.draft.script.take_if(|script| *script == self.script);
    }
}
