//! Records as Debezium's PostgreSQL connector writes them.

mod envelope;
mod headers;
mod message;
mod names;
mod other_key;
mod source;
mod transaction;
mod value;

pub(super) use envelope::outlines;
pub(super) use message::{heartbeat, message};
pub(super) use names::{schema as schema_name, table_schema};
pub(super) use other_key::print_as_java;
pub(super) use transaction::transaction;
pub(super) use value::{converter, double};
pub use value::{dropped, risks};
