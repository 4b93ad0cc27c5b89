//! Events that cannot be published, where the user has a topic for them.

use super::Outlet;
use crate::encode::{self, Layout, Stamp};
use crate::error::{Error, Kind, Result};
use crate::shape::Event;

impl Outlet<'_> {
    /// Puts a note on the dead-letter topic in place of the event, if the user has asked for that.
    pub(super) async fn divert(
        &mut self,
        error: Error,
        stamp: &Stamp<'_>,
        row: Option<(&Layout, &Event<'_>)>,
    ) -> Result<()> {
        let dead_letters = self.attempt.job.settings.dead_letter_topic.as_ref();
        let Some(name) = dead_letters.filter(|_| error.kind() == Kind::Poison) else {
            return Err(error);
        };
        let topic = self.topic(name).await?;
        let (layout, op) =
            (row.map(|(layout, _)| layout), row.map_or(b'm', |(_, event)| event.op.letter()));
        let key = String::from_utf8_lossy(&self.key).into_owned();
        // The row is left out, and then its key, if the note would be too large itself.
        for (key, row) in
            [(Some(&key), row.and_then(|(_, event)| event.row())), (Some(&key), None), (None, None)]
        {
            self.clear();
            stamp.id.write(&mut self.key);
            let key = key.map(String::as_str).filter(|key| !key.is_empty());
            encode::write_dead_letter(
                layout,
                (stamp, op),
                (error.cause(), key),
                row,
                &mut self.value,
            );
            match self.send(&topic, None).await {
                Err(error) if error.kind() == Kind::Poison => {}
                sent => {
                    tracing::warn!(
                        "event {} goes to topic {name}: {}",
                        stamp.id,
                        crate::error::Printable(error.cause())
                    );
                    self.attempt.health.count_dead_letter();
                    return sent;
                }
            }
        }
        Err(error)
    }
}
