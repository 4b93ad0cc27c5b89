//! `walfeed check` under an authorizer.

use super::acls::Operation::*;
use super::acls::Resource::*;
use super::acls::allow;
use super::*;
use crate::check::Report;

#[test]
fn check_names_the_missing_acls() {
    let (pipeline, user) = (pipeline(), "checker");
    let (state, prefix) = (pipeline.state_topic(), format!("{}.", pipeline.name));
    let flags = ["--kafka", &pipeline.kafka.listener("SASL"), "--table", "kites"];
    let check = || Report::of(as_user(pipeline.command_with("check", &flags), user));
    allow(user, &[Write], TopicsUnder(&prefix));

    let report = check();
    report.has("failure", "state-topic", "Describe on topic");
    report.has("failure", "topics", "Create on topic");
    let trial = format!("walfeed.{}.check", pipeline.name);
    assert!(report.has("warning", "transactions", "not checked").advises(&trial));

    allow(user, &[Write, Create], Topic(&state));
    allow(user, &[Create], TopicsUnder(&prefix));
    allow(user, &[Write], TransactionalId(&trial));
    check().assert_ready().has("ok", "transactions", "they start");
}
