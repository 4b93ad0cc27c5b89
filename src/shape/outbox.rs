//! The `outbox` sections: which fields of a row, or of a logical message, make up its record.

use serde::{Deserialize, Serialize};

use super::modes::choice;

choice!(OnUpdate: Stop, Skip);
choice!(NonTransactional: Stop, Publish);
choice!(Conversion: Encoded, String, Bytes);

/// The defaults fit the table that Debezium's router expects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbox {
    /// Empty for none, as is `key`.
    pub id: String,
    pub key: String,
    pub payload: String,
    pub topic: String,
    pub route: Option<OutboxRoute>,
    pub allowed_topics: Vec<String>,
    /// Each is `field` or `field:name`, as in `envelope`.
    pub headers: Vec<String>,
    pub timestamp: Option<String>,
    pub partition: Option<String>,
    pub allow_missing: bool,
    pub on_update: OnUpdate,
    pub non_transactional: NonTransactional,

    pub envelope: Vec<String>,
    pub schema_version: Option<String>,
    pub expand_json: bool,
    pub keep_nulls: bool,
    pub keep_empty_arrays: bool,
    pub content_nulls: bool,
    pub tombstone_on_empty: bool,
    pub key_as: Conversion,
    pub payload_as: Conversion,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutboxRoute {
    pub from: String,
    pub to: String,
}

/// A `[message."prefix"]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MessageOptions {
    pub outbox: Outbox,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            id: "id".into(),
            key: "aggregateid".into(),
            payload: "payload".into(),
            topic: "outbox.event.{column:aggregatetype}".into(),
            route: None,
            allowed_topics: Vec::new(),
            headers: Vec::new(),
            timestamp: None,
            partition: None,
            allow_missing: false,
            on_update: OnUpdate::Stop,
            non_transactional: NonTransactional::Stop,

            envelope: Vec::new(),
            schema_version: None,
            expand_json: false,
            keep_nulls: false,
            keep_empty_arrays: false,
            content_nulls: false,
            tombstone_on_empty: false,
            key_as: Conversion::Encoded,
            payload_as: Conversion::Encoded,
        }
    }
}
