//! `create`, `drop` and `advance`.

use super::{listed, slots};
use crate::support::*;

#[track_caller]
fn refuses(db: &Database, slot: &str, extra: &str, cause: &str) {
    for command in ["drop", "advance --to now"] {
        let log = slots(db, &format!("{command} {slot} --yes {extra}")).exits_with(1).log();
        assert!(log.contains(cause), "{log}");
    }
    assert!(db.slot_exists(slot));
}

#[test]
fn a_slot_changes_only_with_consent_and_within_the_wal() {
    let (db, slot) = (Database::new(), unique_name("audit"));
    db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let run = |words: &str, code| slots(&db, &format!("{words} --slot {slot}")).exits_with(code);
    assert!(run("create", 0).log().contains("no publication yet"));
    assert!(run("create", 1).log().contains("already exists"));
    slots(&db, "create Not-A-Name").exits_with(2);
    let start = db.confirmed_flush_lsn(&slot);
    db.execute("INSERT INTO kites VALUES (1)");
    let middle = db.current_lsn();
    db.execute("INSERT INTO kites VALUES (2)");

    for command in ["drop", "advance --to now"] {
        let log = run(command, 2).log();
        assert!(log.contains(&format!("from {start} to")) && log.contains("--yes"), "{log}");
    }
    for position in ["0/1", "FFFF/0"] {
        assert!(run(&format!("advance --yes --to {position}"), 2).log().contains("cannot move"));
    }
    let elsewhere = slots(&Database::new(), &format!("advance {slot} --to now --yes"));
    assert!(elsewhere.exits_with(1).log().contains("belongs to database"));
    assert_eq!(db.confirmed_flush_lsn(&slot), start);

    let ids = |words: &str| -> Vec<_> {
        run(words, 0).json_lines().iter().map(|event| event["after"]["id"].clone()).collect()
    };
    assert_eq!(ids(&format!("peek --until {middle}")), [1]);
    run(&format!("advance --yes --to {middle}"), 0);
    assert_eq!(db.confirmed_flush_lsn(&slot), middle);
    assert_eq!(ids("peek"), [2]);
    run("drop --yes", 0);
    assert!(db.slots().is_empty());
    assert!(run("drop --yes", 1).log().contains("there is no slot"));
}

#[test]
fn a_slot_that_is_read_or_subscribed_to_is_left_alone() {
    let (db, slot) = (Database::new(), unique_name("sub"));
    let mut tail = Walfeed::command(&["tail", "--postgres", &db.url()]).spawn();
    tail.wait_for_log("streaming from");
    refuses(&db, &db.slots()[0], "", "(walfeed tail");

    db.execute("CREATE TABLE kites (id int); CREATE TABLE scraps (n int); CREATE PUBLICATION few FOR TABLE kites");
    slots(&db, &format!("create {slot}")).exits_with(0);
    let subscriber = Database::new();
    subscriber.superuser().execute(&format!(
        "CREATE SUBSCRIPTION mirror CONNECTION '{}' PUBLICATION few WITH (connect = false, slot_name = {slot})",
        db.url()
    ));
    assert_eq!(listed(&db, &slot)["subscription"], "mirror");
    refuses(&db, &slot, "", "belongs to subscription mirror");
    db.execute("INSERT INTO scraps VALUES (1); INSERT INTO kites VALUES (1)");
    let events = slots(&db, &format!("peek {slot}")).exits_with(0).json_lines();
    assert_eq!(events.iter().map(|it| &it["source"]["table"]).collect::<Vec<_>>(), ["kites"]);

    subscriber.superuser().execute("ALTER SUBSCRIPTION mirror SET (slot_name = NONE)");
    slots(&db, &format!("drop {slot} --yes")).exits_with(0);
}

#[test]
fn a_pipeline_that_waits_for_kafka_keeps_its_idle_slot() {
    let mut pipeline = Pipeline::new();
    pipeline.name += "-eu";
    let (db, slot) = (&pipeline.db, pipeline.slot().replace('-', "_"));
    let by_hand = unique_name("by_hand");
    for slot in [&slot, &by_hand] {
        slots(db, &format!("create {slot}")).exits_with(0);
    }
    let silence = Proxy::to(db.postgres().port());
    silence.black_hole();
    let broker = format!("127.0.0.1:{}", silence.port());
    let mut walfeed = pipeline.run(&["--kafka", &broker, "--timeout-seconds", "600"]);
    eventually("the pipeline to lead", || !listed(db, &slot)["pipeline"]["leader"].is_null());

    let cause = format!("belongs to pipeline {}, which runs", pipeline.name);
    assert!(!db.slot_active(&slot));
    refuses(db, &slot, "", &cause);
    let config = format!("name = '{}'\nslot = '{by_hand}'", pipeline.name);
    let named = slots(db, &format!("drop {by_hand} --yes --config w.toml")).file("w.toml", config);
    assert!(named.exits_with(1).log().contains(&cause));

    walfeed.kill();
    eventually("the lock to go", || listed(db, &slot)["pipeline"]["leader"].is_null());
    assert!(slots(db, &format!("drop {slot} --yes")).exits_with(0).log().contains("will stop"));
}
