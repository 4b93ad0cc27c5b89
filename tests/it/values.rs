//! Every value arrives whole, whatever its type and whatever the server's settings.

mod encodings;
pub mod hard;
mod oracle;
mod parsers;

use serde_json::json;

use crate::support::*;

/// Sends the hard values through new rows, old ones and a snapshot.
fn assert_hard_values_survive(both: &BothPlugins, set_up: &str) {
    hard::create_table(&both.db);
    let session = both.db.session();
    session.execute("ALTER TABLE hard REPLICA IDENTITY FULL");
    both.db.superuser().execute(set_up);
    both.catch_up();
    hard::insert(&session, 1);
    session.execute("UPDATE hard SET id = id; DELETE FROM hard");

    both.catch_up();

    let events = both.events("hard");
    for row in [&events[0][3], &events[1][2], &events[1][3], &events[2][2]] {
        hard::assert_row(row);
    }

    hard::insert(&session, 2);
    let (name, kafka) = (unique_name("read"), Kafka::shared());
    let target = ["--name", &name, "--postgres", &both.db.url(), "--kafka", &kafka.bootstrap()];
    let read = ["run", "--table", "hard", "--snapshot", "only", "--http", "off"];
    Walfeed::command(&read).args(&target).exits_with(0);
    hard::assert_row(&kafka.read(&format!("{name}.public.hard"))[0].json()["after"]);
    Walfeed::command(&["verify"]).args(&target).exits_with(0);
}

#[test]
fn hard_values_arrive_whole() {
    assert_hard_values_survive(&BothPlugins::new(), "");
}

#[test]
fn the_settings_of_the_database_and_the_role_change_no_value() {
    let both = BothPlugins::new();
    let name = both.db.name();
    let of_database = [
        "DateStyle = 'German, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kathmandu'",
        "extra_float_digits = -10",
        "array_nulls = off",
        "standard_conforming_strings = off",
    ];
    let of_role = [
        "DateStyle = 'SQL, MDY'",
        "bytea_output = escape",
        "quote_all_identifiers = on",
        "search_path = public, pg_catalog",
        "client_encoding = LATIN1",
    ];
    let set_up = [
        of_database.map(|setting| format!("ALTER DATABASE {name} SET {setting};")).concat(),
        of_role.map(|setting| format!("ALTER ROLE {name} SET {setting};")).concat(),
        // The search path would let this hide the catalog's own.
        "CREATE VIEW public.pg_type AS SELECT 1 AS decoy".into(),
    ];
    assert_hard_values_survive(&both, &set_up.concat());
}

#[test]
fn null_is_neither_the_default_nor_json_null() {
    let both = BothPlugins::new();
    both.db.execute("CREATE TABLE jars (id int PRIMARY KEY, qty int DEFAULT 12, doc jsonb)");
    both.catch_up();
    both.db.execute("INSERT INTO jars VALUES (1, NULL, NULL), (2, DEFAULT, 'null')");

    both.catch_up();

    assert_eq!(
        both.events("jars"),
        [
            json!(["c", {"id": 1}, null, {"id": 1, "qty": null, "doc": null}]),
            json!(["c", {"id": 2}, null, {"id": 2, "qty": 12, "doc": "null"}]),
        ]
    );
}
