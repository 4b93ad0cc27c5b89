//! Who races whom on a workload.

use crate::backlog::Backlog;
use crate::content::Reading;
use crate::debezium;
use crate::measure::Meter;
use crate::report::{Contender, DEBEZIUM, race};
use crate::rig::Rig;
use crate::support::*;
use crate::workloads::{self, Workload};

/// walfeed with default settings, beside its peers.
pub fn plain(rig: &Rig, workload: &Workload) {
    with_variants(rig, workload, &[]);
}

/// The same with walfeed's other paths too.
pub fn in_full(rig: &Rig, workload: &Workload) {
    let stream_only = ("walfeed, no SQL catch-up", "catch_up = 'off'");
    with_variants(
        rig,
        workload,
        &[stream_only, ("walfeed, at-least-once", "delivery = 'at-least-once'")],
    );
}

fn with_variants(rig: &Rig, workload: &Workload, variants: &[(&str, &str)]) {
    let backlog = &Backlog::new(rig, workload);
    let ours = [("walfeed", "")].iter().chain(variants);
    let ours =
        ours.map(|(name, config)| Contender::new(*name, || backlog.walfeed(config, Reading::OWN)));
    let mut all: Vec<_> =
        ours.chain([Contender::new("pg_recvlogical", || backlog.discard())]).collect();
    if rig.options.plugin == "pgoutput" {
        all.push(Contender::new(DEBEZIUM, || backlog.debezium("", Reading::DEBEZIUM)));
    }
    race(rig, (workload.name, workload.expected.events()), all);
}

pub fn snapshot(rig: &Rig) {
    let workload = workloads::bulk(rig, 1_000_000);
    let (backlog, db) = (Backlog::new(rig, &workload), &workload.db);
    println!("snapshot: the rows that these leave");
    let walfeed = || {
        let command = rig.walfeed(db, &workload.url(), &unique_name("rows"), "");
        let command = command.args(&["--table", "public.bulk", "--snapshot", "only"]);
        backlog.checked(Reading::OWN, || Meter::start(db).walfeed(&mut command.spawn()))
    };
    let copy = || {
        let mut psql = db.postgres().tool("psql");
        psql.args(["--output=/dev/null", "--command=COPY bulk TO STDOUT", &db.url()]);
        Meter::start(db).tool(&mut psql)
    };
    let theirs = || {
        let run = || debezium::run(&backlog, &unique_name("rows"), "snapshot.mode=initial_only");
        backlog.checked(Reading::DEBEZIUM, run)
    };
    let all = vec![
        Contender::new("walfeed", walfeed),
        Contender::new("COPY", copy),
        Contender::new(DEBEZIUM, theirs),
    ];
    race(rig, ("snapshot", workload.expected.events()), all);
}
