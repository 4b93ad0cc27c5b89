//! What the outlet does for rows that are read from tables.

use super::{Outlet, Route};
use crate::change::{Cell, Row};
use crate::checkpoint::Rows;
use crate::config::Snapshot;
use crate::encode::{Facts, Stamp};
use crate::error::{Kind, Result};
use crate::shape::{Event, Op, Plan};

impl Outlet<'_> {
    /// A row under a new key has no earlier event that its large values could be taken from.
    pub(super) fn reread(&mut self, plan: &Plan, row: &[Cell<'_>]) {
        let wanted = self.attempt.job.settings.snapshot != Snapshot::Never && !plan.key.is_empty();
        let Some(oid) = plan.oid.filter(|_| wanted) else { return };
        let columns: Vec<String> =
            plan.key.iter().map(|&index| plan.columns[index].name.clone()).collect();
        let rows = self
            .rereads
            .entry(oid)
            .or_insert_with(|| Rows::Listed { columns: columns.clone(), values: Vec::new() });
        match plan.key.iter().map(|&index| row[index].as_str().map(String::from)).collect() {
            Some(values) => rows.include(columns, values),
            None => *rows = Rows::All,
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
        if channel.document.avro_roles().next().is_some() {
            match self.address(channel, &facts).await {
                Err(error) if error.kind() == Kind::Poison => return Ok(!repair),
                other => drop(other?),
            }
        }
        let key = self.draft.key().unwrap_or_default();
        let suspects = route.layout.plan.oid.and_then(|oid| self.recent.suspects.get_mut(&oid));
        Ok((!repair || suspects.is_some_and(|keys| keys.remove(key)))
            && self.recent.overlay(&route.layout.plan, key, row))
    }

    /// Publishes the deletion of a key that no row has.
    pub async fn delete_key(&mut self, route: &Route, key: &[u8], stamp: &Stamp<'_>) -> Result<()> {
        let event = Event::bare(Op::Delete);
        self.publish(&route.channels, Facts { key: Some(key), ..Facts::new(stamp, &event) }, None)
            .await
    }
}
