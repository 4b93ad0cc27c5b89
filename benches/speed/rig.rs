//! The servers, set up as for production where that bears on speed.

use std::cell::{OnceCell, RefCell};

use crate::Options;
use crate::report::Standings;
use crate::support::*;

/// Room for a 50 MB value and its envelope.
pub const LARGEST_RECORD: &str = "67108864";

pub struct Rig<'a> {
    pub options: &'a Options,
    pub kafka: Kafka,
    /// Debezium's worker. It stays up, and so stays warm.
    pub connect: OnceCell<Connect>,
    pub results: RefCell<Vec<Standings>>,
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
        Rig { options, kafka, connect: OnceCell::new(), results: RefCell::default() }
    }

    /// A cluster for one scenario, so that none reads another's WAL.
    pub fn postgres(&self) -> PostgresBuilder {
        Postgres::builder()
            .setting("fsync", "on")
            .setting("shared_buffers", "128MB")
            .setting("max_wal_size", "4GB")
    }

    pub fn database(&self) -> Database {
        self.postgres().start().database()
    }

    /// A new pipeline with the given `walfeed.toml`. Its topics begin with the database's name.
    pub fn walfeed(&self, db: &Database, url: &str, name: &str, config: &str) -> Invocation {
        let Options { plugin, streaming, flags, .. } = self.options;
        Walfeed::command(&["run", "--name", name, "--http", "off", "--plugin", plugin])
            .args(&["--postgres", url, "--kafka", &self.kafka.bootstrap()])
            .args(&["--topic-prefix", db.name(), "--config", "walfeed.toml"])
            .file("walfeed.toml", config.replace("$PREFIX", db.name()))
            .args(streaming.then_some("--streaming").as_slice())
            .args(&flags.iter().map(String::as_str).collect::<Vec<_>>())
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
