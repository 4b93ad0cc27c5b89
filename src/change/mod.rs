//! The vocabulary that every stage shares.

mod lsn;

pub use lsn::{Lsn, Timestamp};
