//! `walfeed skip` and `walfeed reset`: an operator's decisions, put on the state topic.
//!
//! Each one first says what it would do, and asks `approve`.

use std::time::Instant;

use super::Job;
use super::ledger::Ledger;
use super::seat::{Seat, while_talking};
use crate::change::{Lsn, Plugin};
use crate::checkpoint::{
    Backfill, Entry, Note, Progress, Remedy, Rows, Skip, State, Stop, TableRecord, assess,
};
use crate::config::Settings;
use crate::error::{Error, Kind, Result};
use crate::kafka::{Admin, DEFAULT_BATCH_BYTES, Producer, StateTopic};
use crate::postgres::connect::Sql;
use crate::postgres::slot::Purpose;
use crate::postgres::{publication, slot};

/// Shows what is about to be done, and fails unless the operator agrees.
pub trait Approve: AsyncFn(Vec<String>) -> Result<()> {}

impl<T: AsyncFn(Vec<String>) -> Result<()>> Approve for T {}

pub(super) fn note(cause: String) -> Note {
    let by = whoami::username().unwrap_or_else(|_| "unknown".into());
    Note { at: jiff::Timestamp::now().to_string(), by, cause }
}

/// Passes over the transaction that has stopped the pipeline. `expected` guards against another.
pub async fn skip(settings: &Settings, expected: Option<Lsn>, approve: impl Approve) -> Result<()> {
    let (cluster, topic) = (settings.cluster()?, settings.state_topic()?);
    let state = StateTopic::look(&cluster, &topic).await?;
    let Some(Stop { cause, remedy: Some(Remedy::Skip { commit, xid }), .. }) = state.stop.clone()
    else {
        let why = state
            .stop
            .as_ref()
            .map_or("it is not stopped".into(), |stop| format!("it is stopped by: {}", stop.cause));
        return Err(Error::operator(format!(
            "no transaction has stopped pipeline {}; {why}",
            settings.name()?
        )));
    };
    if let Some(expected) = expected.filter(|expected| *expected != commit) {
        return Err(Error::operator(format!(
            "the transaction in the way committed at {commit}, not at {expected}"
        )));
    }
    let loss = format!(
        "Every change of transaction {xid} that is not in Kafka yet will be lost, in all tables."
    );
    approve(vec![format!("The pipeline is stopped: {cause}"), loss]).await?;
    Producer::write(
        &cluster,
        &topic,
        &[Entry::Skip(Skip { commit, xid, note: note(cause) }), Entry::Stop(None)],
    )
    .await
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    /// Accept whatever stops the pipeline, and go on.
    Accept,
    /// Accept another cluster that holds the same data, after a planned upgrade.
    Upgraded,
    Remove,
}

/// Returns false if there was nothing to do.
pub async fn reset(mut job: Job, how: Reset, approve: impl Approve) -> Result<bool> {
    let admin = Admin::new(&job.cluster)?;
    let state = match admin.exists(&job.state_topic).await? {
        true => StateTopic::look(&job.cluster, &job.state_topic).await?,
        false => Default::default(),
    };
    if let (Some(checkpoint), None) = (&state.checkpoint, job.settings.chosen_slot()) {
        job.slot = checkpoint.source.slot.clone();
    }
    // Added partitions are the one thing that a running pipeline can be told.
    let (lines, entries) = grown_topics(&admin, &state).await?;
    if how == Reset::Accept && state.stop.is_none() && !lines.is_empty() {
        approve(lines.clone()).await?;
        let entries: Vec<_> =
            entries.into_iter().chain([Entry::Reset(note(lines.join(" ")))]).collect();
        return Producer::write(&job.cluster, &job.state_topic, &entries).await.map(|()| true);
    }
    let sql = job.connector.connect().await?;
    let work = async {
        let began = Instant::now();
        let waiting = || match began.elapsed() < job.timeout / 3 {
            true => Ok(()),
            false => Err(Error::operator(format!(
                "pipeline {} is running, and is not stopped by anything",
                job.name
            ))
            .with_fix("to remove it, stop its processes first")),
        };
        let seat = Seat::take(&job, &sql, waiting).await?;
        match how {
            Reset::Remove => remove(&job, &sql, (&seat, &state), approve).await,
            _ => accept(&job, &sql, seat, how, approve).await,
        }
    };
    while_talking(job.timeout, &sql, work).await
}

async fn grown_topics(admin: &Admin, state: &State) -> Result<(Vec<String>, Vec<Entry>)> {
    let existing = admin.survey().await?.1;
    let grown = state.topics.iter().filter_map(|(name, counts)| {
        let used = counts.last()?;
        let partitions = *existing.get(name).filter(|partitions| *partitions > used)?;
        let line = format!("Topic {name} will use {partitions} partitions, not {used}. A key's new events may then overtake its old ones.");
        Some((line, Entry::Topic(name.clone(), Some([counts.as_slice(), &[partitions]].concat()))))
    });
    Ok(grown.unzip())
}

async fn accept(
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
    let plugin = plugin(
        job,
        found.as_ref().and_then(|slot| slot.plugin.as_deref()),
        &*seat.glance(job).await?,
    );
    let position_gap = |state: &State| match assess(
        state.checkpoint.as_ref(),
        &seat.history,
        found.as_ref(),
        (plugin, false),
    ) {
        Err(error) if error.kind() == Kind::Gap => Ok(Some(error)),
        other => other.map(|_| None),
    };
    let state = seat.state_topic.glance(&seat.admin).await?;
    let gap = position_gap(&state)?;
    let other_cluster = state.checkpoint.as_ref().is_some_and(|checkpoint| {
        let (then, now) = (&checkpoint.source, &seat.history.source);
        (&then.system_id, &then.database) != (&now.system_id, &now.database)
    });
    if how == Reset::Upgraded && !other_cluster {
        return Err(Error::operator("this is still the cluster that the checkpoint belongs to")
            .with_fix("point --postgres at the upgraded cluster"));
    }
    let remedy = gap
        .as_ref()
        .and_then(Error::remedy)
        .or(state.stop.as_ref().and_then(|stop| stop.remedy.as_ref()))
        .cloned();
    let new_slot = remedy == Some(Remedy::NewSlot)
        || gap.is_some() && found.as_ref().is_none_or(|slot| slot.invalidation().is_some());
    let (mut lines, mut entries) = grown_topics(&seat.admin, &state).await?;
    if let Some(cause) =
        gap.as_ref().map(Error::cause).or(state.stop.as_ref().map(|stop| stop.cause.as_str()))
    {
        lines.push(format!("The pipeline is stopped: {cause}"));
        lines.push(consequence(how, gap.is_some() || new_slot, remedy.as_ref()).into());
        if how == Reset::Accept
            && (gap.is_some() || !matches!(remedy, None | Some(Remedy::Skip { .. })))
        {
            lines.push("Unless it runs with --snapshot never, it then mends the topics to match the tables.".into());
        }
    }
    if lines.is_empty() {
        return Ok(false);
    }
    approve(lines.clone()).await?;

    let (mut producer, state) = seat.fence(job, DEFAULT_BATCH_BYTES).await?;
    let mut progress = state.checkpoint.as_ref().and_then(|checkpoint| checkpoint.progress.clone());
    entries.extend(remedy.iter().flat_map(|remedy| remedy_entries(remedy, &state)));
    if other_cluster {
        // OIDs mean nothing there.
        entries.extend(state.tables.keys().map(|oid| Entry::Table(*oid, None)));
        entries.extend(state.backfills.keys().map(|id| Entry::Backfill(id.clone(), None)));
    }
    if how == Reset::Upgraded {
        entries.extend(carry_over(sql, &state).await?);
    }
    // Tables whose record is forgotten are mended as new ones.
    let spoilt = |(oid, record): &(&u32, &TableRecord)| match &remedy {
        _ if other_cluster => false,
        _ if gap.is_some() || new_slot => true,
        Some(Remedy::Key { table, .. }) => table == *oid,
        Some(Remedy::Topic(name)) => *name == record.topic,
        _ => false,
    };
    let spoilt: Vec<u32> = state.tables.iter().filter(spoilt).map(|(oid, _)| *oid).collect();
    let source = match &state.checkpoint {
        Some(checkpoint) if gap.is_none() && !new_slot => checkpoint.source.clone(),
        _ => seat.history.source.clone(),
    };
    let mut ledger = Ledger::new(state, (source, plugin), &job.state_topic);
    if new_slot {
        // The old checkpoint stands until the new slot does, so a reset that is cut short is still a gap.
        slot::drop(sql, &job.slot).await?;
        progress = None;
        // Without its publication, the slot is left for the pipeline to create after that.
        let has_publication: bool =
            sql.query_one("SELECT EXISTS (SELECT FROM pg_publication)", &[]).await?.get(0);
        if has_publication || plugin == Plugin::TestDecoding {
            let created = slot::create(
                sql,
                &mut seat.replication,
                (&job.slot, plugin),
                Purpose::Pipeline { export: false },
            )
            .await?;
            progress = Some(Progress::starting_at(created.position));
        }
    } else if gap.is_some() {
        progress = found.and_then(|slot| slot.confirmed_flush_lsn).map(Progress::starting_at);
    }
    entries
        .into_iter()
        .chain([Entry::Reset(note(lines.join(" "))), Entry::Stop(None)])
        .for_each(|entry| ledger.write(entry));
    spoilt.into_iter().for_each(|oid| ledger.queue(Backfill::new(oid, Rows::Compare)));
    ledger.commit(&mut producer, progress).await?;
    Ok(true)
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
        Some(Remedy::Key { .. }) => "It will publish with the new key.",
        Some(Remedy::Topic(_)) => "It will create the topic again, without its earlier events.",
        _ => "It will try again. Nothing is lost.",
    }
}

fn remedy_entries(remedy: &Remedy, state: &State) -> Vec<Entry> {
    match remedy {
        Remedy::Tables(oids) => oids.iter().map(|oid| Entry::Table(*oid, None)).collect(),
        Remedy::Topic(name) => vec![Entry::Topic(name.clone(), None)],
        Remedy::Key { table, key } => {
            let accept = |record: &TableRecord| TableRecord {
                keys: [record.keys.clone(), vec![key.clone()]].concat(),
                ..record.clone()
            };
            vec![Entry::Table(*table, state.tables.get(table).map(accept))]
        }
        Remedy::Skip { .. } | Remedy::NewSlot => Vec::new(),
    }
}

async fn remove(
    job: &Job,
    sql: &Sql,
    (seat, state): (&Seat, &State),
    approve: impl Approve,
) -> Result<bool> {
    if let Some(checkpoint) = &state.checkpoint {
        crate::checkpoint::check_source(checkpoint, &seat.history.source)?;
    }
    let found = slot::read(sql, &job.slot).await?;
    if found
        .as_ref()
        .is_some_and(|slot| slot.database.as_ref() != Some(&seat.history.source.database))
    {
        return Err(Error::operator(format!(
            "slot {} is not a logical slot of this database",
            job.slot
        ))
        .with_fix("check --slot"));
    }
    let unread = found
        .and_then(|slot| slot.confirmed_flush_lsn)
        .map_or(0, |lsn| seat.history.wal_end.bytes_since(lsn));
    let publications = job.settings.own_publications()?;
    approve(vec![
        format!(
            "This drops slot {}, the publications {}, and the state topic {}.",
            job.slot,
            publications.join(" and "),
            job.state_topic
        ),
        format!(
            "The changes in {unread} bytes of unread WAL will be lost. The topics with events stay."
        ),
    ])
    .await?;
    slot::drop(sql, &job.slot).await?;
    for name in &publications {
        publication::drop(sql, name).await?;
    }
    seat.admin.delete(&job.state_topic).await?;
    Ok(true)
}
