//! The vocabulary that every stage shares.

pub mod catalog;
mod lsn;
mod row;
mod table;
mod transaction;

pub use lsn::{Lsn, Timestamp};
pub use row::{Cell, Change, Row};
pub use table::{Column, Identity, Relation, TableName, TypeRef, ValueKind};
pub use transaction::{EventId, Plugin, Transaction};
