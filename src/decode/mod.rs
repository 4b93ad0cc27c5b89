//! Bytes to typed changes.
//!
//! Each plugin's messages are read in two steps. [`Decoder::classify`] tells boundaries from
//! content as they arrive; [`Decoder::decode`] reads content once its transaction has committed.

mod copy;
mod pgoutput;
mod test_decoding;

pub use copy::copied_row;

use crate::change::{Change, Lsn, Plugin, Transaction};
use crate::error::{Error, Result};

/// What a message means for the transactions in the stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Boundary {
    /// A committed transaction follows, whole.
    Begin(Transaction),
    /// The transaction from [`Boundary::Begin`] is over.
    End(Lsn),
    /// Content follows whose commit is not known yet. A `block` is one part of a running transaction.
    Open {
        xid: u32,
        block: bool,
    },
    /// The block is over.
    Pause,
    Prepare {
        xid: u32,
    },
    Commit {
        transaction: Transaction,
        end: Lsn,
        prepared: bool,
    },
    /// A subtransaction was rolled back, or the whole transaction if both xids are equal.
    Abort {
        xid: u32,
        subxid: u32,
    },
    /// Part of a transaction. Inside a block, four bytes of `subxid` follow the first byte.
    Content {
        subxid: Option<u32>,
    },
    /// A logical message outside any transaction.
    Alone,
}

/// One piece of a transaction's content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content<'a> {
    Change(Change<'a>),
    /// The transaction was replicated into this database from the named origin.
    Origin(String, Lsn),
    /// A description that later changes refer to.
    Description,
}

/// Reads one plugin's messages, and remembers the tables that they describe.
#[derive(Debug)]
pub enum Decoder {
    Pgoutput(pgoutput::Decoder),
    TestDecoding(test_decoding::Decoder),
}

impl Decoder {
    pub fn new(plugin: Plugin) -> Self {
        match plugin {
            Plugin::Pgoutput => Decoder::Pgoutput(Default::default()),
            Plugin::TestDecoding => Decoder::TestDecoding(Default::default()),
        }
    }

    pub fn classify(&self, lsn: Lsn, message: &[u8], in_block: bool) -> Result<Boundary> {
        match self {
            Decoder::Pgoutput(_) => pgoutput::classify(message, in_block),
            Decoder::TestDecoding(_) => test_decoding::classify(lsn, message),
        }
        .map_err(|malformed| malformed.at(lsn))
    }

    pub fn decode<'a>(&mut self, lsn: Lsn, message: &'a [u8]) -> Result<Content<'a>> {
        match self {
            Decoder::Pgoutput(decoder) => decoder.decode(message),
            Decoder::TestDecoding(decoder) => decoder.decode(message).map(Content::Change),
        }
        .map_err(|malformed| malformed.at(lsn))
    }

    /// Whether the message is a change, rather than a description or an origin.
    pub fn is_change(&self, message: &[u8]) -> bool {
        !matches!((self, message), (Decoder::Pgoutput(_), [b'R' | b'Y' | b'O', ..]))
    }

    /// A decoder for content that will be read later, by the descriptions in force now.
    /// `test_decoding` describes every row by itself, and needs none.
    pub fn fork(&self) -> Option<Decoder> {
        match self {
            Decoder::Pgoutput(decoder) => Some(Decoder::Pgoutput(decoder.fork())),
            Decoder::TestDecoding(_) => None,
        }
    }

    /// Takes over the descriptions that `fork` has read, as the server expects after a commit.
    pub fn adopt(&mut self, fork: Decoder) {
        if let (Decoder::Pgoutput(decoder), Decoder::Pgoutput(fork)) = (self, fork) {
            decoder.adopt(fork);
        }
    }
}

/// What is wrong with a message. It never quotes the message, which may hold row data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl Malformed {
    pub fn at(self, lsn: Lsn) -> Error {
        Error::operator(format!("the server sent a malformed message at {lsn}: {}", self.0)).with_fix(
            "connect straight to PostgreSQL 14 or later, with no proxy that rewrites its traffic",
        )
    }
}

impl From<bytes::TryGetError> for Malformed {
    fn from(_: bytes::TryGetError) -> Self {
        Malformed("it ends too early")
    }
}

fn utf8(name: &[u8]) -> Result<String, Malformed> {
    String::from_utf8(name.to_vec()).map_err(|_| Malformed("a name is not UTF-8"))
}
