//! One round of reading: tables at one cut, copied in parallel and given out in order.
//!
//! The readers take turns to mark off the next chunk of keys, within a table and then across
//! tables, and copy their chunks side by side. Rows come out in the order of the chunks, so the
//! last row given out says exactly how far the read has come.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use super::Cut;
use crate::change::Lsn;
use crate::error::{Error, Result};
use crate::postgres::rows::{self, Read, Reader};

const CHUNK_ROWS: usize = 25_000;
/// How far a reader may get ahead within its chunk.
const CHUNK_BUFFER: usize = 8 << 20;
const PIECE_BYTES: usize = 256 << 10;

/// A table to read, from after the row with these key values.
pub type Assignment = (Read, Option<Vec<String>>);

/// What comes of a round. Each `usize` is the index of an assignment.
pub enum Yield {
    /// It comes first.
    Cut(Lsn),
    Rows(usize, Vec<Bytes>),
    /// Every row up to this key has been given out.
    Passed(usize, Vec<String>),
    Finished(usize),
    /// Nothing follows these two.
    Failed(Option<usize>, Error),
    Over,
}

enum Piece {
    Rows(Vec<Bytes>, OwnedSemaphorePermit),
    /// With the chunk's last key, unless the table ends with it.
    End(Option<Vec<String>>),
    Failed(Error),
}

type Chunk = (usize, mpsc::UnboundedReceiver<Piece>);

/// Dropping it ends the reading and closes the sessions.
pub struct Round {
    cut: Option<oneshot::Receiver<Result<Lsn>>>,
    chunks: mpsc::Receiver<Chunk>,
    chunk: Option<Chunk>,
    task: JoinSet<()>,
}

struct Queue {
    assignments: Vec<(Arc<Read>, Option<Vec<String>>)>,
    next: usize,
    /// Few rows of the next assignment are wanted.
    sparse: bool,
    chunks: mpsc::Sender<Chunk>,
}

impl Round {
    pub fn start(
        cut: impl Future<Output = Result<Cut>> + Send + 'static,
        assignments: Vec<Assignment>,
    ) -> Round {
        let ((announce, announced), (sender, chunks)) = (oneshot::channel(), mpsc::channel(4));
        let assignments =
            assignments.into_iter().map(|(read, after)| (Arc::new(read), after)).collect();
        let queue = Mutex::new(Queue { assignments, next: 0, sparse: false, chunks: sender });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let cut = match cut.await {
                Ok(cut) => cut,
                Err(error) => return drop(announce.send(Err(error))),
            };
            drop(announce.send(Ok(cut.position)));
            let pids: Vec<i32> = cut.readers.iter().map(|reader| reader.pid).collect();
            let work = futures_util::future::join_all(cut.readers.into_iter().map(|reader| work(reader, &queue)));
            tokio::select! {
                _ = work => {}
                _ = rows::give_way(&cut.watcher, &pids) => tracing::info!("reading gives way to waiting DDL"),
            }
        });
        Round { cut: Some(announced), chunks, chunk: None, task }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Yield {
        if let Some(announced) = &mut self.cut {
            let cut = announced.await;
            self.cut = None;
            return cut.map_or(Yield::Over, |cut| {
                cut.map_or_else(|error| Yield::Failed(None, error), Yield::Cut)
            });
        }
        if self.chunk.is_none() {
            self.chunk = self.chunks.recv().await;
        }
        let Some((index, pieces)) = &mut self.chunk else { return Yield::Over };
        let index = *index;
        match pieces.recv().await {
            Some(Piece::Rows(rows, _room)) => Yield::Rows(index, rows),
            Some(Piece::Failed(error)) => Yield::Failed(Some(index), error),
            Some(Piece::End(until)) => {
                self.chunk = None;
                until.map_or(Yield::Finished(index), |key| Yield::Passed(index, key))
            }
            // The chunk was cut short, so the ones behind it are of no use.
            None => Yield::Over,
        }
    }

    /// Waits until the server has been told to stop.
    pub async fn stop(mut self) {
        self.task.shutdown().await;
    }
}

async fn work(reader: Reader, queue: &Mutex<Queue>) {
    loop {
        let mut turn = queue.lock().await;
        let (index, (sender, pieces)) = (turn.next, mpsc::unbounded_channel());
        let Some((read, after)) = turn.assignments.get(index).cloned() else { return };
        if turn.chunks.send((index, pieces)).await.is_err() {
            return;
        }
        let chunk = async {
            reader.lock(&read).await?;
            let until =
                reader.boundary(&read, after.as_deref(), (CHUNK_ROWS, &mut turn.sparse)).await?;
            turn.sparse &= until.is_some();
            turn.assignments[index].1 = until.clone();
            turn.next += usize::from(until.is_none());
            drop(turn);
            copy(reader.copy(&read, after.as_deref(), until.as_deref()).await?, &sender).await?;
            reader.unlock().await?;
            Ok(Piece::End(until))
        };
        match chunk.await {
            Ok(end) => drop(sender.send(end)),
            Err(error) => return drop(sender.send(Piece::Failed(rows::explain(error, &read)))),
        }
    }
}

async fn copy(
    rows: tokio_postgres::CopyOutStream,
    sender: &mpsc::UnboundedSender<Piece>,
) -> Result<()> {
    let (mut rows, room) = (pin!(rows), Arc::new(Semaphore::new(CHUNK_BUFFER)));
    loop {
        let (mut piece, mut bytes) = (Vec::new(), 0);
        while bytes < PIECE_BYTES
            && let Some(row) = rows.try_next().await?
        {
            bytes += row.len() + size_of::<Bytes>();
            piece.push(row);
        }
        let permit = room.clone().acquire_many_owned(bytes.min(CHUNK_BUFFER) as u32).await;
        drop(sender.send(Piece::Rows(piece, permit.expect("the semaphore is never closed"))));
        if bytes < PIECE_BYTES {
            return Ok(());
        }
    }
}
