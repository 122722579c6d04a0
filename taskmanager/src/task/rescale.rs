//! A task's part in a rescale, in the order of the protocol: prepare, warm, cut, take over.
//!
//! The leader's part is in the JobManager's `leader/rescale.rs`. Up to the cut nothing here touches
//! the running job, so a failure only drops the update.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, try_join_all};
use thalweg_common::{CheckpointId, Error, LayoutVersion, NodeId, Result, SlotId, fail_point};
use thalweg_plan::{Layout, Slot};
use thalweg_proto::Handover;
use thalweg_snapshot::{Snapshot, SplitState};

use super::checkpoint::hint_at_shared_storage;
use super::committer::{Bequest, Committer};
use super::{Input, Role, Task};
use crate::attempt::{TaskId, from_json, to_json};
use crate::exchange::{Link, Message};

pub type Links = HashMap<SlotId, Link>;
type Connecting = Vec<BoxFuture<'static, Result<()>>>;

/// The next layout, with the links that the cut will need already connected.
pub struct Prepared {
    layout: Arc<Layout>,
    /// For each router.
    output_links: Vec<Links>,
    handover_links: Links,
    /// The slots that will hand something over to this task.
    old_owners: Vec<SlotId>,
}

impl Task {
    pub(super) fn prepare(&mut self, present: Arc<Layout>, next: Arc<Layout>) {
        // Other regions may have recovered since this task last heard of a layout.
        self.layout = present;
        let (status, version) = (self.context.status.clone(), next.version);
        fail_point::hang("task-prepare");
        let connecting = self.connect(next);
        self.context.attempt.worker.io.spawn(async move {
            let failure = async { try_join_all(connecting?).await }.await.err();
            status.update(|report| {
                if report.prepared_layout < version.0 {
                    (report.prepared_layout, report.prepare_failure) = (version.0, failure.map(Into::into));
                }
            });
        });
    }

    fn connect(&mut self, next: Arc<Layout>) -> Result<Connecting> {
        let TaskId { chain, slot } = self.context.id;
        let pairs = self.layout.handovers(&next, &self.context.attempt.plan, chain);
        let new_owners = next.subtasks(chain).iter().filter(|to| pairs.contains(&(slot, to.id)));
        let (handover_links, mut connecting) = self.open_links((chain, 0), new_owners)?;
        let stays = next.subtask_index(chain, slot).is_some();
        let (output_links, outputs) = if stays { self.open_output_links(&next)? } else { Default::default() };
        connecting.extend(outputs);
        let old_owners = pairs.iter().filter(|(_, to)| *to == slot).map(|(from, _)| *from).collect();
        self.prepared = Some(Prepared { layout: next, output_links, handover_links, old_owners });
        Ok(connecting)
    }

    /// Opens the links that each router lacks for `layout`.
    pub(super) fn open_output_links(&self, layout: &Layout) -> Result<(Vec<Links>, Connecting)> {
        let (mut links, mut connecting) = (Vec::new(), Vec::new());
        for router in self.chain.routers() {
            let consumers = layout.subtasks(router.consumer().0).iter().filter(|to| !router.is_linked_to(to.id));
            let (opened, pending) = self.open_links(router.consumer(), consumers)?;
            links.push(opened);
            connecting.extend(pending);
        }
        Ok((links, connecting))
    }

    fn open_links<'a>(
        &self,
        input: (NodeId, usize),
        slots: impl Iterator<Item = &'a Slot>,
    ) -> Result<(Links, Connecting)> {
        slots.map(|to| Link::open(&self.context, input, to).map(|(link, ready)| ((to.id, link), ready))).collect()
    }

    /// Fetches ahead, in the background, the key groups that this task will gain.
    pub(super) fn warm(&mut self, snapshot: Result<Arc<Snapshot>>) {
        let Some(Prepared { layout: next, .. }) = &self.prepared else { return };
        let status = self.context.status.clone();
        let snapshot = match snapshot {
            Ok(snapshot) => snapshot,
            Err(error) => {
                return status.update(|report| report.prepare_failure = Some(hint_at_shared_storage(error).into()));
            }
        };
        fail_point::hang("task-warm");
        let TaskId { chain, slot } = self.context.id;
        let gained: Vec<_> =
            self.layout.moves(next, chain).filter(|(.., to)| *to == slot).map(|(group, ..)| group).collect();
        let tables = snapshot.operator(&self.context.head().state_id).map_or(&[][..], |saved| &saved.tables);
        let (fetching, checkpoint) = (self.state.warm(tables, &gained), snapshot.id.0);
        self.context.attempt.worker.io.spawn(async move {
            let fetched = fetching.await;
            status.update(|report| {
                if report.warmed_checkpoint <= checkpoint {
                    (report.warmed_checkpoint, report.still_fetching) = (checkpoint, !fetched);
                }
            });
        });
    }

    /// Changes over to the prepared layout. The barrier has just gone to the old tasks downstream.
    pub(super) fn cut(&mut self, barrier: CheckpointId, version: LayoutVersion, held_since: Instant) -> Result<()> {
        let TaskId { chain, slot } = self.context.id;
        let prepared = self.prepared.take().filter(|prepared| prepared.layout.version == version);
        let prepared = prepared.ok_or_else(|| Error::retryable("a task was not prepared for the rescale"))?;
        let next = &prepared.layout;
        if !prepared.handover_links.is_empty() {
            // A row that a sink still holds must not overwrite what the key's new owner writes.
            self.chain.committers().try_for_each(Committer::flush)?;
        }
        for (&to, link) in &prepared.handover_links {
            if self.context.head().kind.is_keyed() {
                fail_point::hang("task-hand-over");
            }
            link.send(Message::Handover(self.hand_over(barrier, next, to, held_since)?))?;
        }
        if next.subtask_index(chain, slot).is_some() {
            return self.take_over(prepared, held_since);
        }

        // A retiring sink's pending commits follow by themselves, so that its heir need not wait for the disk.
        let heir = self.heir_of(slot, next).and_then(|heir| prepared.handover_links.get(&heir));
        let closing = self.sink_barrier(barrier, true);
        let bequests = self.chain.committers().map(|sink| sink.bequeath(closing)).collect::<Result<Vec<_>>>()?;
        if !bequests.is_empty() {
            let heir = heir.ok_or_else(|| Error::internal("a retiring sink has no heir"))?;
            heir.send(Message::Handover(Handover { unkeyed_json: to_json(&bequests)?, ..Handover::default() }))?;
        }
        self.role = Role::Retired;
        self.context.status.update(|report| (report.layout, report.pause_us) = (version.0, 0));
        Ok(())
    }

    fn hand_over(&mut self, barrier: CheckpointId, next: &Layout, to: SlotId, held_since: Instant) -> Result<Handover> {
        let TaskId { chain, slot } = self.context.id;
        let watermark_ms = self.watermark().time_ms;
        let moves = self.layout.moves(next, chain).filter(|&(_, old, new)| (old, new) == (slot, to));
        let groups: Vec<_> = moves.map(|(group, ..)| group).collect();
        let has_keyed = self.context.head().kind.is_keyed() && !groups.is_empty();
        let keyed = has_keyed.then(|| self.state.hand_over(&mut self.chain.tables(), &groups)).transpose()?;
        let splits = match &mut self.input {
            Input::Source(source) => source.give_up(|ordinal| next.dealt(chain, ordinal).id == to),
            Input::Gate(_) | Input::Loop(_) => Vec::new(),
        };
        let unkeyed_json = to_json(&splits)?;
        Ok(Handover {
            watermark_ms,
            held_us: held_since.elapsed().as_micros() as u64,
            keyed,
            unkeyed_json,
            barrier: barrier.0,
        })
    }

    /// Leaves standby, now that the first old owner has been cut.
    pub(super) fn join(&mut self) -> Result<()> {
        let prepared = self.prepared.take().ok_or_else(|| Error::retryable("state came for a dropped rescale"))?;
        self.take_over(prepared, Instant::now())
    }

    fn take_over(&mut self, prepared: Prepared, held_since: Instant) -> Result<()> {
        let Prepared { layout: next, output_links, old_owners, .. } = prepared;
        self.chain.switch(&next, output_links);
        let (mut held_since, mut watermark_ms) = (held_since, i64::MIN);
        for from in old_owners {
            let (handover, arrived) = self.context.mailbox.wait_for_handover(from)?;
            // The moved keys have waited since their old owner was held.
            held_since =
                held_since.min(arrived.checked_sub(Duration::from_micros(handover.held_us)).unwrap_or(arrived));
            watermark_ms = watermark_ms.max(handover.watermark_ms);
            self.note_barrier(CheckpointId(handover.barrier));
            if let Some(keyed) = handover.keyed {
                fail_point::hang("task-take-over");
                self.state.take_over(&mut self.chain.tables(), keyed)?;
            }
            if let Input::Source(source) = &mut self.input {
                source.adopt(from_json::<Vec<SplitState>>(&handover.unkeyed_json)?)?;
            }
            let has_sinks = self.chain.committers().next().is_some();
            if has_sinks && self.heir_of(from, &next) == Some(self.context.id.slot) {
                self.benefactors.push(from);
            }
        }
        (self.layout, self.has_been_cut) = (next, true);
        self.context.status.update(|report| report.pause_us = held_since.elapsed().as_micros() as u64);
        self.enter_layout(watermark_ms)
    }

    /// Takes on what retired sinks have left to this task. No checkpoint may lack it.
    pub(super) fn take_bequests(&mut self) -> Result<()> {
        for retired in std::mem::take(&mut self.benefactors) {
            let (handover, _) = self.context.mailbox.wait_for_handover(retired)?;
            let bequests: Vec<Bequest> = from_json(&handover.unkeyed_json)?;
            self.chain.committers().zip(bequests).try_for_each(|(sink, bequest)| sink.inherit(bequest))?;
        }
        Ok(())
    }

    /// Who takes on the pending commits of this chain's task in `slot`, if that task retires.
    fn heir_of(&self, slot: SlotId, next: &Layout) -> Option<SlotId> {
        let chain = self.context.id.chain;
        let index = self.layout.subtask_index(chain, slot).filter(|_| next.subtask_index(chain, slot).is_none())?;
        Some(next.dealt(chain, index as u64).id)
    }
}
