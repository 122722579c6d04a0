//! The handles by which a keyed function reaches the state of its key.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use thalweg_state::{Direction, MapTable, Slot, Span};

use super::Context;
use super::context::OpenState;
use crate::data::{decode, encode};
use crate::error::EngineResult;
use crate::{Data, Result};

/// How many entries are copied out at once while a list or a map is visited or cleared.
const PAGE_ENTRIES: usize = 1024;

/// A state of any kind.
pub trait State {
    /// The type that a version applies to.
    type Value: Data;

    #[doc(hidden)]
    fn index(&self) -> usize;
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident<$($parameter:ident),*>) => {
        $(#[$doc])*
        pub struct $name<$($parameter),*>(usize, PhantomData<fn() -> ($($parameter,)*)>);

        impl<$($parameter: Data),*> $name<$($parameter),*> {
            pub(super) fn at(index: usize) -> Self {
                Self(index, PhantomData)
            }

            /// Removes all that it holds for the key.
            pub fn clear<K, O>(&self, context: &mut Context<K, O>) -> Result<()> {
                visit(context, self.0, |context, sub, _| remove(context, self.0, sub).map(ControlFlow::Continue))
            }
        }

        impl<$($parameter: Data),*> State for $name<$($parameter),*> {
            type Value = T;

            fn index(&self) -> usize {
                self.0
            }
        }
    };
}

handle! {
    /// One value for each key.
    ValueState<T>
}
handle! {
    /// Values in the order of their arrival, for each key.
    ListState<T>
}
handle! {
    /// Values of type `T` by keys of type `M`, for each key. They are in no useful order.
    MapState<M, T>
}

/// Works on a state's table, at the key's slot and with two buffers.
fn access<K, O, R>(
    context: &mut Context<K, O>,
    index: usize,
    work: impl FnOnce(&mut MapTable, Slot, &mut [Vec<u8>; 2]) -> EngineResult<R>,
) -> Result<R> {
    context.engine(|context| {
        let OpenState { name, table, slots } = &mut context.subtask.states[index];
        work(table, slots[context.row], &mut context.subtask.bytes)
            .map_err(|error| error.at(format_args!("the state '{name}'")))
    })
}

fn remove<K, O>(context: &mut Context<K, O>, index: usize, sub: &[u8]) -> Result<()> {
    access(context, index, |table, slot, _| table.remove(slot, sub))
}

/// Shows `each` the sub-key and the value of each entry. It may change the state meanwhile.
fn visit<K, O>(
    context: &mut Context<K, O>,
    index: usize,
    mut each: impl FnMut(&mut Context<K, O>, &[u8], &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut span = Span::ALL;
    loop {
        let mut page = Vec::new();
        access(context, index, |table, slot, _| {
            table.scan(slot, &span, Direction::Ascending, |sub, value| {
                page.push((sub.to_vec(), value.to_vec()));
                page.len() < PAGE_ENTRIES
            })
        })?;
        for (sub, value) in &page {
            if each(context, sub, value)?.is_break() {
                return Ok(());
            }
        }
        match page.get(PAGE_ENTRIES - 1) {
            Some((last, _)) => span = Span::above(last),
            None => return Ok(()),
        }
    }
}

impl<T: Data> ValueState<T> {
    /// The key's value, if it has one.
    pub fn get<K, O>(&self, context: &mut Context<K, O>) -> Result<Option<T>> {
        access(context, self.0, |table, slot, _| table.get(slot, &[])?.map(decode).transpose())
    }

    /// Sets the key's value.
    pub fn set<K, O>(&self, context: &mut Context<K, O>, value: &T) -> Result<()> {
        access(context, self.0, |table, slot, [bytes, _]| encode(value, bytes).map(|value| table.put(slot, &[], value)))
    }
}

impl<T: Data> ListState<T> {
    /// Appends a value, without reading the others.
    pub fn push<K, O>(&self, context: &mut Context<K, O>, value: &T) -> Result<()> {
        access(context, self.0, |table, slot, [bytes, _]| {
            let (value, number) = (encode(value, bytes)?, table.next_number(slot));
            table.put(slot, &number.to_be_bytes(), value);
            Ok(())
        })
    }

    /// Calls `each` with every value in order, until it breaks.
    pub fn visit<K, O>(
        &self,
        context: &mut Context<K, O>,
        mut each: impl FnMut(&mut Context<K, O>, T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        visit(context, self.0, |context, _, value| {
            let value = access(context, self.0, |_, _, _| decode(value))?;
            each(context, value)
        })
    }

    /// All values in order.
    pub fn all<K, O>(&self, context: &mut Context<K, O>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.visit(context, |_, value| {
            all.push(value);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(all)
    }
}

impl<M: Data, T: Data> MapState<M, T> {
    /// The value under a key of the map.
    pub fn get<K, O>(&self, context: &mut Context<K, O>, key: &M) -> Result<Option<T>> {
        access(context, self.0, |table, slot, [sub, _]| table.get(slot, encode(key, sub)?)?.map(decode).transpose())
    }

    /// Sets the value under a key of the map.
    pub fn insert<K, O>(&self, context: &mut Context<K, O>, key: &M, value: &T) -> Result<()> {
        access(context, self.0, |table, slot, [sub, bytes]| {
            table.put(slot, encode(key, sub)?, encode(value, bytes)?);
            Ok(())
        })
    }

    /// Removes the value under a key of the map, if there is one.
    pub fn remove<K, O>(&self, context: &mut Context<K, O>, key: &M) -> Result<()> {
        access(context, self.0, |table, slot, [sub, _]| table.remove(slot, encode(key, sub)?))
    }

    /// Calls `each` with every entry, until it breaks.
    pub fn visit<K, O>(
        &self,
        context: &mut Context<K, O>,
        mut each: impl FnMut(&mut Context<K, O>, M, T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        visit(context, self.0, |context, key, value| {
            let (key, value) = access(context, self.0, |_, _, _| Ok((decode(key)?, decode(value)?)))?;
            each(context, key, value)
        })
    }

    /// All entries.
    pub fn all<K, O>(&self, context: &mut Context<K, O>) -> Result<Vec<(M, T)>> {
        let mut all = Vec::new();
        self.visit(context, |_, key, value| {
            all.push((key, value));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(all)
    }
}
