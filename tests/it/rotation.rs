//! A running pipeline reads its password and certificate files again when it reconnects.

use crate::support::*;

#[test]
fn postgres_password_and_certificates_are_rotated_without_a_restart() {
    let (old, new) = (Authority::new(), Authority::new());
    let server = old.issue("server", &["127.0.0.1"]);
    let postgres = Postgres::builder()
        .tls(server.certificate_pem(), server.key_pem())
        .file("root.crt", old.certificate_pem())
        .setting("ssl_ca_file", "root.crt")
        .hba("hostssl all all all scram-sha-256 clientcert=verify-full")
        .hba("host all all all reject")
        .start();
    let pipeline = Pipeline::on(postgres.database(), &Kafka::shared());
    let user = pipeline.db.name();
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    postgres.execute(&format!("ALTER ROLE {user} PASSWORD 'first'"));
    let files = |authority: &Authority, password: &str| {
        let client = authority.issue(user, &[]);
        [
            ("ca.pem", authority.certificate_pem()),
            ("client.pem", client.certificate_pem()),
            ("client.key", client.key_pem()),
            ("password", password.into()),
        ]
    };
    let tls = "sslmode=verify-full&sslrootcert=ca.pem&sslcert=client.pem&sslkey=client.key";
    let url = format!("{}?{tls}", pipeline.db.url());
    let run = pipeline.run_command(&["--postgres", &url, "--postgres-password-file", "password"]);
    let run = files(&old, "first").into_iter().fold(run, |run, (name, text)| run.file(name, text));
    let mut walfeed = run.spawn();
    walfeed.wait_for_log("streaming from");

    postgres.execute(&format!("ALTER ROLE {user} PASSWORD 'second'"));
    let server = new.issue("server", &["127.0.0.1"]);
    for (name, pem) in [
        ("server.crt", server.certificate_pem()),
        ("server.key", server.key_pem()),
        ("root.crt", new.certificate_pem()),
    ] {
        std::fs::write(postgres.data_dir().join(name), pem).unwrap();
    }
    postgres.restart();
    pipeline.db.execute("INSERT INTO kites VALUES (7)");
    walfeed.wait_for_log("sslrootcert");
    for (name, contents) in files(&new, "second") {
        walfeed.home().write(name, contents);
    }

    assert_eq!(pipeline.wait_for_events("kites", 1)[0]["after"]["id"], 7);
}

#[test]
fn kafka_certificates_are_rotated_without_a_restart() {
    let (old, new, stores) = (Authority::new(), Authority::new(), Scratch::new("stores"));
    let install = |authority: &Authority| {
        let server = authority.issue("server", &["127.0.0.1"]);
        let keys = stores.write("keys.pem", [server.key_pem(), server.certificate_pem()].concat());
        (keys, stores.write("trusted.pem", authority.certificate_pem()))
    };
    let (keys, trusted) = install(&old);
    let kafka = Kafka::builder()
        .listener("MUTUAL", "SSL")
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.location", &keys)
        .property("ssl.truststore.type", "PEM")
        .property("ssl.truststore.location", &trusted)
        .property("ssl.client.auth", "required")
        .start();
    let pipeline = Pipeline::on(Database::new(), &kafka);
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let files = |authority: &Authority| {
        let client = authority.issue("walfeed", &[]);
        [
            ("ca.pem", authority.certificate_pem()),
            ("client.pem", client.certificate_pem()),
            ("client.key", client.key_pem()),
        ]
    };
    let run = pipeline
        .run_command(&["--kafka", &kafka.listener("MUTUAL"), "--timeout-seconds", "5"])
        .args(&["-X", "security.protocol=SSL", "-X", "ssl.ca.location=ca.pem"])
        .args(&["-X", "ssl.certificate.location=client.pem", "-X", "ssl.key.location=client.key"]);
    let run = files(&old).into_iter().fold(run, |run, (name, pem)| run.file(name, pem));
    let mut walfeed = run.spawn();
    walfeed.wait_for_log("streaming from");

    install(&new);
    kafka.kill();
    kafka.start();
    pipeline.db.execute("INSERT INTO kites VALUES (7)");
    walfeed.wait_for_log("ssl.ca.location");
    for (name, pem) in files(&new) {
        walfeed.home().write(name, pem);
    }

    assert_eq!(pipeline.wait_for_events("kites", 1)[0]["after"]["id"], 7);
}
