//! A replication connection that streams, and the pace at which it is read.
//!
//! The server makes one `send` for each message, and that is what limits a slot. A reader that
//! waits on the socket is woken for each one. So while there is a backlog, this one pauses and
//! then takes everything at once, which turns those sends into cheap appends.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::feedback::Feedback;
use crate::checkpoint::Confirmable;
use crate::error::Result;
use crate::postgres::connect::{FrameReader, StatusWriter};

/// A read of this size means that the socket had filled up.
const FULL_READ: usize = 768 << 10;
const PAUSE: Duration = Duration::from_millis(10);

pub struct Link {
    pub reader: FrameReader,
    /// The server's process.
    pub pid: i32,
    feedback: Feedback,
    /// The latest message was sent long after its commit.
    pub late: bool,
    last_read: usize,
    /// When the wait began that the server has not ended yet.
    silent_since: Option<Instant>,
}

impl Link {
    pub fn new(
        (reader, writer): (FrameReader, StatusWriter),
        pid: i32,
        confirmed: watch::Receiver<Confirmable>,
    ) -> Self {
        let feedback = Feedback::start(writer, confirmed);
        Self { reader, pid, feedback, late: false, last_read: 0, silent_since: None }
    }

    pub fn is_behind(&self) -> bool {
        self.late || self.last_read >= FULL_READ
    }

    /// Cancel-safe.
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

    pub fn silence(&self) -> Duration {
        self.silent_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
