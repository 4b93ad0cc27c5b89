//! What each format and option costs, against the default and against Debezium.

use crate::backlog::Backlog;
use crate::content::Reading;
use crate::report::{Contender, DEBEZIUM, race};
use crate::rig::Rig;
use crate::support::*;
use crate::workloads;

const OWN: Reading = Reading::OWN;
const THEIRS: Reading = Reading::DEBEZIUM;
const WITH_SCHEMAS: Reading = Reading { path: &["payload", "after"], ..THEIRS };

/// A name, a `walfeed.toml`, and how to read the result. `$REGISTRY` is the registry's URL.
const VARIANTS: &[(&str, &str, Reading)] = &[
    ("walfeed", "", OWN),
    ("debezium format", "format = 'debezium'", THEIRS),
    (
        "debezium format with schemas",
        "format = 'debezium'\nencoding = 'json-with-schema'",
        WITH_SCHEMAS,
    ),
];

pub fn race_formats(rig: &Rig) {
    let workload = workloads::bulk(rig, 1_000_000);
    let backlog = &Backlog::new(rig, &workload);
    let ours = VARIANTS.iter().map(|(name, config, reading)| {
        Contender::new(*name, move || match reading.avro {
            true => {
                backlog.walfeed(&config.replace("$REGISTRY", &Registry::shared().url()), *reading)
            }
            false => backlog.walfeed(config, *reading),
        })
    });
    let schemas = "key.converter.schemas.enable=true\nvalue.converter.schemas.enable=true";
    let theirs = [
        Contender::new(DEBEZIUM, || backlog.debezium("", THEIRS)),
        Contender::new("Debezium with schemas", || backlog.debezium(schemas, WITH_SCHEMAS)),
    ];
    race(rig, ("formats", workload.expected.events()), ours.chain(theirs).collect());
}
