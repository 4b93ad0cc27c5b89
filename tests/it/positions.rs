//! The slot moves only over what Kafka has, and a restart resumes at the very next event.

mod crashes;

use std::time::Duration;

use serde_json::Value;

use crate::support::*;

pub const DELIVERIES: [&str; 2] = ["--delivery=exactly-once", "--delivery=at-least-once"];

/// A pipeline whose database has the table `kites`.
pub fn with_kites(pipeline: Pipeline) -> Pipeline {
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY, note text)");
    pipeline
}

/// The `id` column of each event of `kites`.
pub fn kite_ids(pipeline: &Pipeline) -> Vec<i64> {
    pipeline.events("kites").iter().map(|event| event["after"]["id"].as_i64().unwrap()).collect()
}

/// Runs statements in one transaction, and returns a position that only its commit lies beyond.
pub fn commit(pipeline: &Pipeline, statements: &str) -> walfeed::change::Lsn {
    let sql = format!("{statements}; SELECT pg_current_wal_insert_lsn()");
    pipeline.db.value(&sql).parse().unwrap()
}

/// Whether the slot has passed a position that [`commit`] gave.
pub fn is_confirmed(pipeline: &Pipeline, position: walfeed::change::Lsn) -> bool {
    pipeline.db.confirmed_flush_lsn(&pipeline.slot()) > position
}

/// The first copy of each event. Asserts that its repeats are the same in every byte.
pub fn without_repeats(mut records: Vec<Record>) -> Vec<Record> {
    let mut first = std::collections::HashMap::new();
    records.retain(|record| {
        let earlier = first.insert(record.json()["id"].to_string(), record.value.clone());
        earlier.inspect(|earlier| assert!(*earlier == record.value, "{record:?} changed")).is_none()
    });
    records
}

#[test]
fn a_frozen_broker_holds_the_slot_still() {
    let (kafka, postgres) = (Kafka::exclusive(), Postgres::private());
    let pipelines = DELIVERIES.map(|_| with_kites(Pipeline::on(postgres.database(), &kafka)));
    let running = [0, 1].map(|n| pipelines[n].start(&[DELIVERIES[n]]));

    kafka.freeze();
    let positions = pipelines.each_ref().map(|p| commit(p, "INSERT INTO kites VALUES (1)"));
    throughout(Duration::from_secs(3), "the slots stay before the row", || {
        postgres.execute("SELECT pg_logical_emit_message(true, 'other', 'work')");
        (0..2).all(|n| !is_confirmed(&pipelines[n], positions[n]))
    });
    drop(running);
    kafka.thaw();

    for (pipeline, delivery) in pipelines.iter().zip(DELIVERIES) {
        pipeline.catch_up(&[delivery]);
        assert_eq!(replay(&without_repeats(pipeline.records("kites"))).len(), 1);
    }
    assert_eq!(kite_ids(&pipelines[0]), [1]);
}

#[test]
fn a_partly_acknowledged_transaction_is_not_confirmed() {
    let kafka = Kafka::exclusive();
    for delivery in DELIVERIES {
        let pipeline = with_kites(Pipeline::on(Database::new(), &kafka));
        kafka.create_topic(&pipeline.topic("kites"), 2, &[]);
        let valve = kafka.proxy().pause_after(Direction::ToServer, 300_000);
        let mut walfeed =
            pipeline.start(&[delivery, "-Xcompression.type=none", "-Xbatch.size=50000"]);

        let position = commit(&pipeline, "INSERT INTO kites SELECT generate_series(1, 4000)");
        valve.wait_until_holding();
        eventually("a part to be stored", || {
            !kafka.read_uncommitted(&pipeline.topic("kites")).is_empty()
        });
        throughout(Duration::from_secs(1), "the slot stays", || !is_confirmed(&pipeline, position));
        walfeed.kill();
        kafka.proxy().reset();
        pipeline.catch_up(&[delivery]);

        let records = pipeline.records("kites");
        assert_eq!(records.len() > 4000, delivery == DELIVERIES[1], "{} records", records.len());
        assert_eq!(replay(&without_repeats(records)).len(), 4000);
    }
}

#[test]
fn a_restart_resumes_among_rows_that_share_a_position() {
    for delivery in DELIVERIES {
        let pipeline = with_kites(Pipeline::new());
        let proxy = Proxy::to(pipeline.db.postgres().port());
        let _valve = proxy.pause_after(Direction::ToClient, 100_000);
        let url = pipeline.db.url_through(proxy.port());
        let mut walfeed =
            pipeline.start(&[delivery, "--postgres", &url, "-Xtransaction.timeout.ms=4000"]);

        let rows: String = (1..=4000).map(|id| format!("{id}\n")).collect();
        pipeline.db.session().copy_in("COPY kites (id) FROM STDIN", rows);
        pipeline.db.execute("INSERT INTO kites VALUES (4001)");
        eventually("a checkpoint inside the transaction", || {
            let state = pipeline.kafka.read(&pipeline.state_topic());
            state.iter().any(|record| record.json()["progress"]["last"]["within"].is_object())
        });
        walfeed.kill();
        proxy.cut();
        pipeline.catch_up(&[delivery]);

        let mut records = pipeline.records("kites");
        if delivery == DELIVERIES[1] {
            records = without_repeats(records);
        }
        assert_eq!((records.len(), replay(&records).len()), (4001, 4001));
        assert_eq!(records[0].json()["source"]["lsn"], records[1].json()["source"]["lsn"]);
    }
}

#[test]
fn messages_are_published_once_whichever_comes_last_before_a_restart() {
    for plugin in ["--plugin=pgoutput", "--plugin=test_decoding"] {
        let pipeline = with_kites(Pipeline::new());
        let (flags, topic) =
            ([plugin, "--message-prefix=memo"], format!("{}.message", pipeline.name));
        let emit = |transactional: bool| {
            // The commit flushes the message, and its record begins where the message's ends.
            pipeline.db.execute(&format!(
                "SELECT pg_current_xact_id(), pg_logical_emit_message({transactional}, 'memo', 'a')"
            ));
        };
        for (count, transactional) in [(1, true), (2, false)] {
            let mut walfeed = pipeline.start(&flags);
            emit(transactional);
            pipeline.kafka.wait_for(&topic, count);
            walfeed.kill();
        }
        pipeline.db.execute(
            "INSERT INTO kites VALUES (1);
             SELECT pg_logical_emit_message(true, 'memo', 'b'), pg_logical_emit_message(false, 'memo', 'c')",
        );
        pipeline.catch_up(&flags);

        let messages: Vec<Value> = pipeline.kafka.read(&topic).iter().map(Record::json).collect();
        assert_eq!(messages.len(), 4, "{messages:?}");
        assert!(messages.is_sorted_by(|a, b| a["id"].as_str() < b["id"].as_str()), "{messages:?}");
        assert_eq!(kite_ids(&pipeline), [1]);
    }
}

#[test]
fn sigterm_confirms_what_was_published_and_a_restart_repeats_nothing() {
    let pipeline = with_kites(Pipeline::new());
    let mut walfeed = pipeline.start(&[DELIVERIES[1]]);
    let position = commit(&pipeline, "INSERT INTO kites SELECT generate_series(1, 5)");
    pipeline.wait_for_events("kites", 5);

    assert!(walfeed.terminate().success());

    assert!(is_confirmed(&pipeline, position));
    pipeline.catch_up(&[DELIVERIES[1]]);
    assert_eq!(kite_ids(&pipeline), [1, 2, 3, 4, 5]);
}

#[test]
fn a_malformed_frame_is_named_and_confirms_nothing() {
    let pipeline = with_kites(Pipeline::new());
    pipeline.catch_up(&[]);
    let position = commit(&pipeline, "INSERT INTO kites VALUES (1, 'marker')");
    let proxy = Proxy::to(pipeline.db.postgres().port());
    let url = pipeline.db.url_through(proxy.port());

    // The commit message is the only one of 51 bytes.
    let faults: [(&[u8], &[u8], &str); 4] = [
        (b"d\0\0\0\x37w", b"d\xff\xff\xff\xffw", "malformed frame"),
        (b"d\0\0\0\x37w", b"d\0\0\0\x37?", "malformed frame"),
        (b"d\0\0\0\x37w", b"d\0\0\0\x20w", "malformed message"),
        (b"t\0\0\0\x06marker", b"t\x7f\0\0\x06marker", "malformed message"),
    ];
    for (marker, replacement, complaint) in faults {
        proxy.overwrite(marker, replacement);
        let flags = ["--postgres", &url, "--until-caught-up"];
        let log = pipeline.run_command(&flags).exits_with(1).log();
        assert!(log.contains(complaint) && log.contains("Fix:") && !log.contains("panic"), "{log}");
        assert!(!is_confirmed(&pipeline, position));
    }

    assert_eq!(kite_ids(&pipeline), [0; 0]);
    pipeline.catch_up(&[]);
    assert_eq!(kite_ids(&pipeline), [1]);
}
