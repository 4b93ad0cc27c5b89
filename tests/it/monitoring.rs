//! Probes, metrics and logs tell the truth, most of all when something is wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::positions::with_kites;
use crate::support::*;

const LAG: &str = "walfeed_slot_lag_seconds";
const RETAINED: &str = "walfeed_slot_retained_bytes";
const MEGABYTES_OF_WAL: &str =
    "SELECT pg_logical_emit_message(true, 'other', repeat('x', 4000000)), pg_current_xact_id()";

fn probes(probe: &Probe) -> [u16; 3] {
    ["/healthz", "/livez", "/readyz"].map(|path| probe.get(path).0)
}

#[test]
fn a_kafka_outage_is_unhealthy_and_lags_but_is_alive_and_ready() {
    let kafka = Kafka::exclusive();
    let pipeline = with_kites(Pipeline::on(Database::new(), &kafka));
    let mut walfeed = pipeline.start(&[Probe::HTTP, "--timeout-seconds=5"]);
    let probe = Probe::of(&mut walfeed);
    probe.wait_for(200, "streaming");

    kafka.freeze();
    pipeline.db.execute("INSERT INTO kites VALUES (1)");

    let mut newcomer = pipeline.run(&[Probe::HTTP, "--name", &unique_name("new")]);
    probe.wait_for(503, "Fix: ");
    eventually("the lag to pass the timeout", || probe.metric(LAG) > 6);
    throughout(Duration::from_secs(3), "unhealthy", || probes(&probe) == [503, 200, 200]);
    assert_eq!((probe.metric("walfeed_healthy"), probe.metric("walfeed_events_total")), (0, 0));
    assert_eq!(probes(&Probe::of(&mut newcomer)), [503, 200, 503]);
    newcomer.kill();

    kafka.thaw();
    pipeline.wait_for_events("kites", 1);
    probe.wait_for(200, "streaming");
}

#[test]
fn slot_metrics_follow_the_server_while_stopped_and_vanish_with_it() {
    let postgres = Postgres::builder().setting("max_slot_wal_keep_size", "1GB").start();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
    let mut walfeed = pipeline.start(&[Probe::HTTP]);
    let probe = Probe::of(&mut walfeed);
    pipeline.db.execute("INSERT INTO kites VALUES (1), (2); DELETE FROM kites WHERE id = 1");
    eventually("the events", || probe.metric("walfeed_events_total") == 3);
    eventually("no lag", || probe.metric(LAG) == 0 && probe.metric("walfeed_slot_lag_bytes") == 0);

    let of_kites = format!("walfeed_topic_events_total{{topic=\"{}\"}}", pipeline.topic("kites"));
    assert_eq!((probe.metric(&of_kites), probe.metric("walfeed_tables")), (3, 1));
    let size = |record: &Record| record.key.iter().chain(&record.value).flatten().count() as u64;
    let bytes: u64 = pipeline.records("kites").iter().map(size).sum();
    assert_eq!(probe.metric("walfeed_event_bytes_total"), bytes);
    assert_eq!(exposed(&probe), documented());

    pipeline.db.execute("INSERT INTO kites VALUES (3, repeat('secret', 400000))");
    probe.wait_for(503, "stopped");
    let (retained, safe) = (probe.metric(RETAINED), probe.metric("walfeed_slot_safe_wal_bytes"));
    postgres.execute(MEGABYTES_OF_WAL);

    eventually("the slot's figures to move", || {
        probe.metric(RETAINED) > retained + 3_000_000
            && probe.metric("walfeed_slot_safe_wal_bytes") < safe - 3_000_000
            && probe.metric(LAG) > 2
    });
    assert_eq!(probe.metric("walfeed_phase{phase=\"stopped\"}"), 1);
    assert_eq!(probes(&probe), [503, 200, 200]);
    for path in ["/healthz", "/metrics", "/page.json"] {
        let body = probe.get(path).1;
        assert!(!body.contains("secret") && !body.contains("(key "), "{body}");
    }

    postgres.stop_fast();
    eventually("the slot's figures to go", || !probe.get("/metrics").1.contains("walfeed_slot_"));
    assert_eq!(probes(&probe), [503, 200, 200]);
}

/// The name and the type of each metric.
fn exposed(probe: &Probe) -> BTreeSet<(String, String)> {
    let text = probe.get("/metrics").1;
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let suffix = |kind| if kind == "counter" { "_total" } else { "" };
    types.map(|(name, kind)| (format!("{name}{}", suffix(kind)), kind.into())).collect()
}

fn documented() -> BTreeSet<(String, String)> {
    let rows = include_str!("../../docs/monitoring.md").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        let kind = ["gauge", "counter", "histogram"].into_iter().find(|k| rest.starts_with(k))?;
        Some((name.split('{').next()?.into(), kind.into()))
    });
    rows.collect()
}

#[test]
fn a_standby_is_ready_unless_it_could_not_take_over() {
    let pipeline = with_kites(Pipeline::new());
    let _leader = pipeline.start(&[]);
    let nowhere = Proxy::to(free_port());
    nowhere.refuse();
    let wrong_kafka = format!("127.0.0.1:{}", nowhere.port());

    let mut standby = pipeline.run(&[Probe::HTTP]);
    let mut unfit = pipeline.run(&[Probe::HTTP, "--kafka", &wrong_kafka, "--timeout-seconds=5"]);

    let probe = Probe::of(&mut standby);
    probe.wait_for(200, "standby");
    assert_eq!(probes(&probe), [200; 3]);
    assert_eq!((probe.metric("walfeed_leader"), probe.metric("walfeed_slot_invalidated")), (0, 0));
    let probe = Probe::of(&mut unfit);
    probe.wait_for(503, "retrying");
    assert_eq!(probes(&probe), [503, 200, 503]);
}

#[test]
fn json_logs_are_one_object_a_line_whatever_they_name() {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE \"two\n\"\"lines\" (id int PRIMARY KEY)");
    let json = ["--log-format=json", "--snapshot=initial", "--until-caught-up"];

    let done = pipeline.run_command(&json).env("WALFEED_LOG", "debug").exits_with(0);
    let missing = pipeline.run_command(&json).args(&["--table", "public.missing"]);
    let failed = missing.env("WALFEED_LOG", "verbose").exits_with(1);

    let logs = done.log() + &failed.log();
    let lines: Vec<Value> =
        logs.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for line in &lines {
        assert!(
            ["timestamp", "level", "message"].iter().all(|key| line[key].is_string()),
            "{line}"
        );
    }
    assert!(done.log().contains("\"DEBUG\""));
    assert!(lines.iter().any(|line| line["message"].as_str().unwrap().contains("lines")));
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}

#[test]
fn each_alert_has_its_runbook_entry_and_each_entry_its_alert() {
    let names = |text: &'static str, prefix: &str| -> BTreeSet<&str> {
        let names = text.lines().filter_map(|line| line.trim_start().strip_prefix(prefix));
        names.filter(|name| name.starts_with("Walfeed")).collect()
    };
    let alerts = names(include_str!("../../deploy/chart/files/alerts.yaml"), "- alert: ");

    assert!(!alerts.is_empty());
    assert_eq!(alerts, names(include_str!("../../docs/runbook.md"), "### "));
}
