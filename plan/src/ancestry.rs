//! What a plan takes over from the one that it replaced.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thalweg_common::StateId;

use crate::{AggregateSpec, DataType};

/// Whose state a plan goes on with. A plan that started with none has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ancestry {
    /// How many plans the state has served before this one.
    pub edition: u32,
    /// By their ids, the operators and sinks that go on with state of the edition before. All others start empty.
    pub heirs: BTreeMap<StateId, Heritage>,
}

impl Ancestry {
    /// Whether the plan replaced none.
    pub fn is_first(&self) -> bool {
        self.edition == 0
    }

    /// The id that an operator's tables are named by.
    pub fn tables_of<'a>(&'a self, operator: &'a StateId) -> &'a StateId {
        self.heirs.get(operator).map_or(operator, |heritage| &heritage.tables)
    }
}

/// The state that one operator takes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heritage {
    /// The operator that had it. An edit may part one that two queries shared, so it can have several heirs.
    pub parent: StateId,
    /// The id that its tables are named by.
    pub tables: StateId,
    /// For each input, the forms that stored values may still have. A form's position is its generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Vec<EarlierForm>>,
}

/// How an earlier edition stored a value, and how to make the present one of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierForm {
    /// What the value held.
    pub parts: StoredParts,
    /// For each part that is stored now, its position among those. One without is NULL or empty.
    pub places: Vec<Option<usize>>,
}

/// What a stored value is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoredParts {
    /// The accumulators of this aggregation's calls.
    Calls(AggregateSpec),
    /// The columns of a row.
    Columns(Vec<DataType>),
}

impl Heritage {
    /// Records that values of an input have had `form` until now.
    pub fn begin_generation(&mut self, input: usize, form: EarlierForm) {
        self.earlier.resize_with(self.earlier.len().max(input + 1), Vec::new);
        for older in &mut self.earlier[input] {
            older.places = form.places.iter().map(|&place| older.places[place?]).collect();
        }
        self.earlier[input].push(form);
    }
}
