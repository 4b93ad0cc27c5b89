//! The loop: take steps from the stream, send their events, commit, and only then confirm.
//!
//! A batch ends on a source commit: at once when the stream is quiet, after a while when it is
//! busy. Only a source transaction that outlasts what Kafka allows is split.

mod setbacks;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::attempt::{Attempt, Lessons};
use super::establish::Reading;
use super::outlet::Outlet;
use super::seat::silent;
use super::watch::Sightings;
use crate::change::Lsn;
use crate::error::{Error, Kind, Result};
use crate::observe::Phase;
use crate::postgres::connect::Sql;
use crate::postgres::slot;
use crate::source::Step;

/// How long a batch stays open while changes keep coming, and while there is a backlog.
const LIVE_BATCH: Duration = Duration::from_millis(20);
const BACKLOG_BATCH: Duration = Duration::from_millis(750);
/// And while tables are read.
const READING_BATCH: Duration = Duration::from_millis(300);
/// How often progress without events is written and confirmed.
const IDLE_CHECKPOINT: Duration = Duration::from_secs(2);
/// The longest wait before the loop looks around.
const TURN: Duration = Duration::from_millis(100);
/// How often the stream is listened to while rows are coming.
const TURN_WITH_ROWS: Duration = Duration::from_millis(10);
/// How much is taken from the stream in one turn.
const TURN_BYTES: usize = 512 << 10;

pub struct Flow<'a, 'o> {
    attempt: &'a Attempt<'a>,
    sql: &'a Sql,
    reading: Reading<'a>,
    outlet: &'o mut Outlet<'a>,
    sightings: &'a RefCell<Sightings>,
    lessons: &'o mut Lessons,
    /// When the first uncommitted event was noticed.
    batch_began: Option<Instant>,
    committed_at: Instant,
    /// How far the stream had come at the last commit, and what that confirmed.
    committed: Lsn,
    confirmed: Lsn,
    /// A transaction that waits while a table without a key is read.
    held: Option<Step>,
    listened_at: Instant,
}

impl<'a, 'o> Flow<'a, 'o> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        sql: &'a Sql,
        reading: Reading<'a>,
        outlet: &'o mut Outlet<'a>,
        sightings: &'a RefCell<Sightings>,
        lessons: &'o mut Lessons,
    ) -> Self {
        let (start, committed_at) = (reading.translator.tracker.reached(), Instant::now());
        Self {
            attempt,
            sql,
            reading,
            outlet,
            sightings,
            lessons,
            batch_began: None,
            committed_at,
            committed: start,
            confirmed: start,
            held: None,
            listened_at: committed_at,
        }
    }

    pub async fn run(&mut self) -> Result<()> {
        match self.turn_until_done().await {
            Ok(()) => self.finish().await,
            Err(error) => Err(self.learn(error).await),
        }
    }

    async fn turn_until_done(&mut self) -> Result<()> {
        let shutdown = self.attempt.shutdown;
        loop {
            let mut busy = false;
            if self.is_between() {
                busy =
                    self.reading.backfills.turn(&mut self.reading.translator, self.outlet).await?;
            }
            self.mind_backlog();
            let dry = self.take_steps().await.inspect_err(|error| self.note_stuck(error, 1))?;
            self.outlet.beat().await?;
            let between = self.is_between();
            if shutdown.is_urgent()
                || between && (shutdown.is_requested() || self.is_caught_up().await?)
            {
                return Ok(());
            }
            if self.is_commit_due(dry) {
                self.commit().await?;
            }
            if between {
                self.look_around().await?;
            }
            self.wait(dry, busy).await?;
        }
    }

    /// Waits for the stream or for rows, or only lets the watchers run if there is work at hand.
    async fn wait(&mut self, dry: bool, busy: bool) -> Result<()> {
        let (held, between, position) =
            (self.is_held(), self.is_between(), self.reading.translator.tracker.reached());
        let (stream, round) = (
            &mut self.reading.translator.stream,
            self.reading.backfills.round.as_mut().filter(|_| between),
        );
        let listen = dry && !held && (!busy || self.listened_at.elapsed() > TURN_WITH_ROWS);
        let patience = match round {
            Some(round) if dry && !busy && !stream.is_behind() || held => {
                drop(tokio::time::timeout(TURN_WITH_ROWS, round.ready(position)).await);
                Duration::ZERO
            }
            _ if busy => Duration::ZERO,
            _ => TURN,
        };
        if listen {
            stream.wait(patience).await?;
            self.listened_at = Instant::now();
            return self.check_alive();
        }
        self.attempt.health.beat();
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Tells the stream how far behind it is, and the metrics what it makes of that.
    fn mind_backlog(&mut self) {
        let stream = &mut self.reading.translator.stream;
        self.sightings.borrow().vitals.iter().for_each(|vitals| stream.see_wal_end(vitals.wal_end));
        self.attempt.health.see_catching_up(stream.sender().is_none());
    }

    fn holds_at(&self) -> Option<Lsn> {
        self.reading.backfills.round.as_ref()?.holds_at()
    }

    fn is_held(&self) -> bool {
        self.is_between() && self.has_reached(self.holds_at())
    }

    fn is_between(&self) -> bool {
        self.reading.translator.tracker.transaction().is_none()
    }

    fn has_reached(&self, position: Option<Lsn>) -> bool {
        position.is_some_and(|position| self.reading.translator.tracker.reached() >= position)
    }

    /// Returns whether the stream ran dry.
    async fn take_steps(&mut self) -> Result<bool> {
        // A turn that began inside a transaction ends with it, so a boundary is never far off.
        let one_transaction = !self.is_between();
        let mut taken = 0;
        while taken < TURN_BYTES && !std::mem::take(&mut self.outlet.has_waited) {
            if self.is_held() {
                return Ok(true);
            }
            let next = self
                .held
                .take()
                .map_or_else(|| self.reading.translator.stream.step(), |step| Ok(Some(step)));
            let Some(step) = next? else { return Ok(true) };
            let is_commit = matches!(step, Step::Commit { .. });
            match &step {
                Step::Change(change) => taken += change.bytes.len(),
                Step::Begin(transaction)
                    if self.holds_at().is_some_and(|cut| transaction.commit >= cut) =>
                {
                    let cut = self.holds_at().unwrap_or_default();
                    self.held = Some(step);
                    return self.reading.translator.tracker.advance(cut).map(|()| true);
                }
                Step::Begin(transaction) if Some(transaction.commit) == self.lessons.barrier => {
                    self.commit().await?
                }
                _ => taken += 32,
            }
            self.reading.translator.take(step, self.outlet).await?;
            self.outlet.has_waited |=
                std::mem::take(&mut self.reading.translator.planner.has_waited);
            if is_commit && (one_transaction || self.has_reached(self.reading.provisional_until)) {
                break;
            }
        }
        Ok(false)
    }

    fn is_commit_due(&mut self, dry: bool) -> bool {
        let translator = &self.reading.translator;
        if self.outlet.uncommitted == 0 {
            let idle = translator.tracker.reached() > self.committed
                && self.committed_at.elapsed() > IDLE_CHECKPOINT;
            return self.is_between() && (idle || self.outlet.ledger.has_pending());
        }
        let age = self.batch_began.get_or_insert_with(Instant::now).elapsed();
        let longest = self.outlet.producer.longest_batch();
        match (self.is_between(), translator.stream.is_behind()) {
            (true, true) => age > BACKLOG_BATCH.min(longest / 2),
            (true, false)
                if self
                    .reading
                    .backfills
                    .round
                    .as_ref()
                    .is_some_and(|round| round.is_flowing(translator.tracker.reached())) =>
            {
                // Only the stream's events are waited for by anyone.
                let streamed = translator.tracker.has_unsealed_events();
                age > if streamed { READING_BATCH } else { BACKLOG_BATCH }.min(longest / 2)
            }
            (true, false) => dry || age > LIVE_BATCH,
            (false, _) => age > longest,
        }
    }

    async fn commit(&mut self) -> Result<()> {
        self.reading.backfills.save(self.outlet);
        let translator = &mut self.reading.translator;
        self.outlet.ledger.keep(&mut translator.planner.guards);
        let sealed = translator.tracker.seal(translator.stream.hold());
        let unstuck = self
            .lessons
            .stuck_before
            .is_some_and(|position| translator.tracker.reached() >= position);
        if unstuck {
            self.outlet.ledger.clear_stop();
        }
        self.outlet
            .commit(Some(sealed.progress.clone()))
            .await
            .inspect_err(|error| self.note_stuck(error, 0))?;
        if unstuck {
            self.lessons.stuck_before = None;
            self.attempt.health.enter(Phase::Streaming, None);
        }
        let translator = &self.reading.translator;
        let confirmable = sealed.acknowledged();
        translator.stream.confirm(confirmable);
        (self.committed, self.confirmed) = (translator.tracker.reached(), confirmable.lsn());
        (self.batch_began, self.committed_at) = (None, Instant::now());
        Ok(())
    }

    /// Acts on what the watchers have found.
    async fn look_around(&mut self) -> Result<()> {
        let (catalog, state) = {
            let mut sightings = self.sightings.borrow_mut();
            (sightings.catalog.take(), sightings.state.take())
        };
        if let Some((catalog, began)) = catalog {
            self.reading.translator.planner.accept(catalog, began);
            self.sync_tables().await?;
        }
        state.iter().for_each(|state| self.reading.backfills.take_requests(state, self.outlet));
        let decided = state.is_some_and(|state| state.decisions() > self.lessons.decisions);
        if decided || self.has_reached(self.reading.provisional_until) {
            self.finish().await?;
            return Err(Error::new(
                Kind::Restart,
                "the stream needs other options, or an operator has decided something",
            ));
        }
        Ok(())
    }

    async fn sync_tables(&mut self) -> Result<()> {
        let Reading { translator, tables, options, provisional_until, .. } = &mut self.reading;
        let planner = &mut translator.planner;
        let synced = match tables.check(planner, self.outlet).await {
            Ok(()) => tables.sync(planner, self.outlet, true).await,
            failed => failed,
        };
        let stale =
            provisional_until.is_none() && planner.existing_publications() != options.publications;
        match synced {
            Ok(()) if stale => Err(Error::new(Kind::Restart, "there is a new publication")),
            // What has been read is sound, and is not held back by what stops the run now.
            Err(error) if error.kind() != Kind::Transient => self.commit().await.and(Err(error)),
            synced => synced,
        }
    }

    /// The last look at the catalog keeps a gap from ending in exit code 0.
    async fn is_caught_up(&mut self) -> Result<bool> {
        if !self.has_reached(self.lessons.goal)
            || self.reading.tables.pending
            || !self.reading.backfills.is_done(self.outlet)
        {
            return Ok(false);
        }
        self.reading.translator.planner.refresh().await?;
        self.sync_tables().await?;
        Ok(!self.reading.tables.pending && self.reading.backfills.is_done(self.outlet))
    }

    /// The server answers every status update, unless it is deep in a transaction with nothing to send.
    fn check_alive(&self) -> Result<()> {
        let (timeout, stream) = (self.attempt.job.timeout, &self.reading.translator.stream);
        if stream.silence() < timeout {
            self.attempt.health.beat();
            return Ok(());
        }
        let working = self.sightings.borrow().vitals.as_ref().is_some_and(|vitals| {
            let on_the_socket =
                |wait: &str| wait.starts_with("WalSender") || wait.starts_with("Client");
            vitals.slot.as_ref().is_some_and(|slot| slot.active_pid == stream.sender())
                && !vitals.waits_for.as_deref().is_some_and(on_the_socket)
        });
        if working { Ok(()) } else { Err(silent(self.sql, timeout)) }
    }

    /// Commits, and waits until the server has taken the confirmation in.
    async fn finish(&mut self) -> Result<()> {
        self.reading.translator.stream.wind_down();
        self.reading.backfills.end(self.outlet).await;
        self.commit().await?;
        let (job, began) = (self.attempt.job, Instant::now());
        while slot::read(self.sql, &job.slot).await?.and_then(|slot| slot.confirmed_flush_lsn)
            < Some(self.confirmed)
        {
            if began.elapsed() > job.timeout {
                return Err(silent(self.sql, job.timeout));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        tracing::debug!("confirmed {}", self.confirmed);
        Ok(())
    }
}
