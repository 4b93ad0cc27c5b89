//! Values and envelopes as JSON, written into a buffer that the caller reuses.

mod array;
pub mod avro;
mod envelope;
mod value;

pub use envelope::{BadValue, Layout, Stamp, write_dead_letter, write_message};
pub use value::{write_string, write_value};
