//! Where credentials and the region come from, and what is said when they do not.

use std::sync::atomic::Ordering::SeqCst;

use super::*;

#[test]
fn a_role_is_assumed_once_for_many_connections_and_its_secrets_are_not_logged() {
    let (pipeline, account) = (pipeline(&Kafka::shared()), Account::new(3600));
    let rds = Rds::before(&pipeline.db);

    let command = account.by_web_identity(rds.run(&pipeline)).env("WALFEED_LOG", LOUD);
    let walfeed = command.arg("--until-caught-up").exits_with(0);

    assert_eq!(account.keys().len(), 1);
    assert!(account.sign_ins() >= 2);
    account.assert_no_secret_in(&walfeed.log());
}

#[test]
fn credentials_that_cannot_be_renewed_serve_until_they_expire() {
    let (pipeline, account) = (pipeline(&msk().kafka), Account::new(12));
    let mut walfeed = account.in_container(msk().run(&pipeline)).spawn();
    walfeed.wait_for_log("streaming from");

    account.down.store(true, SeqCst);
    walfeed.wait_for_log("using the AWS credentials until they expire");
    account.down.store(false, SeqCst);

    assert_flows(&pipeline, "kites");
}

#[test]
fn a_rotated_credentials_file_is_picked_up() {
    let (pipeline, account) = (pipeline(&Kafka::shared()), Account::new(900));
    let rds = Rds::before(&pipeline.db);
    let profile = || {
        let key = account.issue(false);
        let (id, secret) = (key.id, key.secret);
        format!(
            "[default]\nregion={REGION}\naws_access_key_id={id}\naws_secret_access_key={secret}"
        )
    };
    let command = account.confine(rds.run(&pipeline)).env("AWS_SHARED_CREDENTIALS_FILE", "keys");
    let mut walfeed = command.file("keys", profile()).env("WALFEED_LOG", LOUD).spawn();
    walfeed.wait_for_log("streaming from");

    account.revoke_all();
    walfeed.home().write("keys", profile());
    disconnect(&pipeline);

    walfeed.wait_for_nth_log(2, "streaming from");
    assert_flows(&pipeline, "kites");
    account.assert_no_secret_in(&walfeed.log());
}

#[test]
fn a_credential_process_is_run_and_its_arguments_are_not_logged() {
    let (pipeline, account) = (pipeline(&Kafka::shared()), Account::new(900));
    let (rds, key) = (Rds::before(&pipeline.db), account.issue(false));
    let keys =
        serde_json::json!({"Version": 1, "AccessKeyId": key.id, "SecretAccessKey": key.secret});

    let walfeed = (account.confine(rds.run(&pipeline)))
        .args(&["--aws-region", REGION, "--until-caught-up"])
        .file("profile", format!("[default]\ncredential_process = echo '{keys}'"))
        .env("AWS_CONFIG_FILE", "profile")
        .env("WALFEED_LOG", LOUD)
        .exits_with(0);

    account.assert_no_secret_in(&walfeed.log());
}

#[test]
fn each_lack_has_its_cause_and_its_fix() {
    let (pipeline, account) = (Pipeline::new(), Account::new(-1));
    let rds = Rds::before(&pipeline.db);
    let job = || rds.run(&pipeline).args(&["--until-caught-up", "--timeout-seconds", "5"]);
    let denied = account.in_container(job()).file("pod-token", "Qz9-other");

    let cases = [
        (account.confine(job()), ["no AWS region", "--aws-region"]),
        (account.confine(job()).args(&["--aws-region", REGION]), ["no AWS credentials", "role"]),
        (
            account.by_variables(job()).env("AWS_SECRET_ACCESS_KEY", "Qz9-wrong"),
            ["authentication failed", "rds-db:connect"],
        ),
        (account.in_container(job()), ["expired already", "clock"]),
        (denied, ["403", "trust policy"]),
        (
            account.by_web_identity(job()).file("sts.pem", Authority::new().certificate_pem()),
            ["cannot get AWS credentials", "reaches STS"],
        ),
    ];

    std::thread::scope(|scope| {
        for (command, words) in cases {
            let account = &account;
            scope.spawn(move || account.assert_no_secret_in(&command.fails_with(1, &words).log()));
        }
    });
}
