//! The main job: changes become events.

mod keyless;
mod keys;
mod messages;
mod names;
mod partitions;
mod row_images;
mod schema_changes;
mod workload;

use serde_json::{Value, json};

use crate::support::*;

fn summary(event: &Value) -> Value {
    json!([event["op"], event["before"], event["after"]])
}

#[test]
fn every_kind_of_change_reaches_its_topic() {
    for plugin in ["pgoutput", "test_decoding"] {
        for delivery in ["exactly-once", "at-least-once"] {
            let pipeline = Pipeline::new();
            pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY, colour text)");
            let mut walfeed = pipeline.start(&["--plugin", plugin, "--delivery", delivery]);
            pipeline.db.execute("INSERT INTO kites VALUES (7, 'red')");
            pipeline.db.execute("UPDATE kites SET colour = NULL");
            pipeline.db.execute("DELETE FROM kites");
            pipeline.db.execute("TRUNCATE kites");

            let events = pipeline.wait_for_events("kites", 4);
            assert_eq!(
                events[..4].iter().map(summary).collect::<Vec<_>>(),
                [
                    json!(["c", null, {"id": 7, "colour": "red"}]),
                    json!(["u", null, {"id": 7, "colour": null}]),
                    json!(["d", {"id": 7}, null]),
                    json!(["t", null, null]),
                ]
            );
            let source = &events[0]["source"];
            assert_eq!(
                [&source["db"], &source["schema"], &source["table"]],
                [pipeline.db.name(), "public", "kites"]
            );
            let records = pipeline.records("kites");
            assert_eq!(records[3].key.as_deref(), Some(br#"{"id":7}"#.as_slice()));
            assert!(records[3].is_tombstone());
            walfeed.terminate();
            walfeed.expect_exit(0);
        }
    }
}

#[test]
fn until_caught_up_exits_with_everything_published_and_confirmed() {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    pipeline.catch_up(&[]);
    pipeline
        .db
        .execute("SET synchronous_commit = off; INSERT INTO kites SELECT generate_series(1, 5000)");

    pipeline.catch_up(&[]);

    let events = pipeline.events("kites");
    assert_eq!(events.len(), 5000);
    assert!(
        pipeline.db.confirmed_flush_lsn(&pipeline.slot()).0
            > events[4999]["source"]["lsn"].as_u64().unwrap()
    );
}
