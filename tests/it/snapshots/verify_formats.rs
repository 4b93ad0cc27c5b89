//! `verify` and its repairs in the other formats, and under the per-table options.

use serde_json::json;

use super::verify::{LOCAL, write_unseen};
use super::*;

const TABLE: &str = "CREATE TABLE $T (id int PRIMARY KEY, zone text NOT NULL, price numeric(8, 2), \
        ratio float8, seen timestamptz, tags text[], email text, manual text);
    ALTER TABLE $T ALTER manual SET STORAGE external;
    INSERT INTO $T SELECT n, 'z' || n % 2, n / 4.0, n * 1e19, now(), '{a,NULL}', n || '@example.com', \
        repeat('m', 9000) FROM generate_series(1, 12) n";

/// Each table is named for its options. All are spoilt alike, and must be found and mended alike.
fn finds_and_mends(config: &str, tables: &[&str], example: &str) -> Pipeline {
    let pipeline = Pipeline::new();
    let each =
        |sql: &str| tables.iter().map(|table| sql.replace("$T", table) + ";").collect::<String>();
    pipeline.db.execute(&each(TABLE));
    pipeline.db.execute("ALTER TABLE IF EXISTS routed REPLICA IDENTITY FULL");
    pipeline.db.execute(
        "ALTER TABLE IF EXISTS unindexed REPLICA IDENTITY FULL, DROP CONSTRAINT unindexed_pkey",
    );
    let config = config.replace("$NAME", &pipeline.name);
    let configured = |command: Invocation| {
        let command = command.args(&["--config", "walfeed.toml"]).file("walfeed.toml", &config);
        command.file("hash.key", "0123456789abcdef0123456789abcdef")
    };
    let verify = |flags: &[&str], code| {
        let verified =
            configured(pipeline.command_with("verify", flags)).arg("--json").exits_with(code);
        let reports = verified.json_lines().remove(0)["tables"].as_array().unwrap().clone();
        assert_eq!(reports.len(), tables.len());
        reports
    };
    configured(pipeline.run_command(LOCAL)).arg("--until-caught-up").exits_with(0);
    let _walfeed = configured(pipeline.run_command(LOCAL)).spawn();
    // The update leaves the large value out.
    pipeline.db.execute(&each("UPDATE $T SET price = 0 WHERE id = 1; DELETE FROM $T WHERE id = 2"));
    write_unseen(
        &pipeline,
        &each(
            "INSERT INTO $T VALUES (13, 'z1'); UPDATE $T SET email = 'x' WHERE id = 5; DELETE FROM $T WHERE id = 9",
        ),
    );

    let reports = verify(&["--repair"], 1);
    for report in &reports {
        let findings = report["findings"].as_object().unwrap();
        let counts: Vec<_> =
            findings.iter().map(|(name, found)| json!([name, found["count"]])).collect();
        assert_eq!(
            json!(counts),
            json!([["differing", 1], ["extra", 1], ["missing", 1]]),
            "{report}"
        );
    }
    assert_eq!(reports[0]["findings"]["extra"]["keys"], json!([example]));
    verify(&[], 0).iter().for_each(|report| assert_eq!(report["findings"], json!({})));
    pipeline
}

const OPTIONS: &str = "
    [table.flat]
    flat = true
    add_fields = ['op', 'source.lsn']
    [table.rewritten]
    flat = true
    flat_deletes = 'rewrite'
    key_form = 'string'
    [table.masked]
    hash = ['email']
    exclude_columns = ['tags']
    [table.unindexed]
    key = ['id']
    [table.routed]
    topic = '$NAME.{column:zone}'";

const TABLES: &[&str] = &["plain", "flat", "rewritten", "masked", "routed", "unindexed"];

#[test]
fn under_each_option() {
    finds_and_mends(&format!("hash_key_file = 'hash.key'{OPTIONS}"), TABLES, r#"{"id":9}"#);
}

#[test]
fn in_debeziums_format_with_its_placeholder_and_schemas() {
    let config = "format = 'debezium'\nencoding = 'json-with-schema'\nhash_key_file = 'hash.key'";
    let pipeline = finds_and_mends(&format!("{config}{OPTIONS}"), TABLES, r#"{"id":9}"#);

    // The repair has no old row to rewrite.
    let records = pipeline.records("rewritten");
    let of_key = records.iter().filter(|record| record.key.as_deref() == Some(b"9"));
    assert_eq!(of_key.map(|record| record.is_tombstone()).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn what_the_options_leave_out_excuses_no_more_than_it_must() {
    const CONFIG: &str = "format = 'debezium'
        table.kept.operations = ['create', 'update']
        table.twins.key = ['n']
        table.spread.operations = ['create', 'update', 'delete', 'truncate']";
    let pipeline = Pipeline::new();
    for table in ["kept", "spread", "twins", "bag"] {
        let key = if table == "bag" { "" } else { "PRIMARY KEY" };
        pipeline.db.execute(&format!(
            "CREATE TABLE {table} (id int {key}, n int); ALTER TABLE {table} REPLICA IDENTITY FULL;
             INSERT INTO {table} VALUES (1, 0), (2, 0)"
        ));
    }
    pipeline.kafka.create_topic(&pipeline.topic("spread"), 2, &[]);
    let run = || pipeline.run_command(LOCAL).args(&["--config", "w.toml"]).file("w.toml", CONFIG);
    let log = run().arg("--until-caught-up").exits_with(0).log();
    assert!(!log.contains("repeats the rows"), "{log}");
    let mut walfeed = run().spawn();
    pipeline.db.execute("DELETE FROM kept WHERE id = 1");
    write_unseen(&pipeline, "UPDATE kept SET n = 1");
    pipeline.kafka.produce(&pipeline.topic("spread"), 1, None, Some(b"junk"));

    let verified = pipeline.command("verify").arg("--json").exits_with(1);

    let reports = verified.json_lines().remove(0);
    let findings = |table: &str| {
        let mut reports = reports["tables"].as_array().unwrap().iter();
        reports.find(|report| report["table"] == table).unwrap()["findings"].clone()
    };
    let one = |key: &str| json!({"count": 1, "keys": [key]});
    assert_eq!(
        findings("kept"),
        json!({"insert_only": one(r#"{"id":1}"#), "differing": one(r#"{"id":2}"#)})
    );
    assert_eq!(findings("twins"), json!({"shared_key": one(r#"{"n":0}"#)}));
    let log = verified.log();
    assert!(log.contains("public.spread publishes none that reaches all of it"), "{log}");

    pipeline.command("snapshot").args(&["--table", "bag"]).exits_with(0);
    walfeed.wait_for_log("table public.bag has no key and publishes no truncates");
}

#[test]
fn in_avro() {
    let registry = Registry::shared().url();
    let config = format!("encoding = 'avro'\nregistry.url = '{registry}'\ntable.flat.flat = true");
    finds_and_mends(&config, &TABLES[..2], r#"{"id":9}"#);
}
