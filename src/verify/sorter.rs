//! Brings together, on disk, everything that is known of each key.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::File;
use std::io;

use bytes::{Buf, BufMut};
use grenad::{ChunkCreator, MergeFunction, SorterBuilder};

use super::digest::Digest;
use crate::change::Lsn;
use crate::error::{Error, Result};
use crate::source::Scratch;

const MEMORY: usize = 24 << 20;

/// A partition of one of a table's topics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    pub topic: u32,
    pub partition: u32,
}

/// Where a fact comes from. The table's sort first, then each partition's in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// None for the table.
    pub lane: Option<Lane>,
    pub offset: u64,
}

/// One thing that is known of a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fact {
    pub place: Place,
    /// When its event was committed. Zero for a row, and for a record that is no event.
    pub commit: Lsn,
    /// None says that there is no row.
    pub row: Option<Digest>,
}

struct Chunks(Scratch);

impl ChunkCreator for Chunks {
    type Chunk = File;
    type Error = io::Error;

    fn create(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.0.directory)
    }
}

/// No two facts have the same place, so there is never more than one value.
#[derive(Clone)]
struct Only;

impl MergeFunction for Only {
    type Error = Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Infallible> {
        Ok(values[0].clone())
    }
}

pub struct Sorter {
    sorter: grenad::Sorter<Only, Chunks>,
    scratch: Scratch,
    written: u64,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Sorter {
    pub fn new(scratch: Scratch) -> Self {
        let mut builder = SorterBuilder::new(Only);
        builder
            .dump_threshold(MEMORY)
            .allow_realloc(false)
            .max_nb_chunks(400)
            .sort_algorithm(grenad::SortAlgorithm::Unstable);
        let sorter = builder.chunk_creator(Chunks(scratch.clone())).build();
        Self { sorter, scratch, written: 0, key: Vec::new(), value: Vec::new() }
    }

    pub fn add(&mut self, subject: u32, key: &[u8], fact: &Fact) -> Result<()> {
        self.key.clear();
        self.key.put_u32(subject);
        self.key.put_u32(key.len() as u32);
        self.key.put_slice(key);
        self.key.put_u16(fact.place.lane.map_or(0, |lane| lane.topic as u16 + 1));
        self.key.put_u32(fact.place.lane.map_or(0, |lane| lane.partition));
        self.key.put_u64(fact.place.offset);
        self.value.clear();
        self.value.put_u64(fact.commit.0);
        self.value.put_u8(fact.row.is_some().into());
        fact.row.iter().flat_map(|row| &row.0).for_each(|cell| self.value.put_u64(*cell));
        self.written += (self.key.len() + self.value.len()) as u64;
        if self.written > self.scratch.limit {
            return Err(Error::operator(format!(
                "the comparison needs more than the {} MB of scratch_limit_mb",
                self.scratch.limit >> 20
            ))
            .with_fix("raise scratch_limit_mb, or compare fewer tables at once with --table"));
        }
        self.sorter
            .insert(&self.key, &self.value)
            .map_err(|error| self.scratch.failure(io::Error::other(error)))
    }

    /// Gives `each` every fact, by subject and then by key.
    pub fn drain(self, mut each: impl FnMut(u32, &[u8], Fact)) -> Result<()> {
        let failure = |error| self.scratch.failure(io::Error::other(error));
        let mut facts = self.sorter.into_stream_merger_iter().map_err(failure)?;
        while let Some((mut key, mut value)) = facts.next().map_err(failure)? {
            let (subject, length) = (key.get_u32(), key.get_u32());
            let (name, mut place) = key.split_at(length as usize);
            let (topic, partition) = (place.get_u16().checked_sub(1), place.get_u32());
            let lane = topic.map(|topic| Lane { topic: topic.into(), partition });
            let place = Place { lane, offset: place.get_u64() };
            let (commit, exists) = (Lsn(value.get_u64()), value.get_u8() == 1);
            let row =
                exists.then(|| Digest(value.chunks(8).map(|mut cell| cell.get_u64()).collect()));
            each(subject, name, Fact { place, commit, row });
        }
        Ok(())
    }
}
