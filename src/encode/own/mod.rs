//! walfeed's own format.

mod array;
mod avro;
mod envelope;
mod shown;
mod value;

pub(super) use array::{Token, Tokens, quoted};
pub use envelope::ID_HEADER;
pub(super) use envelope::{
    head, id, id_header, message, names_where, op, outlines, prefix, source, tail,
};
pub use shown::{Shown, shown_message};
pub use value::write_value;
pub(super) use value::{bytea, converter};
