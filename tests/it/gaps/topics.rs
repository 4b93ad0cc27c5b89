//! Topics that are deleted or grow, and keys that change.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

#[test]
fn a_deleted_state_topic_stops_the_run_until_a_reset() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let mut walfeed = pipeline.start_watched(&["--timeout-seconds", "5"]);

    pipeline.kafka.request_deletion(&pipeline.state_topic());
    pipeline.wait_for_stop(&mut walfeed, "the state topic has no checkpoint");

    pipeline.add_kite(2);
    pipeline.reset();
    pipeline.wait_for_row_ids("kites", &[1, 2]);
}

#[test]
fn a_deleted_data_topic_stops_the_run_until_a_reset() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let mut walfeed = pipeline.start_watched(&["--timeout-seconds", "5"]);

    pipeline.kafka.delete_topic(&pipeline.topic("kites"));
    pipeline.add_kite(2);
    pipeline.wait_for_stop(&mut walfeed, &format!("{} was deleted", pipeline.topic("kites")));

    pipeline.reset();
    pipeline.wait_for_row_ids("kites", &[2]);
}

#[test]
fn added_partitions_are_used_once_accepted() {
    let pipeline = Pipeline::new();
    pipeline.kafka.create_topic(&pipeline.topic("kites"), 1, &[]);
    let pipeline = pipeline.with_first_kite(&[]);
    let used = || pipeline.records("kites").iter().map(|r| r.partition).collect::<BTreeSet<_>>();

    pipeline.kafka.add_partitions(&pipeline.topic("kites"), 3);
    let mut walfeed = pipeline.start(&[]);
    pipeline.db.execute("INSERT INTO kites SELECT generate_series(2, 30)");
    pipeline.wait_for_events("kites", 30);
    assert_eq!(used().len(), 1);
    assert!(walfeed.log().contains("has grown to 3 partitions"));

    assert!(pipeline.reset().log().contains("will use 3 partitions"));
    walfeed.wait_for_nth_log(2, "streaming from");
    pipeline.db.execute("INSERT INTO kites SELECT generate_series(31, 60)");
    pipeline.wait_for_row_ids("kites", &Vec::from_iter(1..=60));
    assert_eq!(used().len(), 3);
}

#[test]
fn a_changed_key_is_used_once_accepted() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    pipeline.db.execute("INSERT INTO kites VALUES (2, 'red')");
    // A wider integer has the same bytes, so it is the same key.
    pipeline
        .db
        .execute("ALTER TABLE kites ALTER id TYPE bigint; INSERT INTO kites VALUES (3, 'red')");
    pipeline.db.execute(
        "ALTER TABLE kites ADD size int DEFAULT 9, DROP CONSTRAINT kites_pkey, ADD PRIMARY KEY (size, id)",
    );
    pipeline.add_kite(4);

    let mut walfeed = pipeline.start_watched(&[]);
    pipeline.wait_for_stop(&mut walfeed, "the key of table public.kites has changed");
    assert_eq!(pipeline.row_ids("kites"), [1, 2, 3]);

    pipeline.reset();
    pipeline.wait_for_row_ids("kites", &[1, 2, 3, 4]);
    let keys: Vec<_> = pipeline.records("kites").iter().map(Record::key_json).collect();
    assert!(keys.contains(&json!({"id": 3})) && keys.contains(&json!({"size": 9, "id": 4})));
}
