//! Which job holds what of each TaskManager, and what is left.
//!
//! The replicated state says the same by job. This is kept by TaskManager and by free room, so that
//! placing a job or losing a TaskManager costs no more in a large cluster than in a small one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use thalweg_common::resources::Resources;
use thalweg_common::{JobId, TaskManagerId};

use super::queues::{claim, queue_of};
use crate::core::Job;

/// What no job holds of one TaskManager.
///
/// An ordinary slot is an equal share of its TaskManager. Under a resource plan a slot takes the
/// CPU and memory that it asks for, out of the same whole.
#[derive(Clone, Copy)]
pub struct Room {
    pub free: Resources,
    share: Resources,
    shares_left: u32,
}

impl Room {
    pub fn whole(capacity: Resources, slots: u32) -> Self {
        Self { free: capacity, share: capacity.share(slots), shares_left: slots }
    }

    pub fn free_slots(&self) -> u32 {
        u64::from(self.shares_left).min(self.free.holds(self.share)) as u32
    }

    /// What is left after taking a slot, if it fits.
    pub fn less(self, slot: Option<Resources>) -> Option<Self> {
        let shares_left = self.shares_left.checked_sub(u32::from(slot.is_none()))?;
        Some(Self { free: self.free.less(slot.unwrap_or(self.share))?, shares_left, ..self })
    }

    pub fn none(self) -> Self {
        Self { free: Resources::default(), shares_left: 0, ..self }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Of TaskManagers that are away too.
    held: BTreeMap<TaskManagerId, BTreeMap<JobId, Vec<Option<Resources>>>>,
    holdings: BTreeMap<JobId, BTreeSet<TaskManagerId>>,
    /// The queue of each job and what it counts there, and the sums by queue.
    claims: BTreeMap<JobId, (String, u32)>,
    used: BTreeMap<String, u32>,
    /// The rest is of those that are connected.
    offers: BTreeMap<TaskManagerId, Room>,
    rooms: BTreeMap<TaskManagerId, Room>,
    by_free_slots: BTreeSet<(Reverse<u32>, TaskManagerId)>,
    free_slots: u32,
}

impl Ledger {
    /// Takes in the slots that a job holds now.
    pub fn book(&mut self, job: &Job) {
        self.book_claim(job);
        let (before, now) = (self.holdings.remove(&job.id).unwrap_or_default(), job.taskmanagers());
        for id in &before {
            let jobs = self.held.entry(id.clone()).or_default();
            jobs.remove(&job.id);
            if jobs.is_empty() {
                self.held.remove(id);
            }
        }
        for slot in job.slots() {
            let jobs = self.held.entry(slot.taskmanager.clone()).or_default();
            jobs.entry(job.id.clone()).or_default().push(slot.resources);
        }
        before.union(&now).for_each(|id| self.recount(id));
        if !now.is_empty() {
            self.holdings.insert(job.id.clone(), now);
        }
    }

    fn book_claim(&mut self, job: &Job) {
        if let Some((queue, slots)) = self.claims.remove(&job.id) {
            *self.used.entry(queue).or_default() -= slots;
        }
        if let slots @ 1.. = claim(job) {
            let queue = queue_of(&job.settings).to_owned();
            *self.used.entry(queue.clone()).or_default() += slots;
            self.claims.insert(job.id.clone(), (queue, slots));
        }
    }

    pub fn used_by(&self, queue: &str) -> u32 {
        self.used.get(queue).copied().unwrap_or(0)
    }

    /// Takes in what a TaskManager has in all, or that it has gone.
    pub fn offer(&mut self, id: &TaskManagerId, whole: Option<Room>) {
        match whole {
            Some(whole) => self.offers.insert(id.clone(), whole),
            None => self.offers.remove(id),
        };
        self.recount(id);
    }

    fn recount(&mut self, id: &TaskManagerId) {
        if let Some(before) = self.rooms.remove(id) {
            self.by_free_slots.remove(&(Reverse(before.free_slots()), id.clone()));
            self.free_slots -= before.free_slots();
        }
        if let Some(room) = self.room_without(id, None) {
            self.rooms.insert(id.clone(), room);
            self.by_free_slots.insert((Reverse(room.free_slots()), id.clone()));
            self.free_slots += room.free_slots();
        }
    }

    /// The room on a TaskManager, as if `job` had given up its slots.
    pub fn room_without(&self, id: &TaskManagerId, job: Option<&JobId>) -> Option<Room> {
        let others = self.held.get(id).into_iter().flatten().filter(|(holder, _)| Some(*holder) != job);
        let take = |room: Room, slot: &Option<Resources>| room.less(*slot).unwrap_or(room.none());
        Some(others.flat_map(|(_, slots)| slots).fold(*self.offers.get(id)?, take))
    }

    pub fn rooms(&self) -> impl Iterator<Item = (&TaskManagerId, Room)> {
        self.rooms.iter().map(|(id, room)| (id, *room))
    }

    pub fn roomiest_first(&self) -> impl Iterator<Item = (&TaskManagerId, Room)> {
        self.by_free_slots.iter().map(|(_, id)| (id, self.rooms[id]))
    }

    pub fn free_slots(&self) -> u32 {
        self.free_slots
    }

    /// The TaskManagers on which any job has a slot.
    pub fn holders(&self) -> impl Iterator<Item = &TaskManagerId> {
        self.held.keys()
    }

    pub fn jobs_on(&self, id: &TaskManagerId) -> impl Iterator<Item = &JobId> {
        self.held.get(id).into_iter().flat_map(BTreeMap::keys)
    }
}
