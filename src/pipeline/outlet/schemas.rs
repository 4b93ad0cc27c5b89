//! Puts the ids of their schemas into Avro records.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::channel::Channel;
use super::{Counted, Outlet};
use crate::checkpoint::Entry;
use crate::encode::avro::Role;
use crate::encode::{Document, Facts};
use crate::error::Result;
use crate::pipeline::KeyIds;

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
                    let id = Box::pin(self.find_id(&channel.document, role, &topic.name)).await;
                    self.lacks_schema = id.is_err();
                    let id = id.map_err(|error| error.context(format!("topic {}", topic.name)))?;
                    *ids.borrow_mut().entry(topic.name.clone()).or_insert(id)
                }
            };
            self.draft.set_schema_id(role, id);
        }
        Ok(())
    }

    async fn find_id(&mut self, document: &Document, role: Role, topic: &str) -> Result<u32> {
        let registry = self.attempt.job.registry.as_ref().expect("the rules have checked for it");
        let (format, state) = (self.attempt.rules.output.format, &self.ledger.state);
        let schema = document.avro_schema(role, format);
        let Some(print) = document.avro_key_print().filter(|_| role == Role::Key) else {
            return registry.id(topic, role, &schema).await;
        };
        let keys = KeyIds { registry, admin: &self.admin, state, format };
        if let Some(id) = keys.settled(topic, document).await? {
            return Ok(id);
        }
        let id = registry.id(topic, role, &schema).await?;
        let mut ids = state.key_ids.get(topic).cloned().unwrap_or_default();
        ids.insert(print, id);
        self.ledger.write(Entry::KeyIds(topic.into(), ids));
        Ok(id)
    }
}
