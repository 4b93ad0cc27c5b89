//! Avro, in Confluent's wire format: a zero, the schema's id in four bytes, and the datum.

mod read;

pub use read::Reader;

/// The record that stands where the server sent no value, since null is a value.
const ABSENT: &str = "walfeed.Absent";
/// The property of a field whose column has a name that Avro does not allow.
const TRUE_NAME: &str = "walfeed.name";

/// The schema's id and the datum.
pub fn split_head(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, body) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), body))
}
