//! No password, key or token is ever written anywhere.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::symm::Cipher;

use super::issuer::token_header;
use super::*;

/// Every secret of these tests begins like [`PASSWORD`].
#[track_caller]
fn assert_clean(text: &str) {
    let basic = STANDARD.encode("walfeed:Qz9 ");
    for secret in ["Qz9 ", "Qz9-", "PRIVATE KEY", &token_header(), &basic] {
        assert_eq!(text.lines().find(|line| line.contains(secret)), None);
    }
}

fn loudly(command: Invocation) -> Invocation {
    command.env("WALFEED_LOG", "trace").args(&["-X", "debug=all"])
}

#[test]
fn the_loudest_log_holds_no_secret() {
    let pipeline = pipeline();
    let identity = secured().authority.issue("admin", &[]);
    let cipher = Cipher::aes_256_cbc();
    let key = identity.key.private_key_to_pem_pkcs8_passphrase(cipher, PASSWORD.as_bytes());
    let mutual = run(&pipeline, "MUTUAL", &["security.protocol=SSL", CA])
        .args(&["-X", "ssl.certificate.location=client.pem"])
        .file("client.pem", identity.certificate_pem())
        .env("WALFEED_KAFKA_PROPERTY_SSL_KEY_PEM", String::from_utf8(key.unwrap()).unwrap())
        .env("WALFEED_KAFKA_PROPERTY_SSL_KEY_PASSWORD", PASSWORD);
    let plain = as_user(run(&pipeline, "SASL", &[]), "admin");

    for command in [mutual, plain, oidc(&pipeline, "walfeed", PASSWORD)] {
        let log = assert_streams(&pipeline, loudly(command).env("PGPASSWORD", PASSWORD)).log();
        assert!(log.contains("[redacted]"), "librdkafka has not logged its properties");
        assert_clean(&log);
    }
    for command in [oidc(&pipeline, "walfeed", "Qz9-wrong"), oidc(&pipeline, "wrong-key", PASSWORD)]
    {
        assert_clean(&loudly(command).arg("--until-caught-up").exits_with(1).log());
    }
}

#[test]
fn a_stopped_pipeline_shows_no_secret_over_http_or_on_its_state_topic() {
    let pipeline = pipeline();
    let url = pipeline.db.url().replace('@', ":Qz9-postgres@");
    let (kafka, http) = (pipeline.kafka.listener("SASL"), format!("127.0.0.1:{}", free_port()));
    let flags = ["--postgres", &url, "--kafka", &kafka, "--http", &http, "--table", "absent"];
    let mut walfeed = loudly(as_user(pipeline.run_command(&flags), "admin")).spawn();
    walfeed.wait_for_log("stopped: there is no table");

    let health = http_get(&http, "/healthz").1;
    let state = format!("{:?}", pipeline.kafka.wait_for(&pipeline.state_topic(), 1));
    assert!(health.contains("absent") && state.contains("absent"), "{health} {state}");
    for text in [health, state, http_get(&http, "/metrics").1, walfeed.log()] {
        assert_clean(&text);
    }
}

#[test]
fn neither_help_nor_a_usage_error_repeats_a_secret() {
    let pipeline = Pipeline::new();
    let url = pipeline.db.url().replace('@', ":Qz9-postgres@");
    let brokers = format!("admin:Qz9-kafka@{}", pipeline.kafka.bootstrap());
    let endpoint = format!("sasl.oauthbearer.token.endpoint.url=http://{brokers}/token");
    let help = Walfeed::command(&["run", "--help"])
        .env("WALFEED_POSTGRES", &url)
        .env("WALFEED_KAFKA", &brokers)
        .env("WALFEED_KAFKA_PROPERTY_SASL_PASSWORD", PASSWORD);
    assert_clean(&help.exits_with(0).stdout());
    assert_clean(&Walfeed::command(&[&url]).exits_with(2).log());

    for mistake in [
        &[url.as_str()][..],
        &["--postgress=password=Qz9-postgres"],
        &["--postgres", &format!("{url}?sslmode=sometimes")],
        &["--kafka", &brokers],
        &["-X", &endpoint],
        &["-X", "sasl.password", "Qz9-kafka"],
        &["-X", "sasl.password:Qz9-kafka=="],
        &["-X", "sasl.pasword=Qz9-kafka"],
        &["-X", "security.protocol=Qz9-kafka"],
        &["-X", "sasl.jaas.config=PlainLoginModule required password=\"Qz9-kafka\";"],
    ] {
        assert_clean(&pipeline.run_command(mistake).exits_with(2).log());
    }
    for file in [
        "postgres = \"password=Qz9-postgres",
        "postgres = password=Qz9-postgres",
        "password = 'Qz9-postgres'",
        "kafka_properties = 'sasl.password=Qz9-kafka'",
        "delivery = 'Qz9-kafka'",
    ] {
        let command = pipeline.run_command(&["--config", "walfeed.toml"]);
        assert_clean(&command.file("walfeed.toml", file).exits_with(2).log());
    }
}
