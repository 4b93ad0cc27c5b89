//! The audit trail's own events: a transaction's begin and end, and a change of columns.
//!
//! They have ids that no change can have, so no other event's id depends on them. The counts of a
//! transaction that is split go into the checkpoint, with the place that they were counted up to.

use std::rc::Rc;
use std::sync::Arc;

use super::Outlet;
use super::channel::Channel;
use crate::change::{EventId, Lsn, TableName};
use crate::checkpoint::{Announced, Count, Described, Entry, Mark, State};
use crate::encode::{self, Draft, Facts, Snapshot, Stamp};
use crate::error::Result;
use crate::shape::{Event, Output, Plan};

/// Counts the events of the current transaction.
pub(super) struct Tally {
    channel: Rc<Channel>,
    commit: Lsn,
    /// None if its first part was published uncounted.
    counts: Option<Vec<Count>>,
    /// Keeps the outlet's draft while a begin is written.
    spare: Draft,
}

impl Tally {
    pub fn new(database: &str, output: &Arc<Output>, state: &State) -> Option<Self> {
        let channel = Rc::new(Channel::new(encode::transaction_document(database, output)?));
        let last = state.checkpoint.iter().flat_map(|c| &c.progress).find_map(|p| p.last.as_ref());
        let split = last.filter(|last| last.within.is_some());
        let (commit, counts) =
            split.map_or((Lsn(0), None), |last| (last.transaction.commit, last.counts.clone()));
        Some(Self { channel, commit, counts, spare: Draft::default() })
    }

    /// What the checkpoint keeps of the last transaction that had events.
    pub fn saved(&self, last: &Mark) -> Option<Vec<Count>> {
        last.within?;
        if last.transaction.commit == self.commit { self.counts.clone() } else { Some(Vec::new()) }
    }

    /// None for an event that belongs to no transaction.
    fn counts(&mut self, stamp: &Stamp<'_>) -> Option<&mut Vec<Count>> {
        if stamp.transaction.xid == 0 || stamp.snapshot != Snapshot::No {
            return None;
        }
        if std::mem::replace(&mut self.commit, stamp.transaction.commit) != self.commit {
            self.counts.get_or_insert_default().clear();
        }
        self.counts.as_mut()
    }

    /// The order of the next event, in all and in its table.
    fn next(&mut self, stamp: &Stamp<'_>, table: Option<&TableName>) -> Option<(u64, u64)> {
        let counts = self.counts(stamp)?;
        let own = counts.iter().rfind(|count| count.table.as_ref() == table);
        let total: u64 = counts.iter().map(|count| count.events).sum();
        Some((total + 1, own.map_or(0, |count| count.events) + 1))
    }

    fn count(&mut self, table: Option<&TableName>) {
        let counts = self.counts.get_or_insert_default();
        match counts.iter_mut().rfind(|count| count.table.as_ref() == table) {
            Some(count) => count.events += 1,
            None => counts.push(Count { table: table.cloned(), events: 1 }),
        }
    }
}

impl Outlet<'_> {
    /// Publishes and counts an event of `table`, or a message. Only once one is sent is it known
    /// that its transaction has any, so the begin follows that.
    pub(super) async fn publish_counted(
        &mut self,
        (channels, table): (&[Channel], Option<&TableName>),
        mut facts: Facts<'_>,
        partition: Option<u32>,
    ) -> Result<()> {
        facts.order = self.tally.as_mut().and_then(|tally| tally.next(facts.stamp, table));
        let sent = self.uncommitted;
        self.publish(channels, facts, partition).await?;
        if let (Some(tally), Some((nth, _))) = (&mut self.tally, facts.order)
            && self.uncommitted > sent
        {
            tally.count(table);
            if nth == 1 {
                Box::pin(self.boundary(facts.stamp, None)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn end_transaction(&mut self, stamp: &Stamp<'_>) -> Result<()> {
        let open = self.tally.as_mut().filter(|tally| tally.commit == stamp.transaction.commit);
        match open.and_then(|tally| tally.counts.take()).filter(|counts| !counts.is_empty()) {
            Some(counts) => Box::pin(self.boundary(stamp, Some(&counts))).await,
            None => Ok(()),
        }
    }

    /// The ids of the begin and the end sort before and after those of all changes between them.
    async fn boundary(&mut self, stamp: &Stamp<'_>, counts: Option<&[Count]>) -> Result<()> {
        let Some(tally) = &mut self.tally else { return Ok(()) };
        let change = Lsn(if counts.is_some() { u64::MAX >> 1 } else { 0 });
        let id = EventId { commit: stamp.transaction.commit, change, counter: 0 };
        let (stamp, channel) = (Stamp { id, ..*stamp }, tally.channel.clone());
        let kept = std::mem::replace(&mut self.draft, std::mem::take(&mut tally.spare));
        let facts = Facts { counts, ..Facts::new(&stamp, &Event::MESSAGE) };
        let sent = self.emit(&channel, &facts, None).await;
        let spare = std::mem::replace(&mut self.draft, kept);
        if let Some(tally) = &mut self.tally {
            tally.spare = spare;
        }
        sent
    }

    /// Tells of the table's columns if they are not those that were last told.
    pub(super) async fn announce(
        &mut self,
        plan: &Plan,
        columns: Vec<Described>,
        stamp: &Stamp<'_>,
    ) -> Result<()> {
        let Some(oid) = plan.oid else { return Ok(()) };
        let since = (stamp.transaction.commit, stamp.lsn);
        if let Some(old) = self.ledger.state.columns.get(&oid) {
            if since <= old.since || old.has(&columns, plan.partition) {
                return Ok(());
            }
            let document = encode::columns_document(&self.database, plan, [&old.columns, &columns]);
            let id = EventId { commit: since.0, change: since.1, counter: u32::MAX };
            let stamp = Stamp { id, ..*stamp };
            let facts = Facts::new(&stamp, &Event::MESSAGE);
            self.emit(&Channel::new(document.into()), &facts, None).await?;
        }
        self.ledger.write(Entry::Columns(oid, Some(Announced { since, columns })));
        Ok(())
    }
}
