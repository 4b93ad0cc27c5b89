//! One test's database, and the slots in it.

use std::time::Duration;

use walfeed::change::Lsn;

use super::wait::poll;
use super::{Postgres, Session, Sql, unique_name};

/// A fresh database, owned by a role of the same name that has LOGIN and REPLICATION and is no superuser.
///
/// As [`Sql`] it is a new session of that role for each call, so it works across server restarts and a `SET`
/// lasts only for the call. Its slots are dropped with it.
pub struct Database {
    postgres: Postgres,
    name: String,
}

impl Database {
    /// A database on the shared cluster.
    pub fn new() -> Database {
        Postgres::shared().database()
    }

    pub(super) fn create(postgres: &Postgres, options: &str) -> Database {
        let name = unique_name("db");
        // The newer default copies the template through the WAL, which every slot would then have to read.
        let strategy = if Postgres::version() >= 15 { "STRATEGY file_copy" } else { "" };
        let session = postgres.session();
        session.execute(&format!("CREATE ROLE {name} LOGIN REPLICATION"));
        session.execute(&format!(
            "CREATE DATABASE {name} OWNER {name} TEMPLATE template0 {strategy} {options}"
        ));
        Database { postgres: postgres.clone(), name }
    }

    /// This database as it is on a standby or a restored copy of its cluster.
    pub fn on(&self, copy: &Postgres) -> Database {
        Database { postgres: copy.clone(), name: self.name.clone() }
    }

    /// The name of the database and of its owner.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn postgres(&self) -> &Postgres {
        &self.postgres
    }

    pub fn url(&self) -> String {
        self.url_through(self.postgres.port())
    }

    /// The URL with another port, usually a proxy's.
    pub fn url_through(&self, port: u16) -> String {
        format!("postgres://{0}@127.0.0.1:{port}/{0}", self.name)
    }

    pub fn superuser_url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{}", self.postgres.port(), self.name)
    }

    /// A lasting session of the owner.
    #[track_caller]
    pub fn session(&self) -> Session {
        Session::connect(&self.postgres.socket_target(&self.name, &self.name))
    }

    #[track_caller]
    pub fn superuser(&self) -> Session {
        Session::connect(&self.postgres.superuser_target(&self.name))
    }

    /// How far the server has written its WAL.
    pub fn current_lsn(&self) -> Lsn {
        self.value("SELECT pg_current_wal_lsn()").parse().unwrap()
    }

    /// The names of this database's slots, in order.
    pub fn slots(&self) -> Vec<String> {
        self.column("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() ORDER BY 1")
    }

    pub fn slot_exists(&self, slot: &str) -> bool {
        self.slot_column(slot, "slot_name").is_some()
    }

    pub fn slot_active(&self, slot: &str) -> bool {
        self.slot_column(slot, "active").is_some_and(|active| active == "t")
    }

    #[track_caller]
    pub fn confirmed_flush_lsn(&self, slot: &str) -> Lsn {
        self.slot_column(slot, "confirmed_flush_lsn")
            .expect("a slot with a position")
            .parse()
            .unwrap()
    }

    /// A column of `pg_replication_slots`, or `None` if it is null or there is no such slot.
    pub fn slot_column(&self, slot: &str, column: &str) -> Option<String> {
        self.optional(&format!(
            "SELECT {column} FROM pg_replication_slots WHERE slot_name = '{slot}'"
        ))
    }
}

impl Sql for Database {
    fn try_query(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        Session::try_connect(&self.postgres.socket_target(&self.name, &self.name))?.try_query(sql)
    }
}

impl Drop for Database {
    /// Slots are few and hold back the whole cluster's WAL. The files can wait for the cluster's end.
    fn drop(&mut self) {
        if !self.postgres.is_responsive() {
            return;
        }
        let Ok(session) = Session::try_connect(&self.postgres.superuser_target("postgres")) else {
            return;
        };
        // A standby cannot drop the slots that it copies from its primary.
        let ours = format!(
            "FROM pg_replication_slots slot WHERE database = '{}'
             AND NOT (pg_is_in_recovery() AND to_jsonb(slot) @> '{{\"synced\": true}}')",
            self.name
        );
        let sql = format!(
            "SELECT pg_terminate_backend(active_pid) {ours}; SELECT pg_drop_replication_slot(slot_name) {ours}"
        );
        poll(Duration::from_secs(5), || session.try_query(&sql).is_ok());
    }
}
