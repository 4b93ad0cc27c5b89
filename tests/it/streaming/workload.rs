//! A seeded random workload, which both plugins must publish alike and which must rebuild its tables.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::*;

const TABLES: [&str; 4] = ["plain", "whole", "indexed", "keyless"];

const SET_UP: &str = "
    CREATE TABLE keyless (id int NOT NULL, n int NOT NULL, note text, body text);
    ALTER TABLE keyless ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
    CREATE TABLE plain (LIKE keyless INCLUDING STORAGE, PRIMARY KEY (id));
    CREATE TABLE whole (LIKE plain INCLUDING ALL);
    ALTER TABLE whole REPLICA IDENTITY FULL;
    CREATE TABLE indexed (LIKE keyless INCLUDING STORAGE, UNIQUE (id));
    ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key";

/// Makes one random change. `id` is the first of ten that no row has had.
fn change(session: &Session, random: &mut StdRng, id: usize) {
    let table = TABLES[random.random_range(0..TABLES.len())];
    let some = format!("id % 7 = {}", random.random_range(0..7));
    let texts = ["NULL", "''", "'null'", "'it''s'", r"E'\n z[text]:'", "repeat('é', 1500)"];
    let mut text = || texts[random.random_range(0..texts.len())];
    let (note, body) = (format!("left({}, 20)", text()), text());
    let insert = format!("INSERT INTO {table} VALUES ({id}, 0, {note}, {body})");
    session.execute(&match random.random_range(0..40) {
        0..12 => insert,
        12..20 => format!("UPDATE {table} SET n = n + 1, note = {note} WHERE {some}"),
        20..25 => format!("UPDATE {table} SET body = {body} WHERE {some}"),
        // Without FULL, a new key's event has a large value only if the update writes it.
        25..30 => format!(
            "UPDATE {table} SET id = {id}, body = body || '' WHERE id = (SELECT min(id) FROM {table})"
        ),
        30..33 => format!("DELETE FROM {table} WHERE {some}"),
        33..35 => format!("SAVEPOINT s; {insert}; ROLLBACK TO s"),
        35..39 => {
            let rows: String = (id..id + 10).map(|id| format!("{id}\t0\t\\N\tcopied\n")).collect();
            session.copy_in(&format!("COPY {table} FROM STDIN"), rows);
            return;
        }
        _ => format!("TRUNCATE {table}"),
    });
}

#[test]
fn both_plugins_publish_the_same_keys_and_rows() {
    let mut both = BothPlugins::new();
    both.db.execute(SET_UP);
    both.configure(&[], "topics.partitions = 3");
    both.catch_up();
    let (session, mut random) = (both.db.session(), StdRng::seed_from_u64(11));
    for transaction in 0..200 {
        session.execute("BEGIN");
        for nth in 0..random.random_range(1..8) {
            change(&session, &mut random, transaction * 100 + nth * 10);
        }
        session.execute(if random.random_bool(0.9) { "COMMIT" } else { "ROLLBACK" });
    }

    both.catch_up();

    for table in TABLES {
        assert!(both.events(table).len() > 200, "{table} saw too little");
        let stored = session.column(&format!("SELECT to_json(t) FROM {table} t ORDER BY id"));
        let stored: Vec<Value> = stored.iter().map(|row| row.parse().unwrap()).collect();
        for pipeline in &both.pipelines {
            let mut rebuilt: Vec<Value> = pipeline.rebuild(table).into_values().collect();
            rebuilt.sort_by_key(|row| row["id"].as_i64());
            assert_eq!(rebuilt, stored, "{table}");
        }
    }
}
