//! The application: concurrent writers that carry on through every fault.
//!
//! A key changes by changing its sign, so keys die and come back, and `id IN (n, -n)` finds a row
//! wherever it is.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::prelude::*;

use crate::support::*;
use crate::world::World;

pub const TABLES: [&str; 3] = ["accounts", "documents", KEYLESS];
pub const KEYLESS: &str = "ledger";

const ACCOUNTS: i64 = 20_000;
const DOCUMENTS: i64 = 30;
const OPENING_BALANCE: i64 = 1000;
pub const TOTAL: i64 = ACCOUNTS * OPENING_BALANCE;

/// The arguments of `walfeed snapshot`, taken in turn. Their number is odd, so that each meets both cues.
pub const BACKFILLS: [&[&str]; 5] = [
    &["--table", "public.accounts"],
    &["--table", "public.accounts", "--where", "id % 2 = 0"],
    &["--table", "public.ledger"],
    &["--table", "public.accounts", "--where", "id < 5000"],
    &["--table", "public.accounts", "--table", "public.documents"],
];

/// The server logs one only every 15 s, which is too far apart for chunks as small as a run's.
const RESTART_POINT: &str = "SELECT pg_log_standby_snapshot()";

static STOP: AtomicBool = AtomicBool::new(false);

pub fn create_tables(db: &Session) {
    db.execute(include_str!("schema.sql"));
}

pub fn load(db: &Session) {
    db.execute(&format!(
        "INSERT INTO accounts (id, balance) SELECT generate_series(1, {ACCOUNTS}), {OPENING_BALANCE};
         INSERT INTO documents (id, body) SELECT generate_series(1, {DOCUMENTS}), large_text(8);
         INSERT INTO ledger (memo) SELECT 'opening' FROM generate_series(1, 2000)"
    ));
}

/// These rows are not in the stream, and can only be read.
pub fn load_before_the_slot(db: &Session) {
    load(db);
    db.execute("UPDATE oracle.history SET op = 'r'");
}

pub fn write_last_entry(db: &Session) {
    db.execute("INSERT INTO ledger (memo) VALUES ('closing')");
}

/// About a megabyte of WAL, or what of it the server is there for. With the least
/// `logical_decoding_work_mem`, that is eight chunks of a catch-up.
pub fn write_backlog(world: &World) {
    let Ok(db) = world.databases.try_session() else { return };
    for _ in 0..100 {
        let entries = "INSERT INTO ledger (memo) SELECT 'backlog' FROM generate_series(1, 25)";
        let _ = db.try_query(entries).and_then(|_| db.try_query(RESTART_POINT));
    }
}

pub struct Writers(Vec<JoinHandle<()>>);

pub fn start(world: &'static World) -> Writers {
    let writer = |number| thread::spawn(move || write(world, number));
    Writers((1..=3).map(writer).collect())
}

impl Writers {
    pub fn stop(self) {
        STOP.store(true, Ordering::Relaxed);
        self.0.into_iter().for_each(|writer| writer.join().unwrap());
    }
}

fn write(world: &World, number: u64) {
    let mut rng = StdRng::seed_from_u64(world.options.seed ^ (number << 32));
    let mut session = None;
    while !STOP.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(rng.random_range(10..120)));
        let sql = transaction(&mut rng, world.options.stream_only);
        let Some(db) = session.take().or_else(|| world.databases.try_session().ok()) else {
            continue;
        };
        match db.try_query(&sql) {
            Ok(_) => session = Some(db),
            // Deadlocks and lost servers are expected. Class 42 is a mistake in the SQL.
            Err(error) => assert!(!error.starts_with("42"), "{error}\nin: {sql}"),
        }
    }
}

fn transaction(rng: &mut StdRng, stream_only: bool) -> String {
    let mut account = || {
        let among = if rng.random_bool(0.5) { 20 } else { ACCOUNTS };
        rng.random_range(1..=among)
    };
    let (from, to) = (account(), account());
    let (document, amount) = (rng.random_range(1..=DOCUMENTS), rng.random_range(1..100));
    let row = |id| format!("WHERE id IN ({id}, -{id})");
    let credit = |id, sum| format!("UPDATE accounts SET balance = balance + {sum} {}", row(id));
    let transfer = format!("{}; {}", credit(from, -amount), credit(to, amount));
    let entry = format!("INSERT INTO ledger (memo) VALUES ('{from} to {to}')");
    let forgery = format!("{}; INSERT INTO ledger (memo) VALUES ('undone')", credit(to, TOTAL));
    let body = format!("large_text({})", 3 + amount / 2);
    let sweep = format!("UPDATE accounts SET note = 'swept' WHERE id BETWEEN {to} AND {to} + 400");
    match rng.random_range(0..1000) {
        0..50 => RESTART_POINT.into(),
        50..480 => format!("{transfer}; {entry}"),
        480..500 => format!("{entry}; SELECT pg_sleep(0.3); {transfer}"),
        500..590 => format!("UPDATE accounts SET id = -id {}; {transfer}", row(from)),
        590..690 => format!(
            "BEGIN; SAVEPOINT a; {transfer}; SAVEPOINT b; {forgery}; ROLLBACK TO b; {entry}; COMMIT"
        ),
        690..750 => format!("BEGIN; {forgery}; ROLLBACK"),
        750..790 => format!("UPDATE documents SET body = {body} {}", row(document)),
        790..900 => format!("UPDATE documents SET title = 'draft {amount}' {}", row(document)),
        // The stream does not carry the body to the new key; only a read of the table does.
        900..920 if stream_only => {
            format!("UPDATE documents SET id = -id, body = {body} {}", row(document))
        }
        900..920 => format!("UPDATE documents SET id = -id {}", row(document)),
        920..940 => format!("DELETE FROM documents {}", row(document)),
        940..986 => format!(
            "INSERT INTO documents (id, body) SELECT {document}, {body}
             WHERE NOT EXISTS (SELECT FROM documents {})",
            row(document)
        ),
        986..990 => sweep,
        990..993 => format!("BEGIN; {entry}; SAVEPOINT a; {sweep}; ROLLBACK TO a; COMMIT"),
        993..998 => format!("SELECT reshape({from})"),
        998 => "VACUUM FULL documents".into(),
        _ => "VACUUM FULL accounts".into(),
    }
}
