//! `./dev bench`: walfeed beside PostgreSQL's own clients, on real servers.
//!
//! A run is timed from the start of the process to its end, and counts only if Kafka then holds
//! exactly what the tables do.

#[path = "../../tests/support/mod.rs"]
mod support;

mod backlog;
mod content;
mod measure;
mod rig;
mod scenarios;
mod tables;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
#[command(bin_name = "./dev bench", about = "Measures walfeed beside PostgreSQL's own clients")]
struct Options {
    #[arg(default_values = ["bulk", "oltp", "snapshot"])]
    scenarios: Vec<Scenario>,
    /// Timed runs of each reader
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Multiplies the amount of data
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The size of the huge transaction
    #[arg(long, default_value_t = 10.0)]
    gigabytes: f64,
    #[arg(long, default_value = "pgoutput", value_parser = ["pgoutput", "test_decoding"])]
    plugin: String,
    /// Have the server send large transactions while it decodes them
    #[arg(long)]
    streaming: bool,
    /// More flags for `walfeed run`
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Options {
    fn scaled(&self, amount: u64) -> u64 {
        ((amount as f64 * self.scale) as u64).max(1)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// A million inserts of a ten-column row, in transactions of 1,000
    Bulk,
    /// 100,000 pgbench transactions
    Oltp,
    /// The bulk table's rows, read with `--snapshot only`
    Snapshot,
    /// Each command, on 2,000 tables of one row
    Tables,
    /// The three below, which report memory
    Size,
    /// One transaction of `--gigabytes`
    HugeTransaction,
    /// Values of 50 MB
    HugeValues,
    /// A broker frozen for a minute under five million changes
    Outage,
}

fn main() {
    let options = Options::parse();
    let rig = rig::Rig::start(&options);
    for scenario in &options.scenarios {
        match scenario {
            Scenario::Bulk => scenarios::bulk(&rig),
            Scenario::Oltp => scenarios::oltp(&rig),
            Scenario::Snapshot => scenarios::snapshot(&rig),
            Scenario::Tables => tables::time_commands(&rig),
            Scenario::HugeTransaction => scenarios::huge_transaction(&rig),
            Scenario::HugeValues => scenarios::huge_values(&rig),
            Scenario::Outage => scenarios::outage(&rig),
            Scenario::Size => {
                scenarios::huge_transaction(&rig);
                scenarios::huge_values(&rig);
                scenarios::outage(&rig);
            }
        }
    }
}
