//! Merges one round of table reads into the stream.
//!
//! Rows go out between source transactions, through the same producer, and only once the stream
//! has passed the cut; `shape::Recent` says why no older row then overwrites a newer change. A
//! table without a key has nothing to match rows by. For it the stream is held exactly at the
//! cut, a truncate event voids what its topic had, and the whole table follows. A table whose key
//! has no index to read by is treated alike, except that a repair of it needs no truncate.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;

use super::Job;
use super::markers::Markers;
use super::outlet::{Outlet, Route};
use super::translate::Sink;
use crate::change::{EventId, Lsn, Timestamp, Transaction};
use crate::checkpoint::{Backfill, Cursor, Entry, Rows};
use crate::decode::copied_row;
use crate::encode::Stamp;
use crate::error::{Error, Kind, Result};
use crate::postgres::connect::Server;
use crate::postgres::rows::Read;
use crate::shape::{Event, Plan};
use crate::source::{Cut, Ending, Lookahead, Round, Yield};

/// A snapshot that stays open keeps vacuum from its work.
const LONGEST_ROUND: Duration = Duration::from_secs(300);
/// How long the stream may be held while a cut waits for open transactions.
const LONGEST_HOLD_FOR_CUT: Duration = Duration::from_secs(5);

pub struct Task {
    id: String,
    backfill: Backfill,
    read: Read,
    plan: Plan,
    /// It is made when the first rows come, by when the stream has passed the cut.
    route: Option<Route>,
    /// How far the read has come, if the ledger does not know of it yet.
    unsaved: Option<Reached>,
}

enum Reached {
    Row(Bytes),
    Key(Vec<String>),
}

impl Task {
    pub fn new(id: String, mut backfill: Backfill, read: Read, plan: Plan) -> Self {
        if backfill.cursor.take_if(|cursor| cursor.columns != read.order_names()).is_some()
            || read.order.is_empty()
        {
            backfill.done = 0;
        }
        Self { id, read: read.only(&backfill.rows), backfill, plan, route: None, unsaved: None }
    }

    fn is_whole(&self) -> bool {
        self.read.order.is_empty()
    }
}

pub enum Outcome {
    Waiting,
    Going,
    Finished((String, Backfill)),
    /// With the backfills that failed, if any did.
    Over(Option<(Vec<String>, Error)>),
}

/// How far the stream has come, and the number of the next row that is read.
type Position<'a> = (Lsn, &'a mut u64);

pub struct RoundInProgress {
    round: Lookahead,
    markers: Option<Markers>,
    tasks: Vec<Task>,
    /// The tasks before this one are finished.
    current: usize,
    cut: Option<Lsn>,
    /// The stream began at the cut, and the keyless tables' topics hold nothing from before it.
    first: bool,
    began: Instant,
    yielded: Option<(Yield, Ending)>,
}

impl RoundInProgress {
    pub async fn begin(
        (job, server, first_cut): (&Job, &Server, Option<Cut>),
        (mut tasks, markers): (Vec<Task>, Option<Markers>),
        (position, rows_read): Position<'_>,
        outlet: &mut Outlet<'_>,
    ) -> Result<Self> {
        if markers.is_some() {
            // Debezium's order. The first snapshot comes last, so that it ends with the round.
            tasks.sort_by_cached_key(|task| (task.backfill.initial, task.plan.table.dotted()));
        }
        // Those that hold the stream go first, then the small ones.
        tasks.sort_by_key(|task| {
            (!task.is_whole(), task.plan.insert_only, task.backfill.rows == Rows::All)
        });
        for task in tasks.iter_mut().filter(|task| task.backfill.truncate && !task.is_whole()) {
            let route = outlet.route(task.plan.clone()).await?;
            outlet.truncate(&route, || stamp(position, rows_read)).await?;
            task.backfill.truncate = false;
            outlet.ledger.write(Entry::Backfill(task.id.clone(), Some(task.backfill.clone())));
        }
        outlet.recent.restart(
            tasks.iter().filter(|task| !task.is_whole()).map(|task| task.read.oid),
            Lsn(0),
        );
        let (connector, server, readers) =
            (job.connector.clone(), server.clone(), job.settings.snapshot_workers());
        let mut first = first_cut.is_some();
        for task in tasks.iter().filter(|task| task.is_whole()) {
            for topic in outlet.ledger.state.topics_of(&task.plan.topic) {
                first = first && outlet.admin.offsets(&topic, 0).await?.1 == 0;
            }
        }
        let cut = async move {
            match first_cut {
                Some(cut) => Ok(cut),
                None => Cut::take(&connector, &server, readers).await,
            }
        };
        let assign = |task: &Task| {
            (task.read.clone(), task.backfill.cursor.clone().map(|cursor| cursor.values))
        };
        let round = Round::start(cut, tasks.iter().map(assign).collect());
        let is_marked = markers.is_some() && tasks.iter().any(|task| task.backfill.initial);
        Ok(Self {
            round: Lookahead::new(round, is_marked.then(|| tasks.len() - 1)),
            markers,
            tasks,
            current: 0,
            cut: None,
            first,
            began: Instant::now(),
            yielded: None,
        })
    }

    /// The position that the stream must not pass. Before the cut is known, that is wherever it is.
    pub fn holds_at(&self) -> Option<Lsn> {
        // New rows of an insert-only table may overtake old ones, but not its truncate.
        let holds = |task: &Task| !task.plan.insert_only || !self.first && task.route.is_none();
        let mut whole = self.tasks[self.current..].iter().take_while(|task| task.is_whole());
        whole.any(holds).then(|| self.cut.unwrap_or(Lsn(0)))
    }

    /// Whether rows may go out with the stream at `position`.
    pub fn is_flowing(&self, position: Lsn) -> bool {
        self.cut.is_some_and(|cut| position >= cut)
    }

    /// Waits until the next turn has something to do, if that does not depend on the stream.
    pub async fn ready(&mut self, position: Lsn) {
        if self.cut.is_some_and(|cut| position < cut) {
            return std::future::pending().await;
        }
        if self.yielded.is_none() {
            self.yielded = Some(self.round.next().await);
        }
    }

    pub async fn turn(
        &mut self,
        (position, rows_read): Position<'_>,
        outlet: &mut Outlet<'_>,
    ) -> Result<Outcome> {
        let Some(task) = self.tasks.get(self.current) else { return Ok(Outcome::Over(None)) };
        if self.cut.is_none()
            && task.is_whole()
            && self.began.elapsed() > LONGEST_HOLD_FOR_CUT
            && self.yielded.is_none()
        {
            let whole =
                self.tasks.iter().filter(|task| task.is_whole()).map(|task| task.id.clone());
            let cause = "a table without a key holds the stream, and an open transaction keeps its read from starting";
            return Ok(Outcome::Over(Some((whole.collect(), Error::transient(cause)))));
        }
        if !task.is_whole() && (outlet.recent.is_full() || self.began.elapsed() > LONGEST_ROUND) {
            return Ok(Outcome::Over(None));
        }
        self.ready(position).now_or_never();
        let Some((yielded, ending)) = self.yielded.take() else { return Ok(Outcome::Waiting) };
        let (index, result) = match yielded {
            Yield::Over => return Ok(Outcome::Over(None)),
            Yield::Cut(cut) => {
                self.cut = Some(cut);
                if position <= cut {
                    outlet.recent.restart(
                        self.tasks.iter().filter(|task| !task.is_whole()).map(|task| task.read.oid),
                        cut,
                    );
                }
                return Ok(Outcome::Going);
            }
            Yield::Failed(index, error) => {
                let failed = index.map_or(&self.tasks[..], |index| &self.tasks[index..=index]);
                return Ok(Outcome::Over(Some((
                    failed.iter().map(|task| task.id.clone()).collect(),
                    error,
                ))));
            }
            Yield::Rows(index, rows) => (
                index,
                self.publish(index, (rows, ending), (position, rows_read), outlet)
                    .await
                    .map(|()| Outcome::Going),
            ),
            Yield::Passed(index, values) => {
                self.tasks[index].unsaved = Some(Reached::Key(values));
                return Ok(Outcome::Going);
            }
            Yield::Finished(index) => {
                (index, self.finish(index, (position, rows_read), outlet).await)
            }
        };
        match result {
            Err(error) if error.kind() == Kind::Poison => {
                Ok(Outcome::Over(Some((vec![self.tasks[index].id.clone()], error))))
            }
            result => result,
        }
    }

    async fn publish(
        &mut self,
        index: usize,
        (lines, ending): (Vec<Bytes>, Ending),
        (position, rows_read): Position<'_>,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        let task = &mut self.tasks[index];
        let repair = matches!(task.backfill.rows, Rows::Repair(_));
        if task.route.is_none() {
            let route = Box::pin(outlet.route(task.plan.clone())).await?;
            if task.is_whole() && !self.first && !repair {
                outlet.truncate(&route, || stamp(position, rows_read)).await?;
                Box::pin(outlet.warn_of_repeats(&task.plan)).await?;
            }
            task.route = Some(route);
        }
        let Task { route: Some(route), read, backfill, unsaved, .. } = task else { return Ok(()) };
        let mut stamp = stamp(position, rows_read);
        // The stream may have overtaken the very last rows.
        let mut last = None;
        for (nth, line) in lines.iter().enumerate().rev().take_while(|_| ending != Ending::Nothing)
        {
            let mut row = copied_row(line, read.columns.len()).map_err(|bad| bad.at(position))?;
            if outlet.admit(route, &mut row, false).await? {
                last = Some(nth);
                break;
            }
        }
        stamp.snapshot_xid = self.markers.filter(|_| backfill.initial).map(|markers| markers.xid);
        for (nth, line) in lines.into_iter().enumerate() {
            let mut row = copied_row(&line, read.columns.len())
                .map_err(|malformed| malformed.at(position))?;
            if outlet.admit(route, &mut row, repair).await? {
                stamp.id = read_id(position, rows_read);
                if let Some(markers) = &mut self.markers {
                    let ending = if Some(nth) == last { ending } else { Ending::Nothing };
                    stamp.snapshot = markers.next(backfill, ending);
                }
                outlet.row(route, &Event::read(&row), &stamp).await?;
                backfill.done += 1;
            }
            drop(row);
            *unsaved = Some(Reached::Row(line));
        }
        Ok(())
    }

    async fn finish(
        &mut self,
        index: usize,
        (position, rows_read): Position<'_>,
        outlet: &mut Outlet<'_>,
    ) -> Result<Outcome> {
        let task = &mut self.tasks[index];
        // What is still suspect has no row, and the stream has not created one since.
        if let (Rows::Repair(_), Some(route)) = (&task.backfill.rows, &task.route) {
            let keys = outlet.recent.suspects.remove(&task.read.oid).unwrap_or_default();
            Box::pin(outlet.delete_keys(route, keys, || stamp(position, rows_read))).await?;
        }
        (self.current, task.unsaved, task.route) = (index + 1, None, None);
        Ok(Outcome::Finished((task.id.clone(), task.backfill.clone())))
    }

    pub fn save(&mut self, outlet: &mut Outlet<'_>) {
        let Some(task) = self.tasks.get_mut(self.current) else { return };
        let key = match task.unsaved.take() {
            None => return,
            Some(Reached::Key(values)) => Some(values),
            Some(Reached::Row(line)) => {
                let row = copied_row(&line, task.read.columns.len()).unwrap_or_default();
                task.read
                    .order
                    .iter()
                    .map(|index| row.get(*index)?.as_str().map(String::from))
                    .collect()
            }
        };
        if let Some(values) = key.filter(|_| !task.is_whole()) {
            task.backfill.cursor = Some(Cursor { columns: task.read.order_names(), values });
        }
        task.backfill.error = None;
        let entry = Entry::Backfill(task.id.clone(), Some(task.backfill.clone()));
        match task.backfill.rows {
            Rows::Repair(_) => outlet.ledger.state.apply(entry),
            _ => outlet.ledger.write(entry),
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.tasks.iter().any(|task| task.id == id)
    }

    pub async fn stop(self, outlet: &mut Outlet<'_>) {
        outlet.recent.restart(std::iter::empty(), Lsn(0));
        self.round.round.stop().await;
    }
}

/// It sorts after the events of every commit before `position`, and before those of every later
/// one. A later attempt reads at a later cut, so it never repeats.
fn read_id(position: Lsn, rows_read: &mut u64) -> EventId {
    *rows_read += 1;
    EventId { commit: position.last_byte(), change: Lsn(1 << 63 | *rows_read), counter: 0 }
}

fn stamp(position: Lsn, rows_read: &mut u64) -> Stamp<'static> {
    let time = Timestamp(jiff::Timestamp::now().as_microsecond());
    let transaction = Transaction { commit: position.last_byte(), xid: 0, time };
    let id = read_id(position, rows_read);
    Stamp { id, lsn: position, transaction, ..Stamp::NOWHERE }
}
