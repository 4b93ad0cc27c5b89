//! Records as Debezium's PostgreSQL connector writes them.

mod envelope;
mod headers;
mod message;
mod names;
mod source;
mod transaction;
mod value;

pub(super) use envelope::outlines;
pub(super) use message::message;
pub(super) use names::schema as schema_name;
pub(super) use transaction::transaction;
