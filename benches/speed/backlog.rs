//! Changes that wait in a slot. Each reader drains its own copy of that slot.

use crate::content::Expected;
use crate::measure::{Meter, Sample};
use crate::rig::{Rig, drop_slots, settle};
use crate::support::*;

/// The name of the slot and of the publication.
const BACKLOG: &str = "backlog";

pub struct Backlog<'a> {
    rig: &'a Rig<'a>,
    db: &'a Database,
    end: String,
}

impl<'a> Backlog<'a> {
    /// Holds back what `load` writes to `tables`.
    pub fn of(rig: &'a Rig, db: &'a Database, tables: &str, load: impl FnOnce()) -> Backlog<'a> {
        let plugin = &rig.options.plugin;
        db.execute(&format!("CREATE PUBLICATION {BACKLOG} FOR TABLE {tables}"));
        db.execute(&format!("SELECT pg_create_logical_replication_slot('{BACKLOG}', '{plugin}')"));
        load();
        settle(db);
        Backlog { rig, db, end: db.value("SELECT pg_current_wal_flush_lsn()") }
    }

    fn copy_slot(&self) -> String {
        let slot = unique_name("copy");
        self.db.execute(&format!("SELECT pg_copy_logical_replication_slot('{BACKLOG}', '{slot}')"));
        slot
    }

    pub fn drain(&self, expected: &Expected) -> Sample {
        self.drain_with(expected, &[], |_| ())
    }

    /// Runs walfeed with more `flags`, and calls `meanwhile` once it has been started.
    pub fn drain_with(
        &self,
        expected: &Expected,
        flags: &[&str],
        meanwhile: impl FnOnce(&mut Walfeed),
    ) -> Sample {
        let name = self.copy_slot();
        let scope = match self.rig.options.plugin.as_str() {
            "pgoutput" => ["--publication", BACKLOG],
            _ => ["--table", "public.*"],
        };
        let adopt = ["--slot", &name, "--adopt-slot", "--snapshot", "never", "--until-caught-up"];
        let meter = Meter::start();
        let mut walfeed = self.rig.walfeed(self.db, &name, &[&scope[..], &adopt, flags].concat());
        meanwhile(&mut walfeed);
        let sample = meter.walfeed(&mut walfeed);
        expected.check(&self.rig.kafka, &name);
        drop_slots(self.db, BACKLOG);
        sample
    }

    /// `pg_recvlogical` to /dev/null, with the plugin options that walfeed uses.
    pub fn discard(&self) -> Sample {
        let options = self.rig.options;
        let plugin_options: &[&str] = match (options.plugin.as_str(), options.streaming) {
            ("pgoutput", false) => &["publication_names=backlog", "proto_version=1"],
            ("pgoutput", true) => &["publication_names=backlog", "proto_version=2", "streaming=on"],
            _ => &["include-timestamp=on"],
        };
        let mut command = self.db.postgres().tool("pg_recvlogical");
        command
            .args(["--dbname", &self.db.url(), "--slot", &self.copy_slot(), "--endpos", &self.end])
            .args(["--start", "--no-loop", "--file=/dev/null", "--fsync-interval=0"])
            .args(plugin_options.iter().map(|option| format!("--option={option}")));
        let sample = Meter::start().tool(&mut command);
        drop_slots(self.db, BACKLOG);
        sample
    }
}
