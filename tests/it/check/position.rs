//! The slot against the checkpoint, and gaps.

use super::*;

#[test]
fn gaps_are_found_before_a_run_meets_them() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let slot = pipeline.slot();
    check(&pipeline, &[]).assert_ready().has("ok", "slot", "agrees with the checkpoint");
    check(&pipeline, &["--plugin", "test_decoding"]).has("failure", "slot", "uses the plugin");
    let elsewhere = Database::new();
    check(&pipeline, &["--postgres", &elsewhere.url()]).has(
        "failure",
        "slot",
        "belongs to database",
    );

    pipeline.add_kite(2);
    pipeline.db.execute(&format!("ALTER PUBLICATION {slot} DROP TABLE kites"));
    pipeline
        .db
        .execute(&format!("SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())"));
    pipeline.kafka.delete_topic(&pipeline.topic("kites"));

    let report = check(&pipeline, &[]);
    assert!(report.has("failure", "slot", "ahead of the checkpoint").advises("walfeed reset"));
    report.has("failure", "tables", "taken out of its publication");
    report.has("failure", "topics", "was deleted");
}

#[test]
fn a_slot_that_another_program_has_is_a_failure() {
    let owner = with_kites(Pipeline::new());
    let mut walfeed = owner.start(&[]);
    let (name, slot) = (unique_name("other"), owner.slot());
    let adopting = ["--name", &name, "--slot", &slot, "--adopt-slot"];

    check(&owner, &adopting[..4]).has("failure", "slot", "has no checkpoint");
    check(&owner, &adopting).has("failure", "slot", "is not this pipeline");

    walfeed.terminate();
    eventually("the slot to be free", || !owner.db.slot_active(&slot));
    check(&owner, &adopting).assert_ready().has("ok", "slot", "will be adopted");
}

#[test]
fn a_stop_that_lies_in_the_stream_is_a_failure() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    pipeline.db.execute("INSERT INTO kites VALUES (2, repeat('x', 2000000))");
    pipeline.refuses_to_run(&[], "its record has");

    check(&pipeline, &[]).has("failure", "last-run", "its record has");
}
