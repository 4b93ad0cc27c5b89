//! walfeed's own format in Avro: every value, every kind of event, and reads beside the stream.

use serde_json::{Value, json};
use walfeed::encode::avro::Reader;

use super::{Feed, absent};
use crate::support::*;
use crate::values::hard;

/// A value as walfeed's own reader has it, which is how `verify` sees it.
fn as_json(record: &Record) -> Value {
    let (bytes, mut json) = (record.value.as_ref().unwrap(), Vec::new());
    let reader = Reader::new(&Registry::shared().schema(schema_id(bytes))).unwrap();
    assert!(reader.json(&bytes[5..], &mut json));
    serde_json::from_slice(&json).unwrap()
}

/// Whether Java has read what JSON would hold. It has dates and timestamps as numbers.
fn agrees(java: &Value, json: &Value) -> bool {
    match (java, json) {
        (Value::Array(java), Value::Array(json)) => {
            java.len() == json.len() && java.iter().zip(json).all(|(a, b)| agrees(a, b))
        }
        (Value::Number(count), Value::String(iso)) => {
            let (rest, unit) = if iso.len() == 10 { ("T00:00Z", 86_400_000_000) } else { ("Z", 1) };
            let moment = format!("{}{rest}", iso.trim_end_matches('Z')).parse::<jiff::Timestamp>();
            count.as_i64() == Some(moment.unwrap().as_microsecond() / unit)
        }
        _ => java == json,
    }
}

#[test]
fn hard_values_arrive_whole_from_the_stream_and_from_a_snapshot() {
    let feed = Feed::new("");
    hard::create_table(&feed.db);
    hard::insert(&feed.db, 1);
    let sync = || feed.catch_up(&[&feed.config(), "--snapshot", "initial"]);
    sync();
    hard::insert(&feed.db, 2);

    sync();

    let records = feed.records("hard");
    assert_eq!(records.len(), 2);
    for record in &records {
        let (java, json) = (record.avro(), as_json(record));
        hard::assert_row(&json["after"]);
        for (column, value) in json["after"].as_object().unwrap() {
            assert!(
                agrees(&java["after"][column], value),
                "{}, not {value}",
                java["after"][column]
            );
        }
    }
    assert_eq!(Registry::shared().versions(&format!("{}-value", feed.topic("hard"))).len(), 1);
}

#[test]
fn every_kind_of_event_has_its_schema_and_absent_is_not_null() {
    let feed = Feed::new("[topics]\npartitions = 1");
    feed.db.execute(
        r#"CREATE TABLE kites (id int PRIMARY KEY, "1st name" text, _u0031st_u0020name date, manual text, grid int[]);
           ALTER TABLE kites ALTER manual SET STORAGE EXTERNAL"#,
    );
    let dead = format!("{}.dead", feed.name);
    let sync =
        || feed.catch_up(&[&feed.config(), "--message-prefix=hi", "--dead-letter-topic", &dead]);
    sync();
    feed.db.execute(
        "INSERT INTO kites VALUES (1, 'Jo', '1970-01-03', repeat('x', 9000), array_fill(7, '{1,1,1,1,1,70}'));
         UPDATE kites SET grid = NULL;
         DELETE FROM kites;
         INSERT INTO kites (id, manual) VALUES (2, repeat('x', 2000000));
         TRUNCATE kites;
         SELECT pg_logical_emit_message(true, 'hi', '\\x00ff'::bytea)",
    );

    sync();

    let records = feed.records("kites");
    let [create, update, delete, tombstone, truncate] = &records[..] else { panic!("{records:?}") };
    assert_eq!(create.avro()["after"]["grid"], json!([[[[[vec![7; 70]]]]]]));
    assert_eq!(
        update.avro()["after"],
        json!({"id": 1, "_u0031st_u0020name_": "Jo", "_u0031st_u0020name": 2, "manual": absent(), "grid": null})
    );
    assert_eq!(update.avro()["unchanged"], json!(["manual"]));
    assert_eq!(
        as_json(update)["after"],
        json!({"id": 1, "1st name": "Jo", "_u0031st_u0020name": "1970-01-03", "grid": null})
    );
    assert_eq!(delete.avro()["before"]["grid"], absent());
    assert_eq!((tombstone.key_avro(), &tombstone.value), (json!({"id": 1}), &None));
    assert_eq!(tombstone.key, create.key);
    assert_eq!(truncate.key_avro(), json!({"__truncate": "public.kites"}));
    assert_eq!(truncate.avro()["source"]["table"], "kites");
    let versions = Registry::shared().versions(&feed.subject("value"));
    let [schema] = &versions[..] else { panic!("{versions:?}") };
    assert_eq!([&schema["namespace"], &schema["name"]], [&*feed.topic("kites"), "Event"]);

    let message = &feed.kafka.read(&format!("{}.message", feed.name))[0];
    assert_eq!(message.key_avro(), json!({"prefix": "hi"}));
    assert_eq!(message.avro()["message"]["content"], "AP8=");
    assert_eq!(feed.kafka.read(&dead)[0].json()["key"], json!({"id": 2}));
}
