//! The workloads.

use std::thread;
use std::time::Duration;

use crate::backlog::Backlog;
use crate::content::Expected;
use crate::measure::{Meter, Sample, compare};
use crate::rig::{LARGEST_RECORD, Rig, drop_slots, settle};
use crate::support::*;

const BULK_TABLE: &str = "CREATE TABLE bulk (
    id bigint PRIMARY KEY, customer int, reference uuid, status text, total numeric(12, 2),
    quantity smallint, paid boolean, placed_at timestamptz, attributes jsonb, note text)";

const BLOBS_TABLE: &str = "CREATE TABLE blobs (id bigint PRIMARY KEY, body text);
    ALTER TABLE blobs ALTER body SET STORAGE external";

/// Rows of about 240 bytes, in transactions of 1,000.
fn load_bulk(db: &Database, rows: u64) {
    let session = db.session();
    session.execute("SET synchronous_commit = off");
    for first in (1..=rows).step_by(1000) {
        session.execute(&format!(
            "INSERT INTO bulk SELECT n, n % 100003, md5(n::text)::uuid,
                 (ARRAY['new', 'paid', 'shipped'])[n % 3 + 1], n % 99991 / 100.0, n % 20, n % 2 = 0,
                 timestamptz '2025-01-01' + n * interval '1.000001 s',
                 jsonb_build_object('channel', 'web', 'coupon', n % 1000),
                 'Leave it with the neighbour at number ' || md5((-n)::text) || md5((n * 7)::text)
             FROM generate_series({first}::bigint, {}) n",
            rows.min(first + 999)
        ));
    }
}

fn beside_recvlogical(rig: &Rig, backlog: &Backlog, expected: &Expected) {
    let peer = ("pg_recvlogical", || backlog.discard());
    compare((rig.options.runs, expected.events()), || backlog.drain(expected), peer);
}

pub fn bulk(rig: &Rig) {
    let (db, rows) = (rig.database(), rig.options.scaled(1_000_000));
    println!("\nbulk: {rows} inserts in transactions of 1000");
    db.execute(BULK_TABLE);
    let backlog = Backlog::of(rig, &db, "bulk", || load_bulk(&db, rows));
    beside_recvlogical(rig, &backlog, &Expected::default().table(&db, "bulk", rows, "true"));
}

pub fn oltp(rig: &Rig) {
    let (db, transactions) = (rig.database(), rig.options.scaled(25_000) * 4);
    println!("\noltp: {transactions} pgbench transactions of 4 changes");
    let pgbench = |args: &[&str]| {
        let mut command = db.postgres().tool("pgbench");
        Process::run(
            command.env("PGOPTIONS", "-c synchronous_commit=off").args(args).arg(db.url()),
        );
    };
    pgbench(&["--initialize", &format!("--scale={}", rig.options.scaled(10))]);
    db.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL");
    let tables = "pgbench_accounts, pgbench_tellers, pgbench_branches, pgbench_history";
    let backlog = Backlog::of(rig, &db, tables, || {
        let each = format!("--transactions={}", transactions / 4);
        pgbench(&["--no-vacuum", "--protocol=prepared", "--client=4", &each]);
    });
    let mut expected = Expected::default().table(&db, "pgbench_history", transactions, "true");
    for (table, key) in [("accounts", "aid"), ("tellers", "tid"), ("branches", "bid")] {
        let touched = format!("{key} IN (SELECT {key} FROM pgbench_history)");
        expected = expected.table(&db, &format!("pgbench_{table}"), transactions, &touched);
    }
    beside_recvlogical(rig, &backlog, &expected);
}

pub fn snapshot(rig: &Rig) {
    let (db, rows) = (rig.database(), rig.options.scaled(1_000_000));
    println!("\nsnapshot: {rows} rows");
    db.execute(BULK_TABLE);
    load_bulk(&db, rows);
    settle(&db);
    let expected = Expected::default().table(&db, "bulk", rows, "true");
    let walfeed = || {
        let (name, flags) = (unique_name("rows"), ["--table", "public.bulk", "--snapshot", "only"]);
        let sample = Meter::start().walfeed(&mut rig.walfeed(&db, &name, &flags));
        expected.check(&rig.kafka, &name);
        drop_slots(&db, "");
        sample
    };
    let copy = || {
        let mut psql = db.postgres().tool("psql");
        psql.args(["--output=/dev/null", "--command=COPY bulk TO STDOUT", &db.url()]);
        Meter::start().tool(&mut psql)
    };
    compare((rig.options.runs, rows), walfeed, ("COPY", copy));
}

pub fn huge_transaction(rig: &Rig) {
    let (db, rows) = (rig.database(), rig.options.scaled((rig.options.gigabytes * 1e6) as u64));
    println!("\nhuge-transaction: {rows} rows of 1 kB, {:.2} GB", rows as f64 / 1e6);
    db.execute(BLOBS_TABLE);
    let backlog = Backlog::of(rig, &db, "blobs", || {
        let session = db.session();
        session.execute("BEGIN");
        for first in (1..=rows).step_by(100_000) {
            session.execute(&format!(
                "INSERT INTO blobs SELECT n, repeat(md5(n::text), 31) FROM generate_series({first}, {}) n",
                rows.min(first + 99_999)
            ));
        }
        session.execute("COMMIT");
    });
    report_memory(&backlog.drain(&Expected::default().table(&db, "blobs", rows, "true")));
}

pub fn huge_values(rig: &Rig) {
    let (db, rows) = (rig.database(), rig.options.scaled(20));
    println!("\nhuge-values: {rows} of 50 MB in one transaction");
    db.execute(BLOBS_TABLE);
    let backlog = Backlog::of(rig, &db, "blobs", || {
        db.execute(&format!(
            "INSERT INTO blobs SELECT n, n || body FROM generate_series(1, {rows}) n,
             (SELECT string_agg(md5(m::text), '') body FROM generate_series(1, 50000000 / 32) m) _"
        ));
    });
    let expected = Expected::default().table(&db, "blobs", rows, "true");
    let limit = format!("message.max.bytes={LARGEST_RECORD}");
    report_memory(&backlog.drain_with(&expected, &["-X", &limit], |_| ()));
}

pub fn outage(rig: &Rig) {
    let (db, rows, seconds) =
        (rig.database(), rig.options.scaled(5_000_000), rig.options.scaled(60));
    println!("\noutage: the broker frozen for {seconds} s under {rows} inserts");
    db.execute(BULK_TABLE);
    let backlog = Backlog::of(rig, &db, "bulk", || load_bulk(&db, rows));
    let expected = Expected::default().table(&db, "bulk", rows, "true");
    report_memory(&backlog.drain_with(&expected, &[], |walfeed| {
        walfeed.wait_for_log("streaming from");
        thread::sleep(Duration::from_millis(500));
        rig.kafka.freeze();
        thread::sleep(Duration::from_secs(seconds));
        assert!(walfeed.is_running(), "walfeed ended before the broker came back");
        rig.kafka.thaw();
    }));
}

fn report_memory(Sample { seconds, peak_megabytes, .. }: &Sample) {
    println!("  peak memory {peak_megabytes:.0} MB; all in Kafka after {seconds:.1} s");
}
