//! What a comparison found for one table, and what would mend it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::subject::Subject;
use crate::checkpoint::{Backfill, Rows};

const EXAMPLES: usize = 10;
/// The most bytes of keys that a repair names. Past that, the table is published whole.
const LISTED_BYTES: usize = 2 << 20;
/// The memory that all tables' keys may take together. Past that, each table names only a few.
pub const ROOM_FOR_KEYS: usize = 16 << 20;
const A_FEW: usize = 100;
/// The most that one record of the state topic names.
const RECORD_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Missing,
    Extra,
    Misplaced,
    Differing,
    /// The rest say why a key cannot be judged.
    Expired,
    Incomplete,
    NotReadYet,
    Superseded,
    InsertOnly,
}

impl Finding {
    pub fn is_difference(self) -> bool {
        self <= Finding::Differing
    }

    pub fn words(self) -> &'static str {
        match self {
            Finding::Missing => "missing from the topic",
            Finding::Extra => "in the topic but not in the table",
            Finding::Misplaced => "in a partition that is not their key's",
            Finding::Differing => "with other values in the topic",
            Finding::Expired => "not judged: retention has removed the topic's oldest records",
            Finding::Incomplete => {
                "not judged: the topic lacks a value, of a large or a newly added column"
            }
            Finding::NotReadYet => "not judged: the pipeline is still reading the table",
            Finding::Superseded => "not judged: published anew during the comparison",
            Finding::InsertOnly => "not judged: updated or deleted in an insert-only table",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Found {
    pub count: u64,
    /// The first few keys.
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub schema: String,
    pub table: String,
    pub topic: String,
    pub rows: u64,
    pub findings: BTreeMap<Finding, Found>,
    #[serde(skip)]
    pub repairs: Vec<Backfill>,
}

impl Report {
    pub fn differs(&self) -> bool {
        self.findings.keys().any(|finding| finding.is_difference())
    }
}

/// Keys to mend, until they are too many to name.
#[derive(Default)]
struct Listed {
    keys: Vec<String>,
    bytes: usize,
}

#[derive(Default)]
pub struct Tally {
    pub rows: u64,
    findings: BTreeMap<Finding, Found>,
    to_read: Listed,
    to_delete: Listed,
}

impl Tally {
    pub fn count(&mut self, finding: Finding, key: Option<&[u8]>, count: u64, room: &mut usize) {
        let found = self.findings.entry(finding).or_default();
        found.count += count;
        found.keys.extend(
            key.filter(|_| found.keys.len() < EXAMPLES)
                .map(|key| String::from_utf8_lossy(key).into()),
        );
        let listed = match finding {
            Finding::Extra | Finding::Misplaced => &mut self.to_delete,
            Finding::Missing | Finding::Differing | Finding::Expired | Finding::Incomplete => {
                &mut self.to_read
            }
            // The event that superseded it may have left a stale large value unchanged.
            Finding::Superseded if key.is_some() => &mut self.to_read,
            _ => return,
        };
        // A record that no delete could reach is voided with all the others.
        let key = key.filter(|_| finding != Finding::Misplaced);
        match key
            .and_then(|key| str::from_utf8(key).ok())
            .filter(|key| (1..RECORD_BYTES).contains(&key.len()))
        {
            Some(key)
                if listed.bytes <= LISTED_BYTES && (*room > 0 || listed.keys.len() < A_FEW) =>
            {
                *room = room.saturating_sub(key.len() + 48);
                listed.bytes += key.len();
                listed.keys.push(key.into());
            }
            _ => *listed = Listed { keys: Vec::new(), bytes: usize::MAX },
        }
    }

    pub fn report(mut self, subject: &Subject) -> Report {
        // Without a key, an update that was left out on purpose also looks like a missing row.
        let updated = self.findings.get(&Finding::InsertOnly).map_or(0, |found| found.count);
        if !subject.has_key()
            && self.findings.get(&Finding::Missing).is_some_and(|found| found.count <= updated)
        {
            self.findings.remove(&Finding::Missing);
            self.to_read = Listed::default();
        }
        let (plan, table) = (&subject.layout.plan, subject.read.oid);
        let (mut repairs, mut keys) = (Vec::new(), Vec::new());
        if self.to_delete.bytes > LISTED_BYTES {
            repairs.push(Backfill { truncate: true, ..Backfill::new(table, Rows::All) });
        } else if self.to_read.bytes > LISTED_BYTES {
            repairs.push(Backfill::new(table, Rows::All));
            keys = self.to_delete.keys;
        } else {
            keys = [self.to_delete.keys, self.to_read.keys].concat();
        }
        let mut bytes = 0;
        let fits = |_: &String, next: &String| {
            bytes = if bytes > RECORD_BYTES { 0 } else { bytes + next.len() };
            bytes > 0
        };
        repairs.extend(
            keys.chunk_by(fits).map(|keys| Backfill::new(table, Rows::Repair(keys.to_vec()))),
        );
        let (schema, name, topic) =
            (plan.table.schema.clone(), plan.table.name.clone(), plan.topic.clone());
        Report { schema, table: name, topic, rows: self.rows, findings: self.findings, repairs }
    }
}
