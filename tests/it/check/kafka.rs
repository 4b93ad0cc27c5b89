//! Topics and transactions.

use super::*;

#[test]
fn unfit_topics_are_found() {
    let pipeline = with_kites(Pipeline::new());
    let (kafka, state) = (&pipeline.kafka, pipeline.state_topic());
    pipeline.db.execute("CREATE TABLE scraps (n int); ALTER TABLE scraps REPLICA IDENTITY FULL");
    kafka.create_topic(&state, 1, &[]);
    kafka.create_topic(&pipeline.topic("kites"), 1, &[("max.message.bytes", "5000")]);
    kafka.create_topic(&pipeline.topic("scraps"), 1, &[("cleanup.policy", "compact")]);

    let report = check(&pipeline, &[]);

    assert_eq!(report.failures(), ["state-topic", "topics"]);
    assert!(report.has("failure", "state-topic", "deletes old").advises("cleanup.policy=compact"));
    assert!(report.has("failure", "topics", "has no key").advises("cleanup.policy=delete"));
    report.has("warning", "topics", &format!("is low on {}", pipeline.topic("kites")));

    kafka.set_topic_configs(&state, &[("cleanup.policy", "compact")]);
    kafka.set_topic_configs(&pipeline.topic("scraps"), &[("cleanup.policy", "delete")]);
    eventually("the check to pass", || check(&pipeline, &[]).ready);
    pipeline.catch_up(&[]);
    kafka.add_partitions(&pipeline.topic("kites"), 2);
    check(&pipeline, &[]).assert_ready().has("warning", "topics", "partitions were added");
}

#[test]
fn settings_that_the_brokers_would_refuse_are_found() {
    let pipeline = with_kites(Pipeline::new());
    pipeline.db.execute("CREATE TABLE scraps (n int)");
    let config = "tables = ['public.*']\ninsert_only = ['scraps']
                  kafka_properties.transaction.timeout.ms = 3600000
                  topics = {replicas = 3, config = {cleanup.policy = 'compact'}}";

    let command = pipeline.command_with("check", &["--config", "walfeed.toml"]);
    let report = Report::of(command.file("walfeed.toml", config));

    assert_eq!(report.failures(), ["state-topic", "topics", "topics", "transactions"]);
    assert!(report.has("failure", "topics", "replication factor").advises("[topics]"));
    report.has("failure", "topics", "has no key");
    assert!(report.has("failure", "transactions", "").advises("transaction.max.timeout.ms"));
}
