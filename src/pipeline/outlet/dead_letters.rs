//! Events that cannot be published, where the user has a topic for them.

use super::Outlet;
use super::channel::Channel;
use crate::encode::{DeadLetter, Facts, Shown};
use crate::error::{Error, Kind, Printable, Result};
use crate::shape::Plan;

impl Outlet<'_> {
    /// Says which row is at fault. Then, if the user has asked for that, puts a note on the
    /// dead-letter topic in place of the event.
    pub(super) async fn divert(
        &mut self,
        mut error: Error,
        facts: &Facts<'_>,
        plan: Option<&Plan>,
    ) -> Result<()> {
        if error.kind() != Kind::Poison {
            return Err(error);
        }
        let key = plan.and_then(|plan| Shown::key(plan, facts.event));
        if let Some(plan) = plan {
            error = error.context(format!("table {}", plan.table));
        }
        if let Some(message) = facts.message {
            error = error.context(format!("message {:?}", message.prefix));
        }
        if let Some(key) = &key {
            error = error.with_row(&key[..key.floor_char_boundary(200)]);
        }
        let Some(topic) = &self.attempt.job.settings.dead_letter_topic else { return Err(error) };
        // The row is left out, and then its key, if the note would be too large itself.
        for (key, with_row) in [(key.as_deref(), true), (key.as_deref(), false), (None, false)] {
            let (database, cause) = (&self.database, error.cause());
            let note = DeadLetter { database, plan, error: cause, key, with_row };
            let channel = Channel::new(note.document(topic).into());
            match self.emit(&channel, facts, None).await {
                Err(error) if error.kind() == Kind::Poison => {}
                sent => {
                    let id = facts.stamp.id;
                    tracing::warn!("event {id} goes to topic {topic}: {}", Printable(cause));
                    self.attempt.health.count_dead_letter();
                    return sent;
                }
            }
        }
        Err(error)
    }
}
