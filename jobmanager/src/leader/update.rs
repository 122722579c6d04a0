//! What a client's update would do, and the change that does it.

use thalweg_common::{Error, Result};
use thalweg_proto::UpdatePlan;

use super::Leader;
use crate::core::{Change, Job, Place, Update};

impl Leader {
    /// Without the slots for it, an update is refused.
    pub fn plan_update(&self, job: &Job, update: Update) -> Result<Change> {
        let shape = job.check_update(&update.desired)?;
        thalweg_connectors::check_settings(&job.plan, &update.desired)?;
        if !self.has_all_workers_of(job) {
            return Err(Error::fenced("not all of the job's TaskManagers are connected"));
        }
        self.check_quota(job, &job.settings, shape.slots.len() as u32).map_err(|it| it.at("the job is unchanged"))?;
        let wanted = shape.slots.get(job.shape.slots.len()..).unwrap_or_default();
        let added = self.place(wanted, job).map_err(|error| error.at("the job is unchanged"))?;
        Ok(Change::Update { update, added })
    }

    /// Tries the update on a copy of the job, as if there were slots for it.
    pub fn describe_update(&self, job: &Job, update: &Update) -> Result<UpdatePlan> {
        thalweg_connectors::check_settings(&job.plan, &update.desired)?;
        let (held, needed) = (job.shape.slots.len() as u32, job.check_update(&update.desired)?.slots.len() as u32);
        let added_slots = needed.saturating_sub(held);
        let mut plan = UpdatePlan {
            added_slots,
            freed_slots: held.saturating_sub(needed),
            missing_slots: (added_slots.saturating_sub(self.ledger.free_slots()))
                .max(needed.saturating_sub(self.allowance(job, &job.settings))),
            ..UpdatePlan::default()
        };
        let mut trial = job.clone();
        trial.update(update.clone(), vec![Place::default(); added_slots as usize], 0)?;
        let rescale = trial.execution().and_then(|it| Some((&it.layout, &it.rescale.as_ref()?.target)));
        let Some((old, new)) = rescale else { return Ok(plan) };

        for node in &job.plan.nodes {
            if !old.handovers(new, &job.plan, job.plan.chain_of(node.id)).is_empty() {
                plan.touched_operators.push(node.name.clone());
            }
            if let (true, Some(ownership)) =
                (node.kind.is_keyed(), old.chains.get(&node.id).and_then(|it| it.ownership.as_ref()))
            {
                let moved = old.moves(new, node.id).count() as u64;
                let size = self.coordinators.get(&job.id).map(|it| it.state_size(node.id, old)).unwrap_or_default();
                plan.moved_key_groups += moved;
                plan.moved_bytes += size.stored_bytes * moved / u64::from(ownership.key_groups());
            }
        }
        Ok(plan)
    }
}
