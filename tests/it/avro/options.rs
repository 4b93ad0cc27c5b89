//! Avro together with the options that reshape records, and with those that add their own.

use serde_json::json;

use super::{Feed, absent};
use crate::support::*;

#[test]
fn flat_rows_and_bare_keys() {
    let feed = Feed::new(
        "[topics]\npartitions = 1
         [table.kites]\nflat = true\nflat_deletes = 'rewrite'\nkey_form = 'bare'\nadd_fields = ['op']\nredact = ['colour']",
    );
    let feed = feed.with_kites();
    feed.db.execute("INSERT INTO kites VALUES (7, 'red'); DELETE FROM kites");

    feed.sync();

    let records = feed.records("kites");
    let row = |colour, deleted, op| json!({"id": 7, "colour": colour, "__deleted": deleted, "__unchanged": null, "__op": op});
    assert_eq!(records[0].avro(), row(json!("***"), false, "c"));
    assert_eq!(records[1].avro(), row(absent(), true, "d"));
    assert!(records.iter().all(|record| record.key_avro() == 7));
    assert_eq!(Registry::shared().versions(&feed.subject("value")).len(), 1);
}

#[test]
fn a_key_of_bytes_alone_has_no_length_and_may_go_with_json_values() {
    let feed = Feed::new("[table.kites]\nkey_form = 'bare'");
    feed.db.execute("CREATE TABLE kites (id bytea PRIMARY KEY)");
    let config = feed.config();
    let flags = [&*config, "--format=debezium", "--encoding=json", "--key-encoding=avro"];
    feed.catch_up(&flags);
    feed.db.execute("INSERT INTO kites VALUES (repeat('k', 100)::bytea)");

    feed.catch_up(&flags);

    let record = &feed.records("kites")[0];
    assert_eq!(record.key.as_ref().unwrap()[5..], [b'k'; 100]);
    assert_eq!(record.json()["op"], "c");
    assert_eq!(Registry::shared().subjects(&feed.name), [feed.subject("key")]);
}

#[test]
fn the_records_of_an_audit_trail_have_names_of_their_own() {
    let feed = Feed::new("subjects = 'topic-record'");
    feed.prepend("transactions = true\ncolumn_events = true");
    let feed = feed.with_kites();
    feed.add_kite(1);
    feed.db.execute("ALTER TABLE kites ADD span int; INSERT INTO kites VALUES (2)");

    feed.sync();

    for kind in ["columns", "transaction"] {
        let topic = format!("{}.{kind}", feed.name);
        let subjects = ["Event", "Key"].map(|name| format!("{topic}-walfeed.{kind}.{name}"));
        assert_eq!(Registry::shared().subjects(&topic), subjects);
    }
}
