//! Signing in to Kafka, and what a user must be allowed there. One broker has every kind of listener.

mod access;
mod acls;
mod broker;
mod checking;
mod issuer;
mod secrets;
mod signing_in;

use broker::{PASSWORD, secured};

use crate::support::*;

/// A pipeline with one table on the secured broker.
fn pipeline() -> Pipeline {
    let pipeline = Pipeline::on(Database::new(), &secured().kafka);
    pipeline.db.execute("CREATE TABLE kites (id serial PRIMARY KEY)");
    pipeline
}

/// `walfeed run` through `listener`, with `NAME=VALUE` properties of which the last wins.
fn run(pipeline: &Pipeline, listener: &str, properties: &[&str]) -> Invocation {
    let command = pipeline.run_command(&["--kafka", &pipeline.kafka.listener(listener)]);
    with_properties(command, properties)
}

fn with_properties(command: Invocation, properties: &[&str]) -> Invocation {
    let command =
        command.file("ca.pem", secured().authority.certificate_pem()).env("no_proxy", "*");
    properties.iter().fold(command, |command, property| command.args(&["-X", property]))
}

/// SASL PLAIN over TLS as `user`, on the listener `SASL`.
fn as_user(command: Invocation, user: &str) -> Invocation {
    let (user, password) = (format!("sasl.username={user}"), format!("sasl.password={PASSWORD}"));
    with_properties(command, &[SASL_SSL, CA, "sasl.mechanism=PLAIN", &user, &password])
}

const SASL_SSL: &str = "security.protocol=SASL_SSL";
const CA: &str = "ssl.ca.location=ca.pem";

fn oidc(pipeline: &Pipeline, client: &str, secret: &str) -> Invocation {
    let url = format!("sasl.oauthbearer.token.endpoint.url={}", secured().issuer.url);
    let client = format!("sasl.oauthbearer.client.id={client}");
    let method = "sasl.oauthbearer.method=oidc";
    run(pipeline, "SASL", &[SASL_SSL, CA, "sasl.mechanism=OAUTHBEARER", method, &url, &client])
        .env("WALFEED_KAFKA_PROPERTY_SASL_OAUTHBEARER_CLIENT_SECRET", secret)
        // The token endpoint's certificate is checked against the system's store, as most are.
        .env("SSL_CERT_FILE", "ca.pem")
}

/// Inserts a row while `command` runs, and waits for its event.
#[track_caller]
fn assert_streams(pipeline: &Pipeline, command: Invocation) -> Walfeed {
    let mut walfeed = command.spawn();
    walfeed.wait_for_log("streaming from");
    let id = pipeline.db.value("INSERT INTO kites DEFAULT VALUES RETURNING id").parse().unwrap();
    assert_eq!(pipeline.wait_for_events("kites", id)[id - 1]["after"]["id"], id);
    assert!(walfeed.terminate().success());
    walfeed
}
