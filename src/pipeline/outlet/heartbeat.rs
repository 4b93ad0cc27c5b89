//! Debezium's heartbeats, for consumers that watch them. The slot moves on without.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Outlet;
use super::channel::Channel;
use crate::encode::{self, Facts, Stamp};
use crate::error::Result;
use crate::shape::{Event, Output};

pub(super) struct Heartbeat {
    channel: Channel,
    interval: Duration,
    due: Instant,
}

impl Heartbeat {
    pub fn new(output: &Arc<Output>) -> Option<Self> {
        let channel = Channel::new(encode::heartbeat_document(output)?);
        let interval = Duration::from_millis(output.debezium.heartbeat_ms.into());
        Some(Self { channel, interval, due: Instant::now() })
    }
}

impl Outlet<'_> {
    /// Sends a heartbeat, if one is due.
    pub async fn beat(&mut self) -> Result<()> {
        let Some(mut heartbeat) = self.heartbeat.take_if(|next| next.due <= Instant::now()) else {
            return Ok(());
        };
        let facts = Facts::new(&Stamp::NOWHERE, &Event::MESSAGE);
        let sent = self.publish(std::slice::from_ref(&heartbeat.channel), facts, Some(0)).await;
        heartbeat.due = Instant::now() + heartbeat.interval;
        self.heartbeat = Some(heartbeat);
        sent
    }
}
