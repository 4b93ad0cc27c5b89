//! The forms of a key, and the stop before its bytes change.

use super::*;

#[test]
fn a_key_can_be_bare_or_a_string() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(
        "CREATE TABLE bare (code text, id int PRIMARY KEY); ALTER TABLE bare REPLICA IDENTITY FULL;
         CREATE TABLE string (code text PRIMARY KEY)",
    );
    let config =
        "table.bare = { key = ['code'], key_form = 'bare' }\ntable.string.key_form = 'string'";
    catch_up(&pipeline, config);
    pipeline.db.execute(
        r#"INSERT INTO bare VALUES ('a"é', 1), (NULL, 2); INSERT INTO string VALUES ('a"é'), ('')"#,
    );

    catch_up(&pipeline, config);

    let keys = |table| -> Vec<_> {
        pipeline
            .records(table)
            .into_iter()
            .map(|it| String::from_utf8(it.key.unwrap()).unwrap())
            .collect()
    };
    assert_eq!(keys("bare"), [r#""a\"é""#, "null"]);
    assert_eq!(keys("string"), ["a\"é", ""]);
}

#[test]
fn a_setting_that_changes_the_keys_bytes_stops_the_run_until_it_is_accepted() {
    const DEBEZIUM: &str = "format = 'debezium'";
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE kites (code bytea PRIMARY KEY, seen int)");
    catch_up(&pipeline, "");
    pipeline.db.execute("INSERT INTO kites VALUES ('a', 0)");
    catch_up(&pipeline, "");
    let state = pipeline.kafka.read(&pipeline.state_topic());
    let record = state.iter().rfind(|record| record.key.as_ref().unwrap().starts_with(b"table/"));
    assert_eq!(
        record.unwrap().json()["keys"],
        json!([[["code", "bytes"]]]),
        "as it has always been"
    );
    let stops = |config: &str, words: &str| {
        pipeline.db.execute("UPDATE kites SET seen = seen + 1");
        configured(&pipeline, config, &["--until-caught-up"])
            .fails_with(1, &["the key of table public.kites has changed", words, "walfeed reset"]);
    };

    stops("table.kites.key_form = 'bare'", "to (code bytes; bare)");
    stops("table.kites.key_form = 'string'", "bare; as a string)");
    stops("topics.routes = [{ from = '.*', to = '$0', key_field = 'from' }]", "; with from = ");
    stops(DEBEZIUM, "as Debezium's bytes)");
    assert_eq!(pipeline.records("kites").len(), 1);

    pipeline.command("reset --yes").exits_with(0);
    catch_up(&pipeline, &format!("{DEBEZIUM}\ndebezium.time = 'connect'"));
    assert_eq!(pipeline.records("kites").len(), 5);
    catch_up(&pipeline, DEBEZIUM);
    stops(&format!("{DEBEZIUM}\ndebezium.binary = 'hex'"), "to (code bytes as Debezium's ");
    stops(&format!("{DEBEZIUM}\nkey_encoding = 'json-with-schema'"), "; beside schema ");
}
