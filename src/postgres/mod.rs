//! Sockets and SQL: everything that talks to PostgreSQL.

pub mod connect;
