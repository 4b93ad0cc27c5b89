//! The leader's own copy of the state, and the entries that wait for the next commit.

use super::vault::Vault;
use crate::change::Plugin;
use crate::checkpoint::{
    Backfill, Checkpoint, Entry, FORMAT_VERSION, Guards, Progress, Source, State,
};
use crate::error::Result;
use crate::kafka::Producer;

pub struct Ledger {
    /// It includes what is pending.
    pub state: State,
    source: Source,
    plugin: Plugin,
    topic: String,
    pending: Vec<Entry>,
    /// Without one, backfills are passed on as the state topic had them.
    vault: Option<Vault>,
}

impl Ledger {
    pub fn new(state: State, (source, plugin): (Source, Plugin), topic: &str) -> Self {
        Self { state, source, plugin, topic: topic.into(), pending: Vec::new(), vault: None }
    }

    pub fn with_vault(mut self, vault: Vault) -> Self {
        self.state.backfills.values_mut().for_each(|backfill| vault.open(backfill));
        Self { vault: Some(vault), ..self }
    }

    pub fn write(&mut self, entry: Entry) {
        self.state.apply(entry.clone());
        self.pending.push(entry);
    }

    /// An outbox is never read: its consumers would act on its events a second time.
    pub fn queue(&mut self, backfill: Backfill) {
        if let Some(record) = self.state.tables.get(&backfill.table).filter(|record| record.outbox)
        {
            return tracing::warn!("{}", record.never_read());
        }
        let id = Backfill::id(jiff::Timestamp::now().as_nanosecond(), self.pending.len());
        self.write(Entry::Backfill(id, Some(backfill)));
    }

    pub fn keep(&mut self, guards: &mut Guards) {
        guards.entries(&self.state).into_iter().for_each(|entry| self.write(entry));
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
        for entry in &mut self.pending {
            if let (Entry::Backfill(_, Some(backfill)), Some(vault)) = (entry, &self.vault)
                && let Some(guard) = self.state.guards.get(&backfill.table)
            {
                vault.close(backfill, guard);
            }
        }
        producer.commit(&self.topic, &std::mem::take(&mut self.pending)).await
    }
}
