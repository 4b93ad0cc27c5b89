//! Whole messages over a socket, for start-up and for commands.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::failure::{self, Report};
use super::socket::Socket;
use crate::error::{Error, Result};

/// A message's tag and length.
pub(super) const HEADER: usize = 5;

/// The server builds no message above 1 GB; XLogData puts 25 bytes of its own before that.
pub(super) const LARGEST_BODY: usize = (1 << 30) + 25;

/// The tag and the body's length of the message at the front, once its header is there.
#[inline]
pub(super) fn header(buffer: &[u8]) -> Result<Option<(u8, usize)>> {
    let Some(&[tag, a, b, c, d]) = buffer.first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes([a, b, c, d]) as usize;
    match length.checked_sub(4) {
        Some(body @ ..=LARGEST_BODY) => Ok(Some((tag, body))),
        _ => Err(failure::malformed(format_args!("a length of {length} bytes"))),
    }
}

/// The zero-terminated strings of a body. Before start-up ends they come in any encoding.
pub(super) fn strings(body: &[u8]) -> impl Iterator<Item = String> {
    body.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned())
}

pub(super) struct Wire {
    pub socket: Socket,
    /// What was read beyond the last message.
    pub buffer: BytesMut,
}

impl Wire {
    pub fn new(socket: Socket) -> Self {
        Self { socket, buffer: BytesMut::new() }
    }

    pub async fn send(
        &mut self,
        encode: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let mut message = BytesMut::new();
        encode(&mut message)
            .map_err(|error| Error::operator(format!("cannot encode a message: {error}")))?;
        if self.socket.write_all(&message).await.is_err() || self.socket.flush().await.is_err() {
            // The server has hung up, and what it said first is the better error.
            self.read().await?;
        }
        Ok(())
    }

    /// The next message, which must have one of `tags`. Notices are logged and errors returned.
    ///
    /// The tag is checked first, so another protocol's bytes are not waited out as a length.
    pub async fn receive(&mut self, tags: &[u8]) -> Result<Result<(u8, Bytes), Report>> {
        loop {
            if let Some(&tag) = self.buffer.first()
                && !tags.contains(&tag)
                && !b"EN".contains(&tag)
            {
                return Err(failure::unexpected(tag));
            }
            match header(&self.buffer)? {
                Some((tag, length)) if self.buffer.len() >= HEADER + length => {
                    self.buffer.advance(HEADER);
                    let body = self.buffer.split_to(length).freeze();
                    match tag {
                        b'N' => Report::parse(&body).log(),
                        b'E' => return Ok(Err(Report::parse(&body))),
                        _ => return Ok(Ok((tag, body))),
                    }
                }
                _ => self.read().await?,
            }
        }
    }

    pub async fn read(&mut self) -> Result<()> {
        self.buffer.reserve(8 << 10);
        match self.socket.read_buf(&mut self.buffer).await.map_err(failure::lost)? {
            0 => Err(failure::closed()),
            _ => Ok(()),
        }
    }
}
