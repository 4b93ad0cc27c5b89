//! How long each command takes when a pipeline has many tables.

use std::time::{Duration, Instant};

use crate::rig::Rig;
use crate::support::*;

pub fn time_commands(rig: &Rig) {
    let (pipeline, tables) = (Pipeline::on(rig.database(), &rig.kafka), rig.options.scaled(2000));
    println!("\ntables: {tables} of one row");
    let (session, (url, slot)) = (pipeline.db.session(), (pipeline.db.url(), pipeline.slot()));
    let each = |statement: &dyn Fn(u64) -> String| {
        (0..tables).for_each(|n| session.execute(&statement(n)))
    };
    session.execute("SET synchronous_commit = off");
    each(&|n| {
        format!("CREATE TABLE t{n} (id int PRIMARY KEY, note text); INSERT INTO t{n} VALUES (1)")
    });
    let run = || pipeline.run_command(&["--snapshot", "initial", "--until-caught-up"]);

    time("check", pipeline.command_with("check", &["--table", "public.*"]));
    let began = Instant::now();
    let mut first = run().spawn();
    eventually_within(Duration::from_secs(600), "the stream", || {
        first.log().contains("streaming from")
    });
    report("run, first start: until it streams", began);
    assert!(first.wait_within(Duration::from_secs(600)).success());
    report("  and until the snapshot is in Kafka", began);
    time("run, with nothing to do", run());
    each(&|n| format!("INSERT INTO t{n} VALUES (2)"));
    time("slots peek", Walfeed::command(&["slots", "peek", &slot, "--postgres", &url]));
    time("run, one change in each table", run());
    time("status", pipeline.command("status"));
    time("slots list", Walfeed::command(&["slots", "list", "--postgres", &url]));
    // It fails unless every row has arrived.
    time("verify", pipeline.command("verify"));
    time("snapshot, to ask for all", pipeline.command_with("snapshot", &["--table", "*"]));
    time("reset --remove", pipeline.command_with("reset", &["--remove", "--yes"]));
}

fn time(what: &str, command: Invocation) {
    let began = Instant::now();
    assert!(command.spawn().wait_within(Duration::from_secs(600)).success());
    report(what, began);
}

fn report(what: &str, began: Instant) {
    println!("  {what:<40}{:>6.1} s", began.elapsed().as_secs_f64());
}
