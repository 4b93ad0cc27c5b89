//! Strikes each fault on its cue, and counts what it struck.

use std::collections::BTreeMap;
use std::fmt;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::plan::{Cue, Fault, KINDS, Kind, Target};
use crate::support::*;
use crate::world::{LONGEST_PAUSE, World};
use crate::{faults, journal, workload};

/// What walfeed logs at the two switches.
const LEAVES: &str = "catching up on";
const RETURNS: &str = "back on the stream";

#[derive(Default)]
pub struct Tally {
    kinds: BTreeMap<Kind, Count>,
    backfills: usize,
    during_reads: usize,
    during_catch_ups: usize,
    longest_wait: Duration,
    elapsed: Duration,
}

#[derive(Default, Clone, Copy)]
struct Count {
    struck: usize,
    after_progress: usize,
}

pub fn run(world: &'static World, plan: &[Fault]) -> Tally {
    let (mut tally, started, mut last_strike) = (Tally::default(), Instant::now(), 0);
    let mut ongoing: Vec<(Target, JoinHandle<()>)> = Vec::new();
    for (number, &fault) in (1..).zip(plan) {
        let target = fault.kind.target();
        ongoing
            .extract_if(.., |(harmed, fault)| {
                fault.is_finished() || (*harmed == target && target != Target::Walfeed)
            })
            .for_each(|(_, fault)| fault.join().unwrap());
        if fault.kind == Kind::Promote {
            world.databases.wait_until_promotable();
        }
        if fault.cue != Cue::Overlap && number > 1 {
            let waiting = Instant::now();
            world.wait_for_progress_since(last_strike);
            tally.longest_wait = tally.longest_wait.max(waiting.elapsed());
        }
        if matches!(fault.cue, Cue::Request | Cue::Rows) && !world.options.stream_only {
            let since = if number == 1 { 0 } else { journal::now() };
            let reading = number == 1 || request_backfill(world, &mut tally);
            if reading && fault.cue == Cue::Rows {
                eventually_within(LONGEST_PAUSE, "a table's rows to be published", || {
                    world.fleet.assert_sound();
                    world.consumer.latest_read() > since
                });
            }
        }
        if fault.cue == Cue::CatchUp && world.options.catches_up() {
            provoke_catch_up(world);
        }
        thread::sleep(fault.delay);
        tally.during_catch_ups += usize::from(world.fleet.is_catching_up());

        let count = tally.kinds.entry(fault.kind).or_default();
        count.struck += 1;
        count.after_progress += usize::from(world.consumer.latest_commit() > last_strike);
        last_strike = journal::now();
        tally.during_reads += usize::from(last_strike - world.consumer.latest_read() < 500);
        journal::note(&format!("fault {number}: {fault:?}"));
        let strike = thread::spawn(move || {
            faults::strike(world, fault);
            journal::note(&format!("fault {number} is over"));
        });
        ongoing.push((target, strike));
        if number % 50 == 0 {
            let (seconds, records) = (started.elapsed().as_secs(), world.consumer.count());
            println!("{number:>5} faults, {seconds:>4} s, {records} records");
        }
    }
    ongoing.into_iter().for_each(|(_, fault)| fault.join().unwrap());
    world.wait_for_progress_since(journal::now());
    Tally { elapsed: started.elapsed(), ..tally }
}

/// A fault that is not over yet may spoil a try, and so may a stretch of WAL that does not suit.
fn provoke_catch_up(world: &World) {
    eventually_within(LONGEST_PAUSE, "a catch-up to begin", || {
        world.fleet.while_stopped(|| workload::write_backlog(world));
        let written = journal::now();
        eventually_within(LONGEST_PAUSE, "the backlog to be read", || {
            world.fleet.assert_sound();
            let begun = world.fleet.is_catching_up();
            (begun || world.consumer.latest_commit() > written).then_some(begun)
        })
    });
}

/// A fault that is not over yet may keep the request from being recorded.
fn request_backfill(world: &World, tally: &mut Tally) -> bool {
    let flags = workload::BACKFILLS[tally.backfills % workload::BACKFILLS.len()];
    let mut request = world.fleet.command("snapshot").args(flags).spawn();
    let status = request.wait_within(LONGEST_PAUSE);
    journal::note(&format!("snapshot {flags:?}: {status} {}", request.log().trim_end()));
    assert!(matches!(status.code(), Some(0 | 1)), "{}", request.log());
    tally.backfills += usize::from(status.success());
    status.success()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:<42}{:>6}{:>16}", "fault", "count", "after progress")?;
        let mut all = Count::default();
        let mut line = |name, count: Count| {
            writeln!(f, "{name:<42}{:>6}{:>16}", count.struck, count.after_progress)
        };
        for (kind, _, name) in KINDS {
            let count = self.kinds.get(&kind).copied().unwrap_or_default();
            all.struck += count.struck;
            all.after_progress += count.after_progress;
            line(name, count)?;
        }
        line("all", all)?;
        writeln!(
            f,
            "\n{} s; the longest wait for progress was {:.1} s\n\
             {} backfills; {} faults came within half a second of a row read from a table\n\
             {} catch-ups, {} returns to the stream; {} faults came during one",
            self.elapsed.as_secs(),
            self.longest_wait.as_secs_f32(),
            self.backfills,
            self.during_reads,
            journal::count(LEAVES),
            journal::count(RETURNS),
            self.during_catch_ups
        )
    }
}
