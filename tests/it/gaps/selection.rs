//! Changes to the set of tables that are no gap.

use std::thread;

use crate::support::*;

#[test]
fn a_keyless_table_is_refused_at_the_start_and_its_updates_still_work() {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE scraps (n int); INSERT INTO scraps VALUES (1)");

    let log = pipeline.refuses_to_run(&[], "table public.scraps has no replica identity").log();
    for way_out in ["primary key", "REPLICA IDENTITY FULL", "--insert-only", "--exclude-table"] {
        assert!(log.contains(way_out), "{log}");
    }
    pipeline.db.execute("UPDATE scraps SET n = 2");
    assert!(pipeline.db.slots().is_empty());
}

#[test]
fn a_new_table_is_picked_up_and_a_new_keyless_one_stops_nothing() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let mut walfeed = pipeline.start(&[]);

    pipeline.db.execute("CREATE TABLE scraps (n int); CREATE TABLE reels (id int PRIMARY KEY)");
    walfeed.wait_for_log("table public.reels is published");
    walfeed.wait_for_log("not published: table public.scraps");
    pipeline.db.execute("INSERT INTO scraps VALUES (1); UPDATE scraps SET n = 2");
    pipeline.db.execute("INSERT INTO reels VALUES (1)");
    pipeline.wait_for_row_ids("reels", &[1]);

    walfeed.terminate();
    pipeline.add_kite(2);
    pipeline.catch_up(&[]);
    assert_eq!(pipeline.row_ids("kites"), [1, 2]);
    assert_eq!(pipeline.kafka.partition_count(&pipeline.topic("scraps")), 0);
}

#[test]
fn a_table_moves_to_and_from_insert_only_without_losing_an_insert() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let insert_only = ["--insert-only", "kites"];
    let last = thread::scope(|scope| {
        let mover = scope.spawn(|| {
            pipeline.catch_up(&insert_only);
            pipeline.db.execute("UPDATE kites SET colour = 'unseen' WHERE id = 1");
            pipeline.catch_up(&insert_only);
            pipeline.catch_up(&[]);
        });
        let (session, mut id) = (pipeline.db.session(), 1);
        while !mover.is_finished() {
            id += 1;
            session.execute(&format!("INSERT INTO kites VALUES ({id})"));
            session.execute("SELECT pg_sleep(0.003)");
        }
        id
    });
    pipeline.db.execute("DELETE FROM kites WHERE id = 1");
    pipeline.catch_up(&[]);

    assert_eq!(pipeline.row_ids("kites"), Vec::from_iter(1..=last));
    assert!(!pipeline.rebuild("kites").contains_key(r#"{"id":1}"#));
}
