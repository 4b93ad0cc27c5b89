//! `peek`.

use super::slots;
use crate::support::*;

#[test]
fn it_gives_the_very_events_that_the_pipeline_then_publishes() {
    for plugin in ["pgoutput", "test_decoding"] {
        let pipeline = Pipeline::new();
        let (db, slot, flags) = (&pipeline.db, pipeline.slot(), ["--plugin", plugin]);
        db.execute(&format!(
            "CREATE TABLE kites (id int PRIMARY KEY, at timestamptz, span interval, bits bytea, f float8);
             ALTER DATABASE {0} SET DateStyle = 'German'; ALTER DATABASE {0} SET TimeZone = 'Asia/Tokyo';
             ALTER DATABASE {0} SET bytea_output = 'escape'; ALTER DATABASE {0} SET extra_float_digits = -5",
            db.name()
        ));
        pipeline.catch_up(&flags);
        db.execute("INSERT INTO kites VALUES (1, now(), '1 mon 2 s', '\\x00ff', pi())");
        db.session().copy_in("COPY kites (id) FROM STDIN", "2\n3\n");
        db.execute("BEGIN; INSERT INTO kites VALUES (9); ROLLBACK");
        db.execute("UPDATE kites SET id = 4 WHERE id = 1; DELETE FROM kites WHERE id = 2");
        let position = db.confirmed_flush_lsn(&slot);

        let peeked = slots(db, &format!("peek {slot}")).exits_with(0).json_lines();
        // It cuts between the halves of the key change.
        let first = slots(db, &format!("peek {slot} --limit 4")).exits_with(0).json_lines();

        assert_eq!((peeked.len(), &first[..]), (6, &peeked[..4]));
        assert_eq!(db.confirmed_flush_lsn(&slot), position);
        eventually("the copy to go", || db.slots() == [slot.clone()]);
        pipeline.catch_up(&flags);
        let mut published = pipeline.events("kites");
        published.sort_by_key(|event| event["id"].to_string());
        assert_eq!(peeked, published);
    }
}

#[test]
fn it_is_bounded_by_default_and_finds_rare_events_once_each() {
    let (db, slot) = (Database::new(), unique_name("audit"));
    db.execute("CREATE TABLE kites (id int PRIMARY KEY); CREATE TABLE scraps (n int)");
    slots(&db, &format!("create {slot} --plugin test_decoding")).exits_with(0);
    for id in 1..=4 {
        db.execute(&format!("INSERT INTO kites VALUES ({id})"));
        db.execute("INSERT INTO scraps SELECT generate_series(1, 150)");
    }
    let peek = |words: &str| slots(&db, &format!("peek {slot} {words}")).exits_with(0);

    let default = peek("");
    assert_eq!(default.json_lines().len(), 100);
    assert!(default.log().contains("stopped after 100 events"));
    assert_eq!(peek("--until FFFF/0").json_lines().len(), 604);
    assert!(peek("--until 0/1").log().contains("holds no events"));
    let rare = peek("--table kites --limit 3").json_lines();
    assert_eq!(rare.iter().map(|event| &event["after"]["id"]).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn it_reads_beside_the_slots_reader_and_on_a_server_with_no_free_slot() {
    let postgres = Postgres::builder().setting("max_replication_slots", "2").start();
    let db = postgres.database();
    db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let mut tail = Walfeed::command(&["tail", "--postgres", &db.url()]).spawn();
    tail.wait_for_log("streaming from");
    tail.freeze();
    let busy = db.slots().remove(0);
    db.execute("INSERT INTO kites VALUES (1)");
    assert_eq!(slots(&db, &format!("peek {busy}")).exits_with(0).json_lines().len(), 1);

    eventually("the copy to go", || db.slots().len() == 1);
    slots(&db, "create audit --plugin test_decoding").exits_with(0);
    db.execute("INSERT INTO kites VALUES (2)");
    for _ in 0..2 {
        assert_eq!(slots(&db, "peek audit").exits_with(0).json_lines()[0]["after"]["id"], 2);
    }
    assert!(
        slots(&db, &format!("peek {busy}")).exits_with(1).log().contains("max_replication_slots")
    );
}
