//! Schemas, tables and columns can be called anything.

use postgres_protocol::escape::escape_identifier;
use serde_json::{Value, json};

use crate::support::*;

const NAMES: &[&str] = &[
    "new-tuple",
    " new-tuple: old-key:",
    "a.b",
    "a_b",
    "say \"hi\", o'clock\\",
    "two\nlines",
    "日本 é",
    "select",
    "Upper",
    "x[integer]:1: INSERT:",
];

#[test]
fn any_name_reaches_a_topic_of_its_own_unchanged() {
    let mut both = BothPlugins::new();
    let quoted: Vec<_> = NAMES.iter().map(|name| escape_identifier(name)).collect();
    let columns = quoted.iter().map(|name| format!("{name} int DEFAULT 1, ")).collect::<String>();
    for it in &quoted {
        both.db.execute(&format!(
            "CREATE SCHEMA {it}; CREATE TABLE {it}.{it} ({columns} PRIMARY KEY ({it}))"
        ));
    }
    both.configure(&["--table", "*.*"], "");
    both.catch_up();
    for it in &quoted {
        both.db.execute(&format!(
            "INSERT INTO {it}.{it} DEFAULT VALUES; UPDATE {it}.{it} SET {it} = 2; TRUNCATE {it}.{it}"
        ));
    }

    both.catch_up();

    for pipeline in &both.pipelines {
        let mut topics = pipeline.kafka.topics();
        topics.retain(|topic| topic.starts_with(&format!("{}.", pipeline.name)));
        assert!(topics.contains(&format!("{}.Upper.Upper", pipeline.name)), "{topics:?}");
        assert!(topics.contains(&format!("{}.a_b-2e7336dc.a_b-2e7336dc", pipeline.name)));
        let mut seen: Vec<_> = topics.iter().map(|it| check(&pipeline.kafka.read(it))).collect();
        seen.sort();
        let mut names = NAMES.to_vec();
        names.sort();
        assert_eq!(seen, names);
    }
}

/// Checks the events of one table, and returns its name.
fn check(records: &[Record]) -> String {
    let source = records[0].json()["source"].take();
    let name = source["table"].as_str().unwrap();
    assert_eq!(source["schema"], name);
    let row = |key: i32| -> Value {
        NAMES.iter().map(|column| (*column, if *column == name { key } else { 1 })).collect()
    };
    assert_eq!(
        brief(records),
        [
            json!(["c", {name: 1}, null, row(1)]),
            json!(["d", {name: 1}, {name: 1}, null]),
            json!(["tombstone", {name: 1}]),
            json!(["c", {name: 2}, null, row(2)]),
            json!(["t", {"__truncate": format!("{name}.{name}")}, null, null]),
        ]
    );
    name.to_owned()
}

#[test]
fn a_quoted_name_selects_its_table_alone() {
    let mut both = BothPlugins::new();
    both.db.execute(
        r#"CREATE TABLE "a.b, ""c""" (id int PRIMARY KEY); CREATE TABLE a (id int PRIMARY KEY)"#,
    );
    let config = r#"table.'"a.b, ""c"""'.topic = '{name}.odd'"#;
    both.configure(&["--table", r#""a.b, ""c""""#], config);
    both.catch_up();
    both.db.execute(r#"INSERT INTO "a.b, ""c""" VALUES (1); INSERT INTO a VALUES (2)"#);

    both.catch_up();

    assert_eq!(both.events_in("odd"), [json!(["c", {"id": 1}, null, {"id": 1}])]);
    assert!(both.events("a").is_empty());
}
