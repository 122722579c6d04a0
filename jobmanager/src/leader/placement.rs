//! Which free slots a job gets.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use thalweg_common::resources::Resources;
use thalweg_common::{Error, JobId, Refusal, Result, TaskManagerId};
use thalweg_plan::Shape;

use super::Leader;
use super::ledger::Room;
use crate::core::{Job, Place};

type Rooms = Vec<(TaskManagerId, Room)>;
/// The names of the users' code that a plan runs.
type Needs = BTreeSet<String>;

const LISTED_NEEDS: usize = 3;

impl Leader {
    /// Whether a job would find slots for another shape once it has given up its own.
    pub fn check_room_to_restart(&self, job: &Job, shape: &Shape, needs: &Needs) -> Result<()> {
        if self.capacity.is_elastic {
            return Ok(());
        }
        let placed = self.place_first_in(self.rooms_of(job, Some(&job.id)), &shape.slots, needs);
        placed.map(drop).map_err(|error| error.at("the job is unchanged"))
    }

    /// Finds a place for each of the `wanted` slots. A job stays on few TaskManagers, since batches
    /// within one move by reference: first those that it has already, then those with the most room.
    pub(super) fn place(&self, wanted: &[Option<Resources>], job: &Job) -> Result<Vec<Place>> {
        self.place_for(wanted, job, &job.plan.needs)
    }

    /// The same for another plan of the job.
    pub(super) fn place_for(&self, wanted: &[Option<Resources>], job: &Job, needs: &Needs) -> Result<Vec<Place>> {
        self.place_first_in(self.rooms_of(job, None), wanted, needs)
    }

    /// What a TaskManager lacks to run a plan, in words.
    pub(super) fn lack_of(&self, id: &TaskManagerId, needs: &Needs) -> Option<String> {
        let lacking: Vec<_> = needs.difference(&self.workers[id].offers).map(String::as_str).collect();
        let (listed, more) = lacking.split_at(lacking.len().min(LISTED_NEEDS));
        let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        (!listed.is_empty()).then(|| format!("the {}{more}", listed.join(", the ")))
    }

    fn can_run(&self, id: &TaskManagerId, needs: &Needs) -> bool {
        needs.is_empty() || needs.is_subset(&self.workers[id].offers)
    }

    /// Says what the TaskManager with room that comes nearest is missing, if it is missing anything.
    fn advice_on_code(&self, needs: &Needs) -> Option<String> {
        let unfit = self.ledger.roomiest_first().filter(|(id, room)| room.free_slots() > 0 && !self.can_run(id, needs));
        let (nearest, _) = unfit.min_by_key(|(id, _)| needs.difference(&self.workers[*id].offers).count())?;
        let lack = self.lack_of(nearest, needs)?;
        Some(format!(
            "TaskManager {nearest} has room, but does not offer {lack}; start the job's program as a TaskManager"
        ))
    }

    fn rooms_of(&self, job: &Job, without: Option<&JobId>) -> Rooms {
        let room = |id: TaskManagerId| self.ledger.room_without(&id, without).map(|room| (id, room));
        let mut rooms: Rooms = job.taskmanagers().into_iter().filter_map(room).collect();
        rooms.sort_by_key(|(_, room)| Reverse(room.free_slots()));
        rooms
    }

    pub(super) fn place_first_in(
        &self,
        mut rooms: Rooms,
        wanted: &[Option<Resources>],
        needs: &Needs,
    ) -> Result<Vec<Place>> {
        rooms.retain(|(id, _)| self.can_run(id, needs));
        let preferred: BTreeSet<_> = rooms.iter().map(|(id, _)| id.clone()).collect();
        let mut others = self
            .ledger
            .roomiest_first()
            .filter(|(id, _)| !preferred.contains(*id) && self.can_run(id, needs))
            .peekable();
        // The largest go first, as they are the hardest to fit.
        let mut order: Vec<_> = (0..wanted.len()).collect();
        order.sort_by_key(|&index| Reverse(wanted[index]));

        let mut places = vec![None; wanted.len()];
        for alike in order.chunk_by(|&a, &b| wanted[a] == wanted[b]) {
            let (resources, mut unplaced) = (wanted[alike[0]], alike.iter().peekable());
            let mut next_room = 0;
            while let Some(&&index) = unplaced.peek() {
                if next_room == rooms.len() {
                    // After one with no ordinary slot there are only more of those.
                    let other = others.next_if(|(_, room)| resources.is_some() || room.free_slots() > 0);
                    let Some((id, room)) = other else { break };
                    rooms.push((id.clone(), room));
                }
                let (id, room) = &mut rooms[next_room];
                let Some(left) = room.less(resources) else {
                    next_room += 1;
                    continue;
                };
                *room = left;
                let address = self.workers[&*id].address.clone();
                places[index] = Some(Place { taskmanager: id.clone(), address, resources });
                unplaced.next();
            }
        }
        let Some(unplaced) = places.iter().position(Option::is_none) else {
            return Ok(places.into_iter().flatten().collect());
        };
        let (needed, free) = (wanted.len(), places.iter().flatten().count());
        let size =
            wanted[unplaced].map(|resources| format!(" (no TaskManager has {resources} left)")).unwrap_or_default();
        let advice = self.advice_on_code(needs).unwrap_or_else(|| {
            if self.capacity.is_elastic { "YARN is asked for containers" } else { "start another TaskManager" }
                .to_owned()
        });
        Err(Error::user(format!(
            "not enough free slots: {needed} needed, {free} free, {} missing{size}; {advice}",
            needed - free
        ))
        .because(Refusal::Exhausted))
    }
}
