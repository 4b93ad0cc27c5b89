//! What the page shows, as JSON. The history is kept here, so a page that has just been opened
//! shows what led up to now.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::observe::condition::{Trouble, Verdict};
use crate::observe::health::{Facts, Health, SlotFigures, Totals};
use crate::observe::metrics::resident_bytes;

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
const SAMPLES: usize = 600;

/// Times are milliseconds since 1970, by this process's clock.
#[derive(Serialize)]
pub struct Report {
    pipeline: String,
    slot_name: String,
    version: &'static str,
    now: i64,
    started: i64,
    memory_bytes: Option<u64>,
    #[serde(flatten)]
    verdict: Verdict,
    last_checkpoint: Option<i64>,
    last_failure: Option<(i64, Trouble)>,
    totals: Totals,
    slot: Option<SlotFigures>,
    snapshot: Option<Rows>,
    tables: Vec<Table>,
    history: Vec<Sample>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Rows {
    done: u64,
    left: u64,
    failed: bool,
}

#[derive(Serialize)]
struct Table {
    name: String,
    topic: String,
    events: u64,
    reading: Option<Rows>,
}

#[derive(Clone, Copy, Serialize)]
struct Sample {
    time: i64,
    /// Unhealthy, other than by starting.
    troubled: bool,
    events: u64,
    rows: u64,
    lag: Option<f64>,
    retained: Option<u64>,
}

#[derive(Default)]
pub struct History(Mutex<VecDeque<Sample>>);

impl History {
    pub async fn record(self: Arc<Self>, health: Arc<Health>) {
        loop {
            self.push(sample(&health.facts()));
            tokio::time::sleep(SAMPLE_PERIOD).await;
        }
    }

    fn push(&self, sample: Sample) {
        let mut samples = self.0.lock().expect("no holder panics");
        if samples.len() == SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    pub fn report(&self, health: &Health) -> Report {
        let history = self.0.lock().expect("no holder panics").iter().copied().collect();
        let (memory_bytes, facts) = (resident_bytes(), health.facts());
        let notable = facts.reads.iter().any(|read| !read.routine);
        let failed = facts.reads.iter().any(|read| read.failed);
        Report {
            pipeline: health.pipeline.clone(),
            slot_name: health.slot_name.clone(),
            version: env!("CARGO_PKG_VERSION"),
            now: Timestamp::now().as_millisecond(),
            started: health.started.as_millisecond(),
            memory_bytes,
            verdict: facts.verdict(),
            last_checkpoint: facts.last_checkpoint.map(|time| time.as_millisecond()),
            last_failure: facts.last_failure.clone().map(|(at, why)| (at.as_millisecond(), why)),
            totals: facts.totals,
            slot: facts.slot(),
            snapshot: notable.then(|| Rows {
                done: facts.rows_done(),
                left: facts.rows_left(),
                failed,
            }),
            tables: tables(&facts),
            history,
        }
    }
}

fn sample(facts: &Facts) -> Sample {
    Sample {
        time: Timestamp::now().as_millisecond(),
        troubled: facts.verdict().trouble.is_some(),
        events: facts.totals.events,
        rows: facts.rows_done(),
        lag: facts.slot().map(|slot| slot.lag_seconds),
        retained: facts.slot().map(|slot| slot.retained_bytes),
    }
}

fn tables(facts: &Facts) -> Vec<Table> {
    let mut reads = HashMap::<u32, Rows>::new();
    for read in facts.reads.iter().filter(|read| !read.routine || read.failed) {
        let rows = reads.entry(read.table).or_default();
        rows.done += read.done;
        rows.left += read.left;
        rows.failed |= read.failed;
    }
    let table = |(oid, (name, topic)): (&u32, &(String, String))| Table {
        name: name.clone(),
        topic: topic.clone(),
        events: facts.topic_events.get(topic).copied().unwrap_or(0),
        reading: reads.get(oid).copied(),
    };
    facts.tables.iter().map(table).collect()
}
