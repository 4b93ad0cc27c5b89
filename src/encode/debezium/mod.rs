//! Records as Debezium's PostgreSQL connector writes them.

mod envelope;
mod value;

pub(super) use envelope::outlines;
