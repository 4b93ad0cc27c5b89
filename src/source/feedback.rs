//! Standby status updates. They run in a task of their own, so they go on while reading is paused.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::checkpoint::Confirmable;
use crate::error::{Error, Result};
use crate::postgres::connect::StatusWriter;

/// Far below any timeout that the session may have, and short enough for prompt idle progress.
const PERIOD: Duration = Duration::from_millis(500);

/// Dropping it ends the task, which closes its half of the connection.
pub struct Feedback {
    task: JoinSet<Result<()>>,
}

impl Feedback {
    pub fn start(mut writer: StatusWriter, mut latest: watch::Receiver<Confirmable>) -> Self {
        let mut task = JoinSet::new();
        task.spawn(async move {
            // The reply is a keepalive: it shows that the server lives, and how far it has read.
            let mut reply_wanted = true;
            let mut timer = tokio::time::interval(PERIOD);
            timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                let confirmed = latest.borrow_and_update().lsn();
                writer.send(confirmed, reply_wanted).await?;
                reply_wanted = tokio::select! {
                    _ = timer.tick() => true,
                    Ok(()) = latest.changed() => false,
                };
            }
        });
        Self { task }
    }

    /// Fails if the task has ended, which it never does while all is well.
    pub fn check(&mut self) -> Result<()> {
        match self.task.try_join_next() {
            None => Ok(()),
            Some(Ok(result)) => result,
            Some(Err(error)) => Err(Error::transient(format!("status updates stopped: {error}"))),
        }
    }
}
