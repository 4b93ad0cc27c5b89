//! walfeed's own format.

mod array;
mod avro;
mod envelope;
mod shown;
mod value;

pub(super) use array::quoted;
pub(super) use envelope::{head, id, message, op, outlines, prefix, source, tail};
pub use shown::{Shown, shown_message};
pub use value::write_value;
