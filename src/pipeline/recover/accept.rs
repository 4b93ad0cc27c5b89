//! Finds out what stops a pipeline, and rewrites its state so that it goes on.

use super::{Approve, Reset, grown_topics, note};
use crate::change::Plugin;
use crate::checkpoint::{
    Backfill, Entry, Progress, Remedy, Rows, Slot, State, TableRecord, assess,
};
use crate::error::{Error, Kind, Result};
use crate::kafka::DEFAULT_BATCH_BYTES;
use crate::pipeline::Job;
use crate::pipeline::ledger::Ledger;
use crate::pipeline::seat::Seat;
use crate::postgres::connect::Sql;
use crate::postgres::slot::{self, Purpose};

struct Diagnosis {
    /// What stops the pipeline, if anything does.
    cause: Option<String>,
    remedy: Option<Remedy>,
    plugin: Plugin,
    /// The checkpoint's position is given up, for the slot's or for a new slot's.
    moves: bool,
    new_slot: bool,
    other_cluster: bool,
}

pub(super) async fn accept(
    job: &Job,
    sql: &Sql,
    mut seat: Seat,
    how: Reset,
    approve: impl Approve,
) -> Result<bool> {
    let found = slot::read(sql, &job.slot).await?;
    if found.is_none() && !seat.admin.exists(&job.state_topic).await? {
        return Err(Error::operator(format!("there is no pipeline {}", job.name))
            .with_fix("check --name, --postgres and --kafka"));
    }
    let state = seat.glance(job).await?;
    let diagnosis = Diagnosis::of(job, &seat, &state, found.as_ref())?;
    if how == Reset::Upgraded && !diagnosis.other_cluster {
        return Err(Error::operator("this is still the cluster that the checkpoint belongs to")
            .with_fix("point --postgres at the upgraded cluster"));
    }
    let (mut lines, mut entries) = grown_topics(&seat.admin, &state).await?;
    lines.extend(diagnosis.describe(how, &state));
    if lines.is_empty() {
        return Ok(false);
    }
    approve(lines.clone()).await?;

    let (mut producer, state) = seat.fence(job, DEFAULT_BATCH_BYTES).await?;
    entries.extend(diagnosis.entries(&state));
    if how == Reset::Upgraded {
        entries.extend(carry_over(sql, &state).await?);
    }
    entries.extend([Entry::Reset(note(lines.join(" "))), Entry::Stop(None)]);
    let (source, progress) = match &state.checkpoint {
        Some(checkpoint) if !diagnosis.moves => {
            (checkpoint.source.clone(), checkpoint.progress.clone())
        }
        _ if diagnosis.new_slot => {
            (seat.history.source.clone(), renew_slot(job, sql, &mut seat, diagnosis.plugin).await?)
        }
        _ => (
            seat.history.source.clone(),
            found.and_then(|slot| slot.confirmed_flush_lsn).map(Progress::starting_at),
        ),
    };
    let spoilt = diagnosis.spoilt(&state);
    let mut ledger = Ledger::new(state, (source, diagnosis.plugin), &job.state_topic);
    entries.into_iter().for_each(|entry| ledger.write(entry));
    spoilt.into_iter().for_each(|oid| ledger.queue(Backfill::new(oid, Rows::Compare)));
    ledger.commit(&mut producer, progress).await?;
    Ok(true)
}

impl Diagnosis {
    /// A gap in the position is found here. Any other stop is as the pipeline has recorded it.
    fn of(job: &Job, seat: &Seat, state: &State, slot: Option<&Slot>) -> Result<Self> {
        let plugin = plugin(job, slot.and_then(|slot| slot.plugin.as_deref()), state);
        let gap = match assess(state.checkpoint.as_ref(), &seat.history, slot, (plugin, false)) {
            Err(error) if error.kind() == Kind::Gap => Some(error),
            other => other.map(|_| None)?,
        };
        let stop = state.stop.as_ref();
        let remedy = gap
            .as_ref()
            .and_then(Error::remedy)
            .or(stop.and_then(|stop| stop.remedy.as_ref()))
            .cloned();
        let new_slot = remedy == Some(Remedy::NewSlot)
            || gap.is_some() && slot.is_none_or(|slot| slot.invalidation().is_some());
        let other_cluster = state.checkpoint.as_ref().is_some_and(|checkpoint| {
            let (then, now) = (&checkpoint.source, &seat.history.source);
            (&then.system_id, &then.database) != (&now.system_id, &now.database)
        });
        let cause =
            gap.as_ref().map(|gap| gap.cause().to_owned()).or(stop.map(|stop| stop.cause.clone()));
        Ok(Self {
            cause,
            remedy,
            plugin,
            moves: gap.is_some() || new_slot,
            new_slot,
            other_cluster,
        })
    }

    fn describe(&self, how: Reset, state: &State) -> Vec<String> {
        let Some(cause) = &self.cause else { return Vec::new() };
        let mut lines = vec![
            format!("The pipeline is stopped: {cause}"),
            consequence(how, self.moves, self.remedy.as_ref()).into(),
        ];
        if how == Reset::Accept
            && (self.moves
                || !matches!(self.remedy, None | Some(Remedy::Skip { .. } | Remedy::Mask { .. })))
        {
            lines.push("Unless it runs with --snapshot never, it then mends the topics to match the tables.".into());
            if state.tables.values().any(|record| record.outbox) {
                lines.push("An outbox is never mended.".into());
            }
        }
        lines
    }

    fn entries(&self, state: &State) -> Vec<Entry> {
        let mut entries: Vec<Entry> =
            self.remedy.iter().flat_map(|remedy| remedy_entries(remedy, state)).collect();
        if self.other_cluster {
            // OIDs mean nothing there.
            entries.extend(state.tables.keys().map(|oid| Entry::Table(*oid, None)));
            entries.extend(state.guards.keys().map(|oid| Entry::Guard(*oid, None)));
            entries.extend(state.columns.keys().map(|oid| Entry::Columns(*oid, None)));
            entries.extend(state.backfills.keys().map(|id| Entry::Backfill(id.clone(), None)));
        }
        entries
    }

    /// The tables to mend. Those whose record is forgotten are mended as new ones.
    fn spoilt(&self, state: &State) -> Vec<u32> {
        let is_spoilt = |(oid, record): &(&u32, &TableRecord)| match &self.remedy {
            _ if self.moves => !self.other_cluster,
            Some(Remedy::Key { table, .. }) => table == *oid,
            Some(Remedy::Topic(name) | Remedy::KeyIds(name)) => {
                state.topics_of(&record.topic).contains(name)
            }
            _ => false,
        };
        state.tables.iter().filter(is_spoilt).map(|(oid, _)| *oid).collect()
    }
}

/// The old checkpoint stands until the new slot does, so a reset that is cut short is still a gap.
async fn renew_slot(
    job: &Job,
    sql: &Sql,
    seat: &mut Seat,
    plugin: Plugin,
) -> Result<Option<Progress>> {
    slot::drop(sql, &job.slot).await?;
    // Without its publication, the slot is left for the pipeline to create after that.
    let has_publication: bool =
        sql.query_one("SELECT EXISTS (SELECT FROM pg_publication)", &[]).await?.get(0);
    if !has_publication && plugin == Plugin::Pgoutput {
        return Ok(None);
    }
    let purpose = Purpose::Pipeline { export: false };
    let created = slot::create(sql, &mut seat.replication, (&job.slot, plugin), purpose).await?;
    Ok(Some(Progress::starting_at(created.position)))
}

/// The tables' records and unfinished reads under the OIDs that the new cluster has for them.
async fn carry_over(sql: &Sql, state: &State) -> Result<Vec<Entry>> {
    let query = "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    let mut entries = Vec::new();
    for (old, record) in &state.tables {
        let Some(row) = sql.query_opt(query, &[&record.name.schema, &record.name.name]).await?
        else {
            continue;
        };
        let (table, record) = (
            row.get(0),
            TableRecord { memberships: Vec::new(), members: Vec::new(), ..record.clone() },
        );
        entries.push(Entry::Table(table, Some(record)));
        let unfinished = state.backfills.iter().filter(|(_, backfill)| backfill.table == *old);
        entries.extend(unfinished.map(|(id, backfill)| {
            Entry::Backfill(id.clone(), Some(Backfill { table, ..backfill.clone() }))
        }));
    }
    Ok(entries)
}

/// The plugin of the slot, else the one that was asked for, else the one that was last used.
fn plugin(job: &Job, of_slot: Option<&str>, state: &State) -> Plugin {
    let of_slot = [Plugin::Pgoutput, Plugin::TestDecoding]
        .into_iter()
        .find(|plugin| Some(plugin.name()) == of_slot);
    of_slot
        .or(job.settings.plugin)
        .or(state.checkpoint.as_ref().map(|checkpoint| checkpoint.plugin))
        .unwrap_or_default()
}

fn consequence(how: Reset, moves: bool, remedy: Option<&Remedy>) -> &'static str {
    match remedy {
        _ if how == Reset::Upgraded => {
            "It will go on from the new cluster's present. That loses nothing if it had caught up, and nothing was written since."
        }
        _ if moves => {
            "It will go on from the slot's position, or from the present with a new slot. Changes before that which are not in Kafka are lost."
        }
        Some(Remedy::Tables(_)) => {
            "It will take the tables as they are now. The changes that went unpublished are lost."
        }
        Some(Remedy::Key { .. } | Remedy::KeyIds(_)) => "It will publish with the new key.",
        Some(Remedy::Mask { .. }) => {
            "In the table's changes so far, it will mask every column that may be a protected one."
        }
        Some(Remedy::Topic(_)) => "It will create the topic again, without its earlier events.",
        _ => "It will try again. Nothing is lost.",
    }
}

fn remedy_entries(remedy: &Remedy, state: &State) -> Vec<Entry> {
    match remedy {
        Remedy::Tables(oids) => oids.iter().map(|oid| Entry::Table(*oid, None)).collect(),
        Remedy::Topic(name) => vec![Entry::Topic(name.clone(), None)],
        Remedy::KeyIds(topic) => vec![Entry::KeyIds(topic.clone(), Default::default())],
        Remedy::Key { table, key } => {
            let accept = |record: &TableRecord| TableRecord {
                keys: [record.keys.clone(), vec![key.clone()]].concat(),
                ..record.clone()
            };
            vec![Entry::Table(*table, state.tables.get(table).map(accept))]
        }
        Remedy::Mask { table, until } => {
            let mut guard = state.guards.get(table).cloned();
            guard.iter_mut().for_each(|guard| guard.doubts_until = Some(*until));
            vec![Entry::Guard(*table, guard)]
        }
        Remedy::Skip { .. } | Remedy::NewSlot => Vec::new(),
    }
}
