//! A table's columns as consumers were last told of them.

use serde::{Deserialize, Serialize};

use crate::change::Lsn;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announced {
    /// The commit and the change at which it had them. What is older tells nothing new.
    pub since: (Lsn, Lsn),
    pub columns: Vec<Described>,
}

/// A column's name, and its type in SQL.
pub type Described = (String, String);

impl Announced {
    /// A partition may have its table's columns in an order of its own.
    pub fn has(&self, columns: &[Described], partition: bool) -> bool {
        match partition {
            true => {
                columns.len() == self.columns.len()
                    && columns.iter().all(|column| self.columns.contains(column))
            }
            false => self.columns == columns,
        }
    }
}
