//! Catching up through the SQL functions: another way to the frames that the stream would send.
//!
//! They spare the server a `send` for each message, and two cursors can decode at once. Nothing is
//! lost or repeated on the way there and back, because:
//!
//! 1. Only copies of the slot are consumed. The slot itself moves to a [`Confirmable`] alone.
//! 2. The link is given up between transactions, at or past the place where the first chunk
//!    begins, and only with a whole chunk in hand. Until then a refusal costs the stream nothing.
//! 3. A chunk ends where its cursor says that it stands, never where it was asked to stop, and the
//!    next chunk or link begins no later. What two of them both give is dropped by its position.
//! 4. The slot is free for others meanwhile. If it has passed what was confirmed, the attempt ends.

mod chunks;
mod policy;
mod trip;

use std::sync::Arc;

use indicatif::HumanBytes;
use tokio::sync::watch;

use self::chunks::Chunk;
use self::policy::{LONGEST_CALL, Policy, Span};
use self::trip::{News, Trip};
use super::link::Link;
use super::sequence::Sequencer;
use super::spool::Scratch;
use super::stream::Options;
use crate::change::Lsn;
use crate::checkpoint::Confirmable;
use crate::error::{Error, Result};
use crate::postgres::connect::{Frame, Server, Sql};
use crate::postgres::cursor::Host;
use crate::postgres::session::Connector;

/// What stays the same from one catch-up to the next.
struct Terms {
    connector: Connector,
    server: Server,
    host: Host,
    slot: String,
    options: Options,
    scratch: Scratch,
    confirmed: watch::Receiver<Confirmable>,
}

impl Terms {
    /// Parts of running transactions would only be sent again with the next chunk.
    fn whole_transactions(&self) -> Options {
        Options { streaming: false, ..self.options.clone() }
    }

    /// Only the server whose history was compared with the checkpoint may be read.
    async fn recognize(&self, sql: &Sql) -> Result<Host> {
        let host = Some(Host::read(sql).await?).filter(|host| host.started == self.host.started);
        host.ok_or_else(|| Error::transient("another server answered"))
    }

    fn check_unmoved(&self, position: Lsn) -> Result<()> {
        if position <= self.confirmed.borrow().lsn() {
            return Ok(());
        }
        Err(Error::transient(format!("something else has moved slot {} to {position}", self.slot)))
    }

    /// The server's own limit does not help if the network has gone silent.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = tokio::time::timeout(LONGEST_CALL + self.connector.timeout, work).await;
        done.map_err(|_| Error::transient("the server takes too long"))?
    }
}

pub struct CatchUp {
    terms: Arc<Terms>,
    policy: Policy,
    trip: Option<Trip>,
    chunk: Option<Chunk>,
    /// The next frame is the trip's to give, and is not there yet.
    waits: bool,
}

impl CatchUp {
    pub(super) async fn new(
        (connector, sql): (&Connector, &Sql),
        (slot, options, scratch): (&str, &Options, Scratch),
        confirmed: watch::Receiver<Confirmable>,
        wal_end: Lsn,
    ) -> Result<Self> {
        let host = Host::read(sql).await?;
        let span = Span::new(host.decoding_memory);
        let policy = Policy::new(span, confirmed.borrow().lsn(), wal_end);
        let (connector, server) = (connector.clone(), sql.server().clone());
        let (slot, options) = (slot.to_owned(), options.clone());
        let terms = Terms { connector, server, host, slot, options, scratch, confirmed };
        Ok(Self { terms: Arc::new(terms), policy, trip: None, chunk: None, waits: false })
    }

    pub fn see_wal_end(&mut self, wal_end: Lsn) {
        self.policy.wal_end = wal_end;
    }

    /// The next frame, from a chunk or from `link`, which is absent while chunks stand in for it.
    pub fn frame(
        &mut self,
        link: &mut Option<Link>,
        sequencer: &mut Sequencer,
    ) -> Result<Option<Frame>> {
        loop {
            if let Some(chunk) = &mut self.chunk {
                match chunk.frame(&self.terms.scratch)? {
                    None => self.chunk = None,
                    frame => return Ok(frame),
                }
            }
            if let Some(position) = sequencer.boundary() {
                self.steer(position, link, sequencer)?;
            }
            if self.chunk.is_none() {
                break;
            }
        }
        let Some(link) = link.as_mut().filter(|_| !self.waits) else { return Ok(None) };
        let frame = link.reader.buffered()?;
        if let Some(Frame::Data { bytes, .. }) = &frame {
            self.policy.sample.add(bytes);
        }
        Ok(frame)
    }

    fn steer(
        &mut self,
        position: Lsn,
        link: &mut Option<Link>,
        sequencer: &mut Sequencer,
    ) -> Result<()> {
        let Some(trip) = &mut self.trip else {
            let departure = self.policy.decide(position);
            self.trip = departure.map(|departure| Trip::start(self.terms.clone(), departure));
            return Ok(());
        };
        self.waits = position >= trip.from;
        while self.waits
            && let Some(news) = trip.news()
        {
            match news {
                News::Chunk(chunk) if chunk.end <= position => {}
                News::Chunk(chunk) => {
                    if let Some(link) = link.take() {
                        let backlog = HumanBytes(self.policy.wal_end.bytes_since(position));
                        tracing::info!("catching up on {backlog} from {position}, through SQL");
                        sequencer.forget_unfinished();
                        trip.take_over_from(link);
                    }
                    (self.chunk, self.waits) = (Some(chunk), false);
                }
                News::End { setback } => {
                    self.policy.come_back(position, setback);
                    self.waits = link.is_none();
                }
                News::Link(new) => {
                    (*link, self.waits) = (Some(new?), false);
                    tracing::info!("back on the stream at {position}");
                }
            }
        }
        if position >= trip.from && !self.waits && self.chunk.is_none() {
            self.trip = None;
        }
        Ok(())
    }

    /// The trip, if there will be no frame until it has news.
    pub(super) fn awaited(&mut self) -> Option<impl Future<Output = Result<()>>> {
        self.trip.as_mut().filter(|_| self.waits).map(Trip::wait)
    }

    /// Has the stream opened again now, since only that confirms a position at once.
    pub fn hurry_back(&self) {
        self.trip.iter().for_each(Trip::hurry_back);
    }
}
