//! walfeed beside the real Debezium.

mod audit;
mod envelope;
mod harness;
mod moving;
mod refusals;
mod transforms;
