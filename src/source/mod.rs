//! Committed changes and their boundaries, in commit order, whatever form they arrived in.

mod feedback;
mod sequence;
mod spool;
mod stream;

pub use sequence::{Encoded, Sequencer, Step};
pub use spool::Scratch;
pub use stream::{Options, Stream, missing_publication};
