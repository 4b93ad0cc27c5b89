//! `walfeed snapshot`: rows are published again while the stream goes on.

use serde_json::json;

use super::*;

fn ask(pipeline: &Pipeline, args: &[&str]) -> Invocation {
    pipeline.command("snapshot").args(&["--table", "kites"]).args(args)
}

#[test]
fn the_rows_that_meet_a_condition_are_published_again() {
    let pipeline = Pipeline::new();
    create_kites(&pipeline.db, 50);
    let _walfeed = pipeline.start(&[]);
    pipeline.db.execute("UPDATE kites SET note = 'new' WHERE id = 48");
    pipeline.wait_for_events("kites", 1);

    ask(&pipeline, &["--where", "id > 47 -- the last few", "--wait"]).exits_with(0);

    let events = pipeline.wait_for_events("kites", 4);
    assert_eq!(pipeline.row_ids("kites"), [48, 48, 49, 50]);
    assert!(events[1]["source"]["lsn"].as_u64() > events[0]["source"]["lsn"].as_u64());
    assert!(events.is_sorted_by_key(|event| event["id"].as_str()));
}

#[test]
fn a_bad_request_is_refused_and_stops_nothing() {
    let pipeline = Pipeline::new();
    create_kites(&pipeline.db, 9);
    pipeline.db.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL");
    let _walfeed = pipeline.start(&[]);

    let unknown = pipeline.command("snapshot").args(&["--table", "kite"]).exits_with(2);
    assert!(unknown.log().contains("public.kites"));
    let keyless =
        pipeline.command("snapshot").args(&["--table", "bag", "--where", "n = 1"]).exits_with(2);
    assert!(keyless.log().contains("has no key"));
    for (condition, cause) in [("colour = 1", "colour"), ("false) OR (true", "syntax error")] {
        assert!(
            ask(&pipeline, &["--where", condition, "--wait"]).exits_with(1).log().contains(cause)
        );
    }

    pipeline.db.execute("INSERT INTO kites VALUES (10)");
    pipeline.wait_for_row_ids("kites", &[10]);
}

#[test]
fn an_older_row_never_overwrites_a_newer_change_and_large_values_survive() {
    let postgres = Postgres::private();
    // Transaction ids are past their first wraparound.
    postgres.stop_fast();
    Process::run(postgres.tool("pg_resetwal").args(["-e", "2"]).arg(postgres.data_dir()));
    postgres.start();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared());
    create_kites(&pipeline.db, 100);
    pipeline.db.execute(&format!("UPDATE kites SET note = {HALT} WHERE id = 1"));
    pipeline.catch_up(&[]);
    let gate = Gate::before(&pipeline.db);
    let mut walfeed = pipeline.start(&gate.args());
    ask(&pipeline, &[]).exits_with(0);
    gate.wait();

    // The rows are on their way, and the stream overtakes them.
    pipeline.db.execute(
        "UPDATE kites SET version = 1 WHERE id IN (7, 20); DELETE FROM kites WHERE id IN (8, 60);
         UPDATE kites SET id = 60, version = 2 WHERE id = 40",
    );
    pipeline.wait_for_events("kites", 6);
    gate.open();
    walfeed.wait_for_log("finished reading table public.kites");
    walfeed.terminate();
    pipeline.catch_up(INITIAL);

    let events = pipeline.events("kites");
    let of = |id| {
        events
            .iter()
            .filter(|e| e["after"]["id"] == id)
            .map(|e| json!([e["op"], e["after"]["version"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(of(7), [json!(["u", 1])]);
    assert_eq!(of(20), [json!(["u", 1]), json!(["r", 1])]);
    assert_eq!(of(60), [json!(["c", 2]), json!(["r", 2])]);
    assert_no_key_goes_back(&events);
    assert_rebuilt(&pipeline, "kites");
}

#[test]
fn a_change_that_is_streamed_before_others_can_see_it_is_not_overwritten() {
    let postgres = Postgres::private();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared());
    create_kites(&pipeline.db, 3);
    let mut walfeed = pipeline.start(&[]);
    let admin = postgres.session();
    admin.execute("ALTER SYSTEM SET synchronous_standby_names = absent");
    admin.execute("SELECT pg_reload_conf()");
    // The checkpointer has to learn of it too before commits wait.
    let db = &pipeline.db;
    std::thread::scope(|scope| {
        let waiting = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')";
        let update = "SET synchronous_commit = on; UPDATE kites SET version = nextval('versions') WHERE id = 2";
        let mut updating = scope.spawn(|| db.execute(update));
        eventually("the commit to wait for a standby", || {
            if updating.is_finished() {
                updating = scope.spawn(|| db.execute(update));
            }
            admin.holds(waiting)
        });
        let latest: i64 = db.value("SELECT last_value FROM versions").parse().unwrap();
        eventually("the update's event", || {
            pipeline.events("kites").iter().any(|event| event["after"]["version"] == latest)
        });
        assert!(db.holds(&format!("SELECT version < {latest} FROM kites WHERE id = 2")));

        ask(&pipeline, &[]).exits_with(0);
        eventually("the read to end, or to wait for that commit", || {
            ["finished reading", "waits for an open transaction"]
                .iter()
                .any(|text| walfeed.log().contains(text))
        });
        admin.execute("ALTER SYSTEM RESET synchronous_standby_names");
        admin.execute("SELECT pg_reload_conf()");
    });

    walfeed.wait_for_log("finished reading table public.kites");
    walfeed.terminate();
    assert_no_key_goes_back(&pipeline.events("kites"));
    assert_rebuilt(&pipeline, "kites");
}

#[test]
fn a_table_without_a_key_is_published_again_at_an_exact_cut() {
    let pipeline = Pipeline::new();
    create_kites(&pipeline.db, 100);
    pipeline.db.execute("CREATE TABLE log (n int8); CREATE TABLE bag (n int8); ALTER TABLE bag REPLICA IDENTITY FULL");
    let args = ["--snapshot", "initial", "--insert-only", "log"];
    let mut walfeed = pipeline.start(&args);
    let more = "INSERT INTO log VALUES (1); INSERT INTO bag VALUES (1); UPDATE bag SET n = n + 1 WHERE n < 3";
    let writer = Writer::start(&pipeline.db, 100, more);

    for _ in 0..2 {
        pipeline.command("snapshot").args(&["--table", "*", "--wait"]).exits_with(0);
    }
    drop(writer);
    walfeed.terminate();
    pipeline.catch_up(&args);

    for table in ["kites", "log", "bag"] {
        assert_rebuilt(&pipeline, table);
    }
    assert!(reads(&pipeline.events("bag")) > 0);
}

#[test]
fn a_failed_request_does_not_fail_a_run_that_ends_by_itself() {
    let pipeline = Pipeline::new();
    create_kites(&pipeline.db, 3);
    pipeline.catch_up(&[]);
    ask(&pipeline, &["--where", "colour = 1"]).exits_with(0);

    assert!(pipeline.catch_up(&[]).log().contains("colour"));
    assert!(!pipeline.catch_up(&[]).log().contains("colour"));
}

#[test]
fn a_condition_that_is_slow_to_meet_is_read_range_by_range() {
    let pipeline = Pipeline::new();
    create_kites(&pipeline.db, 26_000);
    let _walfeed = pipeline.start(&[]);

    let slow = "CASE WHEN id = 1 THEN pg_sleep(2.2) IS NULL ELSE id IN (2, 25000, 25001) END";
    ask(&pipeline, &["--where", slow, "--wait"]).exits_with(0);

    pipeline.wait_for_row_ids("kites", &[2, 25000, 25001]);
}
