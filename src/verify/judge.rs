//! Folds the facts of each key into a verdict.

use std::ops::Range;

use super::digest::{Digest, Likeness};
use super::report::{Finding, ROOM_FOR_KEYS, Report, Tally};
use super::sorter::{Fact, Lane, Sorter};
use super::subject::Subject;
use crate::change::Lsn;
use crate::error::Result;
use crate::shape::Op;

/// `later` holds the commits that the cut does not include.
pub fn all(subjects: &[Subject], sorter: Sorter, later: Range<Lsn>) -> Result<Vec<Report>> {
    let mut tallies: Vec<Tally> = subjects.iter().map(|_| Tally::default()).collect();
    let mut room = ROOM_FOR_KEYS;
    let mut case: Option<Case<'_>> = None;
    sorter.drain(|index, key, fact| {
        if let Some(done) = case.take_if(|case| case.index != index as usize || case.key != key) {
            done.close(&mut tallies, &mut room);
        }
        case.get_or_insert_with(|| {
            Case::new(index as usize, &subjects[index as usize], key, &later)
        })
        .hear(fact);
    })?;
    case.into_iter().for_each(|case| case.close(&mut tallies, &mut room));
    Ok(std::iter::zip(subjects, tallies).map(|(subject, tally)| tally.report(subject)).collect())
}

/// What one partition says of a key.
#[derive(Default)]
struct Trail {
    lane: Lane,
    /// The row after the last record that the cut includes, and that record's commit.
    row: Option<Digest>,
    commit: Lsn,
    /// The last record is from after the cut.
    moved_on: bool,
}

struct Case<'a> {
    index: usize,
    subject: &'a Subject,
    key: Vec<u8>,
    later: &'a Range<Lsn>,
    table: Option<Digest>,
    trails: Vec<Trail>,
    /// How often the key, or the row that has none, is in the table and in the topic.
    counts: (i64, i64),
}

impl<'a> Case<'a> {
    fn new(index: usize, subject: &'a Subject, key: &[u8], later: &'a Range<Lsn>) -> Self {
        Self {
            index,
            subject,
            key: key.to_vec(),
            later,
            table: None,
            trails: Vec::new(),
            counts: (0, 0),
        }
    }

    fn hear(&mut self, fact: Fact) {
        let Some(lane) = fact.place.lane else {
            (self.table, self.counts.0) = (fact.row, self.counts.0 + 1);
            return;
        };
        if self.subject.is_void(lane, fact.place.offset, self.later) {
            return;
        }
        if self.trails.last().is_none_or(|trail| trail.lane != lane) {
            self.trails.push(Trail { lane, ..Trail::default() });
        }
        let Some(trail) = self.trails.last_mut() else { return };
        trail.moved_on = self.later.contains(&fact.commit);
        if !trail.moved_on {
            self.counts.1 += if fact.row.is_some() { 1 } else { -1 };
            trail.row = fact.row.map(|row| row.after(trail.row.as_ref()));
            trail.commit = trail.commit.max(fact.commit);
        }
    }

    fn close(self, tallies: &mut [Tally], room: &mut usize) {
        let (subject, tally) = (self.subject, &mut tallies[self.index]);
        tally.rows += self.counts.0 as u64;
        let truncated_since = || {
            subject
                .truncates
                .values()
                .filter_map(|all| all.last())
                .any(|(_, commit)| self.later.contains(commit))
        };
        let (finding, count) = match subject.has_key() {
            true => (self.finding(), 1),
            false => {
                let surplus = self.counts.1 - self.counts.0;
                (
                    (surplus != 0).then_some(if surplus > 0 {
                        Finding::Extra
                    } else {
                        Finding::Missing
                    }),
                    surplus.unsigned_abs(),
                )
            }
        };
        let finding = match finding {
            None => return,
            Some(Finding::SharedKey) => Finding::SharedKey,
            Some(finding) if self.is_on_purpose(finding) => Finding::InsertOnly,
            Some(_) if truncated_since() => Finding::Superseded,
            Some(finding)
                if subject.being_read && (finding == Finding::Missing || !subject.has_key()) =>
            {
                Finding::NotReadYet
            }
            Some(Finding::Missing)
                if subject.trimmed && (self.trails.is_empty() || !subject.has_key()) =>
            {
                Finding::Expired
            }
            Some(_) if subject.lacks_columns(self.later) => Finding::Incomplete,
            Some(finding) => finding,
        };
        tally.count((finding, count), subject, &self.key, room);
    }

    /// Whether a change that the table does not publish would explain the finding.
    fn is_on_purpose(&self, finding: Finding) -> bool {
        let leaves_out = |op| self.subject.leaves_out(op);
        let explained = match finding {
            Finding::Differing => leaves_out(Op::Update),
            // Without a key, the row that an update replaces is extra too.
            Finding::Extra => {
                leaves_out(Op::Delete) || !self.subject.has_key() && leaves_out(Op::Update)
            }
            _ => false,
        };
        explained && self.trails.iter().all(|trail| trail.commit > Lsn(0))
    }

    fn finding(&self) -> Option<Finding> {
        // After partitions were added, a key's latest records are in its new home, if it has any.
        let homes = self.subject.homes(&self.key);
        let rank = |trail: &&Trail| homes.iter().rposition(|home| *home == trail.lane);
        if self.trails.iter().any(|trail| trail.row.is_some() && rank(&trail).is_none()) {
            return Some(Finding::Misplaced);
        }
        let trail = self.trails.iter().max_by_key(rank);
        // Its last record may be about any of those rows.
        if self.counts.0 > 1 && trail.is_some() {
            return Some(Finding::SharedKey);
        }
        let finding = match (trail.and_then(|trail| trail.row.as_ref()), &self.table) {
            (None, None) => return None,
            (None, Some(_)) => Finding::Missing,
            (Some(_), None) => Finding::Extra,
            (Some(topic), Some(table)) => match topic.compare(table) {
                Likeness::Same => return None,
                Likeness::Incomplete => Finding::Incomplete,
                Likeness::Different => Finding::Differing,
            },
        };
        // Compaction may have taken the record that held at the cut, or a read may have come after it.
        Some(if trail.is_some_and(|trail| trail.moved_on) { Finding::Superseded } else { finding })
    }
}
