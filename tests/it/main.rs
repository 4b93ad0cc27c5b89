//! The integration tests: the real binary against real servers. One program, so that they share the servers.

#[path = "../support/mod.rs"]
mod support;

mod connecting;
mod failover;
mod gaps;
mod harness;
mod publications;
mod streaming;
