//! The vocabulary that every stage shares.

pub mod catalog;
mod declared;
mod lsn;
mod row;
mod table;
mod transaction;

pub use declared::{Declared, Form, SqlType};
pub use lsn::{Lsn, Timestamp};
pub use row::{Cell, Change, Row};
pub use table::{Column, Identity, Relation, TableName, TypeRef, ValueKind};
pub use transaction::{EventId, Plugin, Transaction};
