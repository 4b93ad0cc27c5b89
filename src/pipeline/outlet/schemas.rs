//! Puts the ids of their schemas into Avro records.
//!
//! A key's id is part of its bytes, so another id moves every key to another partition. The state
//! topic therefore remembers the ids that a topic's keys were written with, and they are used for as
//! long as the registry has them, whatever else comes to stand in their subject.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::channel::Channel;
use super::{Counted, Outlet};
use crate::checkpoint::{Entry, Remedy};
use crate::encode::avro::Role;
use crate::encode::{Document, Facts};
use crate::error::{Error, Result};
use crate::registry::Registry;

/// The ids of one document's key and value, by topic.
#[derive(Default)]
pub(super) struct Ids([RefCell<BTreeMap<String, u32>>; 2]);

impl Outlet<'_> {
    /// Completes the draft, which was written from these facts.
    pub(super) async fn identify(
        &mut self,
        channel: &Channel,
        facts: &Facts<'_>,
        topic: &Counted,
    ) -> Result<()> {
        for role in channel.document.avro_roles() {
            let is_value = role == Role::Value;
            // A key that is given is whole as it is.
            let written = if is_value { self.draft.value() } else { self.draft.key() };
            if written.is_none() || !is_value && facts.key.is_some() {
                continue;
            }
            let ids = &channel.ids.0[usize::from(is_value)];
            let known = ids.borrow().get(&topic.name).copied();
            let id = match known {
                Some(id) => id,
                None => {
                    let id = Box::pin(self.find_id(&channel.document, role, topic)).await;
                    self.lacks_schema = id.is_err();
                    let id = id.map_err(|error| error.context(format!("topic {}", topic.name)))?;
                    *ids.borrow_mut().entry(topic.name.clone()).or_insert(id)
                }
            };
            self.draft.set_schema_id(role, id);
        }
        Ok(())
    }

    async fn find_id(&mut self, document: &Document, role: Role, topic: &Counted) -> Result<u32> {
        let registry = self.attempt.job.registry.as_ref().expect("the rules have checked for it");
        let schema = document.avro_schema(role, self.attempt.rules.output.format);
        let Some(print) = document.avro_key_print().filter(|_| role == Role::Key) else {
            return registry.id(&topic.name, role, &schema).await;
        };
        let recorded = self.ledger.state.key_ids.get(&topic.name);
        match recorded.map(|ids| ids.get(&print)) {
            Some(Some(&id)) => return confirm(registry, &topic.name, id, &schema).await,
            Some(None) => {}
            None => self.check_inherited(registry, topic, &schema).await?,
        }
        let id = registry.id(&topic.name, role, &schema).await?;
        let mut ids = recorded.cloned().unwrap_or_default();
        ids.insert(print, id);
        self.ledger.write(Entry::KeyIds(topic.name.clone(), ids));
        Ok(id)
    }

    /// Keys that another producer has written go on with their id, or not at all.
    async fn check_inherited(
        &self,
        registry: &Registry,
        topic: &Counted,
        schema: &str,
    ) -> Result<()> {
        let Some(subject) = registry.holds_only_others(&topic.name, schema).await? else {
            return Ok(());
        };
        for partition in 0..topic.partitions {
            let (first, end) = self.admin.offsets(&topic.name, partition).await?;
            if first < end {
                let cause = format!(
                    "its keys were written with a schema of subject {subject}, and none of those is {schema}"
                );
                return Err(moves_keys(
                    cause,
                    "check the settings that shape the key",
                    &topic.name,
                ));
            }
        }
        Ok(())
    }
}

/// The id that keys were written with, if the registry still knows it as this schema's.
async fn confirm(registry: &Registry, topic: &str, id: u32, schema: &str) -> Result<u32> {
    if registry.knows_as(topic, id, schema).await? {
        return Ok(id);
    }
    let cause = format!("its keys were written with schema {id}, which the registry no longer has");
    Err(moves_keys(cause, "restore the registry with its ids, or check registry.url", topic))
}

fn moves_keys(cause: String, fix: &str, topic: &str) -> Error {
    Error::operator(format!("{cause}, so a row's new events would not follow its old ones"))
        .with_fix(format!(
            "{fix}; or, when the consumers are ready for new keys, run `walfeed reset`"
        ))
        .with_remedy(Remedy::KeyIds(topic.into()))
}
