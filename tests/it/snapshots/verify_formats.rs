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
fn finds_and_mends(config: &str, tables: &[&str], example: &str) {
    let pipeline = Pipeline::new();
    let each =
        |sql: &str| tables.iter().map(|table| sql.replace("$T", table) + ";").collect::<String>();
    pipeline.db.execute(&each(TABLE));
    pipeline.db.execute("ALTER TABLE IF EXISTS routed REPLICA IDENTITY FULL");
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
    [table.routed]
    topic = '$NAME.{column:zone}'";

const TABLES: &[&str] = &["plain", "flat", "rewritten", "masked", "routed"];

#[test]
fn under_each_option() {
    finds_and_mends(&format!("hash_key_file = 'hash.key'{OPTIONS}"), TABLES, r#"{"id":9}"#);
}

#[test]
fn in_debeziums_format_with_its_placeholder_and_schemas() {
    let config = "format = 'debezium'\nencoding = 'json-with-schema'\nhash_key_file = 'hash.key'";
    finds_and_mends(&format!("{config}{OPTIONS}"), TABLES, r#"{"id":9}"#);
}

#[test]
fn in_avro() {
    let registry = Registry::shared().url();
    let config = format!("encoding = 'avro'\nregistry.url = '{registry}'\ntable.flat.flat = true");
    finds_and_mends(&config, &TABLES[..2], r#"{"id":9}"#);
}
