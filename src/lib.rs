//! walfeed publishes the committed changes of a PostgreSQL database to Kafka, once and in order.

pub mod change;
pub mod error;
pub mod postgres;
