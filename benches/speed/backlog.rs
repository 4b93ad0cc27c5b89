//! Changes that wait in a slot. Each reader drains its own copy of that slot.

use crate::content::Reading;
use crate::debezium;
use crate::measure::{Meter, Sample};
use crate::rig::{Rig, drop_slots};
use crate::support::*;
use crate::topics::Topics;
use crate::workloads::{BACKLOG, Workload};

pub struct Backlog<'a> {
    pub rig: &'a Rig<'a>,
    pub workload: &'a Workload,
    pub topics: Topics,
}

impl<'a> Backlog<'a> {
    pub fn new(rig: &'a Rig, workload: &'a Workload) -> Self {
        let topics = Topics::create(&rig.kafka, &workload.db, workload.expected.tables());
        Backlog { rig, workload, topics }
    }

    /// Runs a reader, and checks what it has added to the topics.
    pub fn checked(&self, reading: Reading, run: impl FnOnce() -> Sample) -> Sample {
        let from = self.topics.ends(&self.topics.names);
        let sample = run();
        self.workload.expected.check(&self.topics, &from, reading);
        drop_slots(&self.workload.db, BACKLOG);
        sample
    }

    fn copy_slot(&self) -> String {
        let slot = unique_name("copy");
        let copy = format!("SELECT pg_copy_logical_replication_slot('{BACKLOG}', '{slot}')");
        self.workload.db.execute(&copy);
        slot
    }

    pub fn walfeed(&self, config: &str, reading: Reading) -> Sample {
        self.walfeed_with(config, reading, |_| ())
    }

    /// Calls `meanwhile` once walfeed has been started.
    pub fn walfeed_with(
        &self,
        config: &str,
        reading: Reading,
        meanwhile: impl FnOnce(&mut Walfeed),
    ) -> Sample {
        let (name, db) = (self.copy_slot(), &self.workload.db);
        let scope = match self.rig.options.plugin.as_str() {
            "pgoutput" => ["--publication", BACKLOG],
            _ => ["--table", "public.*"],
        };
        let adopt = ["--slot", &name, "--adopt-slot", "--snapshot", "never", "--until-caught-up"];
        let command =
            self.rig.walfeed(db, &self.workload.url(), &name, config).args(&scope).args(&adopt);
        self.checked(reading, || {
            let meter = Meter::start(db);
            let mut walfeed = command.spawn();
            meanwhile(&mut walfeed);
            meter.walfeed(&mut walfeed)
        })
    }

    pub fn debezium(&self, properties: &str, reading: Reading) -> Sample {
        let properties = format!("{}\n{properties}", debezium::FROM_THE_SLOT);
        self.checked(reading, || debezium::run(self, &self.copy_slot(), &properties))
    }

    /// `pg_recvlogical` to /dev/null, with the plugin options that walfeed uses.
    pub fn discard(&self) -> Sample {
        let (options, Workload { db, end, .. }) = (self.rig.options, self.workload);
        let plugin_options: &[&str] = match (options.plugin.as_str(), options.streaming) {
            ("pgoutput", false) => &["publication_names=backlog", "proto_version=1"],
            ("pgoutput", true) => &["publication_names=backlog", "proto_version=2", "streaming=on"],
            _ => &["include-timestamp=on"],
        };
        let mut command = db.postgres().tool("pg_recvlogical");
        command
            .args(["--dbname", &self.workload.url(), "--slot", &self.copy_slot(), "--endpos", end])
            .args(["--start", "--no-loop", "--file=/dev/null", "--fsync-interval=0"])
            .args(plugin_options.iter().map(|option| format!("--option={option}")));
        let sample = Meter::start(db).tool(&mut command);
        drop_slots(db, BACKLOG);
        sample
    }
}
