//! Transactions, and the ids of the events in them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Lsn, Timestamp};

/// The server's output plugin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Plugin {
    #[default]
    Pgoutput,
    TestDecoding,
}

impl Plugin {
    pub fn name(self) -> &'static str {
        match self {
            Plugin::Pgoutput => "pgoutput",
            Plugin::TestDecoding => "test_decoding",
        }
    }
}

/// A committed transaction. A non-transactional message counts as one, with no xid and no time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    /// A position inside the commit record: its start, or its last byte where only the end is known.
    pub commit: Lsn,
    pub xid: u32,
    pub time: Timestamp,
}

/// Names one event, the same on every replay. It orders as its text does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId {
    pub commit: Lsn,
    pub change: Lsn,
    /// Tells apart the events at one position: the rows of a COPY, the halves of a key change.
    pub counter: u32,
}

impl EventId {
    /// The part that all events of a transaction share.
    pub fn write_commit(&self, out: &mut Vec<u8>) {
        write_hex(self.commit.0.to_be_bytes(), out);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_commit(out);
        out.push(b'-');
        write_hex(self.change.0.to_be_bytes(), out);
        out.push(b'-');
        match u16::try_from(self.counter) {
            Ok(counter) => write_hex(counter.to_be_bytes(), out),
            Err(_) => write_hex(self.counter.to_be_bytes(), out),
        }
    }
}

fn write_hex<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) {
    out.extend_from_slice(const_hex::Buffer::<N>::new().format_upper(&bytes).as_bytes());
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
