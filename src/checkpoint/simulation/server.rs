//! A WAL of interleaved transactions, and what a slot makes of it.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::change::{EventId, Lsn, Timestamp, Transaction};

pub const BEGINNING: Lsn = Lsn(100);

/// A row's change, and how many events it makes: none if it is filtered, several if its key changes.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub name: u64,
    pub events: u32,
}

/// An id, and what it must always stand for: the nth event of a row.
pub type Event = (EventId, (u64, u32));

#[derive(Debug, Clone, Default)]
struct Work {
    rows: Vec<(Lsn, Row)>,
    prepared_at: Option<Lsn>,
}

#[derive(Debug, Clone)]
enum Record {
    Prepare(u32),
    Abort(u32),
    /// Also a message outside any transaction.
    Commit(Transaction, Work),
    Other,
}

#[derive(Debug, Clone, Copy)]
pub enum Step {
    Begin(Transaction),
    Change(Lsn, Row),
    ContentMissing,
    Commit(Lsn),
    Keepalive(Lsn),
}

#[derive(Debug, Clone, Default)]
pub struct Wal {
    /// Each record with its start and end.
    records: Vec<(Lsn, Lsn, Record)>,
    running: BTreeMap<u32, Work>,
    /// A message has only its position to tell it from another history's, so a second history has none.
    pub rewound: bool,
}

impl Wal {
    pub fn end(&self) -> Lsn {
        self.records.last().map_or(BEGINNING, |(_, end, _)| *end)
    }

    /// Appends a record. Positions and xids come from small ranges, so two histories often share them.
    pub fn write(&mut self, rng: &mut SmallRng) {
        let start = self.end();
        let end = Lsn(start.0 + 8 * rng.random_range(1..3));
        let (xid, time) = (rng.random_range(1..4), Timestamp(rng.random()));
        let row = |rng: &mut SmallRng| Row { name: rng.random(), events: rng.random_range(0..3) };
        let prepared = self.running.get(&xid).map(|work| work.prepared_at.is_some());
        let record = match (rng.random_range(0..12), prepared) {
            (0..3, Some(_)) => {
                // `test_decoding` knows only where the record ends.
                let commit = if rng.random() { start } else { end.last_byte() };
                let work = self.running.remove(&xid).unwrap();
                Record::Commit(Transaction { commit, xid, time }, work)
            }
            (3, Some(_)) if rng.random() => {
                self.running.remove(&xid);
                Record::Abort(xid)
            }
            (4 | 5, Some(false)) => {
                self.running.get_mut(&xid).unwrap().prepared_at = Some(start);
                Record::Prepare(xid)
            }
            (6, _) if !self.rewound => Record::Commit(
                Transaction { commit: end.last_byte(), ..Default::default() },
                Work { rows: vec![(end, row(rng))], prepared_at: None },
            ),
            (7, _) | (_, Some(true)) => Record::Other,
            _ => {
                let rows = (0..rng.random_range(1..4)).map(|_| (start, row(rng)));
                self.running.entry(xid).or_default().rows.extend(rows);
                Record::Other
            }
        };
        self.records.push((start, end, record));
    }

    /// What belongs in Kafka, in order.
    pub fn events(&self) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        for (_, _, record) in &self.records {
            let Record::Commit(Transaction { commit, .. }, work) = record else { continue };
            for &(change, row) in &work.rows {
                for nth in 0..row.events {
                    let last = events.last().map(|(id, _)| id);
                    let same_place = last.filter(|id| (id.commit, id.change) == (*commit, change));
                    let counter = same_place.map_or(0, |id| id.counter + 1);
                    events.push((EventId { commit: *commit, change, counter }, (row.name, nth)));
                }
            }
        }
        events
    }
}

/// One reading of a slot, as the sequencer gives it out.
pub struct Reader {
    slot: Lsn,
    next: usize,
    position: Lsn,
    /// For each prepared transaction, a position from which it would be sent again.
    prepared: BTreeMap<u32, Lsn>,
    /// The current transaction's xid, and its remaining steps, last first.
    current: (u32, Vec<Step>),
}

impl Reader {
    pub fn new(wal: &Wal, slot: Lsn) -> Self {
        let next = wal.records.partition_point(|(start, ..)| *start < slot);
        Self { slot, next, position: slot, prepared: BTreeMap::new(), current: (0, Vec::new()) }
    }

    pub fn hold(&self) -> Option<Lsn> {
        self.prepared.values().min().copied()
    }

    pub fn has_read(&self, wal: &Wal) -> bool {
        self.position == wal.end()
    }

    pub fn step(&mut self, wal: &Wal, rng: &mut SmallRng) -> Option<Step> {
        if let Some(step) = self.current.1.pop() {
            if let Step::Commit(end) = step {
                self.prepared.remove(&self.current.0);
                self.position = end;
            }
            return Some(step);
        }
        let upcoming = wal.records.get(self.next);
        let Some((_, end, record)) = upcoming.filter(|_| rng.random_ratio(3, 4)) else {
            self.position = upcoming.map_or(wal.end(), |(start, ..)| *start);
            return Some(Step::Keepalive(self.position));
        };
        self.next += 1;
        match record {
            Record::Prepare(xid) => drop(self.prepared.insert(*xid, self.position)),
            Record::Abort(xid) => drop(self.prepared.remove(xid)),
            Record::Other => {}
            Record::Commit(transaction, work) => {
                let mut steps = vec![Step::Commit(*end)];
                if work.prepared_at.is_some_and(|prepare| prepare < self.slot) {
                    steps.push(Step::ContentMissing);
                } else {
                    steps.extend(work.rows.iter().rev().map(|&(lsn, row)| Step::Change(lsn, row)));
                }
                self.current = (transaction.xid, steps);
                return Some(Step::Begin(*transaction));
            }
        }
        None
    }
}
