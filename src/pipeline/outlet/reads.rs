//! What the outlet does for rows that are read from tables.

use super::channel::Channel;
use super::{Outlet, Route};
use crate::change::Row;
use crate::checkpoint::{Backfill, Rows, TableRecord};
use crate::encode::{Facts, Layout, Stamp};
use crate::error::{Kind, Result};
use crate::shape::{Event, Op, Operation, Plan};

impl Outlet<'_> {
    /// No flat record can say that all rows are gone, so a comparison finds each and deletes it.
    pub(super) fn make_up_for_truncate(&mut self, plan: &Plan) {
        if plan.publishes(Op::Truncate) || !plan.options.asks_for(Operation::Truncate, &plan.output)
        {
            return;
        }
        let oid = plan.oid.filter(|oid| {
            let has_key = |record: &TableRecord| !record.key.is_empty();
            plan.publishes(Op::Delete)
                && !plan.insert_only
                && self.ledger.state.tables.get(oid).is_some_and(has_key)
        });
        tracing::warn!(
            "table {} was truncated, which flat rows cannot show; {} topic {}",
            plan.table,
            if oid.is_some() {
                "each of its keys will be deleted from"
            } else {
                "its rows stay in"
            },
            plan.topic
        );
        if let Some(oid) = oid {
            self.ledger.queue(Backfill { owed: true, ..Backfill::new(oid, Rows::Compare) });
        }
    }

    /// Whether a row that was read is to be published, which it is then brought up to date for.
    pub async fn admit(&mut self, route: &Route, row: &mut Row<'_>, repair: bool) -> Result<bool> {
        if self.recent.was_truncated(&route.layout.plan) {
            return Ok(false);
        }
        if !repair && !self.recent.has_seen(&route.layout.plan) {
            return Ok(true);
        }
        let (channel, event) = (&route.channels[0], Event::read(row));
        let facts = Facts::of_row(&event);
        // Publishing it reports what is wrong with its key.
        if channel.document.write_key(&facts, &mut self.draft).is_err() {
            return Ok(!repair);
        }
        if channel.document.chooses_topic() || channel.document.avro_roles().next().is_some() {
            match self.address(channel, &facts).await {
                Err(error) if error.kind() == Kind::Poison => return Ok(!repair),
                other => drop(other?),
            }
        }
        let key = &*self.draft.identity();
        let suspects = route.layout.plan.oid.and_then(|oid| self.recent.suspects.get_mut(&oid));
        Ok((!repair || suspects.is_some_and(|keys| keys.remove(key)))
            && self.recent.overlay(&route.layout.plan, key, row))
    }

    /// Publishes the deletion of an [identity](crate::encode::Draft::identity) that no row has.
    pub async fn delete_key(
        &mut self,
        route: &Route,
        mut key: &[u8],
        stamp: &Stamp<'_>,
    ) -> Result<()> {
        let (Layout { plan, documents, .. }, event) = (&route.layout, Event::bare(Op::Delete));
        if !plan.publishes(Op::Delete) {
            return Ok(());
        }
        let mut channels = &route.channels;
        let chosen;
        if !plan.routing.is_empty() {
            let (topic, rest) = crate::encode::split_identity(key);
            chosen = Channel::all_to(documents, &self.topic(topic).await?);
            (channels, key) = (&chosen, rest);
        }
        self.publish(channels, Facts { key: Some(key), ..Facts::new(stamp, &event) }, None).await
    }
}
