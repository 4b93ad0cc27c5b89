//! Existing rows: the first snapshot, backfills, and `verify`.

mod backfill;
mod ddl;
mod in_avro;
mod initial;
mod same_rows;
mod verify;
mod verify_formats;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use rand::prelude::*;
use serde_json::Value;

use crate::support::*;

const INITIAL: &[&str] = &["--snapshot", "initial"];
/// SQL for a value that the [`Gate`] does not let past.
const HALT: &str = "repeat('HALT', 8)";

/// A proxy that holds up whichever connection is about to deliver a [`HALT`], until it is opened.
struct Gate {
    _proxy: Proxy,
    url: String,
    open: Arc<AtomicBool>,
    reached: Arc<AtomicBool>,
}

impl Gate {
    fn before(db: &Database) -> Gate {
        let proxy = Proxy::to(db.postgres().port());
        let (open, reached) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let flags = (open.clone(), reached.clone());
        proxy.intercept(move |_, direction| {
            let (open, reached) = flags.clone();
            move |chunk: &mut Vec<u8>| {
                if direction == Direction::ToClient
                    && memchr::memmem::find(chunk, b"HALTHALT").is_some()
                {
                    reached.store(true, SeqCst);
                    while !open.load(SeqCst) {
                        std::thread::sleep(Duration::from_millis(5));
                    }
                }
            }
        });
        Gate { url: db.url_through(proxy.port()), _proxy: proxy, open, reached }
    }

    fn args(&self) -> [&str; 4] {
        ["--snapshot", "initial", "--postgres", &self.url]
    }

    fn wait(&self) {
        eventually("the read to reach the gate", || self.reached.load(SeqCst));
    }

    fn open(&self) {
        self.open.store(true, SeqCst);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

/// `kites`, with `rows` rows. Every twentieth has a value that is stored out of line.
fn create_kites(db: &Database, rows: usize) {
    db.execute(&format!(
        "CREATE TABLE kites (id int PRIMARY KEY, version int8 NOT NULL DEFAULT 0, note text, manual text);
         ALTER TABLE kites ALTER manual SET STORAGE EXTERNAL;
         CREATE SEQUENCE versions;
         INSERT INTO kites SELECT n, 0, 'kite ' || n, CASE WHEN n % 20 = 0 THEN repeat(md5(n::text), 70) END
         FROM generate_series(1, {rows}) n; ANALYZE kites"
    ));
}

/// Updates, deletes, inserts and re-keys `kites` until it is dropped. Each write raises `version`.
struct Writer(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Writer {
    fn start(db: &Database, rows: usize, more: &'static str) -> Writer {
        let (session, stop) = (db.session(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            let mut random = StdRng::seed_from_u64(7);
            while !stopped.load(SeqCst) {
                let [id, other] = [(); 2].map(|()| random.random_range(1..=rows / 10) * 10);
                let next = "nextval('versions')";
                session.execute(&match random.random_range(0..5) {
                    0 => format!("DELETE FROM kites WHERE id = {id}"),
                    1 => format!("INSERT INTO kites VALUES ({id}, {next}, 'new') ON CONFLICT DO NOTHING; {more}"),
                    2 => format!(
                        "UPDATE kites SET id = {other}, version = {next} WHERE id = {id} \
                         AND NOT EXISTS (SELECT FROM kites WHERE id = {other})"
                    ),
                    _ => format!("UPDATE kites SET version = {next} WHERE id = {id}"),
                });
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Writer(stop, Some(thread))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
        let written = self.1.take().unwrap().join();
        assert!(written.is_ok() || std::thread::panicking());
    }
}

/// The table, as PostgreSQL itself puts it into JSON, is what a consumer rebuilds.
#[track_caller]
fn assert_rebuilt(pipeline: &Pipeline, table: &str) {
    let count = |rows: Vec<Value>| {
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(row.to_string()).or_insert(0) += 1);
        counts
    };
    let rows = pipeline.db.column(&format!("SELECT to_json(t) FROM {table} t"));
    let expected = count(rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect());
    let rebuilt = count(pipeline.rebuild(table).into_values().collect());
    let only_in = |one: &BTreeMap<String, i32>, other: &BTreeMap<String, i32>| -> Vec<String> {
        one.iter()
            .filter(|(row, n)| other.get(*row) != Some(n))
            .take(3)
            .map(|(row, _)| row.clone())
            .collect()
    };
    assert_eq!(
        (only_in(&expected, &rebuilt), only_in(&rebuilt, &expected)),
        (vec![], vec![]),
        "table, topic"
    );
}

#[track_caller]
fn assert_no_key_goes_back(events: &[Value]) {
    let mut latest = BTreeMap::new();
    let mut deleted = BTreeMap::new();
    for event in events {
        if event["op"] == "d" {
            deleted.insert(event["before"]["id"].as_i64(), true);
            continue;
        }
        let (id, version) = (event["after"]["id"].as_i64(), event["after"]["version"].as_i64());
        assert!(latest.insert(id, version) <= Some(version), "an older state in {event}");
        let was_deleted = deleted.insert(id, false) == Some(true);
        assert!(!was_deleted || event["op"] == "c", "a deleted row came back in {event}");
    }
}

fn reads(events: &[Value]) -> usize {
    events.iter().filter(|event| event["op"] == "r").count()
}
