//! Reading and writing Kafka records, independently of the code under test.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{
    BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use serde_json::Value;

use super::topics::{end_offsets, partition_count};
use super::wait::poll;
use super::{Kafka, PATIENCE, eventually};

/// Kafka answers a commit before it marks the partitions, so a reader that follows at once would miss the
/// records. A read gives open transactions this long to end.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    /// `None` in a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// The value, or JSON's null for a tombstone.
    pub fn json(&self) -> Value {
        self.parse(self.value.as_deref())
    }

    /// The key, or JSON's null if there is none.
    pub fn key_json(&self) -> Value {
        self.parse(self.key.as_deref())
    }

    pub fn is_tombstone(&self) -> bool {
        self.value.is_none()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        text(&self.headers.iter().find(|(key, _)| key == name)?.1)
    }

    fn parse(&self, bytes: Option<&[u8]>) -> Value {
        serde_json::from_slice(bytes.unwrap_or(b"null"))
            .unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    fn copy_of(message: &BorrowedMessage) -> Record {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Record {
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or_default(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers
                .map(|header| (header.key.to_owned(), header.value.map(Vec::from)))
                .collect(),
        }
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [key, value] =
            [&self.key, &self.value].map(|bytes| text(bytes).unwrap_or("(null)".to_owned()));
        write!(f, "{}@{} {key:.200} => {value:.1000}", self.partition, self.offset)
    }
}

fn text(bytes: &Option<Vec<u8>>) -> Option<String> {
    bytes.as_deref().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

impl Kafka {
    /// What a `read_committed` consumer sees now, by partition and offset. A missing topic is empty.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.collect(topic, true)
    }

    /// The same with the records of open and aborted transactions.
    pub fn read_uncommitted(&self, topic: &str) -> Vec<Record> {
        self.collect(topic, false)
    }

    /// Waits for at least `count` committed records, and returns all there are.
    #[track_caller]
    pub fn wait_for(&self, topic: &str, count: usize) -> Vec<Record> {
        eventually(&format!("{count} records in {topic}"), || {
            Some(self.read(topic)).filter(|all| all.len() >= count)
        })
    }

    /// [`read`](Self::read) for a topic too large to hold. Partitions are interleaved.
    pub fn for_each(&self, topic: &str, visit: impl FnMut(Record)) {
        self.scan(topic, true, visit);
    }

    fn collect(&self, topic: &str, committed: bool) -> Vec<Record> {
        let mut records = Vec::new();
        self.scan(topic, committed, |record| records.push(record));
        records.sort_by_key(|record| record.partition);
        records
    }

    fn scan(&self, topic: &str, committed: bool, visit: impl FnMut(Record)) {
        let observer = self.observer();
        let partitions = partition_count(&observer, topic);
        let written = end_offsets(&observer, topic, partitions);
        if written.iter().all(|&end| end == 0) {
            return;
        }
        let consumer = self.consumer(committed);
        let mut ends = written.clone();
        if committed {
            poll(SETTLING, || {
                ends = end_offsets(&consumer, topic, partitions);
                ends.iter().zip(&written).all(|(stable, written)| stable >= written)
            });
        }
        consume(&consumer, topic, &ends, visit);
        // Left to `drop`, closing would take a tenth of a second.
        consumer.close_queue().unwrap();
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(1));
        }
    }

    fn consumer(&self, committed: bool) -> BaseConsumer {
        let mut config = self.client_config();
        // librdkafka wants a group even for assigned partitions. It is never joined.
        config
            .set("group.id", "harness")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest");
        config
            .set("isolation.level", if committed { "read_committed" } else { "read_uncommitted" });
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "5");
        config.set("fetch.error.backoff.ms", "20").set("fetch.queue.backoff.ms", "5");
        config.create().unwrap()
    }

    /// Writes one record outside any transaction, and waits until Kafka has it.
    pub fn produce(&self, topic: &str, partition: i32, key: Option<&[u8]>, value: Option<&[u8]>) {
        let producer: ThreadedProducer<Receipts> =
            self.client_config().create_with_context(Receipts).unwrap();
        let (sender, receipt) = mpsc::channel();
        let record = BaseRecord::with_opaque_to(topic, Box::new(sender)).partition(partition);
        producer
            .send(BaseRecord { key, payload: value, ..record })
            .map_err(|(error, _)| error)
            .unwrap();
        receipt.recv_timeout(PATIENCE).expect("an answer from Kafka").expect("Kafka refused");
    }

    /// A producer that is ready for `begin_transaction`, having fenced any other with this id.
    pub fn transactional_producer(&self, id: &str) -> ThreadedProducer<DefaultProducerContext> {
        let producer: ThreadedProducer<_> =
            self.client_config().set("transactional.id", id).create().unwrap();
        producer.init_transactions(PATIENCE).expect("initialise transactions");
        producer
    }
}

/// Tells the sender of each record whether Kafka took it.
struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<mpsc::Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult, sender: Self::DeliveryOpaque) {
        let _ = sender.send(result.as_ref().map(|_| ()).map_err(|(error, _)| error.clone()));
    }
}

/// Visits the records of each partition from its beginning to its place in `ends`.
fn consume(consumer: &BaseConsumer, topic: &str, ends: &[i64], mut visit: impl FnMut(Record)) {
    let mut unfinished: BTreeSet<i32> =
        (0..).zip(ends).filter(|(_, end)| **end > 0).map(|(index, _)| index).collect();
    let mut assignment = TopicPartitionList::new();
    for &partition in &unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap();
    }
    consumer.assign(&assignment).unwrap();

    let (mut progress, mut last_error) = (Instant::now(), None);
    while !unfinished.is_empty() {
        assert!(
            progress.elapsed() < PATIENCE,
            "reading {topic} stalled at partitions {unfinished:?}: {last_error:?}"
        );
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) if message.offset() < ends[message.partition() as usize] => {
                visit(Record::copy_of(&message));
                progress = Instant::now();
            }
            Some(Ok(message)) => _ = unfinished.remove(&message.partition()),
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unfinished.remove(&partition),
            Some(Err(error)) => last_error = Some(error),
            None => {}
        }
    }
}
