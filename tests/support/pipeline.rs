//! The fixture that most tests begin with: a name, a database and a Kafka cluster for walfeed to join.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Database, Invocation, Kafka, Record, Walfeed, eventually, replay, unique_name};

pub struct Pipeline {
    pub name: String,
    pub db: Database,
    pub kafka: Kafka,
}

impl Pipeline {
    /// A fresh database on the shared servers.
    pub fn new() -> Pipeline {
        Pipeline::on(Database::new(), &Kafka::shared())
    }

    pub fn on(db: Database, kafka: &Kafka) -> Pipeline {
        Pipeline { name: unique_name("feed"), db, kafka: kafka.clone() }
    }

    /// `walfeed SUBCOMMAND --name --postgres --kafka`. The subcommand may be several words.
    pub fn command(&self, subcommand: &str) -> Invocation {
        self.command_with(subcommand, &[])
    }

    /// The same with `extra` arguments, which replace those three flags where they repeat them.
    pub fn command_with(&self, subcommand: &str, extra: &[&str]) -> Invocation {
        let mut command = Walfeed::command(&subcommand.split_whitespace().collect::<Vec<_>>());
        for (flag, value) in [
            ("--name", &self.name),
            ("--postgres", &self.db.url()),
            ("--kafka", &self.kafka.bootstrap()),
        ] {
            if !mentions(extra, flag) {
                command = command.args(&[flag, value]);
            }
        }
        command.args(extra)
    }

    /// `walfeed run` on all of `public`, with no snapshot and no HTTP, unless `extra` says otherwise.
    pub fn run_command(&self, extra: &[&str]) -> Invocation {
        let mut command = self.command_with("run", extra);
        if !mentions(extra, "--table") && !mentions(extra, "--publication") {
            command = command.args(&["--table", "public.*"]);
        }
        for (flag, value) in [("--snapshot", "never"), ("--http", "off")] {
            if !mentions(extra, flag) {
                command = command.args(&[flag, value]);
            }
        }
        command
    }

    /// Spawns [`run_command`](Self::run_command) and returns at once.
    #[must_use = "the process is killed when this is dropped"]
    pub fn run(&self, extra: &[&str]) -> Walfeed {
        self.run_command(extra).spawn()
    }

    /// Runs walfeed and waits until it streams.
    #[must_use = "the process is killed when this is dropped"]
    #[track_caller]
    pub fn start(&self, extra: &[&str]) -> Walfeed {
        let mut walfeed = self.run(extra);
        walfeed.wait_for_log("streaming from");
        walfeed
    }

    /// Runs walfeed until everything committed so far is in Kafka, and asserts that it exits 0.
    #[track_caller]
    pub fn catch_up(&self, extra: &[&str]) -> Walfeed {
        self.run_command(extra).arg("--until-caught-up").exits_with(0)
    }

    /// The default topic of a table in `public`.
    pub fn topic(&self, table: &str) -> String {
        format!("{}.public.{table}", self.name)
    }

    /// The default name of the slot, and of the publication.
    pub fn slot(&self) -> String {
        format!("walfeed_{}", self.name)
    }

    pub fn state_topic(&self) -> String {
        format!("_walfeed.{}", self.name)
    }

    /// A table's committed records, by partition and offset.
    pub fn records(&self, table: &str) -> Vec<Record> {
        self.kafka.read(&self.topic(table))
    }

    /// The values of those records, without tombstones.
    pub fn events(&self, table: &str) -> Vec<Value> {
        self.records(table)
            .iter()
            .filter(|record| !record.is_tombstone())
            .map(Record::json)
            .collect()
    }

    /// Waits for at least `count` events, and returns all there are.
    #[track_caller]
    pub fn wait_for_events(&self, table: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} events of {table}"), || {
            Some(self.events(table)).filter(|all| all.len() >= count)
        })
    }

    /// The table as a consumer would have it: see [`replay`].
    pub fn rebuild(&self, table: &str) -> BTreeMap<String, Value> {
        replay(&self.records(table))
    }
}

fn mentions(args: &[&str], flag: &str) -> bool {
    args.iter().any(|arg| arg.split('=').next() == Some(flag))
}
