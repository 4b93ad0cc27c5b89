//! Changes that were themselves replicated into the database.

use serde_json::json;

use crate::support::*;

/// Row 1 comes from another server, and row 2 is local.
fn publish(flags: &[&str]) -> Pipeline {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    pipeline.catch_up(flags);
    let (session, origin) = (pipeline.db.superuser(), &pipeline.name);
    session.execute(&format!("SELECT pg_replication_origin_create('{origin}')"));
    session.execute(&format!("SELECT pg_replication_origin_session_setup('{origin}')"));
    session.execute("INSERT INTO kites VALUES (1)");
    pipeline.add_kite(2);
    pipeline.catch_up(flags);
    pipeline
}

#[test]
fn an_event_names_its_origin() {
    let pipeline = publish(&["--origin", "any"]);
    let mut events = pipeline.events("kites");
    events.sort_by_key(|event| event["after"]["id"].as_i64());
    let origins: Vec<_> = events.iter().map(|event| event["source"]["origin"].clone()).collect();
    assert_eq!(origins, [json!(pipeline.name), json!(null)]);
}

#[test]
fn origin_none_leaves_replicated_changes_out() {
    for plugin in ["pgoutput", "test_decoding"] {
        assert_eq!(publish(&["--origin", "none", "--plugin", plugin]).row_ids("kites"), [2]);
    }
}
