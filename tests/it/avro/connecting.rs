//! Reaching the registry: TLS, signing in, several servers, and outages.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::Feed;
use super::gateway::Gateway;
use crate::support::*;

const SECRET: &str = "s3cret-Zq";

/// What `walfeed check` says of the registry.
#[track_caller]
fn check(feed: &Feed, code: i32) -> String {
    let check = feed.command_with("check", &[&feed.config(), "--table", "kites"]).exits_with(code);
    assert!(!(check.stdout() + &check.log()).contains(SECRET));
    let report = check.stdout();
    let lines =
        report.lines().skip_while(|line| line.split_whitespace().nth(1) != Some("registry"));
    lines.take(2).collect()
}

#[test]
fn tls_needs_a_trusted_server_of_that_name_and_a_client_certificate() {
    let (authority, files) = (Authority::new(), Scratch::new("tls"));
    let [gateway, misnamed] =
        ["127.0.0.1", "other"].map(|host| Gateway::with_tls(&authority, host));
    let client = authority.issue("walfeed", &[]);
    let ca = format!("ca_file = '{}'\n", files.write("ca", authority.certificate_pem()));
    let certificate = files.write("certificate", client.certificate_pem());
    let with_key = |key: Vec<u8>| {
        format!("{ca}cert_file = '{certificate}'\nkey_file = '{}'", files.write("key", key))
    };
    let feed = Feed::at(&gateway.url, &with_key(client.key_pem())).with_kites();
    feed.add_kite(1);
    feed.sync();
    assert_eq!(feed.kites(), [json!({"id": 1, "colour": null})]);

    let refuses = |url: &str, settings: &str, words: &str| {
        feed.configure(url, settings);
        let finding = check(&feed, 1);
        assert!(finding.contains(words), "{words:?} is not in: {finding}");
    };
    refuses(&gateway.url, "", "not trusted");
    refuses(&gateway.url, &ca, "registry.cert_file");
    refuses(&misnamed.url, &with_key(client.key_pem()), "mismatch");
    refuses(&gateway.url, &with_key(authority.issue("other", &[]).key_pem()), "registry.key_file");
}

#[test]
fn a_rotated_secret_is_read_again_and_never_shown() {
    let (gateway, files) = (Gateway::plain(), Scratch::new("secrets"));
    let basic = |password| format!("Basic {}", STANDARD.encode(format!("app:{password}")));
    gateway.policy().authorization = Some(basic(SECRET));
    let password = files.write("password", format!("{SECRET}\n"));
    let feed = Feed::at(&gateway.url, &format!("user = 'app'\npassword_file = '{password}'"));
    let feed = feed.with_kites();
    let mut walfeed = feed.start_watched(&[&feed.config()]);

    gateway.policy().authorization = Some(basic("next"));
    feed.add_kite(1);
    feed.wait_for_stop(&mut walfeed, "401 Unauthorized");
    files.write("password", "next");

    feed.kafka.wait_for(&feed.topic("kites"), 1);
    assert!(!walfeed.log().contains(SECRET) && !walfeed.log().contains(&basic(SECRET)));

    feed.configure(&gateway.url, &format!("token_file = '{}'", files.write("token", SECRET)));
    assert!(check(&feed, 1).contains("Bearer <hidden>"));
    gateway.policy().authorization = Some(format!("Bearer {SECRET}"));
    assert!(check(&feed, 0).starts_with("ok"));
}

#[test]
fn another_server_stands_in_and_an_outage_of_all_is_waited_out() {
    let [first, second] = [Gateway::plain(), Gateway::plain()];
    first.policy().failure = Some(502);
    let urls = format!("http://127.0.0.1:{}, {}, {}", free_port(), first.url, second.url);
    let feed = Feed::at(&urls, "").with_kites();
    let mut walfeed = feed.start(&[&feed.config()]);
    feed.add_kite(1);
    feed.kafka.wait_for(&feed.topic("kites"), 1);

    second.policy().failure = Some(503);
    feed.add_kite(2);
    feed.kafka.wait_for(&feed.topic("kites"), 2);
    // Its first row is in the Kafka transaction when the second needs the registry.
    feed.db.execute("BEGIN; INSERT INTO kites VALUES (3); ALTER TABLE kites DROP colour; INSERT INTO kites VALUES (4); COMMIT");
    assert!(walfeed.wait_for_log("trying again").contains("schema registry"));
    assert_eq!(feed.kites().len(), 2);
    first.policy().failure = None;

    feed.kafka.wait_for(&feed.topic("kites"), 4);
    let ids: Vec<_> = feed.kites().iter().map(|row| row["id"].clone()).collect();
    assert_eq!(ids, [1, 2, 3, 4]);
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let (pipeline, address) = (Pipeline::new(), format!("127.0.0.1:{}", free_port()));
    let avro = format!("encoding = 'avro'\n[registry]\nurl = 'http://{address}'\n");
    for (config, words) in [
        ("encoding = 'avro'".into(), "needs a schema registry"),
        (avro.replace("'avro'", "'json'"), "[registry]"),
        (avro.replace("http://", ""), "http or https"),
        (avro.replace("//", &format!("//app:{SECRET}@")), "holds a user or a password"),
        (format!("{avro}password = '{SECRET}'"), "registry.user"),
        (format!("{avro}user = 'a'\npassword = 'b'\ntoken = '{SECRET}'"), "password and a token"),
        (format!("{avro}ca_file = 'ca.pem'"), "https://"),
    ] {
        let run = pipeline.run_command(&["--config", "walfeed.toml"]).file("walfeed.toml", config);
        assert!(!run.fails_with(2, &[words]).log().contains(SECRET));
    }
}
