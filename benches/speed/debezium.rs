//! Debezium on Kafka Connect, tuned. docs/performance.md repeats these settings.

use std::thread;
use std::time::Duration;

use crate::backlog::Backlog;
use crate::measure::{LONGEST_RUN, Meter, Sample, cpu};
use crate::rig::Rig;
use crate::support::*;
use crate::workloads::BACKLOG;

const JVM_FLAGS: [&str; 4] = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData"];

const FOR_THROUGHPUT: &str = "
    key.converter=org.apache.kafka.connect.json.JsonConverter
    key.converter.schemas.enable=false
    value.converter=org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable=false
    extended.headers.enabled=false
    statistics.metrics.enabled=false
    max.batch.size=8192
    max.queue.size=32768
    poll.interval.ms=10
    snapshot.max.threads=2
    snapshot.fetch.size=10240
    producer.override.acks=all
    producer.override.enable.idempotence=true
    producer.override.max.in.flight.requests.per.connection=5
    producer.override.compression.type=lz4
    producer.override.batch.size=524288
    producer.override.linger.ms=50
    producer.override.buffer.memory=134217728";

/// With thousands of partitions, large batches would use up the producer's buffer.
const FOR_MANY_TOPICS: &str = "producer.override.batch.size=16384";

pub const FOR_LATENCY: &str = "
    snapshot.mode=no_data
    poll.interval.ms=1
    producer.override.batch.size=16384
    producer.override.linger.ms=0";

/// With any snapshot, even one of no data, it would begin at the end of the WAL.
pub const FROM_THE_SLOT: &str = "
    snapshot.mode=configuration_based
    snapshot.mode.configuration.based.start.stream=true";

pub fn worker(rig: &Rig) -> ConnectBuilder {
    Connect::builder(&rig.kafka).jvm_flags(&JVM_FLAGS)
}

/// A connector on the slot `name`, with `own` settings over the tuned ones.
pub fn properties(db: &Database, name: &str, own: &str) -> Properties {
    let mut properties = Properties::of(db, name).with(FOR_THROUGHPUT).with(own);
    properties.0.retain(|name, _| !name.starts_with("topic.creation."));
    properties.with(&format!("topic.prefix={}", db.name()))
}

/// Its clock starts only when it begins to read, and stops when the broker has the last event.
pub fn run(backlog: &Backlog<'_>, name: &str, own: &str) -> Sample {
    let Backlog { rig, workload, topics } = backlog;
    let connect = rig.connect.get_or_init(|| worker(rig).start());
    let (db, expected, last) =
        (&workload.db, &workload.expected, &topics.names[topics.names.len() - 1..]);
    let properties = properties(db, name, own).with(&format!(
        "publication.name={BACKLOG}
        publication.autocreate.mode=disabled
        database.port={}
        database.sslmode={}
        {}",
        workload.port(),
        workload.sslmode,
        if topics.names.len() > 100 { FOR_MANY_TOPICS } else { "" },
    ));
    let (goal, first) = (topics.length(&topics.names) + expected.events(), topics.length(last));
    let (connector, session) = (Connector::create(connect, properties), db.superuser());
    let streams = "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state <> 'startup')";
    connector
        .wait_for("Debezium to read", || session.holds(streams) || topics.length(last) > first);

    let pid = connect.process().id();
    let (cpu_before, meter) = (cpu(pid)[0], Meter::start(db));
    // Asking about every topic is costly, so the one that is written last is watched first.
    for (names, goal) in
        [(last, first + expected.events_of_last_table()), (&topics.names[..], goal)]
    {
        for looks in 1.. {
            if topics.length(names) >= goal {
                break;
            }
            assert!(looks % 250 != 0 || connector.failure().is_none(), "{:?}", connector.failure());
            assert!(looks * LOOK < LONGEST_RUN, "Debezium did not finish");
            thread::sleep(LOOK);
        }
    }
    meter.stop(cpu(pid)[0] - cpu_before, connect.process().peak_rss().unwrap())
}

const LOOK: Duration = Duration::from_millis(20);
