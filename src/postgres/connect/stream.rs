//! The two directions of a running replication stream.

use bytes::{BufMut, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::socket::Socket;
use super::wire::Wire;
use super::{Frame, failure, parse_frame};
use crate::change::{Lsn, Timestamp};
use crate::error::{Error, Result};

/// How much one [`FrameReader::fill`] takes at most.
const FILL: usize = 1 << 20;

/// A read is offered at least this much room.
const ROOM: usize = 64 << 10;

/// A buffer that has held more than this is given back once it has drained.
const OVERSIZED: usize = 4 * FILL;

/// The socket closes when both halves are dropped.
pub(super) fn split(wire: Wire) -> (FrameReader, StatusWriter) {
    let (reader, writer) = tokio::io::split(wire.socket);
    (
        FrameReader { socket: reader, buffer: wire.buffer, oversized: false, ended: None },
        StatusWriter { socket: writer, unsent: BytesMut::new() },
    )
}

/// What the server sends.
pub struct FrameReader {
    socket: ReadHalf<Socket>,
    buffer: BytesMut,
    oversized: bool,
    /// Held back until the bytes before it are handed out: they may hold the server's reason.
    ended: Option<Error>,
}

impl FrameReader {
    /// The next whole frame that is already in the buffer.
    #[inline]
    pub fn buffered(&mut self) -> Result<Option<Frame>> {
        parse_frame(&mut self.buffer)
    }

    /// Waits for bytes, takes all that can be had without waiting again, up to 1 MB, and says how
    /// many they were. It is cancel-safe.
    pub async fn fill(&mut self) -> Result<usize> {
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        if self.oversized && self.buffer.len() < FILL {
            self.buffer = BytesMut::from(&self.buffer[..]);
            self.oversized = false;
        }
        let mut total = self.read(FILL).await?;
        while total < FILL
            && let Some(Ok(count)) = self.read(FILL - total).now_or_never()
        {
            total += count;
        }
        self.oversized |= self.buffer.len() > OVERSIZED;
        Ok(total)
    }

    async fn read(&mut self, limit: usize) -> Result<usize> {
        if self.buffer.capacity() - self.buffer.len() < ROOM {
            self.buffer.reserve(FILL);
        }
        let error = match self.socket.read_buf(&mut (&mut self.buffer).limit(limit)).await {
            Ok(0) => failure::closed(),
            Ok(count) => return Ok(count),
            Err(error) => failure::lost(error),
        };
        Err(self.ended.insert(error).clone())
    }
}

/// What the server is told. It works while another task reads, or while nobody does.
pub struct StatusWriter {
    socket: WriteHalf<Socket>,
    /// The rest of an update whose sending was cancelled; half a message would derail the server.
    unsent: BytesMut,
}

impl StatusWriter {
    /// Reports `flushed` as written, flushed and applied. It is cancel-safe.
    pub async fn send(&mut self, flushed: Lsn, reply_wanted: bool) -> Result<()> {
        let now = Timestamp(jiff::Timestamp::now().as_microsecond());
        self.unsent.put_slice(b"d\0\0\0\x26r");
        for _ in ["written", "flushed", "applied"] {
            self.unsent.put_u64(flushed.0);
        }
        self.unsent.put_i64(now.to_postgres());
        self.unsent.put_u8(reply_wanted.into());
        self.socket.write_all_buf(&mut self.unsent).await.map_err(failure::lost)?;
        self.socket.flush().await.map_err(failure::lost)
    }
}
