//! The Prometheus metrics. They are gathered at each scrape, so what is not known is left out.

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::Phase;
use super::health::{Facts, Health};

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

/// In the OpenMetrics text format.
pub fn text(health: &Health) -> String {
    let mut registry = Registry::default();
    process(health, &mut registry);
    let (facts, own) = (health.facts(), registry.sub_registry_with_prefix("walfeed"));
    condition(&facts, own);
    output(&facts, own);
    slot(&facts, own);
    reading(&facts, own);
    drop(facts);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    text
}

fn gauge(registry: &mut Registry, name: &str, help: &str, value: impl TryInto<i64>) {
    registry.register(name, help, ConstGauge::new(value.try_into().unwrap_or(i64::MAX)));
}

fn counter(registry: &mut Registry, name: &str, help: &str, value: u64) {
    registry.register(name, help, ConstCounter::new(value));
}

fn info(registry: &mut Registry, name: &str, help: &str, labels: Vec<(&'static str, String)>) {
    let family = Labelled::<Gauge>::default();
    family.get_or_create(&labels).set(1);
    registry.register(name, help, family);
}

fn process(health: &Health, registry: &mut Registry) {
    let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
    info(registry, "walfeed_build_info", "The version of walfeed", version);
    let names = vec![("name", health.pipeline.clone()), ("slot", health.slot_name.clone())];
    info(registry, "walfeed_pipeline_info", "The pipeline's name and its slot", names);
    let started = health.started.as_second();
    gauge(registry, "process_start_time_seconds", "When the process started", started);
    if let Some(bytes) = resident_bytes() {
        gauge(registry, "process_resident_memory_bytes", "Resident memory", bytes);
    }
}

pub(super) fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

fn condition(facts: &Facts, registry: &mut Registry) {
    let (present, phases) = (facts.condition.phase, Labelled::<Gauge>::default());
    for phase in Phase::ALL {
        phases.get_or_create(&vec![("phase", phase.name().into())]).set((phase == present).into());
    }
    registry.register("phase", "1 for the phase that this instance is in", phases);
    let (healthy, leads) = (facts.verdict().healthy, present == Phase::Streaming);
    gauge(registry, "healthy", "Whether this instance streams or stands by, unhindered", healthy);
    gauge(registry, "leader", "Whether this instance is the one that streams", leads);
    let help = "Whether a backlog is being read through the SQL functions";
    gauge(registry, "catching_up", help, facts.catching_up);
    counter(registry, "failures", "Attempts that ended in an error", facts.totals.failures);
}

fn output(facts: &Facts, registry: &mut Registry) {
    let (totals, topics) = (facts.totals, Labelled::<Counter>::default());
    counter(registry, "events", "Events that Kafka has made durable", totals.events);
    counter(registry, "event_bytes", "Their size before compression", totals.bytes);
    for (topic, events) in &facts.topic_events {
        topics.get_or_create(&vec![("topic", topic.clone())]).inc_by(*events);
    }
    registry.register("topic_events", "Durable events, by topic", topics);
    counter(registry, "dead_letters", "Events sent to the dead-letter topic", totals.dead_letters);
    counter(registry, "outbox_updates", "Skipped updates of outboxes", totals.outbox_updates);
    counter(
        registry,
        "lossy_values",
        "Values altered or left out under allow_loss",
        totals.lossy_values,
    );
    let help = "How long Kafka took to make a batch durable";
    registry.register("commit_duration_seconds", help, facts.commits.clone());
    if let Some(time) = facts.last_checkpoint {
        let help = "When this instance last wrote a checkpoint";
        gauge(registry, "last_checkpoint_timestamp_seconds", help, time.as_second());
    }
}

fn slot(facts: &Facts, registry: &mut Registry) {
    let Some(slot) = facts.slot() else { return };
    gauge(registry, "slot_lag_bytes", "WAL after the slot's confirmed position", slot.lag_bytes);
    let help = "The age of the oldest WAL that is not confirmed";
    registry.register("slot_lag_seconds", help, ConstGauge::new(slot.lag_seconds));
    gauge(registry, "slot_retained_bytes", "WAL that the slot keeps on disk", slot.retained_bytes);
    if let Some(bytes) = slot.safe_wal_bytes {
        let help = "WAL that can still be written before the slot may be lost";
        gauge(registry, "slot_safe_wal_bytes", help, bytes);
    }
    gauge(registry, "slot_invalidated", "Whether the server gave the slot up", slot.invalidated);
}

fn reading(facts: &Facts, registry: &mut Registry) {
    gauge(registry, "tables", "Tables that are published", facts.tables.len());
    gauge(registry, "backfills", "Table reads that are not finished", facts.reads.len());
    let (done, left) = (facts.rows_done(), facts.rows_left());
    gauge(registry, "backfill_rows_done", "Rows read so far by the present snapshot", done);
    gauge(registry, "backfill_rows_left", "An estimate of the rows yet to be read", left);
}
