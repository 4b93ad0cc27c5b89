//! A slot's stream: START_REPLICATION, and the pace at which it is read.
//!
//! The server makes one `send` for each message, and that is what limits a slot. A reader that
//! waits on the socket is woken for each one. So while there is a backlog, this one pauses and
//! then takes everything at once, which turns those sends into cheap appends.

use std::time::{Duration, Instant};

use postgres_protocol::escape::escape_identifier;
use serde::{Deserialize, Serialize};

use super::feedback::Feedback;
use super::sequence::{Sequencer, Step};
use super::spool::Scratch;
use crate::change::{Lsn, Plugin, Timestamp};
use crate::checkpoint::Confirmable;
use crate::error::{Error, Result};
use crate::postgres::connect::{Frame, FrameReader, Replication};

/// The server sends this long after a commit only when it works through a backlog.
const BACKLOG_AGE_MICROS: i64 = 200_000;
/// A read of this size means that the socket had filled up.
const FULL_READ: usize = 768 << 10;
const PAUSE: Duration = Duration::from_millis(10);

/// What the plugin is asked for, as far as that decides which changes it sends.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub plugin: Plugin,
    pub publications: Vec<String>,
    pub messages: bool,
    pub local_only: bool,
    pub streaming: bool,
}

impl Options {
    /// As the plugin of a server of this `version` takes them: names and values.
    pub fn arguments(&self, version: u32) -> Vec<(&'static str, String)> {
        let mut options = Vec::new();
        if self.plugin == Plugin::Pgoutput {
            let names: Vec<_> =
                self.publications.iter().map(|name| escape_identifier(name)).collect();
            options.push(("publication_names", names.join(",")));
            options.push(("proto_version", if self.streaming { "2" } else { "1" }.into()));
            options.extend(self.streaming.then(|| ("streaming", "on".into())));
            options.extend(self.messages.then(|| ("messages", "on".into())));
            options.extend((self.local_only && version >= 16).then(|| ("origin", "none".into())));
        } else {
            options.push(("include-timestamp", "on".into()));
            options.extend(self.local_only.then(|| ("only-local", "on".into())));
        }
        options
    }

    fn command(&self, slot: &str, version: u32) -> String {
        // The replication grammar has no backslash escapes.
        let quote =
            |(name, value): (_, String)| format!("\"{name}\" '{}'", value.replace('\'', "''"));
        let options: Vec<_> = self.arguments(version).into_iter().map(quote).collect();
        let (slot, options) = (escape_identifier(slot), options.join(", "));
        format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 ({options})")
    }
}

pub struct Stream {
    reader: FrameReader,
    feedback: Feedback,
    sequencer: Sequencer,
    commit_time: Timestamp,
    /// The latest message was sent long after its commit.
    late: bool,
    last_read: usize,
    /// When the wait began that the server has not ended yet.
    silent_since: Option<Instant>,
}

impl Stream {
    /// Reads from the slot's own position, `start`.
    pub async fn open(
        connection: Replication,
        (slot, start): (&str, Confirmable),
        (options, version): (&Options, u32),
        scratch: Scratch,
    ) -> Result<Self> {
        let (reader, writer) = connection.start(&options.command(slot, version)).await?;
        Ok(Self {
            reader,
            feedback: Feedback::start(writer, start),
            sequencer: Sequencer::new(options.plugin, start.lsn(), scratch),
            commit_time: Timestamp::default(),
            late: false,
            last_read: 0,
            silent_since: None,
        })
    }

    /// The next step that needs no waiting.
    pub fn step(&mut self) -> Result<Option<Step>> {
        loop {
            if let Some(step) = self.sequencer.pop()? {
                return Ok(Some(step));
            }
            let step = match self.reader.buffered()? {
                None => return Ok(None),
                Some(Frame::Data { lsn, sent, bytes }) => {
                    let step = self.sequencer.push(lsn, bytes)?;
                    if let Some(Step::Begin(transaction)) = &step {
                        self.commit_time =
                            if transaction.xid == 0 { sent } else { transaction.time };
                    }
                    if step.is_some() {
                        self.late = sent.0.saturating_sub(self.commit_time.0) > BACKLOG_AGE_MICROS;
                    }
                    step
                }
                Some(Frame::Keepalive { wal_end, .. }) => self.sequencer.keepalive(wal_end),
                Some(Frame::Warning(warning)) if drops_changes(&warning) => return Err(warning),
                Some(Frame::Warning(warning)) => {
                    tracing::warn!("PostgreSQL warns: {warning}");
                    None
                }
            };
            if step.is_some() {
                return Ok(step);
            }
        }
    }

    /// Whether more is likely to follow at once.
    pub fn is_behind(&self) -> bool {
        self.late || self.last_read >= FULL_READ
    }

    /// Waits for more of the stream, for at most `patience`. Cancel-safe.
    pub async fn wait(&mut self, mut patience: Duration) -> Result<()> {
        if self.is_behind() {
            patience = patience.min(PAUSE);
            if self.last_read < FULL_READ {
                tokio::time::sleep(PAUSE).await;
            }
        }
        self.silent_since.get_or_insert_with(Instant::now);
        match tokio::time::timeout(patience, self.reader.fill()).await {
            Ok(read) => (self.last_read, self.silent_since) = (read?, None),
            Err(_) => (self.last_read, self.late) = (0, false),
        }
        self.feedback.check()
    }

    /// How long the server has been waited for in vain.
    pub fn silence(&self) -> Duration {
        self.silent_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// The furthest position that may be confirmed without losing a prepared transaction.
    pub fn hold(&self) -> Option<Lsn> {
        self.sequencer.hold()
    }

    pub fn confirm(&self, position: Confirmable) {
        self.feedback.confirm(position);
    }
}

impl AsMut<Sequencer> for Stream {
    fn as_mut(&mut self) -> &mut Sequencer {
        &mut self.sequencer
    }
}

/// PostgreSQL 18 only warns of a missing publication, and drops its changes. A wait for an absent
/// standby has the same code, and names its setting in every language.
fn drops_changes(warning: &Error) -> bool {
    warning.sqlstate() == Some("55000") && !warning.cause().contains("synchronized_standby_slots")
}

/// The publication that did not exist at the WAL being read, if that is what `error` says.
pub fn missing_publication<'a>(error: &Error, options: &'a Options) -> Option<&'a String> {
    let named = |name: &&String| {
        // The message may be in any language, and each has its own quotation marks.
        let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
        let cause = error.cause().split("output plugin").next().unwrap_or_default();
        cause.match_indices(name.as_str()).any(|(at, _)| {
            !cause[..at].ends_with(is_word) && !cause[at + name.len()..].starts_with(is_word)
        })
    };
    matches!(error.sqlstate()?, "42704" | "55000")
        .then(|| options.publications.iter().find(named))?
}
