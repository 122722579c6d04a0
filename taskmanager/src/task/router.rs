//! An output of a task that has others downstream: which of them gets each row.

use std::collections::HashMap;

use arrow::array::UInt32Array;
use thalweg_common::{NodeId, Ownership, Result, SlotId};
use thalweg_plan::{ChangeBatch, Distribution, Layout};
use thalweg_state::Keys;

use crate::exchange::{Link, Message};

pub struct Router {
    consumer: NodeId,
    input: usize,
    distribution: Distribution,
    /// One for each of the consumer's subtasks, in their order.
    links: Vec<(SlotId, Link)>,
    ownership: Option<Ownership>,
    keys: Keys,
    turn: usize,
}

impl Router {
    pub fn new(consumer: NodeId, input: usize, distribution: Distribution, key_groups: u32) -> Self {
        Self { consumer, input, distribution, links: Vec::new(), ownership: None, keys: Keys::new(key_groups), turn: 0 }
    }

    /// The chain that the rows go to, and which of its inputs.
    pub fn consumer(&self) -> (NodeId, usize) {
        (self.consumer, self.input)
    }

    pub fn has_room(&self) -> bool {
        self.links.iter().all(|(_, link)| link.has_room())
    }

    pub fn is_linked_to(&self, slot: SlotId) -> bool {
        self.links.iter().any(|(to, _)| *to == slot)
    }

    /// Routes by `layout` from now on. `new_links` has those that are missing; those not needed are closed.
    pub fn switch(&mut self, layout: &Layout, mut new_links: HashMap<SlotId, Link>) {
        new_links.extend(self.links.drain(..));
        self.links = layout.subtasks(self.consumer).iter().filter_map(|to| new_links.remove_entry(&to.id)).collect();
        self.ownership = layout.chains[&self.consumer].ownership.clone();
    }

    pub fn send_rows(&mut self, batch: ChangeBatch) -> Result<()> {
        let (Distribution::Hash(columns), Some(ownership), 2..) =
            (&self.distribution, &self.ownership, self.links.len())
        else {
            self.turn = (self.turn + 1) % self.links.len();
            return self.links[self.turn].1.send(Message::Rows(batch));
        };
        let columns: Vec<_> = columns.iter().map(|&column| batch.columns[column].clone()).collect();
        self.keys.encode(&columns, batch.rows)?;
        let share = batch.rows / self.links.len();
        let mut rows_of: Vec<Vec<u32>> = self.links.iter().map(|_| Vec::with_capacity(share + share / 4)).collect();
        for row in 0..batch.rows {
            rows_of[ownership.owner(self.keys.group(row))].push(row as u32);
        }
        for (rows, (_, link)) in rows_of.into_iter().zip(&self.links).filter(|(rows, _)| !rows.is_empty()) {
            link.send(Message::Rows(batch.take(&UInt32Array::from(rows))?))?;
        }
        Ok(())
    }

    pub fn broadcast(&self, message: &Message) -> Result<()> {
        self.links.iter().try_for_each(|(_, link)| link.send(message.clone()))
    }
}
