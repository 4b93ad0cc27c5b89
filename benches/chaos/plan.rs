//! The faults of a run, drawn from its seed.

use std::time::Duration;

use rand::prelude::*;

use crate::world::TIMEOUT;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillWalfeed,
    TerminateWalfeed,
    PauseWalfeed,
    FreezeWalfeed,
    CutPostgres,
    DelayPostgres,
    BlackHolePostgres,
    CutKafka,
    DelayKafka,
    BlackHoleKafka,
    PauseBroker,
    FreezeBroker,
    KillBroker,
    EndWalsender,
    PausePrimary,
    FreezePrimary,
    KillPrimary,
    RestartPrimary,
    KillStandby,
    Promote,
}

/// Each kind, its share of 1,000 faults, and its name. Those that are slow to recover from are rare.
pub const KINDS: [(Kind, u32, &str); 20] = [
    (Kind::KillWalfeed, 210, "walfeed killed"),
    (Kind::TerminateWalfeed, 50, "walfeed sent SIGTERM"),
    (Kind::PauseWalfeed, 100, "walfeed frozen briefly"),
    (Kind::FreezeWalfeed, 20, "walfeed frozen past the timeout"),
    (Kind::CutPostgres, 100, "PostgreSQL connections cut"),
    (Kind::DelayPostgres, 50, "PostgreSQL black-holed briefly"),
    (Kind::BlackHolePostgres, 12, "PostgreSQL black-holed past the timeout"),
    (Kind::CutKafka, 160, "Kafka connections cut"),
    (Kind::DelayKafka, 70, "Kafka black-holed briefly, then cut"),
    (Kind::BlackHoleKafka, 10, "Kafka black-holed past the timeout"),
    (Kind::PauseBroker, 50, "broker frozen briefly"),
    (Kind::FreezeBroker, 10, "broker frozen past the timeout"),
    (Kind::KillBroker, 12, "broker killed"),
    (Kind::EndWalsender, 50, "walsender terminated"),
    (Kind::PausePrimary, 40, "primary frozen briefly"),
    (Kind::FreezePrimary, 8, "primary frozen past the timeout"),
    (Kind::KillPrimary, 18, "primary killed"),
    (Kind::RestartPrimary, 10, "primary restarted"),
    (Kind::KillStandby, 10, "standby killed"),
    (Kind::Promote, 10, "primary killed, standby promoted"),
];

/// What a fault harms. Each suffers one fault at a time, but for walfeed, which has three instances.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Walfeed,
    PathToPostgres,
    PathToKafka,
    Brokers,
    Databases,
}

impl Kind {
    pub fn target(self) -> Target {
        use Kind::*;
        match self {
            KillWalfeed | TerminateWalfeed | PauseWalfeed | FreezeWalfeed => Target::Walfeed,
            CutPostgres | DelayPostgres | BlackHolePostgres => Target::PathToPostgres,
            CutKafka | DelayKafka | BlackHoleKafka => Target::PathToKafka,
            PauseBroker | FreezeBroker | KillBroker => Target::Brokers,
            EndWalsender | PausePrimary | FreezePrimary | KillPrimary | RestartPrimary
            | KillStandby | Promote => Target::Databases,
        }
    }

    fn outlasts_the_timeout(self) -> bool {
        use Kind::*;
        matches!(
            self,
            FreezeWalfeed | BlackHolePostgres | BlackHoleKafka | FreezeBroker | FreezePrimary
        )
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    pub cue: Cue,
    /// From the cue to the strike, so that faults fall on every step of a batch or a recovery.
    pub delay: Duration,
    pub duration: Duration,
    pub broker: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cue {
    /// The fault before has struck, and may not be over.
    Overlap,
    /// A change committed after the fault before has reached the consumer.
    Progress,
    /// That, and then a backfill has been asked for.
    Request,
    /// That, and then its first rows have arrived. The first fault has the initial snapshot's.
    Rows,
    /// There has been progress, then a backlog, and now that is being read through SQL.
    CatchUp,
}

/// Every kind comes once before any comes twice.
pub fn from_seed(seed: u64, count: usize) -> Vec<Fault> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut opening = KINDS.map(|(kind, ..)| kind).to_vec();
    opening.shuffle(&mut rng);
    // The first fault falls on the initial snapshot, so it is one that ends a read.
    opening.sort_by_key(|&kind| kind == Kind::KillWalfeed);
    let fault = |index| {
        let kind = opening
            .pop()
            .unwrap_or_else(|| KINDS.choose_weighted(&mut rng, |entry| entry.1).unwrap().0);
        let (cue, longest_delay) = match rng.random_range(0..100) {
            _ if index == 0 || index % 30 == 10 => (Cue::Rows, 20),
            _ if index % 30 == 25 => (Cue::Request, 1000),
            _ if index % 10 == 3 => (Cue::CatchUp, 400),
            0..35 => (Cue::Overlap, 500),
            _ => (Cue::Progress, 100),
        };
        let duration = match kind.outlasts_the_timeout() {
            true => TIMEOUT + Duration::from_millis(rng.random_range(200..3000)),
            false => Duration::from_millis(rng.random_range(50..600)),
        };
        let delay = Duration::from_millis(rng.random_range(0..longest_delay));
        Fault { kind, cue, delay, duration, broker: rng.random_range(0..3) }
    };
    (0..count).map(fault).collect()
}
