//! A replication connection while it takes commands, before it streams.

use std::{fmt, mem};

use bytes::{Buf, Bytes};
use postgres_protocol::message::frontend;

use super::failure::{self, Report};
use super::server::Started;
use super::tls::Mode;
use super::wire::Wire;
use super::{FrameReader, Server, Session, StatusWriter, stream};
use crate::error::{Error, Result};

/// The commands that only a replication connection understands.
const COMMANDS: [&str; 7] = [
    "IDENTIFY_SYSTEM",
    "TIMELINE_HISTORY",
    "CREATE_REPLICATION_SLOT",
    "ALTER_REPLICATION_SLOT",
    "READ_REPLICATION_SLOT",
    "DROP_REPLICATION_SLOT",
    "START_REPLICATION",
];

type Row = Vec<Option<String>>;

/// A connection with `replication=database`. Dropping it closes the socket.
pub struct Replication {
    wire: Wire,
    canceller: Canceller,
    /// A command's answer is still to be read, so it would pass for the next one's.
    busy: bool,
}

enum Answer {
    Rows(Vec<Row>),
    Stream,
}

impl Replication {
    pub(super) fn new(server: Server, session: Session, started: Started) -> Self {
        let Started { wire, encrypted, pid, cancel_key, .. } = started;
        Self {
            wire,
            canceller: Canceller { server, session, encrypted, pid, cancel_key },
            busy: false,
        }
    }

    /// The server process, as `pg_stat_replication` and `pg_replication_slots` show it.
    pub fn pid(&self) -> i32 {
        self.canceller.pid
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs a replication command or plain SQL, and gives its rows as text.
    ///
    /// The connection outlives an error, but not a future that is dropped before it is done.
    pub async fn query(&mut self, command: &str) -> Result<Vec<Vec<Option<String>>>> {
        match self.run(command).await? {
            Answer::Rows(rows) => Ok(rows),
            Answer::Stream => Err(failure::malformed("a stream where rows were expected")),
        }
    }

    /// Sends `START_REPLICATION` and waits until the server streams.
    pub async fn start(mut self, command: &str) -> Result<(FrameReader, StatusWriter)> {
        match self.run(command).await? {
            Answer::Stream => Ok(stream::split(self.wire)),
            Answer::Rows(_) => Err(failure::malformed("rows where a stream was expected")),
        }
    }

    async fn run(&mut self, command: &str) -> Result<Answer> {
        if mem::replace(&mut self.busy, true) {
            return Err(Error::transient("the replication connection was left inside a command"));
        }
        self.wire.send(|out| frontend::query(command, out)).await?;
        let mut rows = Vec::new();
        let mut failed = None;
        loop {
            // After a fatal error the server hangs up, which says less than the error did.
            match self
                .wire
                .receive(b"TDCISAZW")
                .await
                .map_err(|lost| failed.take().unwrap_or(lost))?
            {
                Err(report) => failed = Some(rejection(report, command)),
                Ok((b'D', body)) => {
                    rows.push(row(body).ok_or_else(|| failure::malformed("a short row"))?)
                }
                Ok((b'W', _)) => return Ok(Answer::Stream),
                Ok((b'Z', _)) => {
                    self.busy = false;
                    return failed.map_or(Ok(Answer::Rows(rows)), Err);
                }
                Ok(_) => {}
            }
        }
    }
}

impl fmt::Debug for Replication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Replication({}, pid {})", self.canceller.server, self.pid())
    }
}

/// A syntax error at a replication command's own name means that the SQL parser got it.
fn rejection(report: Report, command: &str) -> Error {
    let taken_for_sql = report.sqlstate == "42601"
        && COMMANDS.iter().any(|name| command.starts_with(name) && report.message.contains(name));
    let error = Error::from(report);
    if !taken_for_sql {
        return error;
    }
    error
        .context("something on the way turned the replication connection into an ordinary one")
        .with_fix(failure::CONNECT_DIRECTLY)
}

fn row(mut body: Bytes) -> Option<Row> {
    let columns = body.try_get_u16().ok()?;
    let cell = |_| match body.try_get_i32().ok()? {
        -1 => Some(None),
        length => {
            let length = usize::try_from(length).ok().filter(|&length| length <= body.len())?;
            Some(Some(String::from_utf8_lossy(&body.split_to(length)).into_owned()))
        }
    };
    (0..columns).map(cell).collect()
}

/// Interrupts a replication connection's command, such as a slot's creation that waits for writers.
#[derive(Clone)]
pub struct Canceller {
    server: Server,
    session: Session,
    encrypted: bool,
    pid: i32,
    cancel_key: i32,
}

impl Canceller {
    /// The running command, if there is one, then fails with SQLSTATE 57014.
    pub async fn cancel(&self) -> Result<()> {
        // The key is a secret, so it travels as safely as it came.
        let mode = if self.encrypted { Mode::Require } else { Mode::Disable };
        let request = async {
            let mut wire = self.server.open(mode).await?.wire;
            wire.send(|out| {
                frontend::cancel_request(self.pid, self.cancel_key, out);
                Ok(())
            })
            .await?;
            // The server hangs up once it has acted; until then a later command could be hit.
            let _ = wire.read().await;
            Ok(())
        };
        self.server.in_time(&self.session, request).await
    }
}
