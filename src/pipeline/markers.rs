//! Tells each row of the first snapshot its place in it, for a format that publishes that.

use crate::checkpoint::Backfill;
use crate::encode::Snapshot;
use crate::source::Ending;

#[derive(Debug, Clone, Copy)]
pub struct Markers {
    /// The next transaction id when the round began.
    pub xid: i64,
    /// No row of the snapshot has been published.
    pub fresh: bool,
}

impl Markers {
    /// The place of the table's next row, which is the last of what `ending` says.
    #[inline]
    pub fn next(&mut self, backfill: &Backfill, ending: Ending) -> Snapshot {
        if !backfill.initial {
            return Snapshot::Again;
        }
        match (std::mem::take(&mut self.fresh), ending) {
            (_, Ending::Round) => Snapshot::Last,
            (true, _) => Snapshot::First,
            (_, Ending::Table) => Snapshot::LastOfTable,
            _ if backfill.done == 0 => Snapshot::FirstOfTable,
            _ => Snapshot::Within,
        }
    }
}
