//! Decides which tables the next round reads, and what becomes of a read that fails.
//!
//! The first snapshot, its resumption, a backfill and a repair are all the same thing here: a
//! [`Backfill`] on the state topic, worked off in rounds until it is done.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::attempt::Attempt;
use super::markers::Markers;
use super::mend::Mending;
use super::outlet::{Outlet, Route};
use super::round::{Outcome, RoundInProgress, Task};
use super::translate::Translator;
use crate::checkpoint::{Backfill, Entry, MOST_LISTED_ROWS, Rows, State};
use crate::config::Snapshot;
use crate::error::{Error, Kind, Result};
use crate::observe::Progress;
use crate::postgres::rows::{self, Read};
use crate::postgres::server;
use crate::postgres::types::Types;
use crate::shape::Format;
use crate::source::{Cut, table_plan};

/// Each round takes a slot and several sessions, so a trickle of small reads is gathered up.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// The tables of one comparison are read at one snapshot, which keeps vacuum from its work.
const COMPARED_AT_ONCE: usize = 64;

pub struct Backfills<'a> {
    attempt: &'a Attempt<'a>,
    /// The cut at the start of the pipeline's own new slot.
    first_cut: Option<Cut>,
    pub round: Option<RoundInProgress>,
    mending: Option<Mending>,
    next_round: Instant,
    /// For each backfill that has failed, when to try again and how long that was in coming.
    retries: HashMap<String, (Instant, Duration)>,
    /// For each table under repair, the backfills whose keys are being looked for.
    repairs: HashMap<u32, Vec<String>>,
    /// The requests that are in the ledger, or were.
    requests: HashSet<String>,
    /// Numbers the rows that are read, for their ids.
    rows_read: u64,
    progress: Progress,
    types: Types,
}

impl<'a> Backfills<'a> {
    pub fn new(attempt: &'a Attempt<'a>, first_cut: Option<Cut>, outlet: &mut Outlet<'_>) -> Self {
        let unwanted = |backfill: &Backfill| {
            !backfill.requested
                && !backfill.owed
                && attempt.job.settings.snapshot == Snapshot::Never
        };
        let all = &outlet.ledger.state.backfills;
        let dropped: Vec<String> =
            all.iter().filter(|(_, b)| unwanted(b)).map(|(id, _)| id.clone()).collect();
        let requests = all.keys().cloned().collect();
        if !dropped.is_empty() {
            tracing::warn!(
                "with --snapshot never, {} tables are not read or mended; `walfeed verify --repair` does that",
                dropped.len()
            );
        }
        dropped.into_iter().for_each(|id| outlet.ledger.write(Entry::Backfill(id, None)));
        let (round, mending, retries, repairs, progress, types) = Default::default();
        let next_round = Instant::now();
        Self {
            attempt,
            first_cut,
            round,
            mending,
            next_round,
            retries,
            repairs,
            requests,
            rows_read: 0,
            progress,
            types,
        }
    }

    /// Takes in what operators have put on the state topic.
    pub fn take_requests(&mut self, seen: &State, outlet: &mut Outlet<'_>) {
        for (id, backfill) in seen.backfills.iter().filter(|(_, backfill)| backfill.requested) {
            if self.requests.insert(id.clone()) {
                outlet.ledger.state.apply(Entry::Backfill(id.clone(), Some(backfill.clone())));
            }
        }
    }

    pub fn is_done(&self, outlet: &Outlet<'_>) -> bool {
        outlet.rereads.unsaved.is_empty()
            && outlet.ledger.state.backfills.values().all(Backfill::is_abandoned)
    }

    /// Does a little of the work, between two transactions. Returns whether there was any to do.
    pub async fn turn(
        &mut self,
        translator: &mut Translator<'_, Route>,
        outlet: &mut Outlet<'_>,
    ) -> Result<bool> {
        if self.round.is_none() {
            if Instant::now() >= self.next_round {
                self.mend(outlet).await?;
                // A comparison and a round each take most of the memory that there is to spend.
                match self.mending {
                    Some(_) => self.next_round = Instant::now() + BETWEEN_ROUNDS / 10,
                    None => Box::pin(self.begin(translator, outlet)).await?,
                }
                self.report(outlet);
            }
            return Ok(false);
        }
        let Some(round) = &mut self.round else { return Ok(false) };
        let position = translator.tracker.reached();
        match round.turn((position, &mut self.rows_read), outlet).await? {
            Outcome::Waiting => return Ok(false),
            Outcome::Going => {}
            Outcome::Finished(task) => self.finish(&task, outlet),
            Outcome::Over(failure) => {
                self.end(outlet).await;
                if let Some((ids, error)) = failure {
                    self.fail(ids, error, outlet)?;
                }
            }
        }
        if self.progress.is_due() {
            self.save(outlet);
            self.report(outlet);
        }
        Ok(true)
    }

    /// Puts into the ledger the progress of the rows sent so far, and the rows to be read again.
    pub fn save(&mut self, outlet: &mut Outlet<'_>) {
        self.round.iter_mut().for_each(|round| round.save(outlet));
        for mut reread in std::mem::take(&mut outlet.rereads.unsaved).into_values() {
            let queued = outlet.ledger.state.backfills.values().filter(|b| b.table == reread.table);
            if queued.chain([&reread]).map(|b| b.rows.listed()).sum::<usize>() > MOST_LISTED_ROWS {
                reread.rows = Rows::All;
            }
            for rows in std::mem::replace(&mut reread.rows, Rows::All).split() {
                self.add_reread(Backfill { rows, ..reread.clone() }, outlet);
            }
        }
    }

    /// It joins a read of the table that has not begun, if one can serve for both.
    fn add_reread(&self, reread: Backfill, outlet: &mut Outlet<'_>) {
        let is_unbegun = |(id, backfill): &(&String, &Backfill)| {
            backfill.table == reread.table
                && !backfill.requested
                && backfill.cursor.is_none()
                && !self.round.as_ref().is_some_and(|round| round.has(id))
        };
        let mut unbegun = outlet.ledger.state.backfills.iter().rev().filter(is_unbegun);
        let joined = unbegun.find_map(|(id, backfill)| {
            let (rows, owed) = (backfill.rows.join(&reread.rows)?, backfill.owed || reread.owed);
            Some((id.clone(), Backfill { rows, owed, ..backfill.clone() }))
        });
        match joined {
            Some((id, backfill)) => outlet.ledger.write(Entry::Backfill(id, Some(backfill))),
            None => outlet.ledger.queue(reread),
        }
    }

    pub async fn end(&mut self, outlet: &mut Outlet<'_>) {
        self.save(outlet);
        if let Some(round) = self.round.take() {
            round.stop(outlet).await;
            self.next_round = Instant::now() + BETWEEN_ROUNDS;
        }
    }

    fn is_ready(&self, id: &String, backfill: &Backfill) -> bool {
        !backfill.is_abandoned()
            && self.retries.get(id).is_none_or(|(when, _)| *when <= Instant::now())
    }

    async fn begin(
        &mut self,
        translator: &mut Translator<'_, Route>,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        let all = outlet.ledger.state.backfills.iter();
        let ready = all
            .filter(|(id, backfill)| backfill.rows != Rows::Compare && self.is_ready(id, backfill));
        let ready: Vec<(String, Backfill)> =
            ready.map(|(id, backfill)| (id.clone(), backfill.clone())).collect();
        let first_cut = self.first_cut.take();
        if ready.is_empty() {
            self.next_round = Instant::now() + BETWEEN_ROUNDS / 10;
            return Ok(());
        }
        outlet.rereads.round_begins();
        let planner = &mut translator.planner;
        planner.refresh().await?;
        planner.guard()?;
        let targets =
            ready.iter().filter_map(|(_, backfill)| planner.scope.targets.get(&backfill.table));
        let leaves: Vec<u32> = targets.flat_map(|target| target.leaves.clone()).collect();
        let estimates: HashMap<u32, u64> =
            rows::estimate(planner.sql, &leaves).await?.into_iter().collect();
        let (mut tasks, mut whole_tables) = (Vec::new(), HashSet::new());
        for (id, mut backfill) in ready {
            // The table may have become an outbox since this was asked for.
            let Some(target) = planner.scope.targets.get(&backfill.table).filter(|t| !t.outbox)
            else {
                outlet.ledger.write(Entry::Backfill(id, None));
                continue;
            };
            let read = Read::new(&planner.catalog, target);
            if matches!(backfill.rows, Rows::Repair(_)) && !target.key.is_empty() {
                if !self.leads_repair(&id, &mut backfill, outlet) {
                    continue;
                }
            } else if read.order.is_empty() {
                // It can only be read whole, which also serves whatever other rows were asked for.
                backfill.rows = Rows::All;
                if !whole_tables.insert(target.oid) {
                    outlet.ledger.write(Entry::Backfill(id, None));
                    continue;
                }
            }
            if backfill.rows == Rows::All {
                backfill.expected =
                    Some(target.leaves.iter().filter_map(|leaf| estimates.get(leaf)).sum());
            }
            outlet.ledger.state.apply(Entry::Backfill(id.clone(), Some(backfill.clone())));
            let plan = table_plan(planner.sql, &mut self.types, planner.rules, target).await?;
            tasks.push(Task::new(id, backfill, read, plan));
        }
        if !tasks.is_empty() {
            let markers = match planner.rules.output.format {
                Format::Walfeed => None,
                Format::Debezium => Some(Markers {
                    xid: server::next_xid(planner.sql).await?,
                    fresh: first_cut.is_some(),
                }),
            };
            let source = (self.attempt.job, planner.sql.server(), first_cut);
            let position = (translator.tracker.reached(), &mut self.rows_read);
            self.round =
                Some(RoundInProgress::begin(source, (tasks, markers), position, outlet).await?);
        }
        Ok(())
    }

    /// One pass over a table serves all its repairs, under the first one's name. Which keys the
    /// pass has found is not stored, so it starts afresh in each attempt.
    fn leads_repair(
        &mut self,
        id: &String,
        backfill: &mut Backfill,
        outlet: &mut Outlet<'_>,
    ) -> bool {
        let ids = self.repairs.entry(backfill.table).or_insert_with(|| {
            backfill.cursor = None;
            let (mut ids, mut keys) = (vec![id.clone()], HashSet::new());
            for (other_id, other) in &outlet.ledger.state.backfills {
                if let (Rows::Repair(listed), true) =
                    (&other.rows, other.table == backfill.table && !other.is_abandoned())
                {
                    ids.push(other_id.clone());
                    keys.extend(listed.iter().map(|key| key.bytes()));
                }
            }
            outlet.recent.suspects.insert(backfill.table, keys);
            ids
        });
        ids[0] == *id
    }

    fn finish(&mut self, (id, backfill): &(String, Backfill), outlet: &mut Outlet<'_>) {
        let repaired = matches!(backfill.rows, Rows::Repair(_))
            .then(|| self.repairs.remove(&backfill.table))
            .flatten();
        for id in repaired.unwrap_or_else(|| vec![id.clone()]) {
            self.retries.remove(&id);
            outlet.ledger.write(Entry::Backfill(id, None));
        }
        self.progress.finish(backfill.done);
        if let Some(table) = outlet
            .ledger
            .state
            .tables
            .get(&backfill.table)
            .filter(|_| !matches!(backfill.rows, Rows::Listed { .. }))
        {
            tracing::info!("finished reading table {}: {} rows", table.name, backfill.done);
        }
    }

    /// The stream goes on whatever a read runs into: the slot must not wait for it.
    fn fail(&mut self, ids: Vec<String>, error: Error, outlet: &mut Outlet<'_>) -> Result<()> {
        let passing = error.kind() == Kind::Transient;
        let requested =
            |id| outlet.ledger.state.backfills.get(id).is_some_and(|backfill| backfill.requested);
        if !passing && self.attempt.job.settings.ends_by_itself() && !ids.iter().all(requested) {
            return Err(error);
        }
        match passing {
            true => tracing::warn!("reading will be tried again: {error}"),
            false => tracing::error!("{error}"),
        }
        for id in ids {
            let first = if passing { Duration::from_millis(500) } else { Duration::from_secs(5) };
            let longest = if passing { Duration::from_secs(30) } else { LONGEST_BACKOFF };
            let backoff = self.retries.get(&id).map_or(first, |(_, last)| longest.min(*last * 2));
            self.retries.insert(id.clone(), (Instant::now() + backoff, backoff));
            if let Some(backfill) = outlet.ledger.state.backfills.get(&id).filter(|_| !passing) {
                let backfill = Backfill { error: Some(error.public()), ..backfill.clone() };
                if backfill.requested && matches!(backfill.rows, Rows::Repair(_)) {
                    self.repairs.remove(&backfill.table);
                    outlet.recent.suspects.remove(&backfill.table);
                }
                outlet.ledger.write(Entry::Backfill(id, Some(backfill)));
            }
        }
        self.report(outlet);
        Ok(())
    }

    /// Compares tables with their topics in the background, and queues what mends them.
    async fn mend(&mut self, outlet: &mut Outlet<'_>) -> Result<()> {
        if let Some(mending) = self.mending.take_if(|mending| mending.is_finished()) {
            match mending.outcome().await {
                (ids, Ok(repairs)) => {
                    let all = &outlet.ledger.state.backfills;
                    let owed = ids.iter().any(|id| all.get(id).is_some_and(|asked| asked.owed));
                    repairs
                        .into_iter()
                        .for_each(|repair| outlet.ledger.queue(Backfill { owed, ..repair }));
                    ids.into_iter().for_each(|id| outlet.ledger.write(Entry::Backfill(id, None)));
                }
                (ids, Err(error)) => self.fail(ids, error, outlet)?,
            }
        }
        // The comparison learns of the tables from the state topic, so that must be up to date.
        // The first cut cannot wait for it.
        if self.mending.is_none() && self.first_cut.is_none() && !outlet.ledger.has_pending() {
            let all = &outlet.ledger.state.backfills;
            // While a table is being read or repaired, what its topic will lack cannot be told.
            let reads = all.values().filter(|backfill| {
                matches!(backfill.rows, Rows::All | Rows::Repair(_)) && !backfill.is_abandoned()
            });
            let being_read: HashSet<u32> = reads.map(|backfill| backfill.table).collect();
            let due = all.iter().filter(|(id, backfill)| {
                backfill.rows == Rows::Compare
                    && self.is_ready(id, backfill)
                    && !being_read.contains(&backfill.table)
            });
            // After a failure they go one by one, so that one table does not hold up the rest.
            let (mut again, fresh): (Vec<_>, Vec<_>) =
                due.partition(|(id, _)| self.retries.contains_key(*id));
            again.sort_by_key(|(id, _)| self.retries[*id].0);
            again.truncate(1);
            let chosen = if fresh.is_empty() { again } else { fresh };
            let chosen = chosen.into_iter().take(COMPARED_AT_ONCE);
            let (ids, tables): (Vec<_>, Vec<_>) =
                chosen.map(|(id, backfill)| (id.clone(), backfill.table)).unzip();
            self.mending = (!ids.is_empty()).then(|| Mending::start(self.attempt.job, ids, tables));
        }
        Ok(())
    }

    fn report(&mut self, outlet: &Outlet<'_>) {
        let live: Vec<_> = outlet
            .ledger
            .state
            .backfills
            .values()
            .filter(|backfill| !backfill.is_abandoned())
            .collect();
        self.progress.show(&live);
        self.attempt.health.see_reading(&live, self.progress.finished());
    }
}
