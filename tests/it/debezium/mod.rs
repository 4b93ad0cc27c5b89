//! walfeed beside the real Debezium.

mod audit;
mod envelope;
mod harness;
mod transforms;
mod moving;
