//! A partitioned table is one table, with one topic.

use serde_json::json;

use crate::support::*;

#[test]
fn partitions_share_their_tables_topic_whatever_their_column_order() {
    let mut both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE tides (year int, id int, note text, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
         CREATE TABLE tides_1 PARTITION OF tides FOR VALUES IN (1);
         CREATE TABLE tides_2 (note text, gone int, id int NOT NULL, year int NOT NULL);
         ALTER TABLE tides_2 DROP gone;
         ALTER TABLE tides ATTACH PARTITION tides_2 FOR VALUES IN (2)",
    );
    both.configure(&["--table", "tides"], "");
    let _running = both.start();

    both.db.execute("INSERT INTO tides VALUES (2, 7, 'low'); UPDATE tides SET year = 1");
    both.wait_for_events("tides", 3);
    both.db.execute(
        "CREATE TABLE tides_3 PARTITION OF tides FOR VALUES IN (3) PARTITION BY HASH (id);
         CREATE TABLE tides_3a PARTITION OF tides_3 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO tides_3a VALUES (3, 7, 'low'); TRUNCATE tides",
    );

    both.wait_for_events("tides", 5);
    let key = |year: i32| json!({"id": 7, "year": year});
    let created = |year: i32| json!(["c", key(year), null, {"year": year, "id": 7, "note": "low"}]);
    assert_eq!(
        both.events("tides"),
        [
            created(2),
            json!(["d", key(2), key(2), null]),
            json!(["tombstone", key(2)]),
            created(1),
            created(3),
            json!(["t", {"__truncate": "public.tides"}, null, null]),
        ]
    );
    for records in both.records_in("public.tides") {
        assert_eq!(records[0].key.as_deref(), Some(&br#"{"id":7,"year":2}"#[..]));
        assert_eq!(records[0].json()["source"]["table"], "tides");
    }
}

#[test]
fn old_rows_follow_the_identity_of_the_partition_and_not_of_its_table() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE bare (id int PRIMARY KEY, note text) PARTITION BY LIST (id);
         CREATE TABLE bare_1 PARTITION OF bare DEFAULT;
         ALTER TABLE bare REPLICA IDENTITY FULL;
         CREATE TABLE whole (id int, note text) PARTITION BY LIST (id);
         CREATE TABLE whole_1 PARTITION OF whole DEFAULT;
         ALTER TABLE whole_1 REPLICA IDENTITY FULL;
         INSERT INTO bare VALUES (1, 'kept'); INSERT INTO whole VALUES (1, NULL)",
    );
    both.catch_up();
    both.db.execute("DELETE FROM bare; DELETE FROM whole");

    both.catch_up();

    assert_eq!(both.events("bare")[0], json!(["d", {"id": 1}, {"id": 1}, null]));
    assert_eq!(both.events("whole"), [json!(["d", null, {"id": 1, "note": null}, null])]);
}
