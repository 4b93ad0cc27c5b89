//! The tracker and `assess` between a simulated server and broker, with a crash at every step.
//!
//! A seed fixes the WAL and every choice, so a failure names all that it takes to repeat it.

mod server;
mod world;

use world::{Crash, World};

const SEEDS: u64 = 32;

/// Runs each seed once for every tick of its undisturbed run, crashing at that tick.
fn crash_at_every_step(crash: Crash, mut check: impl FnMut(&World)) {
    for seed in 0..SEEDS {
        for exactly_once in [true, false] {
            let mut undisturbed = World::new(seed, exactly_once);
            undisturbed.run_to_the_end();
            for tick in 1..undisturbed.clock {
                let mut world = World::new(seed, exactly_once);
                world.run_until(tick);
                world.crash(crash);
                // The recovery is cut short too.
                world.run_until(tick + tick % 23);
                world.crash(if crash == Crash::Server { crash } else { Crash::Process });
                world.run_to_the_end();
                check(&world);
            }
        }
    }
}

#[test]
fn a_crash_of_the_process_loses_nothing() {
    crash_at_every_step(Crash::Process, World::assert_complete);
}

#[test]
fn a_slot_that_falls_back_loses_nothing() {
    crash_at_every_step(Crash::Server, World::assert_complete);
}

#[test]
fn a_rewind_is_refused_exactly_when_it_undoes_a_checkpointed_commit() {
    for new_timeline in [false, true] {
        let (mut refused, mut accepted) = (0, 0);
        crash_at_every_step(Crash::Rewind { new_timeline }, |world| {
            if world.must_refuse {
                world.assert_refused();
                refused += 1;
            } else {
                world.assert_complete();
                accepted += 1;
            }
        });
        assert!(refused > 100 && accepted > 100, "{refused} refused, {accepted} accepted");
    }
}
