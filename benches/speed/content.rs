//! Checks that topics hold what their tables do, by count and by a digest of each column.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use rdkafka::{Message, TopicPartitionList};
use serde_json::value::RawValue;
use walfeed::encode::avro::{Reader, split_head};

use crate::support::*;
use crate::topics::Topics;

/// How a reader's records are read back.
#[derive(Clone, Copy)]
pub struct Reading {
    /// The members that lead from a value to its row.
    pub path: &'static [&'static str],
    pub avro: bool,
    /// The column that is the whole value, as in an outbox. The first column is then the key.
    pub payload: Option<&'static str>,
    /// The names or types of columns that this reader does not write as walfeed's JSON does.
    pub unchecked: &'static [&'static str],
}

impl Reading {
    pub const OWN: Reading =
        Reading { path: &["after"], avro: false, payload: None, unchecked: &[] };
    pub const DEBEZIUM: Reading = Reading {
        unchecked: &["numeric", "timestamp with time zone", "timestamp without time zone"],
        ..Reading::OWN
    };
}

#[derive(Default)]
pub struct Expected(Vec<Table>);

struct Table {
    name: String,
    /// Names and types.
    columns: Vec<[String; 2]>,
    events: u64,
    rows: u64,
    sums: Vec<u64>,
}

/// Each value is hashed with the row's first, so that values cannot change places unseen.
fn digest(first: Option<&str>, value: Option<&str>) -> u64 {
    FixedState::default().hash_one((first, value))
}

fn add(sums: &mut [u64], digests: impl Iterator<Item = u64>) {
    sums.iter_mut().zip(digests).for_each(|(sum, digest)| *sum = sum.wrapping_add(digest));
}

impl Expected {
    /// The topic of `table` must get so many events, which leave the rows that pass `filter`.
    pub fn table(mut self, session: &Session, table: &str, events: u64, filter: &str) -> Self {
        let columns = session.query(&format!(
            "SELECT attname, atttypid::regtype FROM pg_attribute
             WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
        ));
        let columns: Vec<_> =
            columns.iter().map(|row| [0, 1].map(|i| row[i].clone().unwrap())).collect();
        let texts: Vec<_> = columns.iter().map(|[name, kind]| as_published(name, kind)).collect();
        let texts = texts.join(", ");
        session.execute(&format!(
            "BEGIN; DECLARE content CURSOR FOR SELECT {texts} FROM {table} WHERE {filter}"
        ));
        let (mut rows, mut sums) = (0, vec![0; columns.len()]);
        for row in std::iter::repeat_with(|| session.query("FETCH 5000 FROM content"))
            .take_while(|page| !page.is_empty())
            .flatten()
        {
            add(&mut sums, row.iter().map(|value| digest(row[0].as_deref(), value.as_deref())));
            rows += 1;
        }
        session.execute("COMMIT");
        self.0.push(Table { name: table.into(), columns, events, rows, sums });
        self
    }

    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|table| table.name.as_str())
    }

    pub fn events(&self) -> u64 {
        self.0.iter().map(|table| table.events).sum()
    }

    pub fn events_of_last_table(&self) -> u64 {
        self.0.last().unwrap().events
    }

    /// Panics unless the records after `from` are the expected ones.
    pub fn check(&self, topics: &Topics, from: &TopicPartitionList, reading: Reading) {
        let tallies = self.0.iter().map(|table| Tally::new(table, reading));
        let mut tallies: HashMap<_, _> =
            topics.names.iter().map(String::as_str).zip(tallies).collect();
        let (mut readers, mut decoded) = (HashMap::new(), Vec::new());
        topics.read(from, self.events(), |message| {
            let mut value = message.payload().unwrap();
            if reading.avro {
                let (id, body) = split_head(value).unwrap();
                let reader = readers
                    .entry(id)
                    .or_insert_with(|| Reader::new(&Registry::shared().schema(id)).unwrap());
                decoded.clear();
                assert!(reader.json(body, &mut decoded));
                value = &decoded;
            }
            tallies.get_mut(message.topic()).unwrap().count(message.key(), value);
        });
        tallies.into_values().for_each(Tally::assert_whole);
    }
}

struct Tally<'a> {
    table: &'a Table,
    reading: Reading,
    events: u64,
    sums: Vec<u64>,
    /// The digests of each key's last row, where rows have several events.
    latest: HashMap<Vec<u8>, Vec<u64>>,
}

type Object<'a> = HashMap<&'a str, &'a RawValue, FixedState>;

impl<'a> Tally<'a> {
    fn new(table: &'a Table, reading: Reading) -> Self {
        Self {
            table,
            reading,
            events: 0,
            sums: vec![0; table.columns.len()],
            latest: HashMap::new(),
        }
    }

    fn count(&mut self, key: Option<&[u8]>, value: &[u8]) {
        self.events += 1;
        if let Some(payload) = self.reading.payload {
            let (key, value) = (str::from_utf8(key.unwrap()).ok(), str::from_utf8(value).ok());
            let text = |[name, _]: &[String; 2]| if name == payload { value } else { key };
            return add(
                &mut self.sums,
                self.table.columns.iter().map(|column| digest(key, text(column))),
            );
        }
        let top: Object<'_> = serde_json::from_slice(value).unwrap();
        let row = self
            .reading
            .path
            .iter()
            .fold(top, |at, name| serde_json::from_str(at[name].get()).unwrap());
        let text = |[name, _]: &[String; 2]| {
            let json = row.get(name.as_str())?.get();
            match json.strip_prefix('"') {
                Some(rest) if !rest.contains('\\') => Some(Cow::Borrowed(&rest[..rest.len() - 1])),
                Some(_) => Some(Cow::Owned(serde_json::from_str(json).unwrap())),
                None => (json != "null").then_some(Cow::Borrowed(json)),
            }
        };
        let first = text(&self.table.columns[0]);
        let digests = self
            .table
            .columns
            .iter()
            .map(|column| digest(first.as_deref(), text(column).as_deref()));
        match self.table.events == self.table.rows {
            true => add(&mut self.sums, digests),
            false => drop(self.latest.insert(key.unwrap().to_vec(), digests.collect())),
        }
    }

    fn assert_whole(mut self) {
        let Table { name, columns, events, sums, .. } = self.table;
        assert_eq!(self.events, *events, "the number of events of {name}");
        self.latest.into_values().for_each(|row| add(&mut self.sums, row.into_iter()));
        for (column, (found, expected)) in columns.iter().zip(self.sums.iter().zip(sums)) {
            let checked =
                !column.iter().any(|word| self.reading.unchecked.contains(&word.as_str()));
            let sent = self
                .reading
                .payload
                .is_none_or(|payload| [payload, &columns[0][0]].contains(&&*column[0]));
            assert!(
                !checked || !sent || found == expected,
                "column {} of {name} differs",
                column[0]
            );
        }
    }
}

/// SQL for a column's text as an event has it.
fn as_published(column: &str, kind: &str) -> String {
    match kind {
        "boolean" => format!("{column}::text"),
        _ if kind.starts_with("timestamp") => {
            format!("replace(replace({column}::text, ' ', 'T'), '+00', 'Z')")
        }
        _ => column.into(),
    }
}
