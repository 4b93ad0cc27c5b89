//! walfeed does the database no harm, and never hangs while it looks healthy.

mod memory;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::positions::{commit, is_confirmed, kite_ids, with_kites};
use crate::support::*;

const MEGABYTES_OF_WAL: &str =
    "SELECT pg_logical_emit_message(true, 'other', repeat('x', 4000000))";

#[test]
fn an_idle_pipeline_frees_wal_reports_what_it_cannot_free_and_lets_the_server_stop() {
    let postgres = Postgres::private();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
    let mut walfeed = pipeline.start(&[Probe::HTTP]);
    let probe = Probe::of(&mut walfeed);
    let writer = pipeline.db.session();
    writer.execute("BEGIN; INSERT INTO kites VALUES (1)");

    postgres.execute(MEGABYTES_OF_WAL);

    let end = pipeline.db.current_lsn();
    eventually("the slot to follow", || pipeline.db.confirmed_flush_lsn(&pipeline.slot()) >= end);
    eventually("the open transaction's WAL to show as retained, and not as lag", || {
        probe.metric("walfeed_slot_retained_bytes") > 4_000_000
            && probe.metric("walfeed_slot_lag_bytes") < 1_000_000
    });
    writer.execute("ROLLBACK");
    eventually("the WAL to be freed", || {
        postgres.execute("CHECKPOINT");
        probe.metric("walfeed_slot_retained_bytes") < 1_000_000
    });

    postgres.stop_fast();
    probe.wait_for(503, "retrying");
    postgres.start();
    pipeline.db.execute("INSERT INTO kites VALUES (2)");
    pipeline.wait_for_events("kites", 1);
    assert_eq!(kite_ids(&pipeline), [2]);
}

#[test]
fn a_frozen_broker_neither_times_the_stream_out_nor_holds_up_a_server_shutdown() {
    let kafka = Kafka::exclusive();
    let postgres = Postgres::builder().setting("wal_sender_timeout", "1s").start();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &kafka));
    // No timeout of walfeed's own may be what lets the server go.
    let _walfeed = pipeline.start(&["--timeout-seconds=600"]);
    let sender = postgres.value("SELECT pid FROM pg_stat_replication");

    kafka.freeze();
    let position = commit(&pipeline, "INSERT INTO kites VALUES (1)");
    let later = postgres.value("SELECT now() + '2 s'");
    eventually("status updates while reading is paused", || {
        postgres.holds(&format!(
            "SELECT reply_time > '{later}' FROM pg_stat_replication WHERE pid = {sender}"
        ))
    });
    postgres.restart();

    assert!(!is_confirmed(&pipeline, position));
    kafka.thaw();
    eventually("the row to be confirmed", || is_confirmed(&pipeline, position));
    assert_eq!(kite_ids(&pipeline), [1]);
}

#[test]
fn a_stream_that_falls_silent_is_replaced_while_the_server_still_answers_queries() {
    let pipeline = with_kites(Pipeline::new());
    let proxy = Proxy::to(pipeline.db.postgres().port());
    let struck = Arc::new(AtomicBool::new(false));
    // The connection that first carries the marker goes on taking status updates, and says nothing.
    proxy.intercept(move |_, _| {
        let (struck, mut mute) = (struck.clone(), false);
        move |chunk: &mut Vec<u8>| {
            mute |= memchr::memmem::find(chunk, b"marker").is_some() && !struck.swap(true, SeqCst);
            chunk.retain(|_| !mute);
        }
    });
    let url = pipeline.db.url_through(proxy.port());
    let mut walfeed = pipeline.start(&["--postgres", &url, "--timeout-seconds=5"]);

    pipeline.db.execute("INSERT INTO kites VALUES (1, 'marker')");

    walfeed.wait_for_log("has been silent for 5 s");
    pipeline.wait_for_events("kites", 1);
    assert_eq!(kite_ids(&pipeline), [1]);
}

#[test]
fn sigterm_while_slot_creation_waits_leaves_no_slot() {
    let postgres = Postgres::private();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
    let writer = pipeline.db.session();
    let pid = writer.value("BEGIN; SELECT pg_backend_pid(), pg_current_xact_id()");
    let mut walfeed = pipeline.run(&[]);
    walfeed.wait_for_log(&format!("an open transaction to end: process {pid}"));

    assert!(walfeed.terminate().success());

    eventually("the slot to go", || pipeline.db.slots().is_empty());
    writer.execute("COMMIT");
    pipeline.catch_up(&[]);
}

#[test]
fn sigterm_without_a_broker_exits_by_the_deadline_and_confirms_nothing() {
    let kafka = Kafka::exclusive();
    let pipeline = with_kites(Pipeline::on(Database::new(), &kafka));
    let mut walfeed = pipeline.start(&["--shutdown-seconds=1", "--timeout-seconds=600"]);
    // This one waits inside a call to Kafka, before it has streamed.
    let other = with_kites(Pipeline::on(Database::new(), &kafka));
    kafka.proxy().refuse();
    kafka.proxy().cut();
    let mut starting = other.run(&["--timeout-seconds=600"]);
    let position = commit(&pipeline, "INSERT INTO kites VALUES (1)");
    eventually("the other to connect", || {
        other.db.holds(&format!(
            "SELECT count(*) = 2 FROM pg_stat_replication
             WHERE usename = current_user OR usename = '{}'",
            pipeline.db.name()
        ))
    });
    throughout(Duration::from_secs(1), "the slot stays", || !is_confirmed(&pipeline, position));

    assert_eq!(walfeed.terminate().code(), Some(1));
    assert!(starting.terminate().success());

    assert!(!is_confirmed(&pipeline, position));
    kafka.proxy().restore();
    pipeline.catch_up(&[]);
    assert_eq!(kite_ids(&pipeline), [1]);
}
