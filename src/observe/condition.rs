//! Whether an instance is healthy, ready and alive. Time is an argument.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::error::Error;

/// No wait for a server blocks the pipeline's thread, so one that is away this long is wedged.
const WEDGED: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// Another instance leads.
    Standby,
    Streaming,
    Retrying,
    /// It waits for an operator.
    Stopped,
}

impl Phase {
    pub const ALL: [Phase; 5] =
        [Phase::Starting, Phase::Standby, Phase::Streaming, Phase::Retrying, Phase::Stopped];

    pub fn name(self) -> &'static str {
        match self {
            Phase::Starting => "starting",
            Phase::Standby => "standby",
            Phase::Streaming => "streaming",
            Phase::Retrying => "retrying",
            Phase::Stopped => "stopped",
        }
    }
}

/// The part of an error that may leave the process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Trouble {
    pub cause: String,
    pub fix: Option<String>,
}

impl From<&Error> for Trouble {
    fn from(error: &Error) -> Self {
        Self { cause: error.cause().into(), fix: error.fix().map(String::from) }
    }
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The phase, or `stalled` or `incomplete`.
    pub state: &'static str,
    pub healthy: bool,
    pub trouble: Option<Trouble>,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.state)?;
        let Some(Trouble { cause, fix }) = &self.trouble else { return Ok(()) };
        write!(f, ": {cause}")?;
        fix.iter().try_for_each(|fix| write!(f, ". Fix: {fix}"))
    }
}

#[derive(Debug)]
pub struct Condition {
    pub phase: Phase,
    /// It has streamed or stood by at some time.
    pub ready: bool,
    /// Why it is retrying or stopped.
    trouble: Option<Trouble>,
    /// The last failure, until the stream has moved on from it.
    pub setback: Option<Trouble>,
    /// What keeps the server from sending, though the stream is open.
    pub hindrance: Option<Trouble>,
    /// Why a table cannot be read.
    pub unreadable: Option<String>,
    /// When the loop last turned with a server that answers.
    pub beat: Instant,
    /// When the pipeline's thread was last free to run.
    pub pulse: Instant,
    timeout: Duration,
}

impl Condition {
    pub fn new(timeout: Duration, now: Instant) -> Self {
        Self {
            phase: Phase::Starting,
            ready: false,
            trouble: None,
            setback: None,
            hindrance: None,
            unreadable: None,
            beat: now,
            pulse: now,
            timeout,
        }
    }

    /// Returns whether this is news.
    pub fn enter(&mut self, phase: Phase, trouble: Option<Trouble>, now: Instant) -> bool {
        let news = self.phase != phase || self.trouble != trouble;
        self.ready |= matches!(phase, Phase::Standby | Phase::Streaming);
        if phase != Phase::Streaming {
            self.setback = trouble.clone();
        }
        (self.phase, self.trouble, self.beat) = (phase, trouble, now);
        news
    }

    pub fn is_alive(&self, now: Instant) -> bool {
        now - self.pulse < WEDGED.max(4 * self.timeout)
    }

    pub fn verdict(&self, lag: Duration, now: Instant) -> Verdict {
        let unwell = |state, trouble| Verdict { state, healthy: false, trouble };
        let (streams, still) = (self.phase == Phase::Streaming, now - self.beat);
        if !streams && self.phase != Phase::Standby {
            return unwell(self.phase.name(), self.trouble.clone());
        }
        if streams && self.hindrance.is_some() {
            return unwell("stalled", self.hindrance.clone());
        }
        // A stream that opens well and then fails in the same place is not healthy in between.
        if self.setback.is_some() && lag > self.timeout {
            return unwell("stalled", self.setback.clone());
        }
        if still > self.timeout {
            let cause = format!("waiting for Kafka or PostgreSQL for {} s", still.as_secs());
            let fix = "check both servers; walfeed goes on by itself when they answer".into();
            return unwell("stalled", Some(Trouble { cause, fix: Some(fix) }));
        }
        match self.unreadable.clone().filter(|_| streams) {
            Some(cause) => unwell("incomplete", Some(Trouble { cause, fix: None })),
            None => Verdict { state: self.phase.name(), healthy: true, trouble: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_loop_that_stops_turning_is_stalled_and_only_a_wedged_thread_is_dead() {
        let start = Instant::now();
        let mut condition = Condition::new(15 * SECOND, start);
        condition.enter(Phase::Streaming, None, start);
        assert!(condition.verdict(Duration::ZERO, start + 15 * SECOND).healthy);

        condition.pulse = start + 3600 * SECOND;

        assert_eq!(condition.verdict(Duration::ZERO, start + 16 * SECOND).state, "stalled");
        assert!(condition.is_alive(start + 3601 * SECOND));
        assert!(!condition.is_alive(condition.pulse + WEDGED));
    }

    #[test]
    fn a_stream_that_reopens_without_progress_stays_unhealthy() {
        let now = Instant::now();
        let mut condition = Condition::new(15 * SECOND, now);
        let failure = Error::transient("no replicas").with_fix("start one");
        condition.enter(Phase::Retrying, Some((&failure).into()), now);
        assert!(!condition.ready);

        condition.enter(Phase::Streaming, None, now);

        let verdict = condition.verdict(60 * SECOND, now);
        assert_eq!(verdict.to_string(), "stalled: no replicas. Fix: start one");
        assert!(condition.ready && condition.verdict(Duration::ZERO, now).healthy);
    }
}
