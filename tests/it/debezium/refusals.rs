//! What Debezium's format cannot honour stops the run, with the cause and the fix.

use crate::support::*;

fn run(pipeline: &Pipeline, config: &str) -> Invocation {
    pipeline
        .command_with("run", &["--until-caught-up", "--http", "off", "--config", "walfeed.toml"])
        .args(&["--format", "debezium"])
        .file("walfeed.toml", config)
}

#[test]
fn settings_that_would_miss_the_partitions_are_refused_but_masks_reach_them() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(
        "CREATE TABLE parts (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1, 'hush')",
    );
    run(&pipeline, "tables = ['parts']").fails_with(1, &["none is selected", "partition_root"]);
    run(&pipeline, "tables = ['*']\ntable.parts.tombstones = false")
        .fails_with(1, &["does not apply to public.rest", "partition_root"]);
    run(&pipeline, "publications = ['theirs']\ndebezium.partition_root = true")
        .fails_with(2, &["publish_via_partition_root decides"]);
    run(&pipeline, "tables = ['*']\ndebezium.heartbeat_topic = 'beats'")
        .fails_with(2, &["heartbeat_ms"]);

    run(&pipeline, "tables = ['*']\ntable.parts.redact = ['secret']").exits_with(0);
    assert_eq!(pipeline.events("rest")[0]["after"]["secret"], "***");
}

#[test]
fn clashing_field_names_and_a_truncate_on_a_compacted_topic_stop_until_mended() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(r#"CREATE TABLE kites (id int PRIMARY KEY, "a b" int, a_b int)"#);
    let config = |more: &str| {
        format!("tables = ['kites']\ntopics.config.'cleanup.policy' = 'compact'\n{more}")
    };
    run(&pipeline, &config("")).exits_with(0);
    pipeline.db.execute("INSERT INTO kites VALUES (1, 2, 3)");
    run(&pipeline, &config("debezium.field_names = 'avro'"))
        .fails_with(1, &["the same name", "avro-unicode"]);
    pipeline.db.execute("TRUNCATE kites");
    run(&pipeline, &config("table.kites.operations = ['create', 'truncate']"))
        .fails_with(1, &["is compacted", "operations"]);

    run(&pipeline, &config("")).exits_with(0);
    let events = pipeline.events("kites");
    assert_eq!((events.len(), &events[0]["after"]["a b"]), (1, &2.into()));
}
