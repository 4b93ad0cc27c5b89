//! `kill -9` of walfeed and of the server.

use std::fs;

use serde_json::Value;

use super::{DELIVERIES, commit, is_confirmed, kite_ids, with_kites, without_repeats};
use crate::support::*;

/// pgbench's own transaction, on few enough accounts to load in a moment.
const TRANSFER: &str = r"
\set aid random(1, 500)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, now());
END;
";

fn sorted(rows: impl Iterator<Item = Value>) -> Vec<String> {
    let mut rows: Vec<_> = rows.map(|row| row.to_string()).collect();
    rows.sort();
    rows
}

#[test]
fn pgbench_is_rebuilt_from_kafka_after_repeated_kills_under_load() {
    let postgres = Postgres::private();
    let db = postgres.database();
    Process::run(postgres.tool("pgbench").args(["--initialize", "--init-steps=tp", &db.url()]));
    let variants = ["--plugin=pgoutput", "--plugin=test_decoding", DELIVERIES[1]];
    let pipelines = variants.map(|_| Pipeline::on(db.on(&postgres), &Kafka::shared()));
    let flags = |n: usize| [variants[n], "--insert-only=public.pgbench_history", Probe::HTTP];
    (0..3).for_each(|n| drop(pipelines[n].catch_up(&flags(n))));
    db.execute(
        "INSERT INTO pgbench_branches VALUES (1, 0);
         INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 1, 0;
         INSERT INTO pgbench_accounts SELECT generate_series(1, 500), 1, 0",
    );
    let script = postgres.socket_dir().join("transfer.sql");
    fs::write(&script, TRANSFER).unwrap();
    let mut pgbench = postgres.tool("pgbench");
    pgbench.args(["--no-vacuum", "--client=3", "--rate=150", "--time=600", "--file"]);
    let log = postgres.socket_dir().join("pgbench.log");
    let load = Process::spawn_logged(pgbench.arg(&script).arg(db.url()), &log, Signal::SIGKILL);

    std::thread::scope(|scope| {
        for (n, pipeline) in pipelines.iter().enumerate() {
            scope.spawn(move || {
                // Some runs die while they catch up, and some once they have committed.
                for events in [1, 0, 200, 0, 1, 400] {
                    let mut walfeed = pipeline.start(&flags(n));
                    let probe = Probe::of(&mut walfeed);
                    eventually("progress", || probe.metric("walfeed_events_total") >= events);
                    walfeed.kill();
                }
            });
        }
    });
    drop(load);
    eventually("pgbench's sessions to end", || {
        db.holds("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'")
    });

    for (n, pipeline) in pipelines.iter().enumerate() {
        pipeline.catch_up(&flags(n));
        for table in ["accounts", "tellers", "branches", "history"].map(|t| format!("pgbench_{t}"))
        {
            let mut records = pipeline.records(&table);
            if variants[n] == DELIVERIES[1] {
                records = without_repeats(records);
            }
            let rows = db.column(&format!("SELECT to_json(t) FROM {table} t"));
            let expected = sorted(rows.iter().map(|row| serde_json::from_str(row).unwrap()));
            assert!(!expected.is_empty());
            assert_eq!(sorted(replay(&records).into_values()), expected, "{table} {}", variants[n]);
        }
    }
}

#[test]
fn a_slot_that_fell_back_in_a_server_crash_repeats_nothing() {
    let postgres = Postgres::private();
    for flags in [["--plugin=pgoutput", DELIVERIES[0]], ["--plugin=test_decoding", DELIVERIES[1]]] {
        let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
        let mut walfeed = pipeline.start(&flags);
        let file = postgres.data_dir().join(format!("pg_replslot/{}/state", pipeline.slot()));
        let saved = fs::read(&file).unwrap();
        let first = commit(&pipeline, "INSERT INTO kites VALUES (1), (2)");
        let second = commit(&pipeline, "INSERT INTO kites VALUES (3)");
        eventually("the rows to be confirmed", || is_confirmed(&pipeline, second));

        walfeed.freeze();
        postgres.stop_immediate();
        // The server saves a slot only now and then, and may just have done so.
        fs::write(&file, saved).unwrap();
        postgres.start();
        assert!(!is_confirmed(&pipeline, first));
        let third = commit(&pipeline, "INSERT INTO kites VALUES (4)");
        walfeed.thaw();

        eventually("the new row to be confirmed", || is_confirmed(&pipeline, third));
        assert_eq!(kite_ids(&pipeline), [1, 2, 3, 4]);
        assert!(walfeed.terminate().success());
    }
}
