//! Records as Debezium's PostgreSQL connector writes them.

mod envelope;
mod headers;
mod message;
mod names;
mod source;
mod value;

pub(super) use envelope::outlines;
pub(super) use message::message;
pub(super) use names::schema as schema_name;
