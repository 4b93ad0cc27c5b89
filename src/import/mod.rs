//! Turns a Debezium connector's config into `walfeed.toml`.
//!
//! Each step takes the settings that it understands out of the config, and either carries them over
//! or refuses them. Whatever no step has taken is refused too, so nothing is lost in silence.
//!
//! Values reach the file or a message only by way of a step that knows them to be no secret.

mod columns;
mod converters;
mod file;
mod glob;
mod kafka;
mod postgres;
mod read;
mod records;
mod references;
mod registry;
mod rest;
mod sasl;
mod source;
mod tables;
mod topics;
mod transforms;

use std::collections::BTreeMap;

pub use read::{Properties, connector, worker};
pub use source::Refusal;
use wildmatch::WildMatch;

use self::file::File;
use self::source::WORKER;

/// A config on its way into a file.
#[derive(Default)]
struct Import {
    /// The settings that no step has taken yet. The worker's names begin with [`WORKER`].
    left: BTreeMap<String, String>,
    /// The classes of the worker's config providers, by name.
    providers: BTreeMap<String, String>,
    rehearsal: bool,
    file: File,
    refusals: Vec<Refusal>,
}

pub struct Imported {
    pub text: String,
    /// What the user has to know or do. The text begins with them.
    pub notes: Vec<String>,
}

/// `accepted` are globs over the names of settings whose loss the user accepts. A `rehearsal` runs
/// beside the connector, on a slot and topics of its own.
pub fn import(
    connector: Properties,
    worker: Properties,
    accepted: &[String],
    rehearsal: bool,
) -> Result<Imported, Vec<Refusal>> {
    let worker = worker.into_iter().map(|(name, value)| (format!("{WORKER}{name}"), value));
    let mut import =
        Import { left: worker.chain(connector).collect(), rehearsal, ..Import::default() };
    import.providers();
    let (name, prefix) = import.names();
    import.postgres();
    import.kafka();
    import.slot();
    let converters = import.converters();
    let tables = import.tables();
    import.columns(&tables);
    let streams = import.records(&prefix, &converters);
    import.transforms(&prefix, &tables, streams, &converters);
    import.topic_creation();
    import.rest();
    import.advise(&name);

    let Import { mut file, refusals, .. } = import;
    let is_accepted = |refusal: &Refusal| {
        let matches = |glob: &String| WildMatch::new(glob).matches(&refusal.setting);
        !refusal.essential && accepted.iter().any(matches)
    };
    let (lost, refusals): (Vec<_>, Vec<_>) = refusals.into_iter().partition(is_accepted);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    lost.iter().for_each(|refusal| file.note(format!("Accepted as lost: {refusal}.")));
    file.check().map_err(|error| vec![Refusal::of_the_result(&error)])?;
    Ok(Imported { text: file.to_string(), notes: file.notes })
}
