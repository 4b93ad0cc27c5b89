//! Keeps a topic's Avro keys on the schema id that they were written with.
//!
//! The id is part of a key's bytes, so another id moves every key to another partition. The state
//! topic therefore remembers the ids, and each is used for as long as the registry has it, whatever
//! else comes to stand in its subject.

use crate::checkpoint::{Remedy, State};
use crate::encode::Document;
use crate::encode::avro::Role;
use crate::error::{Error, Result};
use crate::kafka::Admin;
use crate::registry::Registry;
use crate::shape::Format;

/// What it takes to tell the id of a key.
pub struct KeyIds<'a> {
    pub registry: &'a Registry,
    pub admin: &'a Admin,
    pub state: &'a State,
    pub format: Format,
}

impl KeyIds<'_> {
    /// The recorded id of the document's keys, or `None` if the registry is free to give one.
    pub async fn settled(&self, topic: &str, document: &Document) -> Result<Option<u32>> {
        let schema = document.avro_schema(Role::Key, self.format);
        let Some(ids) = self.state.key_ids.get(topic) else {
            return self.check_inherited(topic, &schema).await.map(|()| None);
        };
        match document.avro_key_print().and_then(|print| ids.get(&print).copied()) {
            Some(id) if !self.registry.knows_as(topic, id, &schema).await? => {
                let cause = format!(
                    "its keys were written with schema {id}, which the registry no longer has"
                );
                Err(moves_keys(
                    topic,
                    cause,
                    "restore the registry with its ids, or check registry.url",
                ))
            }
            id => Ok(id),
        }
    }

    /// Keys that another producer has written go on with their id, or not at all.
    async fn check_inherited(&self, topic: &str, schema: &str) -> Result<()> {
        let Some(subject) = self.registry.holds_only_others(topic, schema).await? else {
            return Ok(());
        };
        let partitions = self.admin.survey().await?.1.get(topic).copied();
        for partition in 0..partitions.unwrap_or(0) {
            let (first, end) = self.admin.offsets(topic, partition).await?;
            if first < end {
                let cause =
                    format!("it has records, and no schema of subject {subject} is {schema}");
                return Err(moves_keys(topic, cause, "check the settings that shape the key"));
            }
        }
        Ok(())
    }
}

fn moves_keys(topic: &str, cause: String, fix: &str) -> Error {
    Error::operator(format!("{cause}, so a row's new events would not follow its old ones"))
        .with_fix(format!(
            "{fix}; or, when the consumers are ready for new keys, run `walfeed reset`"
        ))
        .with_remedy(Remedy::KeyIds(topic.into()))
}
