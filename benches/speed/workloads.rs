//! What is written to the database, and what the topics must then hold.

use crate::content::Expected;
use crate::link::Link;
use crate::rig::{Rig, settle};
use crate::support::*;

/// The name of the slot that holds a workload's changes, and of its publication.
pub const BACKLOG: &str = "backlog";

pub const BULK_TABLE: &str = "CREATE TABLE bulk (
    id bigint PRIMARY KEY, customer int, reference uuid, status text, total numeric(12, 2),
    quantity smallint, paid boolean, placed_at timestamptz, attributes jsonb, note text)";

pub struct Workload {
    pub name: &'static str,
    pub db: Database,
    pub expected: Expected,
    /// The end of its WAL.
    pub end: String,
    pub sslmode: &'static str,
    link: Option<Link>,
}

impl Workload {
    /// Holds back in a slot what `load` writes to the tables that exist.
    pub fn new(
        rig: &Rig,
        (name, what): (&'static str, String),
        db: Database,
        load: impl FnOnce(&Database) -> Expected,
    ) -> Workload {
        println!("\n{name}: {what}");
        let (plugin, tables) = (
            &rig.options.plugin,
            "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'public'",
        );
        db.execute(&format!("CREATE PUBLICATION {BACKLOG} FOR TABLE {}", db.value(tables)));
        db.execute(&format!("SELECT pg_create_logical_replication_slot('{BACKLOG}', '{plugin}')"));
        let expected = load(&db);
        settle(&db);
        let end = db.value("SELECT pg_current_wal_flush_lsn()");
        Workload { name, db, expected, end, sslmode: "disable", link: None }
    }

    /// Where readers find the server.
    pub fn port(&self) -> u16 {
        self.link.as_ref().map_or(self.db.postgres().port(), Link::port)
    }

    pub fn url(&self) -> String {
        format!("{}?sslmode={}", self.db.url_through(self.port()), self.sslmode)
    }
}

/// Runs `statement` for each slice of `1..=count`, which it knows as `$SLICE`.
pub fn in_slices(db: &Database, (count, slice): (u64, u64), statement: &str) {
    let session = db.session();
    session.execute("SET synchronous_commit = off");
    for first in (1..=count).step_by(slice as usize) {
        let series =
            format!("generate_series({first}::bigint, {}) n", count.min(first + slice - 1));
        session.execute(&statement.replace("$SLICE", &series));
    }
}

/// Rows of about 240 bytes.
pub fn insert_bulk(table: &str) -> String {
    format!(
        "INSERT INTO {table} SELECT n, n % 100003, md5(n::text)::uuid,
             (ARRAY['new', 'paid', 'shipped'])[n % 3 + 1], n % 99991 / 100.0, n % 20, n % 2 = 0,
             timestamptz '2025-01-01' + n * interval '1.000001 s',
             jsonb_build_object('channel', 'web', 'coupon', n % 1000),
             'Leave it with the neighbour at number ' || md5((-n)::text) || md5((n * 7)::text)
         FROM $SLICE"
    )
}

/// Inserts into one table, called `bulk` whatever its columns.
pub fn inserts(
    rig: &Rig,
    (name, db): (&'static str, Database),
    (table, statement): (&str, &str),
    (rows, slice): (u64, u64),
) -> Workload {
    db.execute(table);
    let what = format!("{rows} inserts in transactions of {}", slice.min(rows));
    Workload::new(rig, (name, what), db, |db| {
        in_slices(db, (rows, slice), statement);
        Expected::default().table(&db.session(), "bulk", rows, "true")
    })
}

fn bulk_rows(rig: &Rig, name: &'static str, db: Database, (rows, slice): (u64, u64)) -> Workload {
    inserts(rig, (name, db), (BULK_TABLE, &insert_bulk("bulk")), (rig.options.scaled(rows), slice))
}

pub fn bulk(rig: &Rig, rows: u64) -> Workload {
    bulk_rows(rig, "bulk", rig.database(), (rows, 1000))
}

pub fn one_transaction(rig: &Rig) -> Workload {
    bulk_rows(rig, "one-transaction", rig.database(), (400_000, u32::MAX.into()))
}

pub fn tls(rig: &Rig) -> Workload {
    let identity = Authority::new().issue("server", &["127.0.0.1"]);
    let db = rig.postgres().tls(identity.certificate_pem(), identity.key_pem()).start().database();
    Workload { sslmode: "require", ..bulk_rows(rig, "tls", db, (400_000, 1000)) }
}

pub fn delay(rig: &Rig) -> Workload {
    let workload = bulk_rows(rig, "delay", rig.database(), (400_000, 1000));
    Workload { link: Some(Link::to(workload.port())), ..workload }
}

pub fn wide_rows(rig: &Rig) -> Workload {
    let table = "CREATE TABLE bulk (id bigint PRIMARY KEY, body text)";
    let statement =
        "INSERT INTO bulk SELECT n, substr(words, (n * 7919 % 1000000)::int + 1, 8000) FROM $SLICE,
        (SELECT string_agg(left(md5((m % 5000)::text), m % 7 + 3), ' ' ORDER BY md5(m::text)) words
         FROM generate_series(1, 150000) m) _";
    let db = rig.postgres().start().database_with("ENCODING 'SQL_ASCII' LOCALE 'C'");
    inserts(rig, ("wide-rows", db), (table, statement), (rig.options.scaled(50_000), 2000))
}

pub fn many_columns(rig: &Rig) -> Workload {
    let kinds = [
        ("int", "n % 1000 + #"),
        ("text", "'v' || n * #"),
        ("boolean", "n % # = 0"),
        ("numeric(9, 2)", "n % 977 + #.25"),
    ];
    let (columns, values): (String, String) = (1..200)
        .zip(kinds.iter().cycle())
        .map(|(nth, (kind, value))| {
            (format!(", c{nth} {kind}"), format!(", {}", value.replace('#', &nth.to_string())))
        })
        .unzip();
    let table = format!("CREATE TABLE bulk (id bigint PRIMARY KEY{columns})");
    let statement = format!("INSERT INTO bulk SELECT n{values} FROM $SLICE");
    inserts(
        rig,
        ("many-columns", rig.database()),
        (&table, &statement),
        (rig.options.scaled(60_000), 1000),
    )
}

pub fn escapes(rig: &Rig) -> Workload {
    let table = "CREATE TABLE bulk (id bigint PRIMARY KEY, body text)";
    let statement = r#"INSERT INTO bulk SELECT n, repeat(E'"C:\\dir\\' || n || E'"\n\tsüß 東京 ', 16) FROM $SLICE"#;
    inserts(
        rig,
        ("escapes", rig.database()),
        (table, statement),
        (rig.options.scaled(400_000), 1000),
    )
}

pub fn full_updates(rig: &Rig) -> Workload {
    let (db, rows) = (rig.database(), rig.options.scaled(300_000));
    db.execute(&format!("{BULK_TABLE}; ALTER TABLE bulk REPLICA IDENTITY FULL"));
    in_slices(&db, (rows, rows), &insert_bulk("bulk"));
    Workload::new(rig, ("full-updates", format!("{rows} in transactions of 1000")), db, |db| {
        let update =
            "UPDATE bulk SET quantity = quantity + 1 WHERE id = ANY (ARRAY(SELECT n FROM $SLICE))";
        in_slices(db, (rows, 1000), update);
        Expected::default().table(&db.session(), "bulk", rows, "true")
    })
}

pub fn many_tables(rig: &Rig) -> Workload {
    let (db, rounds) = (rig.database(), rig.options.scaled(10));
    let (session, tables) = (db.session(), || (0..2000).map(|nth| format!("t{nth}")));
    session.execute("SET synchronous_commit = off");
    tables().for_each(|table| session.execute(&BULK_TABLE.replace("bulk", &table)));
    let what = format!("{} inserts into 2000 tables, in transactions of 25", rounds * 50_000);
    Workload::new(rig, ("many-tables", what), db, |_| {
        for first in (0..rounds).map(|round| round * 25 + 1) {
            let series = format!("generate_series({first}::bigint, {}) n", first + 24);
            tables()
                .for_each(|table| session.execute(&insert_bulk(&table).replace("$SLICE", &series)));
        }
        tables().fold(Expected::default(), |all, table| {
            all.table(&session, &table, rounds * 25, "true")
        })
    })
}

pub fn pgbench(db: &Database, synchronous: &str, args: &[&str]) -> String {
    let mut command = db.postgres().tool("pgbench");
    command.env("PGOPTIONS", format!("-c synchronous_commit={synchronous}"));
    Process::run(command.args(args).arg(db.url()))
}

pub fn oltp(rig: &Rig) -> Workload {
    let (db, transactions) = (rig.database(), rig.options.scaled(50_000) * 4);
    pgbench(&db, "off", &["--initialize", &format!("--scale={}", rig.options.scaled(10))]);
    db.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL");
    let what = format!("{transactions} pgbench transactions of 4 changes");
    Workload::new(rig, ("oltp", what), db, |db| {
        let each = format!("--transactions={}", transactions / 4);
        pgbench(db, "off", &["--no-vacuum", "--protocol=prepared", "--client=4", &each]);
        let keyed = [("accounts", "aid"), ("tellers", "tid"), ("branches", "bid")];
        let all = keyed.iter().fold(Expected::default(), |all, (table, key)| {
            let touched = format!("{key} IN (SELECT {key} FROM pgbench_history)");
            all.table(&db.session(), &format!("pgbench_{table}"), transactions, &touched)
        });
        all.table(&db.session(), "pgbench_history", transactions, "true")
    })
}
