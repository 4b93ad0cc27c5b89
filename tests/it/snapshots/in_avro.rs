//! Reads beside the stream in Avro, where a key's bytes hold the id of its schema.

use serde_json::json;

use super::*;

#[test]
fn an_older_row_never_overwrites_a_newer_change() {
    let (pipeline, files) = (Pipeline::new(), Scratch::new("avro"));
    let config = format!("encoding = 'avro'\nregistry.url = '{}'", Registry::shared().url());
    let config = format!("--config={}", files.write("walfeed.toml", config));
    create_kites(&pipeline.db, 20);
    pipeline.db.execute(&format!("UPDATE kites SET note = {HALT} WHERE id = 1"));
    let gate = Gate::before(&pipeline.db);
    let mut walfeed = pipeline.start(&[&gate.args()[..], &[&config]].concat());
    gate.wait();

    pipeline.db.execute("UPDATE kites SET version = 1 WHERE id IN (7, 20)");
    pipeline.kafka.wait_for(&pipeline.topic("kites"), 2);
    gate.open();
    walfeed.wait_for_log("finished reading table public.kites");

    let records = pipeline.kafka.wait_for(&pipeline.topic("kites"), 21);
    let of = |id| {
        let events = records.iter().filter(|r| r.key_avro()["id"] == id).map(Record::avro);
        events.map(|event| json!([event["op"], event["after"]["version"]])).collect::<Vec<_>>()
    };
    assert_eq!(of(7), [json!(["u", 1])]);
    // The update lacked its large value.
    assert_eq!(of(20), [json!(["u", 1]), json!(["r", 1])]);
}
