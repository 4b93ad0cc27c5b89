//! Authentication methods, and where a password comes from.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

const SCRAM: &str = "host all all all scram-sha-256";

#[test]
fn an_odd_password_works_with_every_method_and_however_it_is_given() {
    for (method, encryption) in
        [("password", "scram-sha-256"), ("md5", "md5"), ("scram-sha-256", "scram-sha-256")]
    {
        let db = Postgres::builder().hba(&format!("host all all all {method}")).start().database();
        set_password(&db, encryption, PASSWORD);
        let only = [("PGREQUIREAUTH", method), ("PGPASSWORD", "outranked")];

        for text in [
            db.url().replace('@', &format!(":{PASSWORD_IN_URL}@")),
            format!("{}?password={PASSWORD_IN_URL}", db.url()),
            keywords(&db, &format!("password={PASSWORD_QUOTED}")),
        ] {
            assert_admitted(&endpoint_in(&text, &only), &db);
        }
        assert_admitted(&endpoint_in(&db.url(), &[("PGPASSWORD", PASSWORD)]), &db);

        let refused = |extra, words| assert_refused(&keywords(&db, extra), Kind::Operator, words);
        refused("password=Qz", &["password authentication failed", "percent-encode"]);
        refused("", &["wants a password", "PGPASSWORD"]);
        refused("password=Qz require_auth=none", &["require_auth does not allow"]);
        refused("password=Qz channel_binding=require", &["channel_binding=require"]);
    }
}

#[test]
fn pgpass_is_read_at_each_connection_and_only_while_it_is_private() {
    let db = with_password(Postgres::builder().hba(SCRAM));
    let home = Scratch::new("home");
    let (port, name) = (db.postgres().port(), db.name());
    let lines =
        format!("# note\r\n*:1:*:*:no\r\n127.0.0.1:{port}:{name}:*:{PASSWORD_IN_PGPASS}\r\n");
    let path = home.write(".pgpass", lines);
    let in_home = endpoint_in(&db.url(), &[("HOME", home.path().to_str().unwrap())]);
    assert_admitted(&in_home, &db);
    assert_admitted(&endpoint_in(&db.url(), &[("PGPASSFILE", &path)]), &db);
    let server = wait(in_home.connect(&session())).unwrap().server().clone();

    set_password(&db, "scram-sha-256", "rotated");
    assert_both_refused(&server, &["password authentication failed"]);
    home.write(".pgpass", "*:*:*:*:rotated");
    assert_admitted(&in_home, &db);

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    assert_both_refused(&server, &["wants a password", "0600"]);
}

#[test]
fn a_password_file_outranks_the_url_and_can_be_rotated() {
    let db = with_password(Postgres::builder().hba(SCRAM));
    let home = Scratch::new("home");
    let path = home.write("password", format!("{PASSWORD}\r\n"));
    let variables = |name: &str| (name == "HOME").then(|| home.path().display().to_string());
    let text = keywords(&db, "password=outranked");
    let endpoint = Endpoint::parse_with(&text, Some(path.clone().into()), &variables).unwrap();
    assert_admitted(&endpoint, &db);

    set_password(&db, "scram-sha-256", "rotated");
    home.write("password", "rotated\n");
    assert_admitted(&endpoint, &db);

    let server = wait(endpoint.connect(&session())).unwrap().server().clone();
    fs::remove_file(&path).unwrap();
    assert_both_refused(&server, &["cannot use the password file", &path]);
}

#[test]
fn required_channel_binding_accepts_only_scram_over_tls() {
    let db = with_password(
        with_tls(&Authority::new())
            .hba("host postgres all all trust")
            .hba("host template1 all all password")
            .hba(SCRAM),
    );
    let text = |extra| {
        keywords(&db, &format!("password={PASSWORD_QUOTED} channel_binding=require {extra}"))
    };

    for extra in ["", "channel_binding=prefer", "channel_binding=disable require_auth=!md5,!none"] {
        assert_admitted(&endpoint(&text(extra)), &db);
    }
    for (extra, method) in [
        ("sslmode=disable", "\"scram-sha-256\""),
        ("dbname=postgres", "\"none\""),
        ("dbname=template1", "\"password\""),
    ] {
        assert_refused(&text(extra), Kind::Operator, &["channel_binding=require", method]);
    }
}

#[test]
fn a_server_that_skips_its_half_of_scram_is_refused() {
    let db = with_password(Postgres::builder().hba(SCRAM));
    let proxy = Proxy::to(db.postgres().port());
    proxy.intercept(|_, direction| {
        move |chunk: &mut Vec<u8>| {
            let is_proof = chunk.starts_with(b"R") && chunk.get(5..9) == Some(&[0, 0, 0, 12]);
            if direction == Direction::ToClient && is_proof {
                chunk.drain(..=usize::from(chunk[4]));
            }
        }
    });

    let url = format!("{}?password={PASSWORD_IN_URL}", db.url_through(proxy.port()));
    assert_refused(&url, Kind::Operator, &["out of order"]);
}
