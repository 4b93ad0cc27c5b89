//! All that a record can be made of.

use super::schema::Datum;
use crate::change::{Cell, EventId, Lsn, Timestamp, Transaction};
use crate::checkpoint::Count;
use crate::shape::{Event, Message};

/// Where an event stands in the stream.
#[derive(Debug, Clone, Copy)]
pub struct Stamp<'a> {
    pub id: EventId,
    pub lsn: Lsn,
    pub transaction: Transaction,
    pub origin: Option<&'a str>,
    /// The commit's position on the origin's server.
    pub origin_lsn: Lsn,
    /// The end of the last commit that the server sent before this one.
    pub previous: Option<Lsn>,
    pub snapshot: Snapshot,
    /// Who made the change, in the application's words.
    pub context: Option<&'a str>,
    /// For a row of the first snapshot, a transaction id of that time.
    pub snapshot_xid: Option<i64>,
}

impl Stamp<'_> {
    pub const NOWHERE: Stamp<'static> = Stamp {
        id: EventId { commit: Lsn(0), change: Lsn(0), counter: 0 },
        lsn: Lsn(0),
        transaction: Transaction { commit: Lsn(0), xid: 0, time: Timestamp(0) },
        origin: None,
        origin_lsn: Lsn(0),
        previous: None,
        snapshot: Snapshot::No,
        context: None,
        snapshot_xid: None,
    };
}

/// A row's place in the reading of tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Snapshot {
    No,
    First,
    FirstOfTable,
    Within,
    LastOfTable,
    Last,
    /// It is read on request, or to mend something.
    Again,
}

#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    pub stamp: &'a Stamp<'a>,
    pub event: &'a Event<'a>,
    pub message: Option<&'a Message<'a>>,
    /// The record's key, where that is all that is known of its row. It may be any bytes.
    pub key: Option<&'a [u8]>,
    /// Nanoseconds since 1970. The clock is read only for a format that publishes it.
    pub now: i64,
    /// The event's number in its transaction, and among its table's there, where those are counted.
    pub order: Option<(u64, u64)>,
    /// At a transaction's end, how many events it had.
    pub counts: Option<&'a [Count]>,
    /// The record's own timestamp, in milliseconds since 1970.
    pub timestamp: Option<i64>,
    /// The values that an outbox has taken out of JSON.
    pub parsed: &'a [Datum],
}

/// One of an event's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
    /// The one that the key is taken from.
    Current,
    /// In each half of a key change, the row of the other half.
    Counterpart,
}

impl<'a> Facts<'a> {
    pub fn new(stamp: &'a Stamp<'a>, event: &'a Event<'a>) -> Self {
        Self {
            stamp,
            event,
            message: None,
            key: None,
            now: 0,
            order: None,
            counts: None,
            timestamp: None,
            parsed: &[],
        }
    }

    pub fn of_message(stamp: &'a Stamp<'a>, message: &'a Message<'a>) -> Self {
        Self { message: Some(message), ..Self::new(stamp, &Event::MESSAGE) }
    }

    /// For a key or a row alone, which tell nothing of the stream.
    pub fn of_row(event: &'a Event<'a>) -> Self {
        Self::new(&Stamp::NOWHERE, event)
    }

    #[inline]
    pub fn row(&self, side: Side) -> Option<&'a [Cell<'a>]> {
        match side {
            Side::Before => self.event.before,
            Side::After => self.event.after,
            Side::Current => self.event.row(),
            Side::Counterpart => self.event.counterpart,
        }
    }

    /// A row that the event lacks has only absent cells.
    #[inline]
    pub fn cell(&self, side: Side, index: usize) -> &'a Cell<'a> {
        self.row(side).and_then(|row| row.get(index)).unwrap_or(&Cell::Absent)
    }
}
