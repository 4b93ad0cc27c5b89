//! The leader's own copy of the state, and the entries that wait for the next commit.

use crate::change::Plugin;
use crate::checkpoint::{Backfill, Checkpoint, Entry, FORMAT_VERSION, Progress, Source, State};
use crate::error::Result;
use crate::kafka::Producer;

pub struct Ledger {
    /// It includes what is pending.
    pub state: State,
    source: Source,
    plugin: Plugin,
    topic: String,
    pending: Vec<Entry>,
}

impl Ledger {
    pub fn new(state: State, (source, plugin): (Source, Plugin), topic: &str) -> Self {
        Self { state, source, plugin, topic: topic.into(), pending: Vec::new() }
    }

    pub fn write(&mut self, entry: Entry) {
        self.state.apply(entry.clone());
        self.pending.push(entry);
    }

    pub fn queue(&mut self, backfill: Backfill) {
        let id = Backfill::id(jiff::Timestamp::now().as_nanosecond(), self.pending.len());
        self.write(Entry::Backfill(id, Some(backfill)));
    }

    pub fn clear_stop(&mut self) {
        if self.state.stop.is_some() {
            self.write(Entry::Stop(None));
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Makes durable all that was sent, then what is pending, and last a checkpoint at `progress`.
    pub async fn commit(
        &mut self,
        producer: &mut Producer,
        progress: Option<Progress>,
    ) -> Result<()> {
        let checkpoint = Checkpoint {
            version: FORMAT_VERSION,
            source: self.source.clone(),
            plugin: self.plugin,
            progress,
        };
        self.write(Entry::Checkpoint(Box::new(checkpoint)));
        producer.commit(&self.topic, &std::mem::take(&mut self.pending)).await
    }
}
