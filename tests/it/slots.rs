//! `walfeed slots`.

mod guards;
mod peek;

use serde_json::Value;

use crate::support::*;

fn slots(db: &Database, words: &str) -> Invocation {
    let words: Vec<_> = words.split_whitespace().collect();
    Walfeed::command(&["slots"]).args(&words).args(&["--postgres", &db.url()])
}

/// The slot as `list --json` has it.
#[track_caller]
fn listed(db: &Database, slot: &str) -> Value {
    let all = slots(db, "list --json").exits_with(0).json_lines().remove(0);
    all.as_array().unwrap().iter().find(|it| it["slot_name"] == slot).expect(slot).clone()
}

/// Makes the WAL longer by whole segments of 16 MB.
pub fn write_segments(db: &Database, count: usize) {
    let session = db.superuser();
    for _ in 0..count {
        session.execute("SELECT pg_current_xact_id()");
        session.execute("SELECT pg_switch_wal()");
    }
    session.execute("SELECT pg_logical_emit_message(true, 'filler', '')");
}

#[test]
fn list_follows_a_neglected_slot_from_healthy_to_invalidated() {
    let postgres = Postgres::builder().setting("max_slot_wal_keep_size", "256MB").start();
    let db = postgres.database();
    assert!(slots(&db, "list").exits_with(0).stdout().contains("no replication slots"));
    slots(&db, "create audit --plugin test_decoding").exits_with(0);
    db.execute("SELECT pg_create_physical_replication_slot('replica', true)");
    db.execute("SELECT pg_create_physical_replication_slot('unreserved')");

    let fresh = listed(&db, "audit");
    assert_eq!((&fresh["verdict"], &fresh["plugin"]), (&"healthy".into(), &"test_decoding".into()));
    let columns =
        "SELECT attname FROM pg_attribute WHERE attrelid = 'pg_replication_slots'::regclass";
    for column in db.column(columns) {
        assert!(fresh.get(&column).is_some(), "{column} is missing");
    }

    // It holds the slot, and confirms nothing.
    let mut reader = Walfeed::command(&["tail", "--postgres", &db.url()]).spawn();
    reader.wait_for_log("streaming from");
    reader.freeze();
    write_segments(&db, 10);
    let tail = db.slots().into_iter().find(|name| name != "audit").unwrap();
    let lagging = listed(&db, &tail);
    assert_eq!(lagging["verdict"], "lagging");
    assert_eq!(lagging["reader"]["application"], "walfeed tail");
    assert!(lagging["pipeline"].is_null());
    reader.kill();
    for slot in ["audit", "replica"] {
        let slot = listed(&db, slot);
        // A newer server knows that it was in use a moment ago.
        assert_eq!(
            slot["verdict"],
            if Postgres::version() >= 17 { "lagging" } else { "abandoned" }
        );
        assert!(slot["reason"].as_str().unwrap().starts_with("nobody"));
        assert!(slot["retained_bytes"].as_u64() > Some(144 << 20));
        assert!(slot["lag_bytes"].as_u64() > Some(144 << 20));
    }

    write_segments(&db, 5);
    assert_eq!(listed(&db, "audit")["verdict"], "about to be lost");
    slots(&db, "advance replica --to now --yes").exits_with(0);
    write_segments(&db, 4);
    db.superuser().execute("CHECKPOINT");
    let table = slots(&db, "list").exits_with(0).stdout();
    let line = |slot: &str| table.lines().find(|line| line.starts_with(slot)).expect(slot);
    assert!(line("audit ").contains("invalidated") && line("audit:").contains("wal_removed"));
    assert!(line("replica ").contains("(physical)") && line("replica ").contains("healthy"));
    assert!(line("unreserved ").contains("healthy"));

    for command in ["peek audit", "advance audit --to now --yes"] {
        assert!(slots(&db, command).exits_with(1).log().contains("was invalidated"));
    }
    assert!(slots(&db, "peek replica").exits_with(1).log().contains("is physical"));
    assert!(slots(&db, "drop replica").exits_with(2).log().contains("standby"));
    assert!(slots(&db, "drop audit --yes").exits_with(0).log().contains("lost already"));
}

#[test]
fn list_works_on_a_standby_and_for_a_role_without_privileges() {
    let primary = Postgres::private();
    let db = primary.database();
    db.superuser().execute(&format!("ALTER ROLE {} NOREPLICATION", db.name()));
    let standby = primary.standby().start();
    standby.session().execute("SELECT pg_create_physical_replication_slot('cascade', true)");
    standby.wait_for_replay_of(&primary);

    let slot = listed(&db.on(&standby), "cascade");

    assert!(slot["verdict"] == "healthy" && slot["retained_bytes"].is_u64());
}
