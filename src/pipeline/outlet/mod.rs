//! The one path into Kafka: encodes events, finds their topic and partition, and sends them.

mod dead_letters;
mod reads;
mod topics;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use super::attempt::Attempt;
use super::ledger::Ledger;
use super::translate::Sink;
use crate::change::{Cell, Transaction};
use crate::checkpoint::{Progress, Rows, Stop, TableRecord};
use crate::encode::{self, BadValue, Layout, Stamp};
use crate::error::{Error, Kind, Result};
use crate::kafka::{Admin, Producer, Record, Topic, partition_for};
use crate::observe::Committed;
use crate::shape::{Event, Message, Op, Recent};

/// Buffers that a large row has grown are given back.
const KEPT_BUFFER: usize = 1 << 20;

/// A topic, and how many events it was sent since the last commit.
struct Counted {
    topic: Topic,
    uncommitted: std::cell::Cell<u64>,
}

impl std::ops::Deref for Counted {
    type Target = Topic;

    fn deref(&self) -> &Topic {
        &self.topic
    }
}

pub struct Route {
    layout: Layout,
    topic: Rc<Counted>,
}

impl AsRef<Layout> for Route {
    fn as_ref(&self) -> &Layout {
        &self.layout
    }
}

pub struct Outlet<'a> {
    attempt: &'a Attempt<'a>,
    pub admin: Rc<Admin>,
    pub producer: Producer,
    pub ledger: Ledger,
    /// What the producer's batches may hold, or what the next producer's must.
    pub batch_bytes: usize,
    /// How many events were sent since the last commit.
    pub uncommitted: u64,
    uncommitted_bytes: u64,
    pub database: String,
    /// What the stream has published of the tables that are being read.
    pub recent: Recent,
    /// The rows that have appeared without all their values, by table.
    pub rereads: BTreeMap<u32, Rows>,
    /// The topics that were created since the tables were last recorded.
    pub created: HashSet<String>,
    topics: HashMap<String, Rc<Counted>>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> Outlet<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        (admin, producer, batch_bytes): (Admin, Producer, usize),
        ledger: Ledger,
        database: &str,
    ) -> Self {
        attempt.health.see_tables(&ledger.state.tables);
        let (admin, database) = (Rc::new(admin), database.into());
        let (recent, rereads, created, topics, key, value) = Default::default();
        Self {
            attempt,
            admin,
            producer,
            ledger,
            batch_bytes,
            uncommitted: 0,
            uncommitted_bytes: 0,
            database,
            recent,
            rereads,
            created,
            topics,
            key,
            value,
        }
    }

    pub async fn commit(&mut self, progress: Option<Progress>) -> Result<()> {
        let began = Instant::now();
        self.ledger.commit(&mut self.producer, progress).await?;
        let counts = self.topics.values().map(|topic| (&*topic.name, topic.uncommitted.take()));
        let checkpoint = self.ledger.state.checkpoint.as_ref();
        self.attempt.health.see_commit(Committed {
            took: began.elapsed(),
            events: counts.filter(|(_, events)| *events > 0).collect(),
            bytes: std::mem::take(&mut self.uncommitted_bytes),
            progress: checkpoint.and_then(|checkpoint| checkpoint.progress.as_ref()),
        });
        self.uncommitted = 0;
        Ok(())
    }

    pub fn report_tables(&self) {
        self.attempt.health.see_tables(&self.ledger.state.tables);
    }

    /// Gives up what is not committed. Returns the stop that the state topic is known to hold.
    pub async fn abandon(self) -> Option<Stop> {
        self.producer.abandon().await;
        self.ledger.state.stop
    }

    fn clear(&mut self) {
        for buffer in [&mut self.key, &mut self.value] {
            buffer.clear();
            buffer.shrink_to(KEPT_BUFFER);
        }
    }

    /// Sends the buffers, unless they are too large for the topic.
    async fn send(&mut self, topic: &Counted, partition: Option<u32>) -> Result<()> {
        let partition = partition.unwrap_or_else(|| partition_for(&self.key, topic.partitions));
        let value = Some(self.value.as_slice()).filter(|value| !value.is_empty());
        let record = Record { topic: &topic.name, partition, key: &self.key, value };
        if record.size() > topic.max_bytes {
            let (name, size, limit) = (&topic.name, record.size(), topic.max_bytes);
            return Err(Error::new(Kind::Poison, format!("its record has {size} bytes, and topic {name} takes {limit}"))
                .with_fix("raise the topic's max.message.bytes and run `walfeed reset`; or set --dead-letter-topic"));
        }
        self.uncommitted += u64::from(value.is_some());
        self.uncommitted_bytes += (self.key.len() + self.value.len()) as u64;
        topic.uncommitted.update(|events| events + u64::from(value.is_some()));
        self.producer.send(record).await
    }

    async fn send_row(
        &mut self,
        route: &Route,
        event: &Event<'_>,
        stamp: &Stamp<'_>,
    ) -> Result<()> {
        let unencodable = |bad: BadValue| {
            Error::new(Kind::Poison, format!("the value of column {} {}", bad.column, bad.flaw))
                .with_fix("set --dead-letter-topic")
        };
        self.clear();
        if let Err(bad) = route.layout.write_key(event.row().unwrap_or_default(), &mut self.key) {
            self.key.clear();
            return Err(unencodable(bad));
        }
        route.layout.write_event(event, stamp, &mut self.value).map_err(unencodable)?;
        self.send(&route.topic, None).await?;
        if event.op != Op::Read {
            self.recent.note(&route.layout.plan, &self.key, event, stamp.transaction.commit);
        }
        match (event.op, event.after) {
            (Op::Delete, _) if !self.key.is_empty() => self.send_tombstone(route).await?,
            (Op::Create, Some(row)) if !row.iter().all(Cell::is_known) => {
                self.reread(&route.layout.plan, row)
            }
            _ => {}
        }
        Ok(())
    }

    async fn send_tombstone(&mut self, route: &Route) -> Result<()> {
        self.value.clear();
        self.send(&route.topic, None).await
    }
}

impl Sink for Outlet<'_> {
    type Route = Route;

    fn records(&self) -> &BTreeMap<u32, TableRecord> {
        &self.ledger.state.tables
    }

    fn skips(&self, transaction: &Transaction) -> bool {
        self.ledger
            .state
            .skips
            .get(&transaction.commit)
            .is_some_and(|skip| skip.xid == transaction.xid)
    }

    async fn route(&mut self, layout: Layout) -> Result<Route> {
        let topic = self.topic(&layout.plan.topic).await?;
        if !layout.plan.columns.is_empty() {
            if topic.compacted && layout.plan.key.is_empty() {
                let cause = format!(
                    "topic {} is compacted, and table {} has no key",
                    topic.name, layout.plan.table
                );
                return Err(Error::operator(cause).with_fix(
                    "set the topic's cleanup.policy to delete, or give the table a key",
                ));
            }
            self.check_key(&layout)?;
        }
        Ok(Route { layout, topic })
    }

    async fn row(&mut self, route: &Route, event: &Event<'_>, stamp: &Stamp<'_>) -> Result<()> {
        let Err(mut error) = self.send_row(route, event, stamp).await else { return Ok(()) };
        if error.kind() == Kind::Poison {
            error = error.context(format!("table {}", route.layout.plan.table));
            if !self.key.is_empty() {
                error =
                    error.with_row(String::from_utf8_lossy(&self.key[..self.key.len().min(200)]));
            }
        }
        Box::pin(self.divert(error, stamp, Some((&route.layout, event)))).await
    }

    async fn truncate<'s>(
        &mut self,
        route: &Route,
        mut stamps: impl FnMut() -> Stamp<'s>,
    ) -> Result<()> {
        for partition in 0..route.topic.partitions {
            self.clear();
            let stamp = stamps();
            // One that belongs to no transaction only goes before a read.
            if stamp.transaction.xid != 0 {
                self.recent.note_truncate(&route.layout.plan, stamp.transaction.commit);
            }
            route.layout.write_truncate(&stamp, &mut self.key, &mut self.value);
            self.send(&route.topic, Some(partition)).await?;
        }
        Ok(())
    }

    async fn message(&mut self, message: &Message<'_>, stamp: &Stamp<'_>) -> Result<()> {
        let topic = self.topic(&self.attempt.rules.message_topic()).await?;
        self.clear();
        encode::write_message(&self.database, stamp, message, &mut self.key, &mut self.value);
        match self.send(&topic, None).await {
            Err(error) => Box::pin(self.divert(error, stamp, None)).await,
            sent => sent,
        }
    }
}
