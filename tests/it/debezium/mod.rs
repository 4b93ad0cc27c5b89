//! walfeed beside the real Debezium.

mod envelope;
mod harness;
mod transforms;
