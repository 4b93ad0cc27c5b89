//! `walfeed status`.

use serde_json::{Value, json};

use crate::slots::write_segments;
use crate::support::*;

/// Waits for a report that meets `condition`, among those that are printed from now on.
#[track_caller]
fn report(watch: &Walfeed, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let seen = watch.json_lines().len();
    eventually(what, || watch.json_lines().into_iter().skip(seen).find(&condition))
}

#[test]
fn it_follows_a_pipeline_from_streaming_to_down_and_tells_what_holds_the_wal() {
    let postgres = Postgres::builder().setting("max_slot_wal_keep_size", "1GB").start();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared());
    let db = &pipeline.db;
    db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let mut walfeed = pipeline.start(&[]);
    let watch = pipeline.command("status --watch --json").spawn();
    pipeline.add_kite(1);
    let running =
        report(&watch, "no lag", |it| it["lag_bytes"] == 0 && it["last_commit_at"].is_string());
    assert_eq!((&running["state"], &running["lag_seconds"]), (&json!("streaming"), &json!(0.0)));
    let holder = db.value("SELECT pid FROM pg_locks WHERE locktype = 'advisory'");
    assert_eq!(running["leader"]["pid"].to_string(), holder);
    assert_eq!((&running["held_back_by"], &running["tables"]), (&json!([]), &json!(1)));

    let open = db.session();
    open.execute("BEGIN; INSERT INTO kites VALUES (2)");
    write_segments(db, 3);
    let held =
        report(&watch, "the transaction", |it| it["held_back_by"][0]["kind"] == "transaction");
    assert_eq!(
        held["held_back_by"][0]["process"]["pid"].to_string(),
        open.value("SELECT pg_backend_pid()")
    );
    assert!(held["retained_bytes"].as_u64() > Some(32 << 20));
    open.execute("PREPARE TRANSACTION 'slow'");
    report(&watch, "the prepared one", |it| it["held_back_by"][0]["gid"] == "slow");
    db.execute("COMMIT PREPARED 'slow'");

    walfeed.terminate();
    write_segments(db, 3);
    let down = report(&watch, "lag", |it| {
        it["state"] == "down" && it["lag_bytes"].as_u64() > Some(32 << 20)
    });
    assert!(down["leader"].is_null() && down["lag_seconds"].as_f64() > Some(0.0));
    assert_eq!(down["held_back_by"][0]["kind"], "no_reader");
    let [safe, rate] =
        ["safe_bytes", "wal_bytes_per_second"].map(|key| down[key].as_u64().unwrap());
    assert!(safe < 1 << 30);
    assert_eq!(down["seconds_until_lost"], safe / rate);
    let text = pipeline.command("status").exits_with(0).stdout();
    assert!(text.contains("DOWN") && text.contains("nobody reads the slot"), "{text}");

    postgres.stop_fast();
    let blind = report(&watch, "the outage", |it| it["state"] == "unknown");
    assert_eq!((&blind["position"], &blind["lag_bytes"]), (&down["position"], &Value::Null));
    postgres.start();
    report(&watch, "the server's return", |it| it["state"] == "down");
    db.execute(&format!(
        "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
        pipeline.slot()
    ));
    assert!(pipeline.command("status").exits_with(1).log().contains("ahead of the checkpoint"));
}

#[test]
fn either_server_alone_tells_what_it_knows() {
    let slot = unique_name("by_hand");
    let pipeline = Pipeline::new().with_first_kite(&["--slot", &slot]);
    let kafka = pipeline.kafka.bootstrap();
    let alone =
        Walfeed::command(&["status", "--json", "--name", &pipeline.name, "--kafka", &kafka]);
    let alone = alone.exits_with(0).json_lines().remove(0);
    assert_eq!((&alone["state"], &alone["slot_name"]), (&json!("unknown"), &json!(slot)));
    assert!(alone["position"].is_string() && alone["lag_bytes"].is_null());

    let silence = Proxy::to(pipeline.db.postgres().port());
    silence.black_hole();
    let broker = format!("127.0.0.1:{}", silence.port());
    let flags = ["--kafka", &broker, "--slot", &slot, "--timeout-seconds", "3"];
    let no_kafka =
        pipeline.command_with("status --json", &flags).exits_with(1).json_lines().remove(0);
    assert!(no_kafka["retained_bytes"].is_u64() && no_kafka["position"].is_null());
    assert!(no_kafka["problems"][0].as_str().unwrap().contains("Kafka"));

    let other = Database::new();
    let wrong = pipeline.command_with("status", &["--postgres", &other.url()]).exits_with(1);
    assert!(wrong.log().contains("belongs to database") && !wrong.stdout().contains("retained"));
}

#[test]
fn it_lists_waiting_and_failed_table_reads_and_the_last_error() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    pipeline.command("snapshot --table kites --where nonsense").exits_with(0);
    let status = || pipeline.command("status --json").exits_with(0).json_lines().remove(0);
    let waiting = status()["backfills"][0].clone();
    assert_eq!((&waiting["table"], &waiting["error"]), (&json!("public.kites"), &Value::Null));

    let _walfeed = pipeline.start(&[]);
    let failed = eventually("the failure", || {
        Some(status()).filter(|it| it["backfills"][0]["given_up"] == true)
    });
    assert!(failed["backfills"][0]["error"].as_str().unwrap().contains("nonsense"));
    assert!(pipeline.command("status").exits_with(0).stdout().contains("public.kites: FAILED"));

    assert!(failed["last_error"].is_null());
    pipeline.db.execute(&format!(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '{}'",
        pipeline.slot()
    ));
    let recovered = eventually("the error to be past", || {
        Some(status()).filter(|it| it["state"] == "streaming" && !it["last_error"].is_null())
    });
    assert!(recovered["last_error"]["cause"].as_str().unwrap().contains("administrator command"));
}
