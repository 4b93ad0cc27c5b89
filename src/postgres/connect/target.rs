//! Which of several hosts to use: `target_session_attrs`.

use tokio_postgres::SimpleQueryMessage;

use super::parameters::Parameters;
use super::{Endpoint, Server, Session, Sql};
use crate::error::{Error, Kind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Target {
    /// Among several hosts the default is the primary, not libpq's "any": a slot lives on one
    /// server, and whichever host answers first is no place to look for it.
    pub fn new(parameters: &Parameters, hosts: usize) -> Result<Self> {
        let choices = [
            ("any", Self::Any),
            ("read-write", Self::ReadWrite),
            ("read-only", Self::ReadOnly),
            ("primary", Self::Primary),
            ("standby", Self::Standby),
            ("prefer-standby", Self::PreferStandby),
        ];
        let default = if hosts > 1 { Self::Primary } else { Self::Any };
        Ok(parameters.choice("target_session_attrs", &choices)?.unwrap_or(default))
    }

    /// What is wrong with the server for this target, if anything.
    async fn objection(self, sql: &Sql) -> Result<Option<&'static str>> {
        const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
        const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only')::bool";
        let (question, wanted, objection) = match self {
            Self::Any => return Ok(None),
            Self::ReadWrite => (READ_ONLY, "f", "is read-only"),
            Self::ReadOnly => (READ_ONLY, "t", "is not read-only"),
            Self::Primary => (STANDBY, "f", "is a standby"),
            Self::Standby | Self::PreferStandby => (STANDBY, "t", "is not a standby"),
        };
        let suits = sql.simple_query(question).await?.iter().any(|message| {
            matches!(message, SimpleQueryMessage::Row(row) if row.try_get(0).ok() == Some(Some(wanted)))
        });
        Ok((!suits).then_some(objection))
    }
}

/// Tries each address of each host. As in libpq, a server that turns the user down ends the search.
pub(super) async fn find(endpoint: &Endpoint, session: &Session) -> Result<Sql> {
    let target = endpoint.0.target;
    let mut failures = Vec::new();
    let mut second_best = None;
    for host in &endpoint.0.hosts {
        let addresses = endpoint.in_time(session, host.resolve()).await.unwrap_or_else(|error| {
            failures.push(error.context(format_args!("cannot find PostgreSQL at {host}")));
            Vec::new()
        });
        for address in addresses {
            let server = Server::new(endpoint.clone(), host.clone(), address);
            match examine(&server, target, session).await {
                Ok((sql, None)) => return Ok(sql),
                Ok((sql, Some(_))) if target == Target::PreferStandby => {
                    second_best.get_or_insert(sql);
                }
                Ok((_, Some(objection))) => failures.push(
                    Error::transient(format!("PostgreSQL at {server} {objection}")).with_fix(
                        "wait for a failover to finish, or change the hosts or target_session_attrs",
                    ),
                ),
                Err(error) if error.kind() == Kind::Transient => failures.push(error),
                Err(error) => return Err(error),
            }
        }
    }
    second_best.ok_or_else(|| summary(failures))
}

async fn examine(
    server: &Server,
    target: Target,
    session: &Session,
) -> Result<(Sql, Option<&'static str>)> {
    let sql = server.connect(session).await?;
    let objection = server.in_time(session, target.objection(&sql)).await?;
    Ok((sql, objection))
}

/// Every cause, with the fix and code of the most telling: a server's own word, else the last.
fn summary(mut failures: Vec<Error>) -> Error {
    failures.dedup_by(|a, b| a.cause() == b.cause());
    failures.sort_by_key(|failure| failure.sqlstate().is_some());
    failures
        .into_iter()
        .reduce(|earlier, later| {
            let mut both = Error::transient(format!("{}; {}", earlier.cause(), later.cause()));
            if let Some(fix) = later.fix() {
                both = both.with_fix(fix);
            }
            later.sqlstate().into_iter().fold(both, Error::with_sqlstate)
        })
        .unwrap_or_else(|| Error::transient("no PostgreSQL host has an address"))
}
