//! A gap is never silent: the run stops with the cause, and `walfeed reset` gets it going again.

mod history;
mod resets;
mod selection;
mod slots;
mod tables;
mod topics;
