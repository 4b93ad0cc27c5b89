//! One table under comparison: turns its rows, and its topic's records, into facts.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::digest::Digest;
use super::sorter::{Fact, Place, Sorter};
use crate::change::{Cell, Lsn, TableName};
use crate::checkpoint::{Rows, State};
use crate::encode::{BadValue, Draft, Facts, Layout, write_value};
use crate::error::{Error, Result};
use crate::kafka::Record;
use crate::postgres::connect::Sql;
use crate::postgres::rows::Read;
use crate::postgres::{catalog, types::Types};
use crate::shape::{Feed, Patterns, Rules, Scope, Sections, TableOptions};
use crate::source::table_plan;

pub struct Subject {
    index: u32,
    pub read: Read,
    pub layout: Layout,
    columns: HashMap<String, usize>,
    /// Other tables go to its topic too.
    shares_topic: bool,
    /// Each number of partitions that the topic has been used with, the present one last.
    pub partitions: Vec<u32>,
    /// The pipeline is still reading the table.
    pub being_read: bool,
    /// The topic has lost its oldest records.
    pub trimmed: bool,
    /// It has no key, and a column was added or renamed since some of its events.
    pub lacks_columns: bool,
    /// For each partition, the offset and commit of every truncate event.
    pub truncates: HashMap<u32, Vec<(u64, Lsn)>>,
    /// For each partition, the highest id and whether its event was this table's.
    last: HashMap<u32, (String, bool)>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// A JSON object, with its values as they were written.
struct Object<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> serde::de::Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a row")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(
                self,
                mut map: A,
            ) -> Result<Object<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Object)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    id: &'a str,
    op: &'a str,
    #[serde(borrow)]
    before: Option<Object<'a>>,
    #[serde(borrow)]
    after: Option<Object<'a>>,
    #[serde(default, borrow)]
    unchanged: Vec<Name<'a>>,
    #[serde(borrow)]
    source: Option<Source<'a>>,
}

#[derive(Deserialize)]
struct Source<'a> {
    #[serde(borrow)]
    schema: Name<'a>,
    #[serde(borrow)]
    table: Name<'a>,
}

fn commit_of(id: &str) -> Option<Lsn> {
    u64::from_str_radix(id.get(..16)?, 16).ok().map(Lsn)
}

impl Subject {
    /// The recorded tables that still exist. How each is published is learned from its record.
    pub async fn all(
        sql: &Sql,
        state: &State,
        wanted: impl Fn(u32, &TableName) -> bool,
    ) -> Result<Vec<Subject>> {
        let records = || state.tables.iter().filter(|(oid, record)| wanted(**oid, &record.name));
        let names = |insert_only: bool| {
            let records = records().filter(|(_, record)| record.insert_only || !insert_only);
            Patterns::new(&records.map(|(_, record)| record.name.sql()).collect::<Vec<_>>())
        };
        let options = |record: &crate::checkpoint::TableRecord| TableOptions {
            topic: Some(record.topic.clone()),
            key: Some(record.key.clone()),
            ..TableOptions::default()
        };
        let publications = state.publications();
        let rules = Rules {
            include: names(false),
            exclude: Patterns::default(),
            insert_only: names(true),
            feed: if publications.is_empty() { Feed::Everything } else { Feed::Own },
            lenient: true,
            hash_key: None,
            output: Default::default(),
            tables: Sections::exactly(
                records().map(|(_, record)| (record.name.dotted(), options(record))),
            ),
        };
        let catalog = catalog::read(sql, &rules, &publications).await?;
        let scope = Scope::resolve(&rules, &catalog);
        let mut users: BTreeMap<&str, usize> = BTreeMap::new();
        state.tables.values().for_each(|record| *users.entry(&record.topic).or_default() += 1);
        let (mut subjects, mut types) = (Vec::new(), Types::default());
        for (oid, record) in records() {
            let Some(target) = scope.targets.get(oid).filter(|target| target.name == record.name)
            else {
                tracing::warn!(
                    "table {} is not compared: it was dropped, renamed or made unlogged",
                    record.name
                );
                continue;
            };
            let plan = table_plan(sql, &mut types, &rules, target).await?;
            subjects.push(Subject {
                index: subjects.len() as u32,
                read: Read::new(&catalog, target),
                columns: plan.columns.iter().map(|column| column.name.clone()).zip(0..).collect(),
                layout: Layout::new("", plan)?,
                shares_topic: users[record.topic.as_str()] > 1,
                partitions: state.topics.get(&record.topic).cloned().unwrap_or_default(),
                being_read: false,
                trimmed: false,
                lacks_columns: false,
                truncates: HashMap::new(),
                last: HashMap::new(),
            });
        }
        Ok(subjects)
    }

    pub fn see(&mut self, state: &State) {
        let mut backfills =
            state.backfills.values().filter(|backfill| backfill.table == self.read.oid);
        self.being_read =
            backfills.any(|backfill| backfill.rows == Rows::All && !backfill.is_abandoned());
    }

    pub fn has_key(&self) -> bool {
        !self.layout.plan.key.is_empty()
    }

    pub fn add_row(&self, row: &[Cell<'_>], nth: u64, sorter: &mut Sorter) -> Result<()> {
        let bad = |BadValue { column, flaw }| {
            Error::operator(format!("a value of column {column} {flaw}"))
        };
        let (mut buffer, mut cells) = (Vec::with_capacity(256), Vec::with_capacity(row.len()));
        for (column, cell) in self.layout.plan.columns.iter().zip(row) {
            let Cell::Text(text) = cell else {
                cells.push(Digest::NULL);
                continue;
            };
            write_value(&column.kind, text, &mut buffer)
                .map_err(|flaw| bad(BadValue { column: column.name.clone(), flaw }))?;
            cells.push(Digest::of_value(&buffer));
            buffer.clear();
        }
        let (event, mut draft) = (crate::shape::Event::read(row), Draft::default());
        self.layout.documents[0].write_key(&Facts::of_row(&event), &mut draft).map_err(bad)?;
        let fact = Fact {
            place: Place { partition: None, offset: nth },
            commit: Lsn(0),
            row: Some(Digest(cells)),
        };
        match (self.has_key(), &fact.row) {
            (false, Some(digest)) => sorter.add(
                self.index,
                &digest.fingerprint(),
                &Fact { row: Some(Digest::unreadable()), ..fact },
            ),
            _ => sorter.add(self.index, draft.key().unwrap_or_default(), &fact),
        }
    }

    pub fn add_record(
        &mut self,
        record: Record<'_>,
        offset: i64,
        sorter: &mut Sorter,
    ) -> Result<()> {
        // Each record has room for two facts.
        let place = Place { partition: Some(record.partition), offset: offset as u64 * 2 };
        let event = record.value.and_then(|value| serde_json::from_slice::<Event<'_>>(value).ok());
        let commit = event.as_ref().and_then(|event| commit_of(event.id));
        let (last_id, was_ours) =
            self.last.entry(record.partition).or_insert((String::new(), true));
        let (Some(event), Some(commit)) = (event, commit) else {
            // A tombstone belongs to the delete before it. Anything else is nobody's row.
            let row = record.value.map(|_| Digest::unreadable());
            let concerns_us = record.value.is_some() || *was_ours;
            // A tombstone has no id, and is as late as the event before it.
            let commit = commit_of(last_id).filter(|_| row.is_none()).unwrap_or_default();
            return if concerns_us {
                sorter.add(self.index, record.key.unwrap_or_default(), &Fact { place, commit, row })
            } else {
                Ok(())
            };
        };
        let table = &self.layout.plan.table;
        let is_ours =
            |source: &Source<'_>| source.schema.0 == table.schema && source.table.0 == table.name;
        *was_ours = !self.shares_topic || event.source.as_ref().is_none_or(is_ours);
        let repeated = event.id <= last_id.as_str() && event.op != "t";
        if !repeated {
            event.id.clone_into(last_id);
        }
        if !*was_ours {
            return Ok(());
        }
        if event.op == "t" {
            self.truncates.entry(record.partition).or_default().push((place.offset, commit));
            return Ok(());
        }
        let after = event.after.as_ref().map(|after| self.digest(after, &event.unchanged));
        if self.has_key() {
            return sorter.add(
                self.index,
                record.key.unwrap_or_default(),
                &Fact { place, commit, row: after },
            );
        }
        self.lacks_columns |= after.as_ref().is_some_and(|after| after.0.contains(&Digest::ABSENT));
        // Without a key, rows are counted, so the repeats of at-least-once must not be.
        if let Some(before) = event.before.as_ref().filter(|_| !repeated) {
            sorter.add(
                self.index,
                &self.digest(before, &[]).fingerprint(),
                &Fact { place, commit, row: None },
            )?;
        }
        after.filter(|_| !repeated).map_or(Ok(()), |after| {
            let place = Place { offset: place.offset + 1, ..place };
            sorter.add(
                self.index,
                &after.fingerprint(),
                &Fact { place, commit, row: Some(Digest::unreadable()) },
            )
        })
    }

    /// Columns that the table no longer has are left aside.
    fn digest(&self, row: &Object<'_>, unchanged: &[Name<'_>]) -> Digest {
        let mut cells = vec![Digest::ABSENT; self.columns.len()];
        let values =
            row.0.iter().map(|(name, value)| (name, Digest::of_value(value.get().as_bytes())));
        for (name, cell) in values.chain(unchanged.iter().map(|name| (name, Digest::UNCHANGED))) {
            self.columns.get(&*name.0).into_iter().for_each(|&index| cells[index] = cell);
        }
        Digest(cells)
    }
}
