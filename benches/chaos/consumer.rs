//! A `read_committed` consumer that reads throughout the run, and keeps all that it is given.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread;

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::journal;
use crate::support::*;
use crate::workload::TABLES;
use crate::world::topic;

#[derive(Clone, Default)]
pub struct Consumer(Arc<Mutex<Received>>);

#[derive(Default)]
struct Received {
    topics: BTreeMap<String, Vec<Record>>,
    latest_commit: i64,
    latest_read: i64,
}

impl Consumer {
    pub fn start(kafka: &Kafka) -> Consumer {
        let client: BaseConsumer = kafka
            .client_config()
            .set("group.id", "checker")
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "error")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.error.backoff.ms", "50")
            .set("topic.metadata.refresh.interval.ms", "1000")
            .create()
            .unwrap();
        let mut assignment = TopicPartitionList::new();
        for topic in TABLES.map(topic) {
            for partition in 0..kafka.partition_count(&topic) as i32 {
                assignment.add_partition_offset(&topic, partition, Offset::Offset(0)).unwrap();
            }
        }
        client.assign(&assignment).unwrap();
        let consumer = Consumer::default();
        let received = consumer.0.clone();
        thread::spawn(move || {
            for message in client.iter().flatten() {
                received.lock().unwrap().add(&message);
            }
        });
        consumer
    }

    /// When the newest change that has arrived was committed.
    pub fn latest_commit(&self) -> i64 {
        self.0.lock().unwrap().latest_commit
    }

    /// When a row of the snapshot or of a backfill last arrived.
    pub fn latest_read(&self) -> i64 {
        self.0.lock().unwrap().latest_read
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().topics.values().map(Vec::len).sum()
    }

    /// Waits until it has had as many records as a new consumer gets.
    pub fn catch_up(&self, kafka: &Kafka) {
        let mut stored = 0;
        TABLES.iter().for_each(|table| kafka.for_each(&topic(table), |_| stored += 1));
        eventually("the consumer to have read the topics", || self.count() >= stored);
        assert_eq!(self.count(), stored, "the consumer was given records that Kafka no longer has");
    }

    /// A table's records, in the order of their arrival.
    pub fn take(&self, table: &str) -> Vec<Record> {
        self.0.lock().unwrap().topics.remove(&topic(table)).unwrap_or_default()
    }
}

impl Received {
    fn add(&mut self, message: &impl Message) {
        let record = Record {
            timestamp: message.timestamp().to_millis().unwrap_or_default(),
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: Vec::new(),
        };
        let event: Value = record.json();
        match event["op"].as_str() {
            // Documents are also read unasked, after a key change.
            Some("r") if event["source"]["table"] != "documents" => {
                self.latest_read = journal::now();
            }
            Some("c" | "u" | "d") => {
                let committed = event["source"]["ts_ms"].as_i64().expect("a commit time");
                self.latest_commit = self.latest_commit.max(committed);
            }
            _ => {}
        }
        self.topics.entry(message.topic().into()).or_default().push(record);
    }
}
