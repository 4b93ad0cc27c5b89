//! Memory is a budget, whatever the transaction or the outage.

use crate::positions::{commit, is_confirmed, with_kites};
use crate::support::*;

const ROWS: u64 = 240;
/// Together they make 164 MiB.
const LARGE_ROWS: &str =
    "INSERT INTO kites SELECT generate_series(1, 240), repeat('x', 700 * 1024)";
const BOUND: u64 = 100 << 20;

#[test]
fn a_large_transaction_waits_in_the_slot_while_the_broker_is_frozen() {
    let (kafka, postgres) = (Kafka::exclusive(), Postgres::private());
    let pipeline = with_kites(Pipeline::on(postgres.database(), &kafka));
    let mut walfeed = pipeline.start(&["--timeout-seconds=5", Probe::HTTP]);
    let probe = Probe::of(&mut walfeed);

    kafka.freeze();
    let position = commit(&pipeline, LARGE_ROWS);
    probe.wait_for(503, "Kafka");
    kafka.thaw();

    eventually("the transaction to be confirmed", || is_confirmed(&pipeline, position));
    probe.wait_for(200, "streaming");
    assert_within_bound(&pipeline, &mut walfeed);
}

#[test]
fn a_large_transaction_that_must_be_held_until_its_commit_goes_to_disk() {
    let pipeline = with_kites(Pipeline::on(Postgres::private().database(), &Kafka::shared()));
    let mut walfeed = pipeline.start(&["--plugin=test_decoding"]);

    let position = commit(&pipeline, LARGE_ROWS);

    eventually("the transaction to be confirmed", || is_confirmed(&pipeline, position));
    assert_within_bound(&pipeline, &mut walfeed);
}

fn assert_within_bound(pipeline: &Pipeline, walfeed: &mut Walfeed) {
    assert!(walfeed.peak_rss() < BOUND, "{} MiB", walfeed.peak_rss() >> 20);
    let mut records = 0;
    pipeline.kafka.for_each(&pipeline.topic("kites"), |_| records += 1);
    assert_eq!(records, ROWS);
}
