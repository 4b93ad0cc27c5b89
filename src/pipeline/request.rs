//! Asks a pipeline to read tables, through its state topic, and waits for that.

use std::time::Duration;

use crate::checkpoint::{Backfill, Entry, State};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::kafka::{Admin, Producer, StateTopic};
use crate::observe::Progress;

/// Records the requests, in place of any that failed for the same tables. Returns their ids.
pub async fn file(
    settings: &Settings,
    state: &State,
    backfills: Vec<Backfill>,
) -> Result<Vec<String>> {
    let replaced =
        |old: &Backfill| old.is_abandoned() && backfills.iter().any(|new| new.table == old.table);
    let failed = state.backfills.iter().filter(|(_, old)| replaced(old));
    let mut entries: Vec<Entry> = failed.map(|(id, _)| Entry::Backfill(id.clone(), None)).collect();
    let now = jiff::Timestamp::now().as_nanosecond();
    let ids: Vec<String> = (0..backfills.len()).map(|nth| Backfill::id(now, nth)).collect();
    for (id, backfill) in ids.iter().zip(backfills) {
        entries.push(Entry::Backfill(id.clone(), Some(Backfill { requested: true, ..backfill })));
    }
    Producer::write(&settings.cluster()?, &settings.state_topic()?, &entries).await?;
    Ok(ids)
}

pub async fn wait(settings: &Settings, ids: &[String]) -> Result<()> {
    let cluster = settings.cluster()?;
    let (admin, mut topic) =
        (Admin::new(&cluster)?, StateTopic::new(&cluster, &settings.state_topic()?)?);
    let (mut state, mut progress) = (topic.read(&admin).await?, Progress::default());
    loop {
        let open: Vec<&Backfill> = ids.iter().filter_map(|id| state.backfills.get(id)).collect();
        if let Some(error) = open.iter().find_map(|backfill| backfill.error.as_ref()) {
            return Err(Error::operator(error));
        }
        if open.is_empty() {
            return Ok(());
        }
        if let Some(stop) = &state.stop {
            return Err(Error::operator(format!(
                "the request is recorded, but the pipeline is stopped: {}",
                stop.cause
            )));
        }
        progress.show(&open);
        tokio::time::sleep(Duration::from_millis(200)).await;
        state = topic.glance(&admin).await?;
    }
}
