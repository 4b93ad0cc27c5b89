//! Notes the rows whose events lacked a large value, so that a round reads them again.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use crate::change::Cell;
use crate::checkpoint::{Backfill, MOST_LISTED_ROWS, Rows};
use crate::shape::{Event, Op, Plan};

#[derive(Default)]
pub struct Rereads {
    /// What is not in the ledger yet, by table.
    pub unsaved: BTreeMap<u32, Backfill>,
    /// Hashes of the rows that wait for a round to begin. One read serves all their updates.
    waiting: HashSet<u64>,
    hasher: RandomState,
}

impl Rereads {
    /// A row that is new to its key or its topic has no earlier event that its large values could
    /// be taken from. So it is read again even without the option, if `snapshots` are taken.
    pub fn note(&mut self, plan: &Plan, event: &Event<'_>, snapshots: bool) {
        let owed = plan.options.rereads(plan.output.format);
        let wanted = event.op == Op::Create && snapshots || owed;
        let (Some(row), Some(oid)) = (event.after.filter(|_| wanted), plan.oid) else { return };
        if plan.key.is_empty() || plan.published.iter().all(|&index| row[index].is_known()) {
            return;
        }
        let text = |index: &usize| Cell::as_str(&row[*index]).map(String::from);
        let key: Option<Vec<String>> = plan.key.iter().map(text).collect();
        let hash = self.hasher.hash_one((oid, &key));
        if self.waiting.contains(&hash) {
            return;
        }
        self.waiting.extend((self.waiting.len() < MOST_LISTED_ROWS).then_some(hash));
        let columns: Vec<String> =
            plan.key.iter().map(|&index| plan.columns[index].name.clone()).collect();
        let backfill = self.unsaved.entry(oid).or_insert_with(|| {
            let rows = Rows::Listed { columns: columns.clone(), values: Vec::new() };
            Backfill { owed, ..Backfill::new(oid, rows) }
        });
        match key {
            Some(values) => backfill.rows.include(columns, values),
            None => backfill.rows = Rows::All,
        }
    }

    /// A round that has begun may have its cut before a row's next update.
    pub fn round_begins(&mut self) {
        self.waiting = HashSet::new();
    }
}
