//! The form of a pipeline's records: what holds for all of its tables.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::modes::Debezium;
use super::routes::TopicRoute;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Walfeed,
    Debezium,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Json,
    JsonWithSchema,
    Avro,
}

/// It is kept in the state topic, for `verify`, so it holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    pub format: Format,
    pub encoding: Encoding,
    pub key_encoding: Encoding,
    pub topic_prefix: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<TopicRoute>,
    pub debezium: Debezium,
}
