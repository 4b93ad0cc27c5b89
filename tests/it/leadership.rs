//! Several instances with one configuration: one streams, and the others stand by.

use crate::positions::{commit, is_confirmed, kite_ids, with_kites};
use crate::support::*;

struct Instance {
    walfeed: Walfeed,
    probe: Probe,
}

/// Starts an instance, and waits until it is healthy in `role`.
#[track_caller]
fn instance(pipeline: &Pipeline, role: &str, extra: &[&str]) -> Instance {
    let mut walfeed = pipeline.run(&[&[Probe::HTTP, "--timeout-seconds=5"], extra].concat());
    let probe = Probe::of(&mut walfeed);
    probe.wait_for(200, role);
    Instance { walfeed, probe }
}

#[track_caller]
fn publish(pipeline: &Pipeline, id: i64) {
    let position = commit(pipeline, &format!("INSERT INTO kites VALUES ({id})"));
    eventually("the row to be confirmed", || is_confirmed(pipeline, position));
}

#[test]
fn standbys_take_over_one_at_a_time_after_a_crash_and_after_a_deploy() {
    let pipeline = with_kites(Pipeline::new());
    let mut first = instance(&pipeline, "streaming", &[]);
    let mut others = [0, 1].map(|_| instance(&pipeline, "standby", &[]));
    let leads = |instance: &Instance| instance.probe.metric("walfeed_leader") == 1;
    publish(&pipeline, 1);
    assert!(!others.iter().any(leads));

    first.walfeed.kill();
    publish(&pipeline, 2);

    let leader = eventually("a new leader", || others.iter().position(leads));
    others[1 - leader].probe.wait_for(200, "standby");
    assert!(others[leader].walfeed.terminate().success());
    publish(&pipeline, 3);
    others[1 - leader].probe.wait_for(200, "streaming");
    assert_eq!(kite_ids(&pipeline), [1, 2, 3]);
}

#[test]
fn a_leader_that_wakes_after_a_takeover_publishes_nothing() {
    let pipeline = with_kites(Pipeline::new());
    let proxy = Proxy::to(pipeline.db.postgres().port());
    let valve = proxy.pause_after(Direction::ToClient, 100_000);
    let url = pipeline.db.url_through(proxy.port());
    let old = instance(&pipeline, "streaming", &["--postgres", &url]);
    let new = instance(&pipeline, "standby", &[]);
    pipeline.db.execute("INSERT INTO kites SELECT generate_series(1, 4000)");
    let stored = || pipeline.kafka.read_uncommitted(&pipeline.topic("kites")).len();
    eventually("an open Kafka transaction", || stored() > 0);

    // It will wake with the rest of the transaction in its socket, and no word of its end.
    old.walfeed.freeze();
    drop(valve);
    new.probe.wait_for(200, "streaming");
    publish(&pipeline, 4001);
    let before = stored();
    old.walfeed.thaw();

    old.probe.wait_for(200, "standby");
    assert_eq!(stored(), before);
    publish(&pipeline, 4002);
    assert_eq!(kite_ids(&pipeline), (1..=4002).collect::<Vec<_>>());
}

#[test]
fn a_leader_whose_network_vanishes_reports_it_and_is_replaced() {
    let pipeline = with_kites(Pipeline::new());
    let proxy = Proxy::to(pipeline.db.postgres().port());
    let url = pipeline.db.url_through(proxy.port());
    let old = instance(&pipeline, "streaming", &["--postgres", &url]);
    let new = instance(&pipeline, "standby", &[]);
    publish(&pipeline, 1);

    proxy.black_hole();
    publish(&pipeline, 2);

    new.probe.wait_for(200, "streaming");
    old.probe.wait_for(503, "PostgreSQL");
    proxy.restore();
    old.probe.wait_for(200, "standby");
    assert_eq!(kite_ids(&pipeline), [1, 2]);
}
