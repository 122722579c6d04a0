//! Code that a user's program has linked into this process, by the names that plans know it by.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use crate::{Error, Result};

/// One kind of such code. It belongs to the process, as the code does.
pub struct Offered<T>(RwLock<BTreeMap<String, T>>);

impl<T: Clone> Offered<T> {
    /// Nothing yet.
    pub const fn none() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    /// Offers `code`, in place of any that had its name.
    pub fn add(&self, name: String, code: T) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(name, code);
    }

    /// The code of this name.
    pub fn find(&self, name: &str) -> Result<T> {
        let found = self.0.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned();
        found.ok_or_else(|| Error::user(format!("this process does not offer the {name}")))
    }

    /// All that is offered, by name.
    pub fn all(&self) -> BTreeMap<String, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
