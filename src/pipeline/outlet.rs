//! The one path into Kafka: encodes events, finds their topic and partition, and sends them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use super::attempt::Attempt;
use super::ledger::Ledger;
use super::translate::Sink;
use crate::change::{Cell, Row, Transaction};
use crate::checkpoint::{Entry, Progress, Remedy, Rows, Stop, TableRecord};
use crate::config::Snapshot;
use crate::encode::{self, BadValue, Layout, Stamp};
use crate::error::{Error, Kind, Result};
use crate::kafka::{Admin, Producer, Record, Topic, partition_for};
use crate::observe::Committed;
use crate::shape::{Event, Message, Op, Plan, Recent};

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

    pub async fn prepare_side_topics(&mut self) -> Result<()> {
        let settings = &self.attempt.job.settings;
        let messages =
            (!settings.message_prefixes.is_empty()).then(|| self.attempt.rules.message_topic());
        self.prepare(messages.into_iter().chain(settings.dead_letter_topic.clone()).collect()).await
    }

    /// Creates or describes topics, and compares them with what the state topic remembers.
    pub async fn prepare(&mut self, mut names: Vec<String>) -> Result<()> {
        names.retain(|name| !self.topics.contains_key(name));
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Ok(());
        }
        let existing = self.admin.survey().await?.1;
        for name in &names {
            self.admin.check_not_lost(name, self.ledger.state.partitions(name), &existing).await?;
        }
        self.created.extend(names.iter().filter(|name| !existing.contains_key(*name)).cloned());
        let topics = self.admin.ensure(&names, &self.attempt.job.settings.topic_settings()).await?;
        if let Some(smallest) =
            topics.iter().map(|topic| topic.max_bytes).min().filter(|min| *min < self.batch_bytes)
        {
            self.batch_bytes = smallest;
            return Err(Error::new(Kind::Restart, "a topic takes only small batches"));
        }
        for mut topic in topics {
            match self.ledger.state.partitions(&topic.name) {
                Some(used) if used < topic.partitions => {
                    tracing::warn!(
                        "topic {} has grown to {} partitions. Using them moves keys, so only {used} are used until `walfeed reset`",
                        topic.name,
                        topic.partitions
                    );
                    topic.partitions = used;
                }
                Some(_) => {}
                None => self
                    .ledger
                    .write(Entry::Topic(topic.name.clone(), Some(vec![topic.partitions]))),
            }
            topic.max_bytes = topic.max_bytes.min(self.producer.max_record());
            self.topics
                .insert(topic.name.clone(), Rc::new(Counted { topic, uncommitted: 0.into() }));
        }
        Ok(())
    }

    async fn topic(&mut self, name: &str) -> Result<Rc<Counted>> {
        Box::pin(self.prepare(vec![name.into()])).await?;
        Ok(self.topics[name].clone())
    }

    /// Compacted topics and consumers' tables go by the key's bytes, so those change only on request.
    fn check_key(&mut self, layout: &Layout) -> Result<()> {
        let (plan, key) = (&layout.plan, layout.plan.key_definition());
        let Some((oid, record)) =
            plan.oid.and_then(|oid| Some((oid, self.ledger.state.tables.get(&oid)?)))
        else {
            return Ok(());
        };
        let keys = match record.keys.iter().position(|known| *known == key) {
            Some(0) => return Ok(()),
            Some(accepted) => record.keys[accepted..].to_vec(),
            None if record.keys.is_empty() => vec![key],
            None => {
                let words = |key: &[(String, String)]| {
                    key.iter()
                        .map(|(name, kind)| format!("{name} {kind}"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                let (table, old, new) = (&plan.table, words(&record.keys[0]), words(&key));
                return Err(Error::gap(format!(
                    "the key of table {table} has changed from ({old}) to ({new}), so a row's new events would not follow its old ones"
                ))
                .with_fix("when the consumers are ready for the new key, run `walfeed reset`")
                .with_remedy(Remedy::Key { table: oid, key }));
            }
        };
        self.ledger.write(Entry::Table(oid, Some(TableRecord { keys, ..record.clone() })));
        Ok(())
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

    /// Puts a note on the dead-letter topic in place of the event, if the user has asked for that.
    async fn divert(
        &mut self,
        error: Error,
        stamp: &Stamp<'_>,
        row: Option<(&Layout, &Event<'_>)>,
    ) -> Result<()> {
        let dead_letters = self.attempt.job.settings.dead_letter_topic.as_ref();
        let Some(name) = dead_letters.filter(|_| error.kind() == Kind::Poison) else {
            return Err(error);
        };
        let topic = self.topic(name).await?;
        let (layout, op) =
            (row.map(|(layout, _)| layout), row.map_or(b'm', |(_, event)| event.op.letter()));
        let key = String::from_utf8_lossy(&self.key).into_owned();
        // The row is left out, and then its key, if the note would be too large itself.
        for (key, row) in
            [(Some(&key), row.and_then(|(_, event)| event.row())), (Some(&key), None), (None, None)]
        {
            self.clear();
            stamp.id.write(&mut self.key);
            let key = key.map(String::as_str).filter(|key| !key.is_empty());
            encode::write_dead_letter(
                layout,
                (stamp, op),
                (error.cause(), key),
                row,
                &mut self.value,
            );
            match self.send(&topic, None).await {
                Err(error) if error.kind() == Kind::Poison => {}
                sent => {
                    tracing::warn!(
                        "event {} goes to topic {name}: {}",
                        stamp.id,
                        crate::error::Printable(error.cause())
                    );
                    self.attempt.health.count_dead_letter();
                    return sent;
                }
            }
        }
        Err(error)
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

    /// A row under a new key has no earlier event that its large values could be taken from.
    fn reread(&mut self, plan: &Plan, row: &[Cell<'_>]) {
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
    pub fn admit(&mut self, route: &Route, row: &mut Row<'_>, repair: bool) -> bool {
        self.key.clear();
        // Publishing it reports what is wrong with its key.
        if route.layout.write_key(row, &mut self.key).is_err() {
            return !repair;
        }
        let suspects = route.layout.plan.oid.and_then(|oid| self.recent.suspects.get_mut(&oid));
        (!repair || suspects.is_some_and(|keys| keys.remove(&self.key)))
            && self.recent.overlay(&route.layout.plan, &self.key, row)
    }

    /// Publishes the deletion of a key that no row has.
    pub async fn delete_key(&mut self, route: &Route, key: &[u8], stamp: &Stamp<'_>) -> Result<()> {
        self.clear();
        self.key.extend_from_slice(key);
        route.layout.write_absence(key, stamp, &mut self.value);
        self.send(&route.topic, None).await?;
        self.send_tombstone(route).await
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
            route.layout.write_truncate(&stamps(), &mut self.key, &mut self.value);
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
