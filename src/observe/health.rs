//! The pipeline's present condition, shared between the pipeline and the HTTP server.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

use crate::change::Lsn;
use crate::checkpoint::Backfill;
use crate::error::Error;
use crate::postgres::slot::Vitals;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// Another instance leads.
    Standby,
    Streaming,
    Retrying,
    /// It waits for an operator.
    Stopped,
}

#[derive(Debug)]
struct Condition {
    phase: Phase,
    /// Why it is retrying or stopped, with the fix.
    trouble: Option<String>,
    /// What keeps the server from sending, though the stream is open.
    hindrance: Option<String>,
    /// Why a table cannot be read.
    unreadable: Option<String>,
    /// When the loop last turned with a server that answers.
    beat: Instant,
}

#[derive(Debug)]
pub struct Health {
    condition: Mutex<Condition>,
    timeout: Duration,
    registry: Registry,
    healthy: Gauge,
    leader: Gauge,
    events: Counter,
    dead_letters: Counter,
    failures: Counter,
    lag: Gauge,
    retained: Gauge,
    backfills: Gauge,
    rows_left: Gauge,
}

impl Health {
    /// A loop that has not turned for `timeout` counts as stalled.
    pub fn new(timeout: Duration) -> Self {
        let (healthy, leader, lag, retained): (Gauge, Gauge, Gauge, Gauge) = Default::default();
        let (events, dead_letters, failures): (Counter, Counter, Counter) = Default::default();
        let (backfills, rows_left): (Gauge, Gauge) = Default::default();
        let mut registry = Registry::with_prefix("walfeed");
        registry.register("backfills", "Table reads that are not finished", backfills.clone());
        registry.register(
            "backfill_rows_left",
            "An estimate of the rows that they have yet to read",
            rows_left.clone(),
        );
        registry.register(
            "healthy",
            "Whether this instance streams or stands by, unhindered",
            healthy.clone(),
        );
        registry.register(
            "leader",
            "Whether this instance is the one that streams",
            leader.clone(),
        );
        registry.register("events", "Events that Kafka has made durable", events.clone());
        registry.register(
            "dead_letters",
            "Events sent to the dead-letter topic",
            dead_letters.clone(),
        );
        registry.register("failures", "Attempts that ended in an error", failures.clone());
        registry.register_with_unit(
            "slot_lag",
            "WAL after the slot's confirmed position",
            Unit::Bytes,
            lag.clone(),
        );
        registry.register_with_unit(
            "slot_retained",
            "WAL that the slot keeps on disk",
            Unit::Bytes,
            retained.clone(),
        );
        let condition = Condition {
            phase: Phase::Starting,
            trouble: None,
            hindrance: None,
            unreadable: None,
            beat: Instant::now(),
        };
        Self {
            condition: Mutex::new(condition),
            timeout,
            registry,
            healthy,
            leader,
            events,
            dead_letters,
            failures,
            lag,
            retained,
            backfills,
            rows_left,
        }
    }

    fn condition(&self) -> MutexGuard<'_, Condition> {
        self.condition.lock().expect("no holder panics")
    }

    /// Returns whether this is news.
    pub fn enter(&self, phase: Phase, error: Option<&Error>) -> bool {
        self.failures.inc_by(error.is_some().into());
        let (mut condition, trouble) = (self.condition(), error.map(Error::public));
        let news = condition.phase != phase || condition.trouble != trouble;
        (condition.phase, condition.trouble, condition.beat) = (phase, trouble, Instant::now());
        news
    }

    pub fn beat(&self) {
        self.condition().beat = Instant::now();
    }

    pub fn see_slot(&self, vitals: &Vitals, hindrance: Option<&Error>) {
        let behind = |position: Option<Lsn>| {
            position.map_or(0, |lsn| vitals.wal_end.bytes_since(lsn) as i64)
        };
        self.lag.set(behind(vitals.slot.as_ref().and_then(|slot| slot.confirmed_flush_lsn)));
        self.retained.set(behind(vitals.slot.as_ref().and_then(|slot| slot.restart_lsn)));
        self.condition().hindrance = hindrance.map(Error::public);
    }

    pub fn see_reading(&self, backfills: &[&Backfill]) {
        self.backfills.set(backfills.len() as i64);
        self.rows_left.set(backfills.iter().map(|backfill| backfill.left() as i64).sum());
        self.condition().unreadable = backfills.iter().find_map(|backfill| backfill.error.clone());
    }

    pub fn count_events(&self, events: u64) {
        self.events.inc_by(events);
    }

    pub fn count_dead_letter(&self) {
        self.dead_letters.inc();
    }

    /// The phase in a word if all is well, and otherwise what is wrong.
    pub fn verdict(&self) -> Result<&'static str, String> {
        let condition = self.condition();
        let trouble = condition.trouble.as_deref().unwrap_or_default();
        match (condition.phase, &condition.hindrance) {
            (Phase::Starting, _) => Err("starting".into()),
            (Phase::Retrying, _) => Err(format!("retrying: {trouble}")),
            (Phase::Stopped, _) => Err(format!("stopped: {trouble}")),
            (Phase::Streaming, Some(hindrance)) => Err(format!("stalled: {hindrance}")),
            _ if condition.beat.elapsed() > self.timeout => Err(format!(
                "stalled: waiting for Kafka or PostgreSQL for {} s",
                condition.beat.elapsed().as_secs()
            )),
            (Phase::Standby, _) => Ok("standby"),
            (Phase::Streaming, None) => condition
                .unreadable
                .as_ref()
                .map_or(Ok("streaming"), |why| Err(format!("incomplete: {why}"))),
        }
    }

    /// In the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        self.healthy.set(self.verdict().is_ok().into());
        self.leader.set((self.condition().phase == Phase::Streaming).into());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
