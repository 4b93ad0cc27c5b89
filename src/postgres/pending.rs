//! Looks at a pipeline from outside: whether it runs, and whether its slot holds changes.

use std::ops::Range;

use postgres_protocol::escape::escape_identifier;

use super::connect::Sql;
use super::server::try_lead;
use crate::change::{Lsn, Plugin};
use crate::error::Result;

/// The server puts the whole result of a look on disk, so the look is kept short.
const MOST_MESSAGES: i64 = 100_000;

/// Whether an instance leads the pipeline.
pub async fn is_led(sql: &Sql, pipeline: &str) -> Result<bool> {
    let was_free = try_lead(sql, pipeline).await?;
    sql.batch_execute("SELECT pg_advisory_unlock_all()").await?;
    Ok(!was_free)
}

/// Whether the slot may hold changes that committed `within` these positions. It consumes nothing.
pub async fn has_changes(
    sql: &Sql,
    (slot, plugin): (&str, Plugin),
    publications: &[String],
    within: Range<Lsn>,
) -> Result<bool> {
    let existing = sql
        .query(
            "SELECT pubname FROM pg_publication WHERE pubname = ANY ($1::text[])",
            &[&publications],
        )
        .await?;
    let names: Vec<String> = existing.iter().map(|row| escape_identifier(row.get(0))).collect();
    let (options, change_tags) = match plugin {
        Plugin::Pgoutput => (
            vec!["proto_version".into(), "1".into(), "publication_names".into(), names.join(",")],
            "IUDT",
        ),
        Plugin::TestDecoding => (Vec::<String>::new(), "t"),
    };
    let query = "
        WITH transactions AS (
            SELECT count(*) AS messages, max(lsn) AS ended,
                   bool_or(position(substr(data, 1, 1) IN $5::text::bytea) > 0) AS changes
            FROM pg_logical_slot_peek_binary_changes($1, $3::text::pg_lsn, $6::int8::int, VARIADIC $4)
            GROUP BY xid::text
        )
        SELECT (bool_or(changes AND ended > $2::text::pg_lsn) OR sum(messages) >= $6) IS TRUE FROM transactions";
    let (from, to) = (within.start.to_string(), within.end.to_string());
    match sql.query_one(query, &[&slot, &from, &to, &options, &change_tags, &MOST_MESSAGES]).await {
        Ok(row) => Ok(row.get(0)),
        // A slot that is in use, lost or slow to read tells nothing.
        Err(error) if error.as_db_error().is_some() => Ok(true),
        Err(error) => Err(error.into()),
    }
}
