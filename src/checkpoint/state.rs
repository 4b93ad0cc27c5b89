//! Everything on the state topic: its records, and the state that they add up to.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backfill::Backfill;
use super::columns::Announced;
use super::guard::Guard;
use super::record::{Checkpoint, FORMAT_VERSION};
use super::tables::{KeyDefinition, TableRecord};
use crate::change::Lsn;
use crate::error::{Error, Result};
use crate::shape::{Patterns, Shape, is_pattern};

/// One record of the state topic. A missing value deletes the key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Checkpoint(Box<Checkpoint>),
    /// The table patterns that were last found in order.
    Patterns(Vec<String>),
    /// The form of the records, unless the tables' own records say it all.
    Shape(Option<Box<Shape>>),
    Table(u32, Option<TableRecord>),
    /// Each number of partitions that a topic has been used with, the present one last.
    Topic(String, Option<Vec<u32>>),
    /// A topic that rows have chosen, and the patterns that led them to it.
    Chosen(String, Option<BTreeSet<String>>),
    /// The ids that a topic's Avro keys are written with, by their schemas' fingerprints.
    KeyIds(String, BTreeMap<String, u32>),
    Backfill(String, Option<Backfill>),
    Guard(u32, Option<Guard>),
    Columns(u32, Option<Announced>),
    Stop(Option<Stop>),
    /// The latest error, which may have passed since.
    Failure(Note),
    Skip(Skip),
    /// What a `walfeed reset` accepted.
    Reset(Note),
}

/// Why the pipeline waits for an operator. It holds no row data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub cause: String,
    pub fix: Option<String>,
    pub remedy: Option<Remedy>,
}

/// What it takes to get past a stop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Skip {
        commit: Lsn,
        xid: u32,
    },
    /// Take these tables as they are now.
    Tables(Vec<u32>),
    Key {
        table: u32,
        key: KeyDefinition,
    },
    /// Mask whatever may be one of the table's protected columns, in the changes up to there.
    Mask {
        table: u32,
        until: Lsn,
    },
    /// Take this topic as it is now.
    Topic(String),
    /// Give this topic's Avro keys the ids that the registry has for them now.
    KeyIds(String),
    NewSlot,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    pub commit: Lsn,
    pub xid: u32,
    #[serde(flatten)]
    pub note: Note,
}

/// Something that happened, and who did or met it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub at: String,
    pub by: String,
    pub cause: String,
}

impl Entry {
    pub fn to_record(&self) -> (String, Option<Vec<u8>>) {
        fn json(value: Option<&impl Serialize>) -> Option<Vec<u8>> {
            value.map(|value| serde_json::to_vec(value).expect("state is plain data"))
        }
        match self {
            Entry::Checkpoint(checkpoint) => ("checkpoint".into(), json(Some(checkpoint))),
            Entry::Patterns(patterns) => ("patterns".into(), json(Some(patterns))),
            Entry::Shape(shape) => ("shape".into(), json(shape.as_ref())),
            Entry::Table(oid, table) => (format!("table/{oid}"), json(table.as_ref())),
            Entry::Topic(name, partitions) => (format!("topic/{name}"), json(partitions.as_ref())),
            Entry::Chosen(name, patterns) => (format!("chosen/{name}"), json(patterns.as_ref())),
            Entry::KeyIds(topic, ids) => (format!("key-ids/{topic}"), json(Some(ids))),
            Entry::Backfill(id, backfill) => (format!("backfill/{id}"), json(backfill.as_ref())),
            Entry::Guard(oid, guard) => (format!("masks/{oid}"), json(guard.as_ref())),
            Entry::Columns(oid, columns) => (format!("columns/{oid}"), json(columns.as_ref())),
            Entry::Stop(stop) => ("stop".into(), json(stop.as_ref())),
            Entry::Failure(note) => ("failure".into(), json(Some(note))),
            Entry::Skip(skip) => (format!("skip/{}", skip.commit), json(Some(skip))),
            Entry::Reset(note) => (format!("reset/{}", note.at), json(Some(note))),
        }
    }

    pub fn from_record(key: &[u8], value: Option<&[u8]>) -> Result<Entry> {
        fn parse<T: DeserializeOwned>(value: Option<&[u8]>) -> Result<T> {
            serde_json::from_slice(value.unwrap_or(b"null")).map_err(|_| foreign())
        }
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let key = str::from_utf8(key).map_err(|_| foreign())?;
        Ok(match key.split_once('/').unwrap_or((key, "")) {
            ("checkpoint", _) => match parse::<Versioned>(value)?.version {
                ..=FORMAT_VERSION => Entry::Checkpoint(parse(value)?),
                newer => {
                    let cause = format!(
                        "the checkpoint has format {newer}, and this walfeed reads up to {FORMAT_VERSION}"
                    );
                    return Err(
                        Error::operator(cause).with_fix("run the newer walfeed that wrote it")
                    );
                }
            },
            ("patterns", _) => Entry::Patterns(parse(value)?),
            ("shape", _) => Entry::Shape(parse(value)?),
            ("table", oid) => Entry::Table(oid.parse().map_err(|_| foreign())?, parse(value)?),
            ("topic", name) => Entry::Topic(name.into(), parse(value)?),
            ("chosen", name) => Entry::Chosen(name.into(), parse(value)?),
            ("key-ids", topic) => Entry::KeyIds(topic.into(), parse(value)?),
            ("backfill", id) => Entry::Backfill(id.into(), parse(value)?),
            ("masks", oid) => Entry::Guard(oid.parse().map_err(|_| foreign())?, parse(value)?),
            ("columns", oid) => Entry::Columns(oid.parse().map_err(|_| foreign())?, parse(value)?),
            ("stop", _) => Entry::Stop(parse(value)?),
            ("failure", _) => Entry::Failure(parse(value)?),
            ("skip", _) => Entry::Skip(parse(value)?),
            ("reset", _) => Entry::Reset(parse(value)?),
            _ => return Err(foreign()),
        })
    }
}

fn foreign() -> Error {
    Error::operator("it holds a record that this walfeed did not write").with_fix(
        "give the pipeline a state_topic of its own, or run the newer walfeed that wrote it",
    )
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    pub checkpoint: Option<Checkpoint>,
    pub patterns: Option<Vec<String>>,
    pub shape: Option<Box<Shape>>,
    pub tables: BTreeMap<u32, TableRecord>,
    pub topics: BTreeMap<String, Vec<u32>>,
    pub chosen: BTreeMap<String, BTreeSet<String>>,
    pub key_ids: BTreeMap<String, BTreeMap<String, u32>>,
    pub backfills: BTreeMap<String, Backfill>,
    pub guards: BTreeMap<u32, Guard>,
    pub columns: BTreeMap<u32, Announced>,
    pub stop: Option<Stop>,
    pub failure: Option<Note>,
    pub skips: BTreeMap<Lsn, Skip>,
    pub resets: BTreeMap<String, Note>,
}

impl State {
    pub fn apply(&mut self, entry: Entry) {
        fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        match entry {
            Entry::Checkpoint(checkpoint) => self.checkpoint = Some(*checkpoint),
            Entry::Patterns(patterns) => self.patterns = Some(patterns),
            Entry::Shape(shape) => self.shape = shape,
            Entry::Table(oid, table) => set(&mut self.tables, oid, table),
            Entry::Topic(name, partitions) => set(&mut self.topics, name, partitions),
            Entry::Chosen(name, patterns) => set(&mut self.chosen, name, patterns),
            Entry::KeyIds(topic, ids) => set(&mut self.key_ids, topic, Some(ids)),
            Entry::Backfill(id, backfill) => set(&mut self.backfills, id, backfill),
            Entry::Guard(oid, guard) => set(&mut self.guards, oid, guard),
            Entry::Columns(oid, columns) => set(&mut self.columns, oid, columns),
            Entry::Stop(stop) => self.stop = stop,
            Entry::Failure(note) => self.failure = Some(note),
            Entry::Skip(skip) => set(&mut self.skips, skip.commit, Some(skip)),
            Entry::Reset(note) => set(&mut self.resets, note.at.clone(), Some(note)),
        }
    }

    /// How many of the topic's partitions are in use.
    pub fn partitions(&self, topic: &str) -> Option<u32> {
        self.topics.get(topic)?.last().copied()
    }

    /// The topics that hold the events of a table whose topic is `topic`, be that a pattern.
    pub fn topics_of(&self, topic: &str) -> Vec<String> {
        if !is_pattern(topic) {
            return vec![topic.into()];
        }
        let led_to = self.chosen.iter().filter(|(_, patterns)| patterns.contains(topic));
        led_to.map(|(name, _)| name.clone()).collect()
    }

    /// The publications that the pipeline reads. Not all of walfeed's own need exist.
    pub fn publications(&self) -> Vec<String> {
        self.patterns
            .iter()
            .flatten()
            .filter_map(|item| item.strip_prefix("publication "))
            .map(String::from)
            .collect()
    }

    /// Fails unless each pattern matches one of the pipeline's tables.
    pub fn check_patterns(&self, patterns: &[String]) -> Result<()> {
        for pattern in patterns {
            let matcher = Patterns::new(std::slice::from_ref(pattern));
            let matched = || self.tables.values().filter(|record| matcher.matches(&record.name));
            if let Some(outbox) = matched().next().filter(|_| matched().all(|record| record.outbox))
            {
                return Err(Error::usage(outbox.never_read())
                    .with_fix("to send one of its events again, insert it again"));
            }
            if matched().next().is_none() {
                let names: Vec<String> =
                    self.tables.values().take(10).map(|record| record.name.dotted()).collect();
                return Err(Error::usage(format!(
                    "none of the pipeline's tables matches {pattern}"
                ))
                .with_fix(format!("choose among them, such as: {}", names.join(", "))));
            }
        }
        Ok(())
    }

    /// Rises with each `walfeed skip` and `walfeed reset`.
    pub fn decisions(&self) -> usize {
        self.skips.len() + self.resets.len()
    }
}
