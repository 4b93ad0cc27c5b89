//! A slot that is lost, moved, or someone else's.

use crate::support::*;

/// Runs `sql` as soon as nobody reads the slot.
fn once_free(pipeline: &Pipeline, sql: &str) {
    eventually("the slot to be free", || !pipeline.db.slot_active(&pipeline.slot()));
    pipeline.db.execute(sql);
}

fn goes_on_after_reset(pipeline: &Pipeline, expected: &[i64]) {
    pipeline.reset();
    pipeline.add_kite(expected[expected.len() - 1]);
    pipeline.catch_up(&[]);
    assert_eq!(pipeline.row_ids("kites"), expected);
}

#[test]
fn a_slot_dropped_under_a_running_pipeline_stops_it_until_a_reset() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let (slot, mut walfeed) = (pipeline.slot(), pipeline.start_watched(&[]));
    let evict = format!(
        "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE slot_name = '{slot}';
         SELECT pg_drop_replication_slot('{slot}')"
    );
    eventually("the slot to be dropped", || pipeline.db.try_query(&evict).is_ok());
    pipeline.add_kite(2);

    pipeline.wait_for_stop(&mut walfeed, &format!("slot {slot} no longer exists"));
    assert!(!pipeline.db.slot_exists(&slot));

    pipeline.reset();
    pipeline.add_kite(3);
    pipeline.wait_for_row_ids("kites", &[1, 3]);
    walfeed.wait_until_streaming();
    assert!(pipeline.command("status").exits_with(0).stdout().contains("no longer exists"));
}

#[test]
fn an_advanced_or_recreated_slot_is_a_gap() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let slot = pipeline.slot();

    pipeline.add_kite(2);
    let advance = format!("SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())");
    once_free(&pipeline, &advance);
    pipeline.refuses_to_run(&[], "ahead of the checkpoint");
    goes_on_after_reset(&pipeline, &[1, 3]);

    pipeline.add_kite(4);
    once_free(&pipeline, &format!("SELECT pg_drop_replication_slot('{slot}')"));
    once_free(
        &pipeline,
        &format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"),
    );
    pipeline.refuses_to_run(&["--adopt-slot"], "ahead of the checkpoint");
    goes_on_after_reset(&pipeline, &[1, 3, 5]);
}

#[test]
fn a_slot_that_moved_while_idle_is_no_gap() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let mut walfeed = pipeline.start(&[]);
    pipeline.db.execute("CREATE SCHEMA other; CREATE TABLE other.noise AS SELECT 1 n");
    let end = pipeline.db.current_lsn();
    eventually("idle progress", || pipeline.db.confirmed_flush_lsn(&pipeline.slot()) >= end);
    walfeed.kill();

    pipeline.add_kite(2);
    pipeline.catch_up(&[]);
    assert_eq!(pipeline.row_ids("kites"), [1, 2]);
}

#[test]
fn an_invalidated_slot_is_a_gap_that_names_the_reason() {
    let postgres = Postgres::builder().setting("max_slot_wal_keep_size", "1MB").start();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared()).with_first_kite(&[]);
    let invalidate = |work: &str| {
        eventually("the slot to be invalidated", || {
            postgres.execute(work);
            postgres.execute("CHECKPOINT");
            pipeline.db.slot_column(&pipeline.slot(), "wal_status").as_deref() == Some("lost")
        })
    };

    pipeline.add_kite(2);
    invalidate("SELECT pg_switch_wal()");
    pipeline.refuses_to_run(&[], "was invalidated (wal_removed: ");
    goes_on_after_reset(&pipeline, &[1, 3]);

    let limit = postgres.try_query("ALTER SYSTEM SET idle_replication_slot_timeout = '1s'");
    assert_eq!(limit.is_ok(), Postgres::version() >= 18);
    if limit.is_ok() {
        invalidate("SELECT pg_reload_conf()");
        postgres.execute("ALTER SYSTEM RESET ALL");
        postgres.execute("SELECT pg_reload_conf()");
        pipeline.refuses_to_run(&[], "was invalidated (idle_timeout: ");
        goes_on_after_reset(&pipeline, &[1, 3, 4]);
    }
}

#[test]
fn an_existing_slot_is_taken_only_with_adopt_slot() {
    let pipeline = Pipeline::new();
    pipeline
        .db
        .execute("CREATE TABLE kites (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE kites");
    let theirs = ["--publication", "p"];
    let adopting = ["--publication", "p", "--adopt-slot"];
    pipeline.refuses_to_run(&adopting, "to adopt");

    let slot = pipeline.slot();
    pipeline
        .db
        .execute(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    let position = pipeline.db.confirmed_flush_lsn(&slot);
    pipeline.add_kite(1);
    pipeline.refuses_to_run(&theirs, "--adopt-slot");
    assert_eq!(pipeline.db.confirmed_flush_lsn(&slot), position);

    pipeline.catch_up(&adopting);
    pipeline.add_kite(2);
    pipeline.catch_up(&theirs);
    assert_eq!(pipeline.row_ids("kites"), [1, 2]);
}
