//! `./dev chaos`: strikes a busy pipeline with faults, then checks that Kafka holds every committed
//! change once and in order.
//!
//! Nothing here uses walfeed's code. What was committed is known from a table that triggers fill
//! in the writers' own transactions, and what was published from a consumer that reads throughout.

#[path = "../../tests/support/mod.rs"]
mod support;

mod campaign;
mod check;
mod consumer;
mod databases;
mod faults;
mod fleet;
mod journal;
mod plan;
mod sabotage;
mod workload;
mod world;

use std::process::ExitCode;

use clap::Parser;

use world::World;

#[derive(Parser)]
#[command(bin_name = "./dev chaos", about = "Checks walfeed's guarantees under faults")]
struct Options {
    /// Decides the faults and the writes, though not how they interleave
    #[arg(long)]
    seed: u64,
    #[arg(long, default_value_t = 1000)]
    faults: usize,
    /// Start with empty tables and ask for no backfills
    #[arg(long)]
    stream_only: bool,
    /// Confirm some changes that were never published, which the checker must notice
    #[arg(long)]
    confirm_early: bool,
    /// More flags for `walfeed run`
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Options {
    fn catches_up(&self) -> bool {
        !self.flags.join("=").contains("--catch-up=off")
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    journal::save_and_exit_on_panic(options.seed);
    println!("seed {}: starting three brokers, a primary and a standby", options.seed);
    // Threads use it until the process ends, when the harness's watchdog clears the servers away.
    let world: &'static World = Box::leak(Box::new(World::start(options)));
    let options = &world.options;

    let writers = workload::start(world);
    if options.confirm_early {
        sabotage::confirm_early(world);
    }
    let tally = campaign::run(world, &plan::from_seed(options.seed, options.faults));
    writers.stop();
    world.drain();

    let findings = check::everything(&world.databases.session(), &world.consumer);
    println!("\n{tally}\n{findings}");
    let agreed = options.stream_only || world.verify_agrees(findings.tables_are_equal());
    let passed = findings.is_clean() && agreed;
    println!("log: {}", journal::save(options.seed).display());
    println!("verdict: {}", if passed { "PASS" } else { "FAIL" });
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
