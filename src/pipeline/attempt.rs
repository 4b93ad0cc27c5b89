//! One attempt: from connecting to the first error, or to the end of the work.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use super::establish::establish;
use super::flow::Flow;
use super::ledger::Ledger;
use super::outlet::Outlet;
use super::seat::Seat;
use super::vault::Vault;
use super::watch::{self, Sightings};
use super::{Job, Shutdown};
use crate::change::Lsn;
use crate::checkpoint::{Entry, Stop, check_source};
use crate::config::Delivery;
use crate::error::{Error, Kind, Result};
use crate::kafka::{DEFAULT_BATCH_BYTES, Producer};
use crate::observe::{Health, Phase};
use crate::postgres::connect::Sql;
use crate::postgres::slot;
use crate::shape::Rules;
use crate::source::Options;

/// What one attempt tells the next. None of it is needed for safety.
#[derive(Debug, Default)]
pub struct Lessons {
    pub has_streamed: bool,
    /// How many `skip`s and `reset`s were on the state topic.
    pub decisions: usize,
    /// The smallest limit of any topic, where that is below the default batch.
    pub batch_bytes: Option<usize>,
    /// A transaction that stops the run. All before it is committed first.
    pub barrier: Option<Lsn>,
    /// The stream was stopped before it got here. Until it does, opening it again proves nothing.
    pub stuck_before: Option<Lsn>,
    /// Publications that are younger than the WAL being read, and how far to read without them.
    pub too_young: Option<(Vec<String>, Lsn)>,
    /// What `--until-caught-up` waits for.
    pub goal: Option<Lsn>,
}

pub struct Attempt<'a> {
    pub job: &'a Job,
    pub rules: &'a Rules,
    pub options: &'a Options,
    pub health: &'a Arc<Health>,
    pub shutdown: &'a Shutdown,
}

impl Attempt<'_> {
    pub async fn run(&self, lessons: &mut Lessons) -> Result<()> {
        let Some(sql) = self.shutdown.unless(self.job.connector.connect()).await.transpose()?
        else {
            return Ok(());
        };
        let (sightings, mut outlet) = (RefCell::new(Sightings::default()), None);
        let result = tokio::select! {
            result = self.lead(&sql, &sightings, lessons, &mut outlet) => result,
            error = watch::slot(self, &sql, &sightings) => error,
        };
        if let (Err(error), Some(outlet)) = (&result, outlet) {
            lessons.batch_bytes = Some(outlet.batch_bytes);
            let recorded = outlet.abandon().await;
            self.record_stop(error, recorded).await;
        }
        result
    }

    /// Leaves the outlet with the caller, which tidies up after it however this ends.
    async fn lead<'a>(
        &'a self,
        sql: &'a Sql,
        sightings: &'a RefCell<Sightings>,
        lessons: &mut Lessons,
        outlet: &mut Option<Outlet<'a>>,
    ) -> Result<()> {
        let prepare = async {
            let mut seat = Seat::take(self.job, sql, || self.stand_by()).await?;
            self.check_not_removed(sql, &seat, lessons).await?;
            // Another database's pipeline of the same name must not be fenced.
            let known = seat.glance(self.job).await?;
            known
                .checkpoint
                .iter()
                .try_for_each(|checkpoint| check_source(checkpoint, &seat.history.source))?;
            let batch_bytes = lessons.batch_bytes.unwrap_or(DEFAULT_BATCH_BYTES);
            let (producer, state) = seat.fence(self.job, batch_bytes).await?;
            if std::mem::replace(&mut lessons.decisions, state.decisions()) != state.decisions() {
                lessons.stuck_before = None;
            }
            let Seat { admin, state_topic, replication, history } = seat;
            let ledger = Ledger::new(
                state,
                (history.source.clone(), self.options.plugin),
                &self.job.state_topic,
            )
            .with_vault(Vault::new(self.rules.hash_key.as_deref()));
            let outlet = outlet.insert(Outlet::new(
                self,
                (admin, producer, batch_bytes),
                ledger,
                &history.source.database,
            ));
            let reading = establish(self, (sql, replication, &history), outlet, lessons).await?;
            Ok::<_, Error>((state_topic, reading, outlet))
        };
        let Some((state_topic, reading, outlet)) =
            self.shutdown.unless(prepare).await.transpose()?
        else {
            return Ok(());
        };
        let (admin, publications) = (outlet.admin.clone(), &self.options.publications);
        let mut flow = Flow::new(self, sql, reading, outlet, sightings, lessons);
        tokio::select! {
            result = flow.run() => result,
            error = watch::state(state_topic, &admin, sightings) => error,
            error = watch::catalog(sql, self.rules, publications, sightings) => error,
        }
    }

    fn stand_by(&self) -> Result<()> {
        if self.health.enter(Phase::Standby, None) {
            tracing::info!("standing by: another instance leads pipeline {}", self.job.name);
            if self.job.settings.delivery == Delivery::AtLeastOnce {
                tracing::warn!(
                    "at-least-once cannot fence an old leader; standby instances need exactly-once"
                );
            }
        }
        Ok(())
    }

    /// A process that outlives `reset --remove` must not set everything up again.
    async fn check_not_removed(&self, sql: &Sql, seat: &Seat, lessons: &Lessons) -> Result<()> {
        let Job { slot, state_topic, .. } = self.job;
        if lessons.has_streamed
            && slot::read(sql, slot).await?.is_none()
            && !seat.admin.exists(state_topic).await?
        {
            return Err(Error::gap(format!(
                "slot {slot} and the state topic {state_topic} are both gone"
            ))
            .with_fix(
                "stop this process if the pipeline was removed, or restart it to begin anew",
            ));
        }
        Ok(())
    }

    /// Puts the cause on the state topic, for `status`, `skip` and `reset`.
    async fn record_stop(&self, error: &Error, recorded: Option<Stop>) {
        let (cause, fix) = (error.cause().to_owned(), error.fix().map(str::to_owned));
        let stop = Some(Stop { cause, fix, remedy: error.remedy().cloned() });
        if !matches!(error.kind(), Kind::Operator | Kind::Gap | Kind::Poison) || stop == recorded {
            return;
        }
        let entries = [Entry::Stop(stop)];
        let write = Producer::write(&self.job.cluster, &self.job.state_topic, &entries);
        if !matches!(tokio::time::timeout(Duration::from_secs(5), write).await, Ok(Ok(()))) {
            tracing::debug!("the cause could not be put on the state topic");
        }
    }
}
