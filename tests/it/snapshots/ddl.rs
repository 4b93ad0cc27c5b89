//! DDL beside a snapshot: no row goes missing, and the application is not held up.

use super::*;

/// One worker reads `first`, which stands at the gate, and has not touched the other tables yet.
fn stand_at_the_gate(pipeline: &Pipeline, gate: &Gate) -> Walfeed {
    let walfeed = pipeline.start(&[gate.args().as_slice(), &["--snapshot-workers", "1"]].concat());
    gate.wait();
    walfeed
}

fn create_first(db: &Database) {
    db.execute(&format!(
        "CREATE TABLE first (id int PRIMARY KEY, note text); INSERT INTO first VALUES (1, {HALT})"
    ));
}

#[test]
fn a_table_that_is_changed_after_the_cut_loses_no_row() {
    let pipeline = Pipeline::new();
    create_first(&pipeline.db);
    let tables = ["retyped", "renamed_column", "swapped", "vacuumed", "tides"];
    for table in &tables[..4] {
        pipeline.db.execute(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, a int, b int); INSERT INTO {table} SELECT n, n, -n FROM generate_series(1, 9) n"
        ));
    }
    pipeline.db.execute(
        "CREATE TABLE tides (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE tides_all PARTITION OF tides DEFAULT;
         INSERT INTO tides SELECT generate_series(1, 9); CREATE TABLE doomed (id int PRIMARY KEY)",
    );
    let gate = Gate::before(&pipeline.db);
    let mut walfeed = stand_at_the_gate(&pipeline, &gate);

    pipeline.db.execute(
        "ALTER TABLE retyped ALTER a TYPE int8; ALTER TABLE renamed_column RENAME a TO c; DROP TABLE doomed;
         ALTER TABLE swapped RENAME a TO c; ALTER TABLE swapped RENAME b TO a; ALTER TABLE swapped RENAME c TO b;
         ALTER TABLE tides_all SET UNLOGGED; ALTER TABLE tides_all SET LOGGED",
    );
    pipeline.db.execute("VACUUM FULL vacuumed");
    gate.open();

    walfeed.wait_for_log("rewritten");
    walfeed.wait_for_nth_log(6, "finished reading");
    walfeed.terminate();
    tables.iter().for_each(|table| assert_rebuilt(&pipeline, table));
}

#[test]
fn a_read_gives_way_to_waiting_ddl() {
    let pipeline = Pipeline::new();
    create_first(&pipeline.db);
    let gate = Gate::before(&pipeline.db);
    let mut walfeed = stand_at_the_gate(&pipeline, &gate);

    pipeline.db.execute("SET lock_timeout = '40s'; ALTER TABLE first ADD colour text");

    walfeed.wait_for_log("gives way");
    gate.open();
    walfeed.wait_for_log("finished reading");
    walfeed.terminate();
    assert_rebuilt(&pipeline, "first");
}

#[test]
fn rows_that_were_copied_before_a_truncate_do_not_follow_it() {
    let pipeline = Pipeline::new();
    create_first(&pipeline.db);
    create_kites(&pipeline.db, 9);
    let gate = Gate::before(&pipeline.db);
    let mut walfeed = pipeline.start(&gate.args());
    gate.wait();
    // The second worker copies kites and leaves. Its rows wait behind those of the first table.
    let one_left = "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                    AND backend_type = 'client backend' AND backend_xmin IS NOT NULL";
    eventually("kites to be copied", || pipeline.db.holds(one_left));

    pipeline.db.execute("TRUNCATE kites; INSERT INTO kites VALUES (3)");
    pipeline.wait_for_events("kites", 2);
    gate.open();

    walfeed.wait_for_log("finished reading table public.kites");
    walfeed.terminate();
    assert_rebuilt(&pipeline, "kites");
}
