//! Connecting to real servers. Whatever is accepted is tried on both kinds of connection.

mod commands;
mod hosts;
mod passwords;
mod refusals;
mod sessions;
mod tls;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use walfeed::error::{Error, Kind, Result};
use walfeed::postgres::connect::{self, Endpoint, Replication, Server};

use crate::support::*;

/// It has what URLs, quoting, format strings and `.pgpass` each trip over.
const PASSWORD: &str = r"Qz%s \Qz@Qz{Qz}:'Qz";
const PASSWORD_IN_URL: &str = "Qz%25s%20%5CQz%40Qz%7BQz%7D%3A%27Qz";
const PASSWORD_QUOTED: &str = r"'Qz%s \\Qz@Qz{Qz}:\'Qz'";
const PASSWORD_IN_PGPASS: &str = r"Qz%s \\Qz@Qz{Qz}\:'Qz";

/// The harness blocks, so it cannot be called from a future; tests run one future at a time.
#[track_caller]
fn wait<T>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("an answer")
}

fn session() -> connect::Session {
    connect::Session {
        application_name: "fallback".into(),
        settings: Vec::new(),
        timeout: PATIENCE,
    }
}

/// Sees only `variables`, and none of the developer's own settings or files.
fn endpoint_in(text: &str, variables: &[(&str, &str)]) -> Endpoint {
    let lookup = |wanted: &str| {
        let mut all = variables.iter().chain(&[("HOME", "/nonexistent")]);
        all.find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string())
    };
    Endpoint::parse_with(text, None, &lookup).expect(text)
}

fn endpoint(text: &str) -> Endpoint {
    endpoint_in(text, &[])
}

/// The `key=value` string for the owner of `db`. Later pairs in `extra` replace earlier ones.
fn keywords(db: &Database, extra: &str) -> String {
    format!("host=127.0.0.1 port={} user={1} dbname={1} {extra}", db.postgres().port(), db.name())
}

#[track_caller]
fn sql(text: &str) -> connect::Sql {
    wait(endpoint(text).connect(&session())).expect(text)
}

#[track_caller]
fn replication(text: &str) -> Replication {
    wait(sql(text).server().replicate(&session())).expect(text)
}

/// The answer to `question`, which must be the same on both kinds of connection.
#[track_caller]
fn ask_as(endpoint: &Endpoint, session: &connect::Session, question: &str) -> String {
    let answers: Result<_> = wait(async {
        let sql = endpoint.connect(session).await?;
        let mut replication = sql.server().replicate(session).await?;
        assert_eq!(replication.query("IDENTIFY_SYSTEM").await?.len(), 1);
        let answer: String = sql.query_one(question, &[]).await?.get(0);
        Ok((answer, replication.query(question).await?))
    });
    let (answer, rows) = answers.unwrap();
    assert_eq!(rows, [[Some(answer.clone())]]);
    answer
}

#[track_caller]
fn ask(endpoint: &Endpoint, question: &str) -> String {
    ask_as(endpoint, &session(), question)
}

#[track_caller]
fn assert_admitted(endpoint: &Endpoint, db: &Database) {
    assert_eq!(ask(endpoint, "SELECT current_user::text"), db.name());
}

/// Asserts that `error` is of `kind`, says each of `words` and has a fix, but no password.
#[track_caller]
fn assert_says(error: &Error, kind: Kind, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in: {text}");
    assert!(error.fix().is_some() && !text.contains("Qz"), "{text}");
    assert_eq!(error.kind(), kind, "{text}");
}

#[track_caller]
fn assert_refused(text: &str, kind: Kind, words: &[&str]) {
    assert_says(&wait(endpoint(text).connect(&session())).expect_err(text), kind, words);
}

/// For a server that was reached before something changed.
#[track_caller]
fn assert_both_refused(server: &Server, words: &[&str]) {
    assert_says(&wait(server.connect(&session())).unwrap_err(), Kind::Operator, words);
    assert_says(&wait(server.replicate(&session())).unwrap_err(), Kind::Operator, words);
}

fn set_password(db: &Database, encryption: &str, password: &str) {
    let (role, password) = (db.name(), password.replace('\'', "''"));
    db.superuser().execute(&format!(
        "SET password_encryption = '{encryption}'; ALTER ROLE {role} PASSWORD '{password}'"
    ));
}

/// A database whose owner has [`PASSWORD`].
fn with_password(postgres: PostgresBuilder) -> Database {
    let db = postgres.start().database();
    set_password(&db, "scram-sha-256", PASSWORD);
    db
}

/// A cluster that has a certificate for `db.test` from `authority`.
fn with_tls(authority: &Authority) -> PostgresBuilder {
    let server = authority.issue("server", &["db.test"]);
    Postgres::builder().tls(server.certificate_pem(), server.key_pem())
}

/// A proxy that, like some poolers, drops `replication` from the start-up message.
fn pooler(db: &Database) -> Proxy {
    const PARAMETER: &[u8] = b"replication\0database\0";
    let proxy = Proxy::to(db.postgres().port());
    proxy.intercept(|_, direction| {
        move |chunk: &mut Vec<u8>| {
            let found = chunk.windows(PARAMETER.len()).position(|window| window == PARAMETER);
            if let (Direction::ToServer, Some(at)) = (direction, found) {
                chunk.drain(at..at + PARAMETER.len());
                let length = chunk.len() as u32;
                chunk[..4].copy_from_slice(&length.to_be_bytes());
            }
        }
    });
    proxy
}
