//! A running PostgreSQL cluster, and the faults that can befall it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use super::postgres_builder::as_server;
use super::process::last_lines;
use super::scratch::{installed, lock};
use super::wait::poll;
use super::{
    Database, PATIENCE, PostgresBuilder, Process, Scratch, Session, Signal, Sql, eventually,
};

/// A handle to a cluster, which goes away with its last handle. As [`Sql`] it is a new superuser session on
/// the `postgres` database for each call.
#[derive(Clone)]
pub struct Postgres(Arc<Cluster>);

struct Cluster {
    server: Mutex<Option<Process>>,
    home: Scratch,
    port: u16,
}

impl Postgres {
    /// The cluster that most tests use. Creating a slot waits for the writing transactions of every database,
    /// so a test that keeps one open for long needs a private cluster, as does one that harms the server.
    pub fn shared() -> Postgres {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Postgres::private).clone()
    }

    pub fn private() -> Postgres {
        Postgres::builder().start()
    }

    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::fresh()
    }

    /// Takes a base backup now, settings included. Started as it is, it is a copy on the same timeline.
    pub fn backup(&self) -> PostgresBuilder {
        PostgresBuilder::backup_of(self)
    }

    /// A streaming standby of this cluster, to be given settings and started.
    pub fn standby(&self) -> PostgresBuilder {
        self.backup().following(self)
    }

    pub(super) fn launch(home: Scratch, port: u16) -> Postgres {
        let postgres = Postgres(Arc::new(Cluster { server: Mutex::new(None), home, port }));
        postgres.start();
        postgres
    }

    /// The major version under test.
    pub fn version() -> u32 {
        static VERSION: OnceLock<u32> = OnceLock::new();
        *VERSION.get_or_init(|| {
            let banner =
                Process::run(Command::new(Postgres::tool_path("postgres")).arg("--version"));
            banner
                .split(|c: char| !c.is_ascii_digit())
                .find_map(|digits| digits.parse().ok())
                .expect(&banner)
        })
    }

    /// Where a program such as `pgbench` or `pg_recvlogical` is.
    pub fn tool_path(name: &str) -> PathBuf {
        installed("TEST_POSTGRES_BIN").join(name)
    }

    /// Such a program, set to run as the owner of this cluster's files. Give it to [`Process`].
    pub fn tool(&self, name: &str) -> Command {
        as_server(&Postgres::tool_path(name), &self.0.home)
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn socket_dir(&self) -> &Path {
        self.0.home.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.0.home.join("data")
    }

    /// Everything the server has logged, over all its starts.
    pub fn log(&self) -> String {
        self.0.home.read("log")
    }

    pub fn database(&self) -> Database {
        self.database_with("")
    }

    /// A database made with `CREATE DATABASE` options, such as `ENCODING 'LATIN1'`.
    pub fn database_with(&self, options: &str) -> Database {
        Database::create(self, options)
    }

    /// A superuser session on the `postgres` database.
    pub fn session(&self) -> Session {
        Session::connect(&self.superuser_target("postgres"))
    }

    pub(super) fn superuser_target(&self, database: &str) -> String {
        self.socket_target("postgres", database)
    }

    pub(super) fn socket_target(&self, user: &str, database: &str) -> String {
        format!(
            "host='{}' port={} user={user} dbname={database}",
            self.socket_dir().display(),
            self.port()
        )
    }

    /// Starts the server on its old port, unless it is running, and waits until it takes connections.
    pub fn start(&self) {
        self.start_with_env(&[]);
    }

    pub fn start_with_env(&self, variables: &[(&str, &str)]) {
        let mut server = lock(&self.0.server);
        if server.as_mut().is_none_or(|process| process.status().is_some()) {
            let mut command = self.tool("postgres");
            command.arg("-D").arg(self.data_dir()).envs(variables.iter().copied());
            // SIGQUIT is the immediate shutdown, which unlike SIGKILL releases shared memory.
            *server = Some(Process::spawn_logged(
                &mut command,
                &self.0.home.join("log"),
                Signal::SIGQUIT,
            ));
        }
        let process = server.as_mut().unwrap();
        let settled = poll(PATIENCE, || process.status().is_some() || self.try_query("").is_ok());
        let started = settled.is_some() && process.status().is_none();
        assert!(started, "PostgreSQL did not start:\n{}", last_lines(&self.log(), 40));
    }

    /// A fast shutdown. It waits for replication clients, and fails the test if they hold it up for good.
    #[track_caller]
    pub fn stop_fast(&self) {
        self.stop(Signal::SIGINT);
    }

    /// A shutdown without a checkpoint, so the next start is a crash recovery.
    #[track_caller]
    pub fn stop_immediate(&self) {
        self.stop(Signal::SIGQUIT);
    }

    #[track_caller]
    fn stop(&self, signal: Signal) {
        let Some(mut server) = lock(&self.0.server).take() else { return };
        server.signal(signal);
        server.thaw();
        assert!(
            server.wait(PATIENCE).is_some(),
            "PostgreSQL did not stop:\n{}",
            last_lines(&self.log(), 40)
        );
    }

    pub fn restart(&self) {
        self.stop_fast();
        self.start();
    }

    /// `kill -9` of the postmaster and all its children.
    pub fn kill(&self) {
        let Some(mut server) = lock(&self.0.server).take() else { return };
        server.kill();
        // The System V segment named on this line would otherwise stay until the machine restarts.
        let lock_file = self.0.home.read("data/postmaster.pid");
        if let Some(segment) =
            lock_file.lines().nth(6).and_then(|line| line.split_whitespace().nth(1))
        {
            let _ = Command::new("ipcrm").args(["-m", segment]).output();
        }
    }

    pub fn freeze(&self) {
        lock(&self.0.server).iter().for_each(Process::freeze);
    }

    pub fn thaw(&self) {
        lock(&self.0.server).iter().for_each(Process::thaw);
    }

    /// Ends recovery, and waits until the server takes writes.
    pub fn promote(&self) {
        assert!(self.holds("SELECT pg_promote()"), "the standby was not promoted");
    }

    /// Waits until this standby has replayed all that `primary` has flushed so far.
    pub fn wait_for_replay_of(&self, primary: &Postgres) {
        let end = primary.value("SELECT pg_current_wal_flush_lsn()");
        eventually("the standby to catch up", || {
            self.holds(&format!("SELECT pg_last_wal_replay_lsn() >= '{end}'"))
        });
    }

    /// Whether the server was started and is not frozen, so that asking it something will not hang.
    pub(super) fn is_responsive(&self) -> bool {
        lock(&self.0.server).as_ref().is_some_and(|server| !server.is_frozen())
    }
}

impl Sql for Postgres {
    fn try_query(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        Session::try_connect(&self.superuser_target("postgres"))?.try_query(sql)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "---- PostgreSQL on port {} ----\n{}",
                self.port,
                last_lines(&self.home.read("log"), 40)
            );
        }
    }
}
