//! The names of subjects.

use serde::Deserialize;
use serde_json::Value;

use crate::encode::avro::Role;

/// Confluent's three subject name strategies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

impl Strategy {
    /// `None` if the name needs a record's, and the schema is no record.
    pub(super) fn subject(self, topic: &str, role: Role, schema: &Value) -> Option<String> {
        Some(match (self, role) {
            (Self::Topic, Role::Key) => format!("{topic}-key"),
            (Self::Topic, Role::Value) => format!("{topic}-value"),
            (Self::Topic, Role::TruncateKey) => format!("{topic}-truncate"),
            (Self::Record, _) => record_name(schema)?,
            (Self::TopicRecord, _) => format!("{topic}-{}", record_name(schema)?),
        })
    }
}

fn record_name(schema: &Value) -> Option<String> {
    let name = schema["name"].as_str()?;
    Some(schema["namespace"].as_str().map_or(name.into(), |space| format!("{space}.{name}")))
}
