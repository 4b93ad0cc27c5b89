//! walfeed beside the real Debezium.

mod audit;
mod envelope;
mod harness;
mod losses;
mod moving;
mod outbox;
mod refusals;
mod transforms;
mod values;
