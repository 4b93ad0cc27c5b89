//! Compares what the consumer received with what was committed.
//!
//! A key's streamed events must be exactly its committed versions, in order. An `r` must be the
//! version that the stream has reached, so it can neither go back nor run ahead.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use openssl::hash::{MessageDigest, hash};
use serde_json::{Map, Value};

use crate::consumer::Consumer;
use crate::support::*;
use crate::workload::{KEYLESS, TABLES, TOTAL};

type Row = Map<String, Value>;

const LOST: &str = "lost";
const REPEATED: &str = "repeated";
const UNCOMMITTED: &str = "never committed";
const DISORDERED: &str = "out of order";
const WRONG: &str = "wrong content";
const UNEQUAL: &str = "rows that differ at the end";
const PROBLEMS: [&str; 6] = [LOST, REPEATED, UNCOMMITTED, DISORDERED, WRONG, UNEQUAL];

#[derive(Default)]
pub struct Findings {
    committed: usize,
    events: BTreeMap<String, usize>,
    problems: HashMap<&'static str, Vec<String>>,
}

struct Version {
    op: String,
    xid: u64,
    row: Row,
    arrived: bool,
}

#[derive(Default)]
struct Key {
    versions: Vec<Version>,
    /// How many of them the consumer is past. A row that is older than the slot counts from the start.
    reached: usize,
    partition: Option<i32>,
    /// The row as the consumer has it.
    row: Option<Row>,
}

pub fn everything(db: &Session, consumer: &Consumer) -> Findings {
    let mut findings = Findings::default();
    for table in TABLES {
        let mut replay = Replay::new(db, table, &mut findings);
        let mut records = consumer.take(table);
        records.sort_by_key(|record| record.partition);
        records.chunk_by(|a, b| a.partition == b.partition).for_each(|one| replay.partition(one));
        replay.finish(db);
    }
    findings
}

struct Replay<'a> {
    table: &'a str,
    keys: BTreeMap<i64, Key>,
    ids: HashSet<String>,
    /// The keyless rows of this partition since its last truncate.
    appended: Vec<(i64, Row)>,
    findings: &'a mut Findings,
}

impl<'a> Replay<'a> {
    fn new(db: &Session, table: &'a str, findings: &'a mut Findings) -> Self {
        let mut keys = BTreeMap::<i64, Key>::new();
        for entry in db.query(&format!(
            "SELECT id, op, xid, coalesce(image, '{{}}') FROM oracle.history
             WHERE relation = '{table}' ORDER BY position"
        )) {
            let [id, op, xid, image] = [0, 1, 2, 3].map(|index| entry[index].as_deref().unwrap());
            let (key, preloaded) = (keys.entry(id.parse().unwrap()).or_default(), op == "r");
            let (xid, row) = (xid.parse().unwrap(), serde_json::from_str(image).unwrap());
            key.versions.push(Version { op: op.into(), xid, row, arrived: preloaded });
            key.reached += usize::from(preloaded);
            findings.committed += usize::from(!preloaded);
        }
        Replay { table, keys, ids: HashSet::new(), appended: Vec::new(), findings }
    }

    fn partition(&mut self, records: &[Record]) {
        let (mut last_id, mut awaits_tombstone) = (String::new(), None);
        for record in records {
            let (event, table) = (record.json(), self.table);
            let mut problems = Vec::new();
            if awaits_tombstone.take() != record.is_tombstone().then_some(&record.key) {
                problems.push(DISORDERED);
            }
            if let (Some(op), Some(id)) = (event["op"].as_str(), event["id"].as_str()) {
                *self.findings.events.entry(op.into()).or_default() += 1;
                awaits_tombstone = (op == "d").then_some(&record.key);
                if op == "t" {
                    problems.extend(self.truncate().err());
                } else if !self.ids.insert(id.into()) {
                    problems.push(REPEATED);
                } else {
                    problems.extend(self.apply(record, op, &event).err());
                    if op != "r" && *std::mem::replace(&mut last_id, id.into()) >= *id {
                        problems.push(DISORDERED);
                    }
                }
            } else if !record.is_tombstone() {
                problems.push(WRONG);
            }
            for problem in problems {
                self.findings.add(problem, format!("{table} {record:?}"));
            }
        }
        for (id, row) in self.appended.drain(..) {
            if self.keys.entry(id).or_default().row.replace(row).is_some() {
                self.findings.add(REPEATED, format!("{} {id}", self.table));
            }
        }
    }

    /// Nobody truncates, so this can only begin a repeated read of the keyless table.
    fn truncate(&mut self) -> Result<(), &'static str> {
        self.appended.clear();
        if self.table == KEYLESS { Ok(()) } else { Err(UNCOMMITTED) }
    }

    fn apply(&mut self, record: &Record, op: &str, event: &Value) -> Result<(), &'static str> {
        let keyless = self.table == KEYLESS;
        let id =
            if keyless { event["after"]["id"].clone() } else { record.key_json()["id"].clone() };
        let id = id.as_i64().ok_or(WRONG)?;
        let key = self.keys.get_mut(&id).ok_or(UNCOMMITTED)?;
        let moved = !keyless && *key.partition.get_or_insert(record.partition) != record.partition;
        let after = image(&event["after"]);
        let unchanged = event["unchanged"].as_array().into_iter().flatten();
        let unchanged: Vec<_> = unchanged.filter_map(Value::as_str).collect();
        if keyless {
            self.appended.push((id, after.clone()));
        } else {
            let (mut row, earlier) = (after.clone(), key.row.take().unwrap_or_default());
            row.extend(earlier.into_iter().filter(|(name, _)| unchanged.contains(&name.as_str())));
            key.row = (op != "d").then_some(row);
        }

        let version = match op {
            // Its `c` may be in any partition.
            "r" if keyless => &key.versions[0],
            "r" => key.read(&after)?,
            _ => key.advance(op, event)?,
        };
        let mut expected = version.row.clone();
        expected.retain(|name, _| {
            let dropped =
                op == "r" && name.starts_with("extra") && event["after"].get(name).is_none();
            !dropped && !unchanged.contains(&name.as_str())
        });
        if moved {
            return Err(DISORDERED);
        }
        if after == expected { Ok(()) } else { Err(WRONG) }
    }

    fn finish(mut self, db: &Session) {
        let table = self.table;
        let columns = db.column(&format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass"
        ));
        let rows = db.column(&format!("SELECT oracle.image(to_jsonb(t)) FROM {table} t"));
        let rows = rows.iter().map(|row| serde_json::from_str::<Row>(row).unwrap());
        let mut rows: HashMap<_, _> = rows.map(|row| (row["id"].as_i64().unwrap(), row)).collect();
        let mut total = 0;
        for (id, key) in &mut self.keys {
            for Version { op, xid, row, .. } in key.versions.iter().filter(|one| !one.arrived) {
                self.findings
                    .add(LOST, format!("{table} {id}: {op} of transaction {xid}, {row:?}"));
            }
            if let Some(row) = &mut key.row {
                row.retain(|name, _| columns.contains(name));
                total += row.get("balance").and_then(Value::as_i64).unwrap_or(0);
            }
            let (ours, theirs) = (&key.row, rows.remove(id));
            if *ours != theirs {
                self.findings.add(UNEQUAL, format!("{table} {id}: {ours:?}, not {theirs:?}"));
            }
        }
        assert!(rows.is_empty(), "the history of {table} is incomplete");
        if table == "accounts" && total != TOTAL {
            self.findings.add(UNEQUAL, format!("the balances add up to {total}, not {TOTAL}"));
        }
    }
}

impl Key {
    /// The version that a streamed event stands for.
    fn advance(&mut self, op: &str, event: &Value) -> Result<&Version, &'static str> {
        let matches = |version: &Version| {
            version.op == op
                && event["source"]["txId"] == version.xid
                && version.row.get("stamp") == event["after"].get("stamp")
        };
        let Some(index) = self.versions.iter().position(|one| !one.arrived && matches(one)) else {
            return Err(if self.versions.iter().any(matches) { REPEATED } else { UNCOMMITTED });
        };
        self.versions[index].arrived = true;
        if index < self.reached {
            return Err(DISORDERED);
        }
        self.reached = index + 1;
        Ok(&self.versions[index])
    }

    /// The version that an `r` stands for.
    fn read(&self, row: &Row) -> Result<&Version, &'static str> {
        let index = self.versions.iter().position(|one| one.row.get("stamp") == row.get("stamp"));
        match index.ok_or(UNCOMMITTED)? {
            index if index + 1 == self.reached => Ok(&self.versions[index]),
            _ => Err(DISORDERED),
        }
    }
}

/// A row as `oracle.image` has it: without nulls, and with a digest for its large value.
fn image(row: &Value) -> Row {
    let mut row = row.as_object().cloned().unwrap_or_default();
    row.retain(|_, value| !value.is_null());
    if let Some(Value::String(body)) = row.get_mut("body") {
        *body = const_hex::encode(hash(MessageDigest::md5(), body.as_bytes()).unwrap());
    }
    row
}

impl Findings {
    fn add(&mut self, problem: &'static str, example: String) {
        self.problems.entry(problem).or_default().push(example);
    }

    pub fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }

    pub fn tables_are_equal(&self) -> bool {
        !self.problems.contains_key(UNEQUAL)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let events: Vec<_> =
            self.events.iter().map(|(op, count)| format!("{count} {op}")).collect();
        writeln!(f, "{} changes committed; received {}", self.committed, events.join(", "))?;
        for problem in PROBLEMS {
            let examples = self.problems.get(problem).map_or(&[][..], Vec::as_slice);
            writeln!(f, "{problem}: {}", examples.len())?;
            examples.iter().take(3).try_for_each(|example| writeln!(f, "    {example:.600}"))?;
        }
        Ok(())
    }
}
