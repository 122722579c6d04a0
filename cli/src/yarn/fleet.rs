//! How many containers an application should have, and which of them should go. It does no I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use thalweg_jobmanager::Demand;

/// A container whose TaskManager is not registered for this long has hung.
const LONGEST_ABSENCE: Duration = Duration::from_secs(120);
/// Something is wrong with all of them, such as a library that the nodes lack.
const MOST_FAILED_STARTS: u32 = 10;

pub struct Fleet {
    least: u32,
    slots_each: u32,
    idle_timeout: Duration,
    /// By the container's id, which is its TaskManager's too.
    containers: BTreeMap<String, Container>,
    failed_starts: u32,
}

struct Container {
    seen_at: Instant,
    has_registered: bool,
    worked_at: Instant,
    is_draining: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Steps {
    /// The containers to ask for, those asked for already included.
    pub missing: u32,
    /// To be stopped if they still have no work.
    pub idle: Vec<String>,
    pub hung: Vec<String>,
}

impl Fleet {
    pub fn new(least: u32, slots_each: u32, idle_timeout: Duration) -> Self {
        Self { least, slots_each, idle_timeout, containers: BTreeMap::new(), failed_starts: 0 }
    }

    pub fn add(&mut self, id: String, now: Instant) {
        self.containers
            .insert(id, Container { seen_at: now, has_registered: false, worked_at: now, is_draining: false });
    }

    /// Returns whether it was one of the fleet until now.
    pub fn remove(&mut self, id: &str) -> bool {
        let removed = self.containers.remove(id);
        self.failed_starts += u32::from(removed.as_ref().is_some_and(|it| !it.has_registered));
        removed.is_some()
    }

    pub fn is_hopeless(&self) -> bool {
        self.failed_starts >= MOST_FAILED_STARTS
    }

    pub fn plan(&mut self, demand: &Demand, now: Instant) -> Steps {
        for taskmanager in &demand.taskmanagers {
            let Some(container) = self.containers.get_mut(&taskmanager.id) else { continue };
            if !std::mem::replace(&mut container.has_registered, true) {
                (self.failed_starts, container.worked_at) = (0, now);
            }
            (container.seen_at, container.is_draining) = (now, taskmanager.draining);
            if taskmanager.free_slots < taskmanager.slots {
                container.worked_at = now;
            }
        }
        let wanted = demand.slots.div_ceil(self.slots_each).max(self.least);
        let usable = self.containers.values().filter(|it| !it.is_draining).count() as u32;
        let those = |test: &dyn Fn(&Container) -> bool| {
            self.containers
                .iter()
                .filter(|(_, container)| test(container))
                .map(|(id, _)| id.clone())
                .collect::<Vec<_>>()
        };
        let mut idle = those(&|it| it.seen_at == now && !it.is_draining && now - it.worked_at > self.idle_timeout);
        idle.truncate(usable.saturating_sub(wanted) as usize);
        idle.extend(those(&|it| it.is_draining));
        Steps { missing: wanted.saturating_sub(usable), idle, hung: those(&|it| now - it.seen_at > LONGEST_ABSENCE) }
    }
}

#[cfg(test)]
mod tests {
    use thalweg_proto::TaskManager;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    fn demand(slots: u32, free: &[(&str, u32)]) -> Demand {
        let describe =
            |&(id, free_slots): &(&str, u32)| TaskManager { id: id.into(), slots: 2, free_slots, ..Default::default() };
        Demand { slots, taskmanagers: free.iter().map(describe).collect(), jobs: Vec::new() }
    }

    #[test]
    fn it_grows_at_once_and_shrinks_after_the_timeout_but_not_below_its_least() {
        let (mut fleet, began) = (Fleet::new(2, 2, TIMEOUT), Instant::now());
        assert_eq!((fleet.plan(&demand(0, &[]), began).missing, fleet.plan(&demand(5, &[]), began).missing), (2, 3));
        ["a", "b", "c"].into_iter().for_each(|id| fleet.add(id.into(), began));
        let scaled_in = demand(1, &[("a", 1), ("b", 2), ("c", 2)]);
        assert_eq!(fleet.plan(&scaled_in, began), Steps::default());
        assert_eq!(fleet.plan(&scaled_in, began + 2 * TIMEOUT).idle, ["b"]);
        assert_eq!(fleet.plan(&Demand { slots: 5, ..scaled_in }, began + 2 * TIMEOUT), Steps::default());
    }

    #[test]
    fn a_lost_container_is_replaced_until_too_many_never_start() {
        let (mut fleet, began) = (Fleet::new(1, 2, TIMEOUT), Instant::now());
        for _ in 0..MOST_FAILED_STARTS {
            assert!(!fleet.is_hopeless() && fleet.plan(&demand(0, &[]), began).missing == 1);
            fleet.add("a".into(), began);
            assert_eq!(fleet.plan(&demand(0, &[]), began + 2 * LONGEST_ABSENCE).hung, ["a"]);
            assert!(fleet.remove("a") && !fleet.remove("a"));
        }
        assert!(fleet.is_hopeless());
    }
}
