//! One log of the faults and of every walfeed process, in order of time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, panic, process};

use jiff::Timestamp;

use crate::support::Walfeed;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// The log files that are still being written, by process id.
static FOLLOWED: Mutex<BTreeMap<u32, PathBuf>> = Mutex::new(BTreeMap::new());

/// In milliseconds, as an event gives its commit's time.
pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn note(text: &str) {
    LINES.lock().unwrap().push(format!("{:.6} ==== {text}", Timestamp::now()));
}

pub fn follow(walfeed: &Walfeed) {
    FOLLOWED.lock().unwrap().insert(walfeed.id(), walfeed.home().join("stderr"));
}

/// Takes in the log of a process that has ended.
pub fn collect(pid: u32) {
    let Some(path) = FOLLOWED.lock().unwrap().remove(&pid) else { return };
    let (log, mut time) = (fs::read_to_string(path).unwrap_or_default(), "");
    for line in log.lines() {
        let stamped = line.split_once(' ').filter(|(first, _)| first.parse::<Timestamp>().is_ok());
        let (stamp, text) = stamped.unwrap_or((time, line));
        time = stamp;
        LINES.lock().unwrap().push(format!("{time} [{pid}] {text}"));
    }
}

/// How many lines hold `text`, of the processes that have ended.
pub fn count(text: &str) -> usize {
    LINES.lock().unwrap().iter().filter(|line| line.contains(text)).count()
}

pub fn save(seed: u64) -> PathBuf {
    let running: Vec<_> = FOLLOWED.lock().unwrap().keys().copied().collect();
    running.into_iter().for_each(collect);
    let mut lines = LINES.lock().unwrap();
    lines.sort_by_cached_key(|line| line.split(' ').next().map(str::to_owned));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}.log"));
    fs::write(&path, lines.join("\n") + "\n").expect("write the log");
    path
}

/// Makes a panic on any thread end the run.
pub fn save_and_exit_on_panic(seed: u64) {
    panic::set_hook(Box::new(move |panic| {
        let path = save(seed);
        let lines = LINES.lock().unwrap();
        eprintln!("{}\n\n{panic}", lines[lines.len().saturating_sub(40)..].join("\n"));
        println!("log: {}\nverdict: FAIL, before the end of the run", path.display());
        process::exit(1);
    }));
}
