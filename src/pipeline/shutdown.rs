//! SIGTERM and Ctrl-C. Stopping at any moment is safe, so the deadline is simply an exit.

use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Shutdown {
    requested: watch::Receiver<Option<Instant>>,
    deadline: Duration,
}

impl Shutdown {
    pub fn listen(deadline: Duration) -> Result<Self> {
        let listen = |kind| {
            signal(kind).map_err(|error| Error::operator(format!("cannot handle signals: {error}")))
        };
        let (mut terminate, mut interrupt) =
            (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let (request, requested) = watch::channel(None);
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
            request.send_replace(Some(Instant::now()));
            tokio::select! {
                () = tokio::time::sleep(deadline) => {}
                _ = interrupt.recv() => {}
            }
            tracing::warn!(
                "exiting without waiting longer; what Kafka has not acknowledged stays in the slot"
            );
            std::process::exit(1);
        });
        Ok(Self { requested, deadline })
    }

    pub fn is_requested(&self) -> bool {
        self.requested.borrow().is_some()
    }

    /// Whether it is too late to wait for the end of a source transaction.
    pub fn is_urgent(&self) -> bool {
        self.requested.borrow().is_some_and(|since| since.elapsed() > self.deadline / 4)
    }

    /// Runs `work` unless, or until, a stop is requested.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut requested = self.requested.clone();
        tokio::select! {
            biased;
            _ = requested.wait_for(Option::is_some) => None,
            done = work => Some(done),
        }
    }
}
