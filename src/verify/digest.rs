//! A row as one number for each column: enough to compare it, and to fill in unchanged values.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// Its keys are new in each process, so no value can be crafted to pass for another.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Digest(pub Vec<u64>);

/// How a topic's row compares with the table's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// Alike as far as the topic has values.
    Incomplete,
    Different,
}

impl Digest {
    pub const ABSENT: u64 = 0;
    pub const UNCHANGED: u64 = 1;
    pub const NULL: u64 = 2;

    pub fn of_value(json: &[u8]) -> u64 {
        if json == b"null" { Self::NULL } else { HASHER.hash_one(json).max(Self::NULL + 1) }
    }

    /// A row that is like no other.
    pub fn unreadable() -> Self {
        Self(Vec::new())
    }

    /// Stands in for the key of a table that has none.
    pub fn fingerprint(&self) -> [u8; 8] {
        let cells: Vec<u64> = self.0.iter().map(|cell| Self::NULL.max(*cell)).collect();
        HASHER.hash_one(cells).to_be_bytes()
    }

    /// Takes the values that this row left unchanged from the one before it.
    pub fn after(mut self, before: Option<&Digest>) -> Self {
        for (cell, earlier) in self.0.iter_mut().zip(before.iter().flat_map(|before| &before.0)) {
            if *cell == Self::UNCHANGED && *earlier != Self::ABSENT {
                *cell = *earlier;
            }
        }
        self
    }

    /// A column that was added since the event is absent from it, which is as good as null.
    pub fn compare(&self, table: &Digest) -> Likeness {
        let pairs =
            || self.0.iter().zip(&table.0).filter(|pair| *pair != (&Self::ABSENT, &Self::NULL));
        if self.0.len() != table.0.len()
            || pairs().any(|(ours, theirs)| *ours >= Self::NULL && ours != theirs)
        {
            Likeness::Different
        } else if pairs().any(|(ours, _)| *ours < Self::NULL) {
            Likeness::Incomplete
        } else {
            Likeness::Same
        }
    }
}
