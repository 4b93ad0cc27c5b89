//! A server whose past is not the one that Kafka has: a restore, another cluster, an upgrade.

use std::process::Command;

use crate::support::*;

const REWOUND: &str = "Kafka holds commits that this server never had";

fn private_pipeline() -> (Postgres, Pipeline) {
    let postgres = Postgres::private();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared()).with_first_kite(&[]);
    (postgres, pipeline)
}

#[test]
fn a_restored_backup_is_a_gap_on_the_same_timeline_and_on_a_new_one() {
    for new_timeline in [false, true] {
        let (postgres, mut pipeline) = private_pipeline();
        let backup = postgres.backup();
        // The copy's own checkpoints must not carry its WAL past the lost commit.
        pipeline.db.execute("SELECT pg_logical_emit_message(true, 'filler', '')");
        postgres.execute("SELECT pg_switch_wal()");
        pipeline.add_kite(2);
        pipeline.catch_up(&[]);

        let restored = if new_timeline { backup.in_recovery() } else { backup }.start();
        if new_timeline {
            restored.promote();
        }
        pipeline.db = pipeline.db.on(&restored);
        pipeline.refuses_to_run(&[], REWOUND);

        pipeline.reset();
        pipeline.add_kite(3);
        pipeline.catch_up(&[]);
        assert_eq!(pipeline.row_ids("kites"), [1, 2, 3]);
    }
}

/// A disk snapshot keeps the slot and the timeline. Once the WAL has grown again, no position tells.
#[test]
fn a_restored_disk_snapshot_is_a_gap_even_after_its_wal_has_caught_up() {
    let (postgres, pipeline) = private_pipeline();
    let (data, copy) = (postgres.data_dir(), postgres.data_dir().with_extension("copy"));
    postgres.stop_fast();
    Process::run(Command::new("cp").arg("-a").arg(&data).arg(&copy));
    postgres.start();
    pipeline.db.execute("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 100000))");
    pipeline.add_kite(2);
    pipeline.catch_up(&[]);

    postgres.stop_fast();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&copy, &data).unwrap();
    postgres.start();
    pipeline.add_kite(3);
    pipeline.db.execute("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 900000))");
    pipeline.refuses_to_run(&[], REWOUND);
    assert_eq!(pipeline.row_ids("kites"), [1, 2]);

    pipeline.reset();
    pipeline.add_kite(4);
    pipeline.catch_up(&[]);
    assert_eq!(pipeline.row_ids("kites"), [1, 2, 4]);
}

#[test]
fn a_pipeline_follows_its_database_to_a_new_cluster_after_reset_upgraded() {
    let (old, mut pipeline) = private_pipeline();
    let refused = pipeline.command("reset --upgraded --yes").exits_with(1);
    assert!(refused.log().contains("still the cluster"));

    let new = Postgres::builder().own_identity().start();
    let (name, dump) = (pipeline.db.name(), old.socket_dir().join("dump"));
    new.execute(&format!("CREATE ROLE {name} LOGIN REPLICATION"));
    new.execute(&format!("CREATE DATABASE {name} OWNER {name}"));
    Process::run(old.tool("pg_dump").arg("-Fc").arg("-f").arg(&dump).arg(pipeline.db.url()));
    pipeline.db = pipeline.db.on(&new);
    Process::run(old.tool("pg_restore").arg("-d").arg(pipeline.db.superuser_url()).arg(&dump));

    let mut walfeed = pipeline.run(&["--http", "127.0.0.1:0"]);
    let stop = walfeed.wait_for_log("but this server is cluster");
    assert!(stop.contains("walfeed reset --upgraded"));
    assert!(walfeed.get("/metrics").1.contains("walfeed_healthy 0"));
    assert!(pipeline.db.slots().is_empty());

    pipeline.command("reset --upgraded --yes").exits_with(0);
    pipeline.add_kite(2);
    pipeline.wait_for_row_ids("kites", &[1, 2]);
}

#[test]
fn another_database_under_the_same_name_is_refused_and_leaves_the_first_running() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    let walfeed = pipeline.start(&[]);
    let other = Database::new();

    pipeline.refuses_to_run(&["--postgres", &other.url()], "belongs to database");
    pipeline.command_with("reset --remove --yes", &["--postgres", &other.url()]).exits_with(1);

    pipeline.add_kite(2);
    pipeline.wait_for_row_ids("kites", &[1, 2]);
    assert_eq!(walfeed.log().matches("streaming from").count(), 1);
}
