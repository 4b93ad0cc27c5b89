//! The same connector, as users of the commands meet it.

use super::*;

const SCRAM_OVER_TLS: &str = "hostssl all all all scram-sha-256";

fn tail(postgres: &str) -> Invocation {
    Walfeed::command(&["tail", "--postgres", postgres]).env("WALFEED_LOG", "trace")
}

/// A database that admits only [`PASSWORD`], and only over TLS.
fn guarded(authority: &Authority) -> Database {
    let db = with_password(with_tls(authority).hba(SCRAM_OVER_TLS).hba("host all all all reject"));
    db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    db
}

#[track_caller]
fn assert_tails(command: Invocation, db: &Database) {
    let mut walfeed = command.spawn();
    walfeed.wait_for_log("streaming from");
    db.execute("INSERT INTO kites VALUES (7)");

    let event = eventually("the change to be printed", || walfeed.json_lines().pop());
    assert_eq!(event["after"]["id"], 7);
    assert_no_secret(&walfeed);
}

#[track_caller]
fn assert_no_secret(walfeed: &Walfeed) {
    // Random names and ids may hold two of its letters, but hardly with their neighbours.
    let pieces = ["Qz%", "Qz@", "Qz{", "Qz}", "\\Qz", "'Qz", "QzQz"];
    let output = walfeed.log() + &walfeed.stdout();
    assert!(!pieces.iter().any(|piece| output.contains(piece)));
}

#[test]
fn tail_connects_by_variables_alone() {
    let authority = Authority::new();
    let db = guarded(&authority);
    let command = Walfeed::command(&["tail"])
        .env("WALFEED_LOG", "trace")
        .env("PGHOST", "db.test")
        .env("PGHOSTADDR", "127.0.0.1")
        .env("PGPORT", db.postgres().port().to_string())
        .env("PGUSER", db.name())
        .env("PGPASSWORD", PASSWORD)
        .env("PGCHANNELBINDING", "require")
        .env("PGSSLROOTCERT", "system")
        .env("SSL_CERT_FILE", "system.crt")
        .file("system.crt", authority.certificate_pem());

    assert_tails(command, &db);
}

#[test]
fn tail_takes_the_password_from_pgpass_and_warns_if_others_can_read_that() {
    let db = guarded(&Authority::new());
    let line = format!("127.0.0.1:*:*:{}:{PASSWORD_IN_PGPASS}\n", db.name());
    assert_tails(tail(&db.url()).file(".pgpass", &line), &db);

    let files = Scratch::new("home");
    let path = files.write("open", &line);
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    let mut walfeed = tail(&db.url()).env("PGPASSFILE", &path).exits_with(1);
    walfeed.wait_for_log("chmod 0600");
    assert_no_secret(&walfeed);
}

#[test]
fn run_streams_over_verified_tls_and_shows_the_password_nowhere() {
    let authority = Authority::new();
    let pipeline = Pipeline::on(guarded(&authority), &Kafka::shared());
    let url = pipeline.db.url().replace("@127.0.0.1", &format!(":{PASSWORD_IN_URL}@db.test"))
        + "?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=root.crt&channel_binding=require";
    let mut walfeed = pipeline
        .run_command(&["--postgres", &url])
        .file("root.crt", authority.certificate_pem())
        .env("WALFEED_LOG", "trace")
        .spawn();
    walfeed.wait_for_log("streaming from");

    pipeline.db.postgres().restart();
    pipeline.db.execute("INSERT INTO kites VALUES (7)");

    assert_eq!(pipeline.wait_for_events("kites", 1)[0]["after"]["id"], 7);
    assert_no_secret(&walfeed);
    let state = pipeline.kafka.read(&pipeline.state_topic());
    assert!(
        !state.is_empty()
            && state
                .iter()
                .all(|record| record.is_tombstone() || !record.json().to_string().contains("Qz%"))
    );
}

#[test]
fn a_wrong_or_badly_escaped_password_is_explained_and_not_shown() {
    let db = guarded(&Authority::new());
    for (password, code, fix) in [("QzQz", 1, "has this password"), ("QzQz@QzQz/QzQz", 2, "%40")] {
        let mut walfeed = tail(&db.url().replace('@', &format!(":{password}@"))).exits_with(code);
        walfeed.wait_for_log(fix);
        assert_no_secret(&walfeed);
    }
}

#[test]
fn behind_a_pooler_both_commands_ask_for_a_direct_connection() {
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let pooler = pooler(&pipeline.db);
    let url = pipeline.db.url_through(pooler.port());

    for command in [tail(&url), pipeline.run_command(&["--postgres", &url, "--until-caught-up"])] {
        command.exits_with(1).wait_for_log("needs a direct connection");
    }
    assert_eq!(pipeline.db.slots(), [""; 0]);
}
