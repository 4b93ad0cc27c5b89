//! Record keys, and the topics and partitions that they go to.

use serde_json::json;

use crate::support::*;

#[test]
fn the_key_is_the_primary_key_or_else_the_identity_index() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE plain (a int, b int, c int, PRIMARY KEY (b, a) INCLUDE (c));
         CREATE TABLE whole (LIKE plain INCLUDING ALL);
         ALTER TABLE whole REPLICA IDENTITY FULL;
         CREATE TABLE indexed (LIKE plain);
         CREATE UNIQUE INDEX by_b ON indexed (b, a);
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_b;
         CREATE TABLE wider (a int, b int, c int NOT NULL, PRIMARY KEY (b, a));
         CREATE UNIQUE INDEX by_all ON wider (c, a, b);
         ALTER TABLE wider REPLICA IDENTITY USING INDEX by_all",
    );
    let tables = ["plain", "whole", "indexed", "wider"];
    tables.iter().for_each(|it| both.db.execute(&format!("INSERT INTO {it} VALUES (1, 2, 3)")));
    both.catch_up();
    // A delete comes first, when test_decoding has not shown the table's columns yet.
    for it in tables {
        both.db.execute(&format!(
            "DELETE FROM {it}; INSERT INTO {it} VALUES (1, 2, 3); UPDATE {it} SET c = 4"
        ));
    }

    both.catch_up();

    for table in tables {
        for records in both.records_in(&format!("public.{table}")) {
            let ops: Vec<_> = brief(&records).iter().map(|event| event[0].clone()).collect();
            assert_eq!(ops, ["d", "tombstone", "c", "u"], "{table}");
            for record in records {
                assert_eq!(record.key.as_deref(), Some(&br#"{"b":2,"a":1}"#[..]), "{table}");
            }
        }
    }
}

#[test]
fn a_key_that_deletes_would_lack_is_refused() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY, code int NOT NULL UNIQUE);
         ALTER TABLE kites REPLICA IDENTITY USING INDEX kites_code_key",
    );

    for walfeed in both.catch_up_exits_with(1) {
        let cause = "the key column id of table public.kites is not in its replica identity";
        assert!(walfeed.log().contains(cause), "{}", walfeed.log());
    }
}

#[test]
fn a_deferrable_key_is_no_key_so_swapped_rows_both_survive() {
    let both = BothPlugins::new();
    both.db.execute("CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, who text)");
    for walfeed in both.catch_up_exits_with(1) {
        assert!(walfeed.log().contains("a deferrable key cannot be one"), "{}", walfeed.log());
    }
    both.db.execute("ALTER TABLE seats REPLICA IDENTITY FULL");
    both.catch_up();
    both.db.execute("INSERT INTO seats VALUES (1, 'a'), (2, 'b'); UPDATE seats SET id = 3 - id");

    both.catch_up();

    assert_eq!(
        both.events("seats")[2..],
        [
            json!(["u", null, {"id": 1, "who": "a"}, {"id": 2, "who": "a"}]),
            json!(["u", null, {"id": 2, "who": "b"}, {"id": 1, "who": "b"}]),
        ]
    );
}

#[test]
fn a_table_can_be_given_its_key_and_its_topic() {
    let mut both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY, owner text); ALTER TABLE kites REPLICA IDENTITY FULL;
         CREATE TABLE reels (id int PRIMARY KEY)",
    );
    both.configure(
        &[],
        "table.kites = { key = ['owner'], topic = '{name}.toys' }\ntable.'public.reels'.key = []",
    );
    both.catch_up();
    both.db.execute(
        "INSERT INTO kites VALUES (1, 'ann'); UPDATE kites SET id = 2; UPDATE kites SET owner = 'bo';
         INSERT INTO reels VALUES (1); DELETE FROM reels",
    );

    both.catch_up();

    let ann = |id: i32| json!({"id": id, "owner": "ann"});
    assert_eq!(
        both.events_in("toys"),
        [
            json!(["c", {"owner": "ann"}, null, ann(1)]),
            json!(["u", {"owner": "ann"}, ann(1), ann(2)]),
            json!(["d", {"owner": "ann"}, ann(2), null]),
            json!(["tombstone", {"owner": "ann"}]),
            json!(["c", {"owner": "bo"}, null, {"id": 2, "owner": "bo"}]),
        ]
    );
    assert_eq!(
        both.events("reels"),
        [json!(["c", null, null, {"id": 1}]), json!(["d", null, {"id": 1}, null])]
    );
}

#[test]
fn a_chosen_key_may_hold_nulls() {
    let mut both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE pairs (a int, b int); ALTER TABLE pairs REPLICA IDENTITY FULL;
         INSERT INTO pairs VALUES (NULL, NULL), (1, NULL)",
    );
    both.configure(&[], "table.pairs.key = ['a', 'b']");
    both.catch_up();
    both.db.execute("DELETE FROM pairs WHERE a IS NULL; UPDATE pairs SET b = 2");

    both.catch_up();

    let [empty, old, new] = [(None, None), (Some(1), None), (Some(1), Some(2))]
        .map(|(a, b): (Option<i32>, Option<i32>)| json!({"a": a, "b": b}));
    assert_eq!(
        both.events("pairs"),
        [
            json!(["d", empty, empty, null]),
            json!(["tombstone", empty]),
            json!(["d", old, old, null]),
            json!(["tombstone", old]),
            json!(["c", new, null, new]),
        ]
    );
}

#[test]
fn a_truncate_reaches_every_partition_of_a_compacted_topic() {
    let mut both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY); CREATE TABLE reels (id int PRIMARY KEY REFERENCES kites)",
    );
    both.configure(&[], "[topics]\npartitions = 3\nconfig.cleanup.policy = 'compact'");
    both.catch_up();
    both.db.execute(
        "INSERT INTO kites SELECT generate_series(1, 30); INSERT INTO reels VALUES (1);
         TRUNCATE kites RESTART IDENTITY CASCADE; INSERT INTO kites VALUES (5)",
    );

    both.catch_up();

    for pipeline in &both.pipelines {
        let policy = pipeline.kafka.topic_config(&pipeline.topic("kites"), "cleanup.policy");
        assert_eq!(policy, "compact");
        for (table, left) in [("kites", 1), ("reels", 0)] {
            let records = pipeline.records(table);
            let truncates = records.iter().filter(|record| record.json()["op"] == "t");
            let places: Vec<_> = truncates.map(|it| (it.partition, it.key_json())).collect();
            let key = json!({"__truncate": format!("public.{table}")});
            assert_eq!(places, [0, 1, 2].map(|partition| (partition, key.clone())));
            assert_eq!(replay(&records).len(), left);
        }
    }
}
