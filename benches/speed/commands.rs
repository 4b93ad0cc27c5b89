//! How the time and memory of each command grow with rows and with tables.

use std::io::{BufRead, BufReader};

use crate::measure::{Meter, Sample};
use crate::rig::{Rig, settle};
use crate::support::*;
use crate::workloads::{BULK_TABLE, in_slices, insert_bulk};

type Timings = Vec<(&'static str, Sample)>;

pub fn all(rig: &Rig) {
    let (rows, tables) = (rig.options.scaled(100_000), rig.options.scaled(200));
    println!("\ncommands: one table of {rows} rows, and of ten times as many");
    report([rows, rows * 10].map(|rows| time_all(rig, 1, rows)));
    println!("\ncommands: {tables} tables of one row, and ten times as many");
    report([tables, tables * 10].map(|tables| time_all(rig, tables, 1)));
}

fn report([small, large]: [Timings; 2]) {
    for ((what, small), (_, large)) in small.iter().zip(&large) {
        let figures =
            |sample: &Sample| format!("{:>7.2} s{:>5.0} MB", sample.seconds, sample.peak_megabytes);
        println!("  {what:<36}{}{}", figures(small), figures(large));
    }
}

fn time_all(rig: &Rig, tables: u64, rows: u64) -> Timings {
    let pipeline = Pipeline::on(rig.database(), &rig.kafka);
    let (db, url, slot) = (&pipeline.db, pipeline.db.url(), pipeline.slot());
    let each = |statement: &str| {
        let session = db.session();
        session.execute("SET synchronous_commit = off");
        (0..tables).for_each(|nth| session.execute(&statement.replace("bulk", &format!("t{nth}"))));
    };
    let load = |offset: u64| {
        let insert = insert_bulk("bulk").replace("SELECT n,", &format!("SELECT n + {offset},"));
        match tables {
            1 => in_slices(db, (rows, 1000), &insert.replace("bulk", "t0")),
            _ => each(&insert.replace("$SLICE", &format!("generate_series(1, {rows}) n"))),
        }
        settle(db);
    };
    let time = |what, command: Invocation| {
        (what, Meter::start(db).walfeed(&mut command.spawn_into(std::process::Stdio::null())))
    };
    let run = || pipeline.run_command(&["--snapshot", "initial", "--until-caught-up"]);

    each(BULK_TABLE);
    load(0);
    let mut timings = vec![
        time("check", pipeline.command_with("check", &["--table", "public.*"])),
        time("run, first start with its snapshot", run()),
        // It fails unless every row has arrived.
        time("verify", pipeline.command("verify")),
        time(
            "snapshot, to ask for a backfill",
            pipeline.command_with("snapshot", &["--table", "*"]),
        ),
        time("run, that backfill", run()),
        time("run, with nothing to do", run()),
    ];
    timings.push(("tail", tail(db, tables * rows, || load(rows))));
    timings.extend([
        time(
            "slots peek",
            Walfeed::command(&[
                "slots",
                "peek",
                &slot,
                "--limit",
                "1000000000",
                "--postgres",
                &url,
            ]),
        ),
        time("run, as many changes", run()),
        time("status", pipeline.command("status")),
        time("slots list", Walfeed::command(&["slots", "list", "--postgres", &url])),
        time("reset --remove", pipeline.command_with("reset", &["--remove", "--yes"])),
    ]);
    timings
}

/// `tail` is frozen while the changes are made, so that it sets the pace.
fn tail(db: &Database, events: u64, load: impl FnOnce()) -> Sample {
    let (reader, writer) = std::io::pipe().unwrap();
    let command = Walfeed::command(&["tail", "--timeout-seconds", "3600", "--postgres", &db.url()]);
    let mut tail = command.spawn_into(writer);
    let streams = "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')";
    eventually("tail to stream", || db.superuser().holds(streams));
    tail.freeze();
    load();
    let meter = Meter::start(db);
    tail.thaw();
    let lines =
        BufReader::with_capacity(1 << 16, reader).split(b'\n').take(events as usize).count();
    assert_eq!(lines as u64, events);
    meter.stop(0.0, tail.peak_rss())
}
