//! Huge pages speed up lookups in state, but only add to the memory of a process that has no tasks.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

static IS_POSTPONED: AtomicBool = AtomicBool::new(false);

/// Keeps the process from getting huge pages until its first task. If they are off already, they stay off.
pub fn postpone_huge_pages() {
    if transparent_huge_pages_are_disabled() == Ok(false) {
        IS_POSTPONED.store(disable_transparent_huge_pages(true).is_ok(), Ordering::Relaxed);
    }
}

pub(crate) fn resume() {
    if IS_POSTPONED.swap(false, Ordering::Relaxed)
        && let Err(error) = disable_transparent_huge_pages(false)
    {
        tracing::warn!("cannot use huge pages, so large state will be slower: {error}");
    }
}
