//! Asserting how a command is turned down.

use super::{Invocation, Walfeed};

impl Invocation {
    /// Runs it to its end, and asserts the exit code and that its last words are a cause and a fix
    /// with all of `words` in them.
    #[track_caller]
    pub fn fails_with(self, code: i32, words: &[&str]) -> Walfeed {
        let walfeed = self.exits_with(code);
        let log = walfeed.log();
        assert!(!log.contains("panicked"));
        let last =
            log.lines().rfind(|line| line.starts_with("error: ") || line.contains(" ERROR "));
        let last = last.expect("an error in the log");
        for word in words.iter().chain(&[". Fix: "]) {
            assert!(last.contains(word), "{word:?} is not in: {last}");
        }
        walfeed
    }
}
