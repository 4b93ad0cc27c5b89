//! What the flow makes of an error: what it saves first, and what it tells the next attempt.

use super::Flow;
use crate::change::Lsn;
use crate::checkpoint::Remedy;
use crate::error::{Error, Kind};
use crate::postgres::server;
use crate::source::missing_publication;

impl Flow<'_, '_> {
    /// Turns an error into a restart where the next attempt can do better.
    pub(super) async fn learn(&mut self, error: Error) -> Error {
        if let Some(name) = missing_publication(&error, &self.reading.options).cloned() {
            return match self.commit().await {
                Ok(()) => self.read_without(name).await,
                Err(error) => error,
            };
        }
        // The server itself cannot send a row, and would fail at it for ever.
        if matches!(error.sqlstate(), Some("22P05" | "22021")) && error.fix().is_none() {
            let cause = "the server cannot convert a row from the database's encoding to UTF-8; its log names the bytes";
            let gap = Error::gap(cause)
                .with_fix("correct the row, then run `walfeed reset` to go on from the present");
            return self.commit().await.err().unwrap_or(gap.with_remedy(Remedy::NewSlot));
        }
        let lasts = matches!(error.kind(), Kind::Poison | Kind::Gap) || self.outlet.lacks_schema;
        let stops = lasts && self.outlet.uncommitted > 0;
        match self.reading.translator.tracker.transaction() {
            Some(transaction) if stops && self.lessons.barrier != Some(transaction.commit) => {
                self.lessons.barrier = Some(transaction.commit);
                error.with_kind(Kind::Restart)
            }
            _ => error,
        }
    }

    /// Keeps a stop that every retry meets again from looking healthy in between. It is over once
    /// the stream has come `beyond` bytes further than now.
    pub(super) fn note_stuck(&mut self, error: &Error, beyond: u64) {
        if error.kind() == Kind::Operator
            && missing_publication(error, &self.reading.options).is_none()
        {
            self.lessons.stuck_before =
                Some(Lsn(self.reading.translator.tracker.reached().0 + beyond));
        }
    }

    /// The server reads a publication as it was at the time of each change. So WAL that is older
    /// than one of them is read with the others alone.
    async fn read_without(&mut self, name: String) -> Error {
        let planner = &mut self.reading.translator.planner;
        let present = match planner.refresh().await.and(server::present(self.sql).await) {
            Ok(present) => present,
            Err(error) => return error,
        };
        // If it was dropped instead, this is a gap.
        if let Err(error) = self.reading.tables.check(planner, self.outlet).await {
            return error;
        }
        let own_inserts = |other: &String| {
            self.attempt.options.publications.last() == Some(other) && other.ends_with("$inserts")
        };
        let cause =
            format!("publication {name} did not exist when the slot's oldest changes were made");
        // After a reset, walfeed's own publication may have been made anew, and that gap is accepted.
        let accepted = !self.outlet.ledger.state.resets.is_empty();
        let mut others = self.reading.options.publications.iter().filter(|other| **other != name);
        if others.all(|other| own_inserts(other) && !accepted) {
            return Error::gap(cause).with_remedy(Remedy::NewSlot).with_fix(
                "a publication must be older than its slot. Name the one that the slot was read with in \
                 --publication, or run `walfeed reset` to go on from the present",
            );
        }
        // A second failure comes of a transaction that was already open when it was created.
        let opened_at = self.reading.opened_at;
        let present = if self.has_reached(Some(opened_at)) { present } else { opened_at };
        tracing::warn!("{cause}; its tables are published from {present} on");
        let mut names = self.lessons.too_young.take().map_or(Vec::new(), |(names, _)| names);
        names.push(name);
        self.lessons.too_young = Some((names, present));
        Error::new(Kind::Restart, cause)
    }
}
