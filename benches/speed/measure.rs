//! The time, CPU and memory that one run takes.

use std::fs::read_to_string;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::*;

pub const LONGEST_RUN: Duration = Duration::from_secs(3600);

pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Of all of PostgreSQL's processes.
    pub server_cpu_seconds: f64,
    pub peak_megabytes: f64,
}

pub struct Meter {
    started: Instant,
    postmaster: String,
    children_before: f64,
    server_before: f64,
}

impl Meter {
    pub fn start(db: &Database) -> Meter {
        let postmaster = read_to_string(db.postgres().data_dir().join("postmaster.pid")).unwrap();
        let postmaster = postmaster.lines().next().unwrap().to_owned();
        let (children_before, server_before) = (cpu("self")[1], family_cpu(&postmaster));
        Meter { postmaster, children_before, server_before, started: Instant::now() }
    }

    pub fn walfeed(self, walfeed: &mut Walfeed) -> Sample {
        let sample = self.watch(|| walfeed.is_running().then(|| walfeed.peak_rss()));
        walfeed.expect_exit(0);
        sample
    }

    pub fn tool(self, command: &mut Command) -> Sample {
        let scratch = Scratch::new("tool");
        let mut tool = Process::spawn_logged(command, &scratch.join("log"), Signal::SIGKILL);
        let sample = self.watch(|| tool.status().is_none().then(|| tool.peak_rss().unwrap_or(0)));
        assert!(tool.status().unwrap().success(), "{command:?} failed:\n{}", scratch.read("log"));
        sample
    }

    /// `peak_so_far` gives `None` once the process has ended.
    fn watch(self, mut peak_so_far: impl FnMut() -> Option<u64>) -> Sample {
        let mut peak = 0;
        while let Some(bytes) = peak_so_far() {
            assert!(self.started.elapsed() < LONGEST_RUN, "the run took over {LONGEST_RUN:?}");
            peak = peak.max(bytes);
            thread::sleep(Duration::from_millis(10));
        }
        self.stop(cpu("self")[1] - self.children_before, peak)
    }

    pub fn stop(&self, cpu_seconds: f64, peak_bytes: u64) -> Sample {
        Sample {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds,
            server_cpu_seconds: family_cpu(&self.postmaster) - self.server_before,
            peak_megabytes: peak_bytes as f64 / 1e6,
        }
    }
}

/// The CPU seconds of a process, and of its children that have ended. Linux counts in hundredths.
pub fn cpu(pid: impl std::fmt::Display) -> [f64; 2] {
    let Ok(stat) = read_to_string(format!("/proc/{pid}/stat")) else { return [0.0; 2] };
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    let seconds: Vec<f64> = fields.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).collect();
    [seconds[0] + seconds[1], seconds[2] + seconds[3]]
}

/// A child that is reaped while they are added up would be missed, so it is done until it holds.
fn family_cpu(pid: &str) -> f64 {
    loop {
        let before = cpu(pid);
        let children = Process::children_of(pid.parse().unwrap());
        let living: f64 = children.iter().map(|child| cpu(child)[0]).sum();
        if cpu(pid) == before {
            return before[0] + before[1] + living;
        }
    }
}
