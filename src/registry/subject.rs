//! The names of subjects, and when a schema that a subject holds can stand for ours.

use serde::Deserialize;
use serde_json::Value;

/// Confluent's three subject name strategies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

/// What a schema describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Key,
    Value,
    /// A truncate's key, which no row's key may resemble. The key's subject would refuse it.
    TruncateKey,
}

impl Strategy {
    /// `None` if the name needs a record's, and the schema is no record.
    pub(super) fn subject(self, topic: &str, part: Part, schema: &Value) -> Option<String> {
        Some(match (self, part) {
            (Self::Topic, Part::Key) => format!("{topic}-key"),
            (Self::Topic, Part::Value) => format!("{topic}-value"),
            (Self::Topic, Part::TruncateKey) => format!("{topic}-truncate"),
            (Self::Record, _) => record_name(schema)?,
            (Self::TopicRecord, _) => format!("{topic}-{}", record_name(schema)?),
        })
    }
}

fn record_name(schema: &Value) -> Option<String> {
    let name = schema["name"].as_str()?;
    Some(schema["namespace"].as_str().map_or(name.into(), |space| format!("{space}.{name}")))
}

/// What neither the bytes of a record nor their meaning depend on.
const REMARKS: &[&str] =
    &["doc", "default", "aliases", "order", "connect.doc", "connect.default", "connect.version"];

/// A schema without its remarks. Two with the same essence read the same bytes as the same values.
pub(super) fn essence(schema: &Value) -> Value {
    match schema {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(members) => {
            let kept = members.iter().filter(|(name, _)| !REMARKS.contains(&name.as_str()));
            let kept: serde_json::Map<_, _> =
                kept.map(|(name, value)| (name.clone(), essence(value))).collect();
            // `{"type": "int"}` is another way to write `"int"`.
            kept.get("type").filter(|_| kept.len() == 1).cloned().unwrap_or(Value::Object(kept))
        }
        other => other.clone(),
    }
}
