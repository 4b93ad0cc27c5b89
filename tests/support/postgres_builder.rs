//! Lays out a cluster's files: a copy of one `initdb` result or a base backup, and the settings on top.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use nix::unistd::{User, geteuid};

use super::process::clear_settings;
use super::{Postgres, Process, Scratch, Sql, free_port};

/// Nothing here has to survive the machine, and with a database per test autovacuum would never rest.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
wal_level = logical
max_connections = 200
max_wal_senders = 64
max_replication_slots = 128
max_prepared_transactions = 32
shared_buffers = 64MB
dynamic_shared_memory_type = mmap
fsync = off
autovacuum = off
timezone = 'UTC'
wal_retrieve_retry_interval = 200ms
log_line_prefix = '%m [%p] %q%u@%d '
";

/// A private cluster that has not started yet.
#[must_use]
pub struct PostgresBuilder {
    home: Scratch,
    settings: String,
    hba: String,
}

impl PostgresBuilder {
    pub(super) fn fresh() -> PostgresBuilder {
        static TEMPLATE: OnceLock<Scratch> = OnceLock::new();
        let template = TEMPLATE.get_or_init(|| {
            let home = server_home();
            initdb(&home);
            home
        });
        let home = server_home();
        Process::run(
            as_server(Path::new("cp"), &home).arg("-a").arg(template.join("data")).arg("data"),
        );
        PostgresBuilder { home, settings: String::new(), hba: String::new() }
    }

    pub(super) fn backup_of(source: &Postgres) -> PostgresBuilder {
        let home = server_home();
        let mut backup = as_server(&Postgres::tool_path("pg_basebackup"), &home);
        backup.args([
            "--pgdata=data",
            "--checkpoint=fast",
            "--no-sync",
            "--no-manifest",
            "--dbname",
        ]);
        Process::run(backup.arg(source.superuser_target("postgres")));
        PostgresBuilder { home, settings: String::new(), hba: String::new() }
    }

    /// Adds a line to `postgresql.conf`. The value needs no quotes.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings +=
            &format!("{name} = '{}'\n", value.replace('\\', "\\\\").replace('\'', "''"));
        self
    }

    /// Adds a line to `pg_hba.conf`, ahead of those that trust everyone. The harness comes in by the Unix
    /// socket, so `host` lines never lock it out.
    pub fn hba(mut self, line: &str) -> Self {
        self.hba += &format!("{line}\n");
        self
    }

    /// Puts a file in the data directory, where a setting can name it without a path.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        give_to_server(Path::new(&self.home.write(&format!("data/{name}"), contents)));
        self
    }

    /// Turns TLS on, from PEM. Client certificates also need a [`file`](Self::file) and `ssl_ca_file`.
    pub fn tls(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.file("server.crt", certificate).file("server.key", key).setting("ssl", "on")
    }

    /// Gives a fresh cluster a system identifier of its own, where the others share one.
    pub fn own_identity(self) -> Self {
        fs::remove_dir_all(self.home.join("data")).unwrap();
        initdb(&self.home);
        self
    }

    /// Makes a backup start in recovery, with nobody to follow. Promoting it is a restore onto a new timeline.
    pub fn in_recovery(self) -> Self {
        self.file("standby.signal", "")
    }

    /// Makes a backup a standby of `primary`. The connection names a database, as slot synchronisation needs.
    pub fn following(self, primary: &Postgres) -> Self {
        self.in_recovery().setting("primary_conninfo", &primary.superuser_target("postgres"))
    }

    /// Creates the physical slot `name` on `primary`, and makes this standby use it and send feedback.
    pub fn physical_slot(self, primary: &Postgres, name: &str) -> Self {
        primary.execute(&format!("SELECT pg_create_physical_replication_slot('{name}', true)"));
        self.setting("primary_slot_name", name).setting("hot_standby_feedback", "on")
    }

    /// Starts the server and waits until it takes connections.
    pub fn start(self) -> Postgres {
        let port = free_port();
        let socket_dir = self.home.path().display().to_string();
        let Self { home, settings, hba } =
            self.setting("port", &port.to_string()).setting("unix_socket_directories", &socket_dir);
        append(&home.join("data/postgresql.conf"), &settings);
        fs::write(home.join("data/pg_hba.conf"), hba + &home.read("data/pg_hba.conf")).unwrap();
        Postgres::launch(home, port)
    }
}

fn initdb(home: &Scratch) {
    let options =
        ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
    Process::run(as_server(&Postgres::tool_path("initdb"), home).args(options).arg("data"));
    append(&home.join("data/postgresql.conf"), SETTINGS);
}

fn append(path: &Path, text: &str) {
    fs::write(path, fs::read_to_string(path).unwrap() + text).unwrap();
}

/// PostgreSQL refuses to run as root, so root runs it as this user.
fn server_user() -> Option<User> {
    geteuid().is_root().then(|| User::from_name("nobody").unwrap().expect("a user named nobody"))
}

fn give_to_server(path: &Path) {
    if let Some(user) = server_user() {
        chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())).unwrap();
    }
}

fn server_home() -> Scratch {
    let home = Scratch::new("postgres");
    give_to_server(home.path());
    home
}

/// A command that runs in `home` as the owner of the cluster's files.
pub(super) fn as_server(program: &Path, home: &Scratch) -> Command {
    let mut command = Command::new(program);
    clear_settings(&mut command)
        .current_dir(home.path())
        .env("HOME", home.path())
        .env("LC_ALL", "C");
    if let Some(user) = server_user() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command
}
