//! A scenario's topics. They are made once, and every reader writes to the same ones in turn.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};

use crate::support::*;

pub struct Topics {
    kafka: Kafka,
    pub names: Vec<String>,
    partitions: i32,
    observer: BaseConsumer,
}

impl Topics {
    /// One for each table, of three partitions, or of one if there are many.
    pub fn create<'a>(kafka: &Kafka, db: &Database, tables: impl Iterator<Item = &'a str>) -> Self {
        let names: Vec<_> = tables.map(|table| format!("{}.public.{table}", db.name())).collect();
        let partitions = if names.len() > 100 { 1 } else { 3 };
        let new =
            names.iter().map(|name| NewTopic::new(name, partitions, TopicReplication::Fixed(1)));
        let admin: AdminClient<DefaultClientContext> = kafka.client_config().create().unwrap();
        let new: Vec<_> = new.collect();
        let mut creating = Box::pin(admin.create_topics(&new, &AdminOptions::new()));
        let created = eventually("the topics", || (&mut creating).now_or_never());
        assert!(created.unwrap().iter().all(Result::is_ok), "Kafka refused a topic");
        let observer =
            kafka.client_config().set("isolation.level", "read_uncommitted").create().unwrap();
        let topics = Topics { kafka: kafka.clone(), names: names.clone(), partitions, observer };
        topics.ends(&topics.names);
        topics
    }

    pub fn ends(&self, names: &[String]) -> TopicPartitionList {
        let mut latest = TopicPartitionList::new();
        names.iter().for_each(|name| latest.add_partition_range(name, 0, self.partitions - 1));
        latest.set_all_offsets(Offset::End).unwrap();
        eventually("the topics' ends", || {
            let ends = self.observer.offsets_for_times(latest.clone(), PATIENCE).ok()?;
            let known = ends.elements().iter().all(|end| matches!(end.offset(), Offset::Offset(_)));
            known.then_some(ends)
        })
    }

    pub fn empty(&self) {
        for end in self.ends(&self.names).elements() {
            self.kafka.delete_records(end.topic(), end.partition(), end.offset().to_raw().unwrap());
        }
    }

    /// How many records these topics have ever been sent.
    pub fn length(&self, names: &[String]) -> u64 {
        self.ends(names).elements().iter().map(|end| end.offset().to_raw().unwrap() as u64).sum()
    }

    /// A `read_committed` consumer that starts at `from`.
    pub fn consumer(&self, from: &TopicPartitionList) -> BaseConsumer {
        let mut config = self.kafka.client_config();
        config.set("group.id", "bench").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.queue.backoff.ms", "5");
        let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "100").create().unwrap();
        consumer.assign(from).unwrap();
        consumer
    }

    /// Visits every record after `from`, of which there must be at least `count`.
    pub fn read(
        &self,
        from: &TopicPartitionList,
        count: u64,
        mut visit: impl FnMut(&BorrowedMessage),
    ) {
        let (consumer, mut heard) = (self.consumer(from), Instant::now());
        let (mut seen, mut ended) = (0, 0);
        while seen < count || ended < from.count() {
            assert!(heard.elapsed() < PATIENCE, "the topics hold {seen} of {count} events");
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    visit(&message);
                    (seen, heard) = (seen + 1, Instant::now());
                }
                Some(Err(rdkafka::error::KafkaError::PartitionEOF(_))) => ended += 1,
                _ => {}
            }
        }
    }
}
