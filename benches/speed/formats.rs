//! What each format and option costs, against the default and against Debezium.

use crate::backlog::Backlog;
use crate::content::Reading;
use crate::report::{Contender, DEBEZIUM, race};
use crate::rig::Rig;
use crate::support::*;
use crate::workloads::{self, Workload};

const OWN: Reading = Reading::OWN;
const THEIRS: Reading = Reading::DEBEZIUM;
const WITH_SCHEMAS: Reading = Reading { path: &["payload", "after"], ..THEIRS };

/// A name, a `walfeed.toml`, and how to read the result.
type Variant = (&'static str, &'static str, Reading);

#[rustfmt::skip]
const ON_INSERTS: &[Variant] = &[
    ("debezium format", "format = 'debezium'", THEIRS),
    ("debezium format, schemas", "format = 'debezium'\nencoding = 'json-with-schema'", WITH_SCHEMAS),
    ("debezium format, flat", "format = 'debezium'\ntable.bulk.flat = true", Reading { path: &[], ..THEIRS }),
    ("debezium format, Avro", "format = 'debezium'\nencoding = 'avro'", Reading { avro: true, ..THEIRS }),
    ("Avro", "encoding = 'avro'", Reading { avro: true, ..OWN }),
    ("flat, added fields, headers", "[table.bulk]\nflat = true\nadd_fields = ['op', 'source.lsn']\nadd_headers = ['op']", Reading { path: &[], ..OWN }),
    ("string key, operations", "[table.bulk]\nkey_form = 'string'\noperations = ['create']", OWN),
    ("topic from a column, routed", "insert_only = ['bulk']\ntable.bulk.topic = 'to.{column:status}'\ntopics.routes = [{ from = 'to.*', to = '$PREFIX.public.bulk' }]", OWN),
    ("nested JSON", "table.bulk.nested_json = true", Reading { unchecked: &["jsonb"], ..OWN }),
    ("exclude, redact, hash", "hash_key = '0123456789abcdef'\n[table.bulk]\nexclude_columns = ['total']\nredact = ['note']\nhash = ['reference']",
        Reading { unchecked: &["total", "note", "reference"], ..OWN }),
    ("outbox", "[table.bulk.outbox]\nid = 'reference'\nkey = 'id'\npayload = 'note'\ntopic = '$PREFIX.public.bulk'", Reading { payload: Some("note"), ..OWN }),
    ("debezium outbox, expanded", "format = 'debezium'\n[table.bulk.outbox]\nid = 'reference'\nkey = 'id'\npayload = 'attributes'\nexpand_json = true\ntopic = '$PREFIX.public.bulk'",
        Reading { payload: Some("attributes"), unchecked: &["attributes"], ..OWN }),
];

#[rustfmt::skip]
const ON_SMALL_TRANSACTIONS: &[Variant] = &[
    ("debezium format", "format = 'debezium'", THEIRS),
    ("transactions", "transactions = true", OWN),
    ("context, column events", "context_prefix = 'who'\ncolumn_events = true", OWN),
];

#[rustfmt::skip]
const ON_UPDATES: &[Variant] = &[
    ("changed columns", "table.bulk.changed_columns = true", OWN),
    ("skip unchanged, reread", "[table.bulk]\nskip_unchanged = true\nreread = true", OWN),
];

pub fn race_formats(rig: &Rig) {
    let schemas = "key.converter.schemas.enable=true\nvalue.converter.schemas.enable=true";
    let theirs = [(DEBEZIUM, "", THEIRS), ("Debezium, schemas", schemas, WITH_SCHEMAS)];
    race_variants(rig, &workloads::bulk(rig, 1_000_000), ON_INSERTS, &theirs);
    race_variants(rig, &workloads::oltp(rig), ON_SMALL_TRANSACTIONS, &[]);
    race_variants(rig, &workloads::full_updates(rig), ON_UPDATES, &[]);
}

fn race_variants(rig: &Rig, workload: &Workload, ours: &[Variant], theirs: &[Variant]) {
    let backlog = &Backlog::new(rig, workload);
    let ours = [("walfeed", "", OWN)].iter().chain(ours).map(|&(name, config, reading)| {
        Contender::new(name, move || {
            if !reading.avro {
                return backlog.walfeed(config, reading);
            }
            // walfeed would refuse to follow another reader's keys with keys of its own.
            backlog.topics.empty();
            let url = Registry::shared().url();
            backlog.walfeed(
                &format!("{config}\n[registry]\nurl = '{url}'\nsubjects = 'record'"),
                reading,
            )
        })
    });
    let theirs = theirs.iter().map(|&(name, properties, reading)| {
        Contender::new(name, move || backlog.debezium(properties, reading))
    });
    race(rig, (workload.name, workload.expected.events()), ours.chain(theirs).collect());
}
