//! walfeed beside the real Debezium.

mod harness;
