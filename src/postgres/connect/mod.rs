//! The one connector for every PostgreSQL connection.
//!
//! An [`Endpoint`] is a connection string with libpq's meanings. Connecting to it picks a host and
//! gives a [`Sql`] connection. That knows the very [`Server`] it reached, so further connections,
//! [`Replication`] among them, cannot land on another one when a name has several addresses.
//!
//! Both kinds go through the same socket, TLS and authentication code, and tokio-postgres only
//! takes over once the server is ready for a query. So a password or certificate that works for
//! one works for the other, and a check that holds for one holds for the other.

mod authenticate;
mod endpoint;
mod failure;
mod frame;
mod iam;
mod parameters;
mod password;
mod replication;
mod server;
mod server_name;
mod socket;
mod sql;
mod stream;
pub mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

pub use endpoint::Endpoint;
pub use frame::{Frame, parse_frame};
pub use replication::{Canceller, Replication};
pub use server::{Server, Session};
pub use sql::Sql;
pub use stream::{FrameReader, StatusWriter};
