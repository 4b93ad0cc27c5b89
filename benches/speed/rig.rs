//! The servers, set up as for production where that bears on speed.

use crate::Options;
use crate::support::*;

/// Room for a 50 MB value and its envelope.
pub const LARGEST_RECORD: &str = "67108864";

pub struct Rig<'a> {
    pub options: &'a Options,
    pub kafka: Kafka,
}

impl Rig<'_> {
    pub fn start(options: &Options) -> Rig<'_> {
        let build = if cfg!(debug_assertions) { "debug (not for quoting)" } else { "release" };
        let cores = std::thread::available_parallelism().unwrap();
        let version = Postgres::version();
        println!("PostgreSQL {version}, {}, {cores} cores, build: {build}", options.plugin);
        let kafka = Kafka::builder()
            .jvm_flag("-Xms2g")
            .jvm_flag("-Xmx2g")
            .jvm_flag("-XX:TieredStopAtLevel=4")
            .property("num.network.threads", "3")
            .property("num.io.threads", "8")
            .property("message.max.bytes", LARGEST_RECORD)
            .property("log.segment.delete.delay.ms", "0")
            .start();
        Rig { options, kafka }
    }

    /// A database on a cluster of its own, so that no scenario reads another's WAL.
    pub fn database(&self) -> Database {
        let postgres = Postgres::builder()
            .setting("fsync", "on")
            .setting("shared_buffers", "128MB")
            .setting("max_wal_size", "4GB");
        postgres.start().database()
    }

    /// Starts a new pipeline. Its topics begin with `name`.
    pub fn walfeed(&self, db: &Database, name: &str, flags: &[&str]) -> Walfeed {
        let Options { plugin, streaming, flags: extra, .. } = self.options;
        Walfeed::command(&["run", "--name", name, "--http", "off", "--plugin", plugin])
            .args(&["--postgres", &db.url(), "--kafka", &self.kafka.bootstrap()])
            .args(streaming.then_some("--streaming").as_slice())
            .args(flags)
            .args(&extra.iter().map(String::as_str).collect::<Vec<_>>())
            .spawn()
    }
}

/// Finishes what loading left for the server to do, so that it does not fall into a timed run.
pub fn settle(db: &Database) {
    db.superuser().execute("VACUUM ANALYZE");
    db.superuser().execute("CHECKPOINT");
}

/// Drops every slot but `keep`, once its reader's server process has gone.
pub fn drop_slots(db: &Database, keep: &str) {
    for slot in db.slots().iter().filter(|slot| *slot != keep) {
        let drop = format!("SELECT pg_drop_replication_slot('{slot}')");
        eventually("the slot to be free", || db.try_query(&drop).is_ok() || !db.slot_exists(slot));
    }
}
