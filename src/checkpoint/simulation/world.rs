//! The pipeline's loop, cut into its smallest steps, with the server and the broker around it.

use std::collections::BTreeSet;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::server::{BEGINNING, Event, Reader, Step, Wal};
use crate::change::{Lsn, Plugin};
use crate::checkpoint::{
    Checkpoint, Confirmable, FORMAT_VERSION, History, Progress, Sealed, Slot, Source, Start,
    Tracker, assess,
};
use crate::error::{Error, Kind, Result};
use crate::source::Options;

/// How many records the application writes.
const RECORDS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Crash {
    Process,
    /// The slot is at any position that it held before, as after a restart or a failover.
    Server,
    /// The WAL and the slot go back to an earlier moment, and other records are written from there.
    Rewind {
        new_timeline: bool,
    },
}

enum Phase {
    Reading,
    Flushing(Sealed),
    Committing(Sealed),
    Confirming(Confirmable),
}

struct Process {
    tracker: Tracker,
    reader: Reader,
    phase: Phase,
    unacknowledged: Vec<Event>,
}

pub struct World {
    pub clock: u64,
    pub must_refuse: bool,
    name: String,
    exactly_once: bool,
    rng: SmallRng,
    wal: Wal,
    unwritten: usize,
    history: History,
    slot: Lsn,
    /// The server as it was at each confirmation.
    past: Vec<(Wal, Lsn)>,
    /// What a committed reader sees.
    topic: Vec<Event>,
    checkpoint: Checkpoint,
    process: Option<Process>,
    refusal: Option<Error>,
}

impl World {
    pub fn new(seed: u64, exactly_once: bool) -> Self {
        let source = Source { timeline: 1, ..Default::default() };
        Self {
            clock: 0,
            must_refuse: false,
            name: format!("seed {seed}, exactly once {exactly_once}"),
            exactly_once,
            rng: SmallRng::seed_from_u64(seed),
            wal: Wal::default(),
            unwritten: RECORDS,
            history: History { source: source.clone(), ..Default::default() },
            slot: BEGINNING,
            past: vec![(Wal::default(), BEGINNING)],
            topic: Vec::new(),
            checkpoint: Checkpoint {
                version: FORMAT_VERSION,
                source,
                plugin: Plugin::Pgoutput,
                progress: Some(Progress::starting_at(BEGINNING)),
            },
            process: None,
            refusal: None,
        }
    }

    pub fn run_until(&mut self, tick: u64) {
        while self.clock < tick {
            self.tick();
        }
    }

    pub fn run_to_the_end(&mut self) {
        while self.refusal.is_none() && !self.has_settled() {
            assert!(self.clock < 10_000, "{}: it is stuck", self.name);
            self.tick();
        }
    }

    /// Whether the slot has gone as far as the prepared transactions let it, with all WAL read.
    fn has_settled(&self) -> bool {
        let (Some(process), Some(progress)) = (&self.process, &self.checkpoint.progress) else {
            return false;
        };
        let end = self.wal.end();
        self.unwritten == 0
            && process.reader.has_read(&self.wal)
            && process.unacknowledged.is_empty()
            && progress.read >= end
            && self.slot >= process.reader.hold().unwrap_or(end)
    }

    pub fn crash(&mut self, crash: Crash) {
        self.name += &format!(", {crash:?} at tick {}", self.clock);
        if let Some(process) = self.process.take().filter(|_| !self.exactly_once) {
            let stored = self.rng.random_range(0..=process.unacknowledged.len());
            self.topic.extend(&process.unacknowledged[..stored]);
        }
        let (wal, slot) = self.past[self.rng.random_range(0..self.past.len())].clone();
        match crash {
            Crash::Process => {}
            Crash::Server => self.slot = slot,
            Crash::Rewind { new_timeline } => {
                let fork = wal.end();
                let last = self.checkpoint.progress.as_ref().and_then(|it| it.last.as_ref());
                self.must_refuse = last.is_some_and(|last| last.transaction.commit >= fork);
                if !self.exactly_once {
                    // No checkpoint tells of the events that were stored after the last one.
                    self.topic.retain(|(id, _)| id.commit < fork);
                }
                if new_timeline {
                    self.history.forks.push((1, fork));
                    self.history.source.timeline = 2;
                }
                (self.wal, self.slot, self.unwritten) = (wal, slot, 2 * RECORDS);
                self.wal.rewound = true;
                for _ in 0..self.rng.random_range(0..RECORDS) {
                    self.wal.write(&mut self.rng);
                    self.unwritten -= 1;
                }
            }
        }
    }

    fn tick(&mut self) {
        self.clock += 1;
        if self.unwritten > 0 && self.rng.random_ratio(1, 3) {
            self.wal.write(&mut self.rng);
            self.unwritten -= 1;
        }
        let process = match self.process.take() {
            Some(process) => self.step(process),
            None => self.start(),
        };
        match process {
            Ok(process) => self.process = Some(process),
            Err(error) => self.refusal = Some(error),
        }
    }

    fn start(&mut self) -> Result<Process> {
        self.history.wal_end = self.wal.end();
        let slot = Slot {
            plugin: Some("pgoutput".into()),
            database: Some(String::new()),
            confirmed_flush_lsn: Some(self.slot),
            ..Default::default()
        };
        let start =
            assess(Some(&self.checkpoint), &self.history, Some(&slot), (Plugin::Pgoutput, false))?;
        let Start::Resume { progress, slot } = start else { panic!("{}: {start:?}", self.name) };
        self.write_checkpoint(progress.clone());
        let tracker = Tracker::new(progress, slot, Options::default());
        let (reader, phase) = (Reader::new(&self.wal, slot), Phase::Confirming(tracker.start()));
        Ok(Process { tracker, reader, phase, unacknowledged: Vec::new() })
    }

    fn step(&mut self, mut process: Process) -> Result<Process> {
        process.phase = match process.phase {
            Phase::Reading if self.rng.random_ratio(1, 7) => {
                Phase::Flushing(process.tracker.seal(process.reader.hold()))
            }
            Phase::Reading => return self.read(process),
            Phase::Flushing(sealed) => {
                if !self.exactly_once {
                    self.topic.append(&mut process.unacknowledged);
                }
                Phase::Committing(sealed)
            }
            Phase::Committing(sealed) => {
                self.topic.append(&mut process.unacknowledged);
                self.write_checkpoint(sealed.progress.clone());
                Phase::Confirming(sealed.acknowledged())
            }
            Phase::Confirming(position) => {
                self.confirm(position.lsn());
                Phase::Reading
            }
        };
        Ok(process)
    }

    fn read(&mut self, mut process: Process) -> Result<Process> {
        let Process { tracker, reader, unacknowledged, .. } = &mut process;
        match reader.step(&self.wal, &mut self.rng) {
            Some(Step::Begin(transaction)) => tracker.begin(transaction)?,
            Some(Step::Change(lsn, row)) if tracker.change(lsn) => {
                assert!(!self.must_refuse, "{}: it publishes after a rewind", self.name);
                unacknowledged
                    .extend((0..row.events).map(|nth| (tracker.event(), (row.name, nth))));
            }
            Some(Step::ContentMissing) => {
                assert!(tracker.was_read_before(), "{}: prepared work is lost", self.name);
            }
            Some(Step::Commit(end)) => tracker.commit(end),
            Some(Step::Keepalive(position)) => tracker.advance(position)?,
            Some(Step::Change(..)) | None => {}
        }
        Ok(process)
    }

    fn write_checkpoint(&mut self, progress: Progress) {
        self.checkpoint.source = self.history.source.clone();
        self.checkpoint.progress = Some(progress);
    }

    fn confirm(&mut self, position: Lsn) {
        if position == self.slot {
            return;
        }
        assert!(!self.must_refuse, "{}: it confirms {position} after a rewind", self.name);
        assert!(position > self.slot, "{}: it confirms {position}, behind the slot", self.name);
        let passed = self.wal.events().into_iter().rfind(|(id, _)| id.commit < position);
        let is_stored = passed.is_none_or(|event| self.topic.contains(&event));
        assert!(is_stored, "{}: {position} is confirmed, but Kafka lacks {passed:?}", self.name);
        self.slot = position;
        self.past.push((self.wal.clone(), position));
    }

    /// Every event is there, in order and under its own id, and repeated only where that is allowed.
    pub fn assert_complete(&self) {
        assert!(self.refusal.is_none(), "{}: {:?}", self.name, self.refusal);
        let (mut topic, mut seen) = (self.topic.clone(), BTreeSet::new());
        topic.retain(|event| self.exactly_once || seen.insert(*event));
        assert_eq!(topic, self.wal.events(), "{}", self.name);
        assert!(topic.is_sorted_by(|a, b| a.0 < b.0), "{}: ids do not rise", self.name);
    }

    pub fn assert_refused(&self) {
        let kind = self.refusal.as_ref().map(Error::kind);
        assert_eq!(kind, Some(Kind::Gap), "{}: the rewind went unnoticed", self.name);
    }
}
