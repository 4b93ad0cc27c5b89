//! IAM sign-in. Keys are made up, and all that stands in for AWS listens on loopback.

mod account;
mod credentials;
mod msk;
mod rds;
mod signature;

use account::{Account, REGION};
use msk::msk;
use rds::Rds;

use crate::support::*;

const LOUD: &str = "trace,aws_sigv4=trace,aws_config=trace,aws_smithy_runtime=trace";

fn pipeline(kafka: &Kafka) -> Pipeline {
    let pipeline = Pipeline::on(Database::new(), kafka);
    pipeline.db.execute("CREATE TABLE kites (id serial PRIMARY KEY)");
    pipeline
}

#[track_caller]
fn assert_flows(pipeline: &Pipeline, table: &str) {
    let insert = format!("INSERT INTO {table} DEFAULT VALUES RETURNING id");
    let id: usize = pipeline.db.value(&insert).parse().unwrap();
    let events = pipeline.wait_for_events(table, id);
    assert_eq!(events.len(), id);
    assert_eq!(events[id - 1]["after"]["id"], id);
}

fn disconnect(pipeline: &Pipeline) {
    pipeline.db.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name LIKE 'walfeed %'",
    );
}

#[test]
fn settings_at_odds_with_iam_are_refused() {
    let pipeline = Pipeline::new();
    let plain = format!("{}?sslmode=disable", pipeline.db.url());
    let socket = format!("host={}", pipeline.db.postgres().socket_dir().display());
    let (rds, msk) = ("--postgres-auth=aws-iam", "--kafka-auth=aws-iam");

    for (flags, words) in [
        (&[rds, "--postgres", &plain][..], "sslmode"),
        (&[rds, "--postgres", &socket], "endpoint's name"),
        (&[rds, "--postgres-password-file", "password"], "postgres_password_file"),
        (&[rds, "--aws-region", "EU West"], "eu-west-1"),
        (&[msk, "-X", "security.protocol=SASL_PLAINTEXT"], "security.protocol=SASL_SSL"),
        (&[msk, "-X", "sasl.mechanism=AWS_MSK_IAM"], "=OAUTHBEARER"),
        (&[msk, "-X", "sasl.oauthbearer.method=oidc"], "sasl.oauthbearer.method"),
    ] {
        pipeline.run_command(flags).fails_with(2, &[words]);
    }
}

#[test]
fn the_documented_settings_load() {
    let page = include_str!("../../docs/aws.md");
    let example = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();

    // The slot's name is checked after the connections' settings, and before any is opened.
    Walfeed::command(&["run", "--config", "walfeed.toml", "--slot", "?"])
        .file("walfeed.toml", example)
        .fails_with(2, &["cannot be a slot's name"]);
}
