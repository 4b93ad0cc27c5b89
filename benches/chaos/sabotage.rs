//! Does from outside what a walfeed that confirmed too early would do, to show that the checker can fail.

use crate::journal;
use crate::support::*;
use crate::world::{NAME, SLOT, World};

/// Moves the slot past some unpublished changes, and the checkpoint too, so that walfeed sees no gap.
pub fn confirm_early(world: &World) {
    world.wait_for_progress_since(journal::now());
    world.fleet.while_stopped(|| {
        let db = world.databases.session();
        let committed = || db.value("SELECT count(*) FROM oracle.history").parse::<u64>().unwrap();
        let published = committed();
        eventually("some more changes", || committed() > published + 20);
        let advance = format!(
            "SELECT end_lsn FROM pg_replication_slot_advance('{SLOT}', pg_current_wal_flush_lsn())"
        );
        let rows = eventually("the slot to be free", || db.try_query(&advance).ok());
        let position = rows[0][0].as_deref().unwrap();

        let (topic, key) = (format!("_walfeed.{NAME}"), Some(&b"checkpoint"[..]));
        let records = world.kafka.read(&topic);
        let mut checkpoint = records.iter().rfind(|one| one.key.as_deref() == key).unwrap().json();
        checkpoint["progress"]["read"] = position.into();
        checkpoint["progress"]["confirmable"] = position.into();
        world.kafka.produce(&topic, 0, key, Some(checkpoint.to_string().as_bytes()));
        println!("confirmed {position} early, on purpose");
    });
}
