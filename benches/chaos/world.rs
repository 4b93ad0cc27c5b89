//! Everything that takes part in a run.

use std::time::Duration;

use crate::consumer::Consumer;
use crate::databases::Databases;
use crate::fleet::Fleet;
use crate::support::*;
use crate::{Options, journal, workload};

pub const NAME: &str = "chaos";
pub const SLOT: &str = "walfeed_chaos";

/// walfeed's `timeout_seconds`. It is short so that outlasting it is cheap.
pub const TIMEOUT: Duration = Duration::from_secs(4);

/// How long the pipeline may publish nothing new. It is far longer than any fault.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct World {
    pub options: Options,
    pub kafka: Kafka,
    pub databases: Databases,
    pub fleet: Fleet,
    pub consumer: Consumer,
}

pub fn topic(table: &str) -> String {
    format!("{NAME}.public.{table}")
}

impl World {
    pub fn start(options: Options) -> World {
        let kafka = Kafka::builder()
            .nodes(3)
            .proxied()
            .property("broker.session.timeout.ms", "2500")
            .property("replica.lag.time.max.ms", "4000")
            .start();
        for table in workload::TABLES {
            kafka.create_topic(&topic(table), 3, &[("min.insync.replicas", "2")]);
        }
        let consumer = Consumer::start(&kafka);
        let databases = Databases::start();
        workload::create_tables(&databases.session());
        let mut flags = options.flags.clone();
        if options.stream_only {
            flags.push("--snapshot=never".into());
        } else {
            workload::load_before_the_slot(&databases.session());
        }
        let fleet = Fleet::start(databases.host_list(), kafka.bootstrap(), flags);
        eventually("walfeed to stream", || fleet.is_streaming());
        if options.stream_only {
            workload::load(&databases.session());
        }
        World { options, kafka, databases, fleet, consumer }
    }

    /// Waits for a change committed after `time` to reach the consumer, with no operator's help.
    pub fn wait_for_progress_since(&self, time: i64) {
        eventually_within(LONGEST_PAUSE, "the pipeline to make progress", || {
            self.fleet.assert_sound();
            self.consumer.latest_commit() > time
        });
    }

    /// Has everything published and consumed. The writers must have stopped.
    pub fn drain(&self) {
        journal::note("draining");
        let time = journal::now() - 1;
        workload::write_last_entry(&self.databases.session());
        self.wait_for_progress_since(time);
        // Only this tells that no table is still being read.
        self.fleet.while_stopped(|| {
            let mut walfeed = self.fleet.run("off").arg("--until-caught-up").spawn();
            assert!(walfeed.wait_within(LONGEST_PAUSE).success(), "{}", walfeed.log());
        });
        self.consumer.catch_up(&self.kafka);
    }

    pub fn verify_agrees(&self, tables_are_equal: bool) -> bool {
        eventually("walfeed to stream", || self.fleet.is_streaming());
        let mut verify = self.fleet.command("verify").spawn();
        let status = verify.wait_within(LONGEST_PAUSE * 5);
        let agrees = status.code() == Some(if tables_are_equal { 0 } else { 1 });
        if agrees {
            println!("walfeed verify agrees ({status})");
        } else {
            println!("walfeed verify DISAGREES ({status}):\n{}{}", verify.stdout(), verify.log());
        }
        agrees
    }
}
