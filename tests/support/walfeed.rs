//! The real `walfeed` binary, run as a user would run it.

use std::ffi::OsStr;
use std::fs::File;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::process::{clear_settings, last_lines};
use super::wait::poll;
use super::{PATIENCE, Process, Scratch, Signal, eventually};

/// A command line that has not run yet.
#[must_use]
pub struct Invocation {
    command: Command,
    home: Scratch,
}

impl Invocation {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a private file, such as `walfeed.toml` or `.pgpass`, in its home and working directory.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.home.write(name, contents);
        self
    }

    /// Its standard input, which is otherwise empty.
    pub fn stdin(self, text: &str) -> Self {
        self.file("stdin", text)
    }

    pub fn spawn(self) -> Walfeed {
        let stdout = File::create(self.home.join("stdout")).unwrap();
        self.spawn_into(stdout)
    }

    /// Spawns it with a pipe or a terminal as its standard output.
    pub fn spawn_into(self, stdout: impl Into<Stdio>) -> Walfeed {
        let Invocation { mut command, home } = self;
        command.stdin(File::open(home.join("stdin")).unwrap());
        command.stdout(stdout);
        command.stderr(File::create(home.join("stderr")).unwrap());
        let args = command.get_args().map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        Walfeed { process: Process::spawn(&mut command, Signal::SIGKILL), home, args, peak_rss: 0 }
    }

    /// Runs it to its end and asserts the exit code. The result still has its output.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> Walfeed {
        let mut walfeed = self.spawn();
        walfeed.expect_exit(code);
        walfeed
    }
}

/// A process that is killed on drop, and shows its log if the test is failing.
pub struct Walfeed {
    process: Process,
    home: Scratch,
    args: String,
    peak_rss: u64,
}

impl Walfeed {
    /// It gets an empty directory as its home, and none of the developer's settings.
    pub fn command(args: &[&str]) -> Invocation {
        let home = Scratch::new("walfeed");
        let mut command = Command::new(env!("CARGO_BIN_EXE_walfeed"));
        clear_settings(&mut command).env_remove("RUST_LOG");
        command.current_dir(home.path()).env("HOME", home.path()).env("TMPDIR", home.path());
        Invocation { command, home }.stdin("").args(args)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Its home, working and temporary directory.
    pub fn home(&self) -> &Scratch {
        &self.home
    }

    pub fn stdout(&self) -> String {
        self.home.read("stdout")
    }

    /// The complete lines of its standard output so far, each as JSON.
    pub fn json_lines(&self) -> Vec<Value> {
        let output = self.stdout();
        let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.home.read("stderr")
    }

    /// Waits for a log line that contains `text`, and returns it. Fails at once if the process ends without one.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        self.wait_for_nth_log(1, text)
    }

    /// The same for the `n`th such line, counting from one: the second `streaming from` is a reconnection.
    #[track_caller]
    pub fn wait_for_nth_log(&mut self, n: usize, text: &str) -> String {
        let line = eventually(&format!("walfeed to log {text:?} {n} time(s)"), || {
            let ended = !self.is_running();
            let log = self.log();
            let mut lines = log
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n') && line.contains(text));
            let line = lines.nth(n - 1).map(|line| line.trim_end().to_owned());
            (ended || line.is_some()).then_some(line)
        });
        let Some(line) = line else { panic!("walfeed ended without logging {text:?} {n} time(s)") };
        line
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn freeze(&self) {
        self.process.freeze();
    }

    pub fn thaw(&self) {
        self.process.thaw();
    }

    /// `kill -9`. Returns when it is dead.
    pub fn kill(&mut self) {
        self.peak_rss();
        self.signal(Signal::SIGKILL);
        self.wait();
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.peak_rss();
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.wait_within(PATIENCE)
    }

    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration) -> ExitStatus {
        let Some(status) = poll(limit, || self.status()) else {
            panic!("walfeed did not exit within {limit:?}")
        };
        status
    }

    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) {
        let status = self.wait();
        assert_eq!(status.code(), Some(code), "walfeed ended with {status}");
    }

    /// The most memory it has had resident, in bytes. Once it has ended, this is the last value seen by a wait.
    pub fn peak_rss(&mut self) -> u64 {
        self.peak_rss = self.process.peak_rss().unwrap_or(self.peak_rss);
        self.peak_rss
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.peak_rss();
        self.process.status()
    }
}

impl Drop for Walfeed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (log, output) = (self.log(), self.stdout());
            eprintln!(
                "---- walfeed {} ----\n{}{:.4000}",
                self.args,
                last_lines(&log, 100),
                last_lines(&output, 40)
            );
        }
    }
}
