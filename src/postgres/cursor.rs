//! A cursor: a temporary copy of a slot, which is consumed through the SQL functions.
//!
//! It ends with its session. So it can run ahead of what Kafka has, while the slot itself stays.

use std::time::Duration;

use futures_util::TryStreamExt;
use postgres_protocol::escape::escape_literal;
use tokio_postgres::binary_copy::BinaryCopyOutStream;
use tokio_postgres::types::{PgLsn, Type};

use super::connect::Sql;
use super::server::{WAL_END, lock_key, lsn};
use super::slot;
use crate::change::{Lsn, Plugin};
use crate::error::{Error, Result};

/// How the names of a slot's cursors begin. The slot's own name may leave no room for more.
pub fn prefix(slot: &str) -> String {
    format!("walfeed_ahead_{:016x}_", lock_key(slot))
}

/// Whether something is catching up on the slot, which then looks unused most of the time.
pub async fn exists(sql: &Sql, slot: &str) -> Result<bool> {
    let query = "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE starts_with(slot_name, $1))";
    Ok(sql.query_one(query, &[&prefix(slot)]).await?.get(0))
}

/// What a server has to say about cursors.
#[derive(Debug, Clone)]
pub struct Host {
    /// When it was started, which tells it from another that took its address.
    pub started: String,
    /// As in `server_version_num`.
    pub release: i32,
    /// `logical_decoding_work_mem`, in bytes.
    pub decoding_memory: u64,
    pub free_slots: i64,
}

impl Host {
    pub async fn read(sql: &Sql) -> Result<Host> {
        let query = "SELECT pg_postmaster_start_time()::text, current_setting('server_version_num')::int, \
                     pg_size_bytes(current_setting('logical_decoding_work_mem')), \
                     current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots";
        let row = sql.query_typed_one(query, &[]).await?;
        Ok(Host {
            started: row.get(0),
            release: row.get(1),
            decoding_memory: row.get::<_, i64>(2).unsigned_abs(),
            free_slots: row.get(3),
        })
    }

    /// Before these releases, advancing a slot could let vacuum take catalog rows that it needed.
    pub fn advances_safely(&self) -> bool {
        let fixed = [140_018, 150_013, 160_009, 170_005];
        !fixed.iter().any(|fixed| (fixed / 100 * 100..*fixed).contains(&self.release))
    }
}

/// Bounds what a session's statements may cost, and how long it outlives a silent client.
pub async fn restrain(sql: &Sql, (call, silence): (Duration, Duration), files: u64) -> Result<()> {
    let (call, silence, files) = (call.as_millis(), silence.as_millis(), files >> 10);
    let allowed = match sql.version() {
        14 => "current_setting('is_superuser')::bool",
        _ => "has_parameter_privilege(name, 'SET')",
    };
    let settings = format!(
        "SET statement_timeout = {call}; SET tcp_user_timeout = {silence}; \
         SET idle_session_timeout = {silence}; \
         SELECT set_config(name, '{files}', false) FROM pg_settings \
         WHERE CASE name WHEN 'temp_file_limit' \
           THEN {allowed} AND setting::int8 NOT BETWEEN 0 AND {files} END"
    );
    Ok(sql.batch_execute(&settings).await?)
}

/// How far a slot may be read: to the end of the WAL, or for a failover slot to what the
/// `synchronized_standby_slots` have. The server does not hold a copy to that rule.
pub async fn horizon(sql: &Sql, failover: bool) -> Result<Lsn> {
    let query = format!(
        r#"SELECT least({WAL_END}, min(coalesce(restart_lsn, '0/0')))::text
           FROM regexp_split_to_table(current_setting('synchronized_standby_slots', true), ',') name
           LEFT JOIN pg_replication_slots ON slot_name = lower(btrim(name, E' \t"'))
                AND slot_type = 'physical' AND wal_status <> 'lost'
           WHERE name ~ '\S' AND {failover} AND NOT pg_is_in_recovery()"#
    );
    lsn(sql.query_typed_one(&query, &[]).await?.get(0))
}

pub struct Cursor {
    pub sql: Sql,
    name: String,
    /// The next transaction that it gives commits here or later.
    pub position: Lsn,
    /// Where each call begins to read the WAL.
    pub restart: Lsn,
}

impl Cursor {
    pub async fn open(sql: Sql, slot: &str, plugin: Plugin) -> Result<Cursor> {
        let name = slot::copy(&sql, (slot, &prefix(slot)), plugin).await?;
        let mut cursor = Cursor { sql, name, position: Lsn(0), restart: Lsn(0) };
        cursor.locate().await?;
        Ok(cursor)
    }

    pub async fn skip_to(&mut self, position: Lsn) -> Result<()> {
        if position > self.position {
            slot::advance(&self.sql, &self.name, position).await?;
        }
        self.locate().await
    }

    /// Hands `each` the plugin's messages, in order, up to the WAL record that passes `until` or
    /// makes them `most`. Only the new `position` tells which it was. A message of more than
    /// `largest` bytes is not sent, and is an error.
    pub async fn read(
        &mut self,
        (until, most): (Lsn, u64),
        (options, largest): (&[(&str, String)], u64),
        mut each: impl FnMut(Lsn, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let options = options.iter().flat_map(|(name, value)| [*name, value]).map(escape_literal);
        let (name, options) = (escape_literal(&self.name), options.collect::<Vec<_>>().join(", "));
        let copy = format!(
            "COPY (SELECT lsn, CASE WHEN octet_length(data) <= {largest} THEN data END \
             FROM pg_logical_slot_get_binary_changes({name}, '{until}', {most}, {options})) \
             TO STDOUT (FORMAT binary)"
        );
        let rows = self.sql.copy_out(&copy).await?;
        let mut rows = std::pin::pin!(BinaryCopyOutStream::new(rows, &[Type::PG_LSN, Type::BYTEA]));
        while let Some(row) = rows.try_next().await? {
            let too_large = || Error::transient(format!("a change has over {} MB", largest >> 20));
            let message = row.try_get::<Option<&[u8]>>(1)?.ok_or_else(too_large)?;
            each(Lsn(row.try_get::<PgLsn>(0)?.into()), message)?;
        }
        self.locate().await?;
        // PostgreSQL 18 only warns of a missing publication, and drops its changes.
        self.sql.first_warning().map_or(Ok(()), Err)
    }

    async fn locate(&mut self) -> Result<()> {
        let slot = slot::read(&self.sql, &self.name).await?;
        let found = slot.and_then(|slot| slot.confirmed_flush_lsn.zip(slot.restart_lsn));
        let lost = || Error::transient(format!("slot {} was invalidated", self.name));
        (self.position, self.restart) = found.ok_or_else(lost)?;
        Ok(())
    }
}
