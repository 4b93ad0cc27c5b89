//! Times a process, and reports the medians of several runs.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::*;

const LONGEST_RUN: Duration = Duration::from_secs(3600);

pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

pub struct Meter {
    started: Instant,
    cpu_before: f64,
}

impl Meter {
    pub fn start() -> Meter {
        Meter { cpu_before: cpu_of_ended_children(), started: Instant::now() }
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
        Sample {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds: cpu_of_ended_children() - self.cpu_before,
            peak_megabytes: peak as f64 / 1e6,
        }
    }
}

/// `cutime` and `cstime` of proc(5), which Linux gives in hundredths of a second.
fn cpu_of_ended_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Runs walfeed and its peer in turn, after an untimed run that warms the broker and the caches.
pub fn compare(
    (runs, events): (u32, u64),
    walfeed: impl Fn() -> Sample,
    (peer_name, peer): (&str, impl Fn() -> Sample),
) {
    walfeed();
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..runs).map(|_| (walfeed(), peer())).unzip();
    let seconds = |samples| median(samples, |sample| sample.seconds);
    println!(
        "  {:<16}{:>10}{:>8}{:>15}{:>9}  seconds",
        "", "rows/s", "ratio", "CPU s/million", "peak MB"
    );
    for (name, samples) in [("walfeed", &ours), (peer_name, &theirs)] {
        let each: Vec<_> = samples.iter().map(|sample| format!("{:.2}", sample.seconds)).collect();
        println!(
            "  {name:<16}{:>10.0}{:>8.2}{:>15.2}{:>9.0}  {}",
            events as f64 / seconds(samples),
            seconds(&theirs) / seconds(samples),
            median(samples, |sample| sample.cpu_seconds) * 1e6 / events as f64,
            median(samples, |sample| sample.peak_megabytes),
            each.join(" "),
        );
    }
}

fn median(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}
