//! Avro, in Confluent's wire format: a zero, the schema's id in four bytes, and the datum.
//!
//! A record is written with a blank id, since the id depends on its topic and takes a request.

mod describe;
mod essence;
mod names;
mod read;
mod write;

pub(super) use describe::describe;
pub use essence::essence;
pub use read::Reader;
pub(super) use write::{prefixed, unwrap_bytes};

/// The record that stands where the server sent no value, since null is a value.
const ABSENT: &str = "walfeed.Absent";
/// The property of a field whose column has a name that Avro does not allow.
const TRUE_NAME: &str = "walfeed.name";

/// The logical types of walfeed's own format.
pub(super) const DATE: &str = "date";
pub(super) const TIMESTAMP: &str = "local-timestamp-micros";
pub(super) const INSTANT: &str = "timestamp-micros";

pub(super) const BLANK_HEAD: [u8; 5] = [0; 5];

/// What a schema describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Key,
    Value,
    /// A truncate's key, which no row's key may resemble. The key's subject would refuse it.
    TruncateKey,
}

/// The schema's id and the datum.
pub fn split_head(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, body) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), body))
}

pub(super) fn set_id(bytes: &mut [u8], id: u32) {
    bytes[1..BLANK_HEAD.len()].copy_from_slice(&id.to_be_bytes());
}

/// Stands for all of a key's schema that its bytes and their meaning depend on.
pub(super) fn key_print(schema: &super::Schema) -> String {
    // That format's schemas say the most.
    essence::fingerprint(&describe(schema, crate::shape::Format::Debezium))
}
