//! Inputs that would fill the memory of a streamer that held them.

use std::thread;
use std::time::Duration;

use crate::backlog::Backlog;
use crate::content::Reading;
use crate::measure::Sample;
use crate::rig::{LARGEST_RECORD, Rig};
use crate::support::*;
use crate::workloads::{self, Workload};

const BLOBS: &str = "CREATE TABLE bulk (id bigint PRIMARY KEY, body text);
    ALTER TABLE bulk ALTER body SET STORAGE external";

pub fn huge_transaction(rig: &Rig) {
    let (db, rows) = (rig.database(), rig.options.scaled((rig.options.gigabytes * 1e6) as u64));
    db.execute(BLOBS);
    let what = format!("{rows} rows of 1 kB, {:.2} GB", rows as f64 / 1e6);
    let workload = Workload::new(rig, ("huge-transaction", what), db, |db| {
        let session = db.session();
        session.execute("BEGIN");
        for first in (1..=rows).step_by(100_000) {
            session.execute(&format!(
                "INSERT INTO bulk SELECT n, repeat(md5(n::text), 31) FROM generate_series({first}, {}) n",
                rows.min(first + 99_999)
            ));
        }
        session.execute("COMMIT");
        crate::content::Expected::default().table(&session, "bulk", rows, "true")
    });
    report(&Backlog::new(rig, &workload).walfeed("", Reading::OWN));
}

pub fn huge_values(rig: &Rig) {
    let statement = "INSERT INTO bulk SELECT n, n || body FROM $SLICE,
        (SELECT string_agg(md5(m::text), '') body FROM generate_series(1, 50000000 / 32) m) _";
    let rows = rig.options.scaled(20);
    let workload =
        workloads::inserts(rig, ("huge-values", rig.database()), (BLOBS, statement), (rows, rows));
    let limit = format!("kafka_properties.message.max.bytes = {LARGEST_RECORD}");
    report(&Backlog::new(rig, &workload).walfeed(&limit, Reading::OWN));
}

pub fn outage(rig: &Rig) {
    let (workload, seconds) = (workloads::bulk(rig, 5_000_000), rig.options.scaled(60));
    println!("outage: the broker frozen for {seconds} s under these");
    report(&Backlog::new(rig, &workload).walfeed_with("", Reading::OWN, |walfeed| {
        walfeed.wait_for_log("streaming from");
        thread::sleep(Duration::from_secs(1));
        rig.kafka.freeze();
        thread::sleep(Duration::from_secs(seconds));
        assert!(walfeed.is_running(), "walfeed ended before the broker came back");
        rig.kafka.thaw();
    }));
}

fn report(Sample { seconds, peak_megabytes, .. }: &Sample) {
    println!("  peak memory {peak_megabytes:.0} MB; all in Kafka after {seconds:.1} s");
}
