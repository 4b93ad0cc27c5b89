//! A change that cannot be published stops the run, and every way past it is explicit.

use serde_json::Value;

use crate::positions::{DELIVERIES, commit, is_confirmed, kite_ids, with_kites};
use crate::support::*;

/// A key that no position or size in a message will hold by chance.
const KEY: i64 = 1_987_654_321;

/// A backlog of three transactions. The second holds a row too large for its topic, between two others.
fn with_large_row() -> (Pipeline, walfeed::change::Lsn) {
    let pipeline = with_kites(Pipeline::new());
    pipeline.kafka.create_topic(&pipeline.topic("kites"), 1, &[("max.message.bytes", "65536")]);
    pipeline.catch_up(&[]);
    pipeline.db.execute("INSERT INTO kites VALUES (1)");
    let rows = format!("(2, ''), ({KEY}, repeat('x', 300000)), (3, '')");
    let position = commit(&pipeline, &format!("INSERT INTO kites VALUES {rows}"));
    pipeline.db.execute("INSERT INTO kites VALUES (4)");
    (pipeline, position)
}

fn status(pipeline: &Pipeline, code: i32) -> Value {
    pipeline.command("status --json").exits_with(code).json_lines().remove(0)
}

/// Waits for the stop, and checks that it names the place everywhere and the key only in the log.
#[track_caller]
fn expect_stop(pipeline: &Pipeline, walfeed: &mut Walfeed, causes: &[&str]) {
    let line = walfeed.wait_for_log("stopped:");
    let probe = Probe::of(walfeed);
    let health = probe.wait_for(503, "stopped");
    let recorded = status(pipeline, 1)["stop"].to_string();
    for told in [&line, &health, &recorded] {
        for cause in causes.iter().chain(&["table public.kites", "the change at ", "walfeed skip"])
        {
            assert!(told.contains(cause), "no {cause:?} in {told}");
        }
    }
    assert!(line.contains(&format!(r#"{{"id":{KEY}}}"#)), "{line}");
    let state = format!("{:?}", pipeline.kafka.read_uncommitted(&pipeline.state_topic()));
    for public in [health, probe.get("/metrics").1, recorded, state] {
        assert!(!public.contains(&KEY.to_string()), "{public}");
    }
}

#[test]
fn a_record_too_large_stops_the_run_until_its_transaction_is_skipped() {
    let (pipeline, position) = with_large_row();
    let mut walfeed = pipeline.run(&[Probe::HTTP]);

    expect_stop(&pipeline, &mut walfeed, &["bytes", "max.message.bytes"]);
    assert_eq!(kite_ids(&pipeline), [1]);
    assert!(!is_confirmed(&pipeline, position));

    pipeline.command("skip --yes --lsn 0/1").exits_with(1);
    pipeline.command("skip --yes").exits_with(0);

    pipeline.wait_for_events("kites", 2);
    assert_eq!(kite_ids(&pipeline), [1, 4]);
    Probe::of(&mut walfeed).wait_for(200, "streaming");
    let skips = status(&pipeline, 0)["skips"].clone();
    assert!(skips[0]["cause"].as_str().unwrap().contains("table public.kites"), "{skips}");
    assert!(pipeline.command("status").exits_with(0).stdout().contains("skip"));
    pipeline.command("skip --yes").exits_with(1);
}

#[test]
fn a_raised_limit_and_a_reset_publish_the_large_record() {
    let (pipeline, _) = with_large_row();
    pipeline.run_command(&["--until-caught-up"]).exits_with(1);
    let mut walfeed = pipeline.run(&[]);
    walfeed.wait_for_log("stopped:");

    pipeline.kafka.set_topic_configs(&pipeline.topic("kites"), &[("max.message.bytes", "500000")]);
    pipeline.command("reset --yes").exits_with(0);

    pipeline.wait_for_events("kites", 5);
    assert_eq!(kite_ids(&pipeline), [1, 2, KEY, 3, 4]);
}

#[test]
fn a_dead_letter_topic_takes_the_large_record_and_a_stopped_instance_then_stands_by() {
    let (pipeline, _) = with_large_row();
    let mut stopped = pipeline.run(&[Probe::HTTP, "--timeout-seconds=5"]);
    stopped.wait_for_log("stopped:");
    let topic = format!("{}.dead", pipeline.name);

    let _walfeed = pipeline.start(&["--dead-letter-topic", &topic]);

    pipeline.wait_for_events("kites", 4);
    assert_eq!(kite_ids(&pipeline), [1, 2, 3, 4]);
    let [letter] = &pipeline.kafka.read(&topic)[..] else { panic!("one dead letter") };
    assert_eq!(letter.json()["key"]["id"], KEY);
    assert_eq!(letter.json()["row"]["note"].as_str().unwrap().len(), 300_000);
    Probe::of(&mut stopped).wait_for(200, "standby");
}

#[test]
fn a_record_larger_than_the_clients_queue_is_poison_too() {
    let pipeline = with_kites(Pipeline::new());
    let mut walfeed = pipeline.start(&[Probe::HTTP, "-Xqueue.buffering.max.kbytes=100"]);

    pipeline.db.execute(&format!("INSERT INTO kites VALUES ({KEY}, repeat('x', 300000))"));

    expect_stop(&pipeline, &mut walfeed, &["bytes"]);
}

#[test]
fn a_malformed_date_stops_the_run_and_is_never_passed_over_unasked() {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY, flown date)");
    pipeline.catch_up(&[DELIVERIES[1]]);
    pipeline.db.execute("INSERT INTO kites VALUES (1, '2020-01-01')");
    let position = commit(&pipeline, &format!("INSERT INTO kites VALUES ({KEY}, '1999-12-31')"));
    pipeline.db.execute("INSERT INTO kites VALUES (3, '2020-01-03')");
    let proxy = Proxy::to(pipeline.db.postgres().port());
    proxy.overwrite(b"1999-12-31", b"31/12/1999");
    let url = pipeline.db.url_through(proxy.port());

    let mut walfeed = pipeline.run(&[DELIVERIES[1], Probe::HTTP, "--postgres", &url]);

    expect_stop(&pipeline, &mut walfeed, &["column flown", "is not a date"]);
    assert!(!is_confirmed(&pipeline, position));
    let distinct = || std::collections::BTreeSet::from_iter(kite_ids(&pipeline));
    assert_eq!(distinct(), [1].into());
    pipeline.command("skip --yes").exits_with(0);
    eventually("the row after it", || distinct() == [1, 3].into());
}

#[test]
fn bytes_that_are_not_text_stop_the_run_or_reach_the_dead_letter_topic_intact() {
    for plugin in ["--plugin=pgoutput", "--plugin=test_decoding"] {
        let db = Postgres::shared().database_with("ENCODING 'SQL_ASCII'");
        let pipeline = with_kites(Pipeline::on(db, &Kafka::shared()));
        let mut walfeed = pipeline.start(&[plugin, Probe::HTTP]);
        pipeline.db.execute(&format!(r"INSERT INTO kites VALUES (1, ''), ({KEY}, E'caf\xE9')"));

        expect_stop(&pipeline, &mut walfeed, &["column note", "UTF-8"]);
        assert_eq!(kite_ids(&pipeline), [0; 0]);
        assert!(walfeed.terminate().success());

        let topic = format!("{}.dead", pipeline.name);
        pipeline.catch_up(&[plugin, "--dead-letter-topic", &topic]);
        assert_eq!(kite_ids(&pipeline), [1]);
        assert_eq!(pipeline.kafka.read(&topic)[0].json()["row"]["note"]["base64"], "Y2Fm6Q==");
    }
}
