//! walfeed beside the real Debezium.

mod audit;
mod envelope;
mod harness;
mod moving;
mod outbox;
mod refusals;
mod transforms;
