//! Turns a slot's distance from the end of the WAL into time.
//!
//! The lag is the age of the oldest WAL that is not confirmed. Remembering when the WAL reached
//! each position gives that without the stream, so it holds for a stopped pipeline as well, and
//! an idle database has none however old its last commit is.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::change::Lsn;

/// Marks are at least this fraction of the lag apart, so a month's outage takes about 9,000.
const PRECISION: u32 = 1000;

#[derive(Debug, Default)]
pub struct LagClock {
    /// When each unconfirmed end of the WAL was first seen.
    marks: VecDeque<(Lsn, Instant)>,
    /// The end of the WAL at the first look. What lies before it has no marks.
    first: Option<Lsn>,
    /// The age of the last published transaction, and when it was published.
    published: Option<(Duration, Instant)>,
}

impl LagClock {
    /// Dates a backlog that is older than this process.
    pub fn publish(&mut self, age: Duration, now: Instant) {
        self.published = Some((age, now));
    }

    pub fn look(&mut self, confirmed: Lsn, wal_end: Lsn, now: Instant) -> Duration {
        // After a failover the WAL may be shorter.
        self.marks.iter_mut().for_each(|(end, _)| *end = wal_end.min(*end));
        let first = *self.first.insert(self.first.map_or(wal_end, |first| first.min(wal_end)));
        self.marks.retain(|(end, _)| *end > confirmed);
        if confirmed >= wal_end {
            return Duration::ZERO;
        }
        let lag = self.marks.front().map_or(Duration::ZERO, |(_, seen)| now - *seen);
        match self.marks.back_mut() {
            Some((end, seen)) if *end == wal_end || now - *seen < lag / PRECISION => *end = wal_end,
            _ => self.marks.push_back((wal_end, now)),
        }
        let backlog = self.published.filter(|_| confirmed < first);
        backlog.map_or(lag, |(age, published)| lag.max(age + (now - published)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn lag_is_the_age_of_the_oldest_unconfirmed_wal() {
        let (mut clock, start) = (LagClock::default(), Instant::now());
        let mut look = |second: u32, confirmed, end| {
            clock.look(Lsn(confirmed), Lsn(end), start + second * SECOND).as_secs()
        };
        assert_eq!(look(0, 100, 100), 0);
        assert_eq!(look(900, 100, 200), 0, "idle time is no lag");
        assert_eq!(look(910, 100, 300), 10);
        assert_eq!(look(960, 100, 300), 60, "a stall counts without new WAL");
        assert_eq!(look(961, 200, 300), 51);
        assert_eq!(look(962, 250, 250), 0, "a shorter history");
        assert_eq!(look(990, 250, 260), 0);
    }

    #[test]
    fn a_backlog_from_before_the_start_is_dated_by_its_commits() {
        let (mut clock, start) = (LagClock::default(), Instant::now());
        clock.look(Lsn(100), Lsn(900), start);
        clock.publish(3600 * SECOND, start);
        assert_eq!(clock.look(Lsn(200), Lsn(950), start + SECOND), 3601 * SECOND);
        assert_eq!(clock.look(Lsn(900), Lsn(950), start + 2 * SECOND), SECOND);
    }

    #[test]
    fn a_long_outage_takes_few_marks() {
        let (mut clock, start) = (LagClock::default(), Instant::now());
        for second in 0..5000 {
            let lag = clock.look(Lsn(0), Lsn(u64::from(second) + 1), start + second * SECOND);
            assert_eq!(lag, second * SECOND);
        }
        assert!(clock.marks.len() < 2600, "{}", clock.marks.len());
    }
}
