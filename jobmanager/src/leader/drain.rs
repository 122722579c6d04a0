//! Moving work off a TaskManager: a rescale in which only the slots change.

use std::collections::BTreeSet;

use thalweg_common::suggest::did_you_mean;
use thalweg_common::{Error, Refusal, Result, TaskManagerId};
use thalweg_proto::downward::Message;

use super::{Action, Leader};
use crate::core::{Change, ClusterState, Job};

/// How soon a move is tried again after it found no room or was dropped.
const RETRY_DELAY_MS: i64 = 500;

impl Leader {
    /// Starts or ends the draining of the TaskManager with this id or address. A drain for whose
    /// work there is no room is refused.
    pub fn set_draining(&mut self, state: &ClusterState, name: &str, draining: bool) -> Result<TaskManagerId> {
        let found = self.workers.iter_mut().find(|(id, worker)| id.0 == name || worker.address == name);
        let Some((id, worker)) = found else {
            let hint = did_you_mean(name, self.workers.keys().map(|id| id.0.as_str()));
            return Err(Error::user(format!(
                "no TaskManager '{name}' is registered; `thalweg cluster` lists them{hint}"
            ))
            .because(Refusal::NotFound));
        };
        let (id, session, was_draining) =
            (id.clone(), worker.session, std::mem::replace(&mut worker.draining, draining));
        self.update_offer(&id);
        if draining && let Err(shortage) = self.check_room_for(state, &id) {
            self.workers.entry(id.clone()).and_modify(|worker| worker.draining = was_draining);
            self.update_offer(&id);
            return Err(shortage.at(format_args!("cannot drain {name}")));
        }
        self.actions.push(Action::Send(session, Message::Drain(draining)));
        Ok(id)
    }

    /// Whether the other TaskManagers have room for all slots on this one that are not moving yet.
    pub fn check_room_for(&self, state: &ClusterState, id: &TaskManagerId) -> Result<()> {
        let unmoved = |job: &&Job| job.execution().is_some_and(|execution| execution.rescale.is_none());
        let slots = state.jobs.values().filter(unmoved).flat_map(Job::slots).filter(|slot| slot.taskmanager == *id);
        let wanted: Vec<_> = slots.map(|slot| slot.resources).collect();
        self.place_first_in(Vec::new(), &wanted, &BTreeSet::new())?;
        state.jobs.values().filter(unmoved).filter(|job| !job.plan.needs.is_empty()).try_for_each(|job| {
            let wanted = job.slots().filter(|slot| slot.taskmanager == *id).map(|slot| slot.resources);
            self.place_first_in(Vec::new(), &Vec::from_iter(wanted), &job.plan.needs).map(drop)
        })
    }

    pub(super) fn move_off_draining(&mut self, job: &Job, now_ms: i64) -> Option<Change> {
        let leaving: Vec<_> = job.slots().filter(|slot| !self.workers[&slot.taskmanager].takes_work()).collect();
        let coordinator = self.coordinators.get_mut(&job.id)?;
        if leaving.is_empty() || now_ms < coordinator.last_move_ms.saturating_add(RETRY_DELAY_MS) {
            return None;
        }
        coordinator.last_move_ms = now_ms;
        match self.place(&leaving.iter().map(|slot| slot.resources).collect::<Vec<_>>(), job) {
            Ok(places) => {
                let cause = format!("drain of {}", leaving[0].taskmanager);
                Some(Change::Move { cause, places: leaving.iter().map(|slot| slot.id).zip(places).collect() })
            }
            Err(shortage) => {
                let sessions = leaving.iter().map(|slot| self.workers[&slot.taskmanager].session);
                let told = sessions.map(|session| Action::Send(session, Message::CannotDrain(shortage.to_string())));
                self.actions.extend(told);
                None
            }
        }
    }
}
