//! Positions and times as PostgreSQL's write-ahead log has them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A position in the write-ahead log. It prints and parses as PostgreSQL's `16/B374D848`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

impl Lsn {
    /// The last byte of the record that ends here.
    ///
    /// It stands in for the record's start where the server gives only its end: it lies after
    /// every earlier record and before every later one.
    pub fn last_byte(self) -> Lsn {
        Lsn(self.0.saturating_sub(1))
    }

    /// The bytes of WAL from `earlier` to here, or none if that is not earlier.
    pub fn bytes_since(self, earlier: Lsn) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        text.split_once('/')
            .and_then(|(high, low)| Some(Lsn(half(high)? << 32 | half(low)?)))
            .ok_or_else(|| format!("{text:?} is not a WAL position such as 16/B374D848"))
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> String {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A moment on the server's clock, in microseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    const POSTGRES_EPOCH: i64 = 946_684_800_000_000;

    /// From the protocol's microseconds since 2000.
    pub fn from_postgres(micros: i64) -> Self {
        Self(micros.saturating_add(Self::POSTGRES_EPOCH))
    }

    pub fn to_postgres(self) -> i64 {
        self.0.saturating_sub(Self::POSTGRES_EPOCH)
    }

    pub fn millis(self) -> i64 {
        self.0.div_euclid(1000)
    }
}
