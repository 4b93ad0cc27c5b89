//! Remembers what the stream publishes while tables are read, so that no older row overwrites it.
//!
//! Remembering starts before the cut is taken, and rows are published only once the stream has
//! passed the cut. So a row whose key is not remembered is current. If the stream has published a
//! key's whole row or its deletion, the read row adds nothing and is dropped. If the stream's
//! events lacked large values, the read row supplies those and takes the rest from the events.

use std::collections::{HashMap, HashSet};

use super::event::{Event, Op};
use super::plan::Plan;
use crate::change::{Cell, Lsn, Row};

/// A round ends when this much is remembered.
const BUDGET: usize = 24 << 20;
/// What a map spends on an entry besides its content.
const ENTRY_OVERHEAD: usize = 100;

#[derive(Debug)]
enum Seen {
    Whole,
    Partly(HashMap<String, Cell<'static>>),
}

#[derive(Debug, Default)]
pub struct Recent {
    /// The tables of the round, by OID, each with the keys that have had events.
    tables: HashMap<u32, HashMap<Vec<u8>, Seen>>,
    /// What committed before this is in the cut.
    since: Lsn,
    bytes: usize,
    /// The tables that were truncated. Whatever they hold now, the stream has published.
    truncated: HashSet<u32>,
    /// The keys under repair that neither the stream nor a read has settled yet. They outlive rounds.
    pub suspects: HashMap<u32, HashSet<Vec<u8>>>,
}

impl Recent {
    /// Forgets everything, and from now on remembers these tables.
    pub fn restart(&mut self, tables: impl Iterator<Item = u32>, since: Lsn) {
        (self.tables, self.since, self.bytes) =
            (tables.map(|oid| (oid, HashMap::new())).collect(), since, 0);
        self.truncated.clear();
    }

    /// Nothing may be asked of a full memory: it has stopped remembering.
    pub fn is_full(&self) -> bool {
        self.bytes > BUDGET
    }

    pub fn note(&mut self, plan: &Plan, key: &[u8], event: &Event<'_>, commit: Lsn) {
        let Some(oid) = plan.oid.filter(|_| !self.tables.is_empty() || !self.suspects.is_empty())
        else {
            return;
        };
        let row = event.after.unwrap_or_default();
        // A create that lacks values is about another row than the cut may hold under its key.
        let whole = event.op != Op::Update || row.iter().all(Cell::is_known);
        if let Some(suspects) = self.suspects.get_mut(&oid).filter(|_| whole) {
            suspects.remove(key);
        }
        let wanted = commit >= self.since && !self.is_full();
        let Some(keys) = self.tables.get_mut(&oid).filter(|_| wanted) else { return };
        let seen = keys.entry(key.to_vec()).or_insert_with(|| {
            self.bytes += key.len() + ENTRY_OVERHEAD;
            Seen::Partly(HashMap::new())
        });
        match seen {
            Seen::Partly(cells) if !whole => {
                let size = |cell: &Cell<'_>| {
                    ENTRY_OVERHEAD + if let Cell::Text(text) = cell { text.len() } else { 0 }
                };
                for (column, cell) in
                    plan.columns.iter().zip(row).filter(|(_, cell)| cell.is_known())
                {
                    self.bytes += size(cell);
                    self.bytes -=
                        cells.insert(column.name.clone(), cell.to_owned()).as_ref().map_or(0, size);
                }
            }
            _ => *seen = Seen::Whole,
        }
    }

    pub fn note_truncate(&mut self, plan: &Plan, commit: Lsn) {
        self.truncated.extend(plan.oid.filter(|_| commit >= self.since));
    }

    /// Rows that were copied before a truncate may still be on their way, and are all void.
    pub fn was_truncated(&self, plan: &Plan) -> bool {
        !self.truncated.is_empty() && plan.oid.is_some_and(|oid| self.truncated.contains(&oid))
    }

    /// Whether any key of the table is remembered.
    pub fn has_seen(&self, plan: &Plan) -> bool {
        self.bytes > 0
            && plan.oid.and_then(|oid| self.tables.get(&oid)).is_some_and(|keys| !keys.is_empty())
    }

    /// Brings a read row up to date. Returns false if it must not be published.
    pub fn overlay(&self, plan: &Plan, key: &[u8], row: &mut Row<'_>) -> bool {
        match plan.oid.and_then(|oid| self.tables.get(&oid)?.get(key)) {
            None => true,
            Some(Seen::Whole) => false,
            Some(Seen::Partly(cells)) => {
                for (column, cell) in plan.columns.iter().zip(row) {
                    cells.get(&column.name).into_iter().for_each(|newer| *cell = newer.clone());
                }
                true
            }
        }
    }
}
