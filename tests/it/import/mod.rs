//! `walfeed import`. Only `debezium` opens a connection.

mod connections;
mod debezium;
mod files;
mod settings;
mod transforms;

use serde_json::json;
use toml::{Table, Value};

use crate::support::*;

/// It is in every secret of these tests.
const SECRET: &str = "hunter2";

const CONNECTOR: &str = "
    name=Shop CDC
    connector.class=io.debezium.connector.postgresql.PostgresConnector
    plugin.name=pgoutput
    database.hostname=127.0.0.1
    database.dbname=shop
    topic.prefix=shop
    table.include.list=public.orders,public.outbox";

const WORKER: &str = "
    bootstrap.servers=127.0.0.1:9092
    key.converter=org.apache.kafka.connect.json.JsonConverter
    key.converter.schemas.enable=false
    value.converter=org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable=false";

/// Imports the usual connector and worker with `lines` on top. Those that begin with `worker:` are the worker's.
fn import(lines: &str) -> Invocation {
    let (worker, own): (Vec<_>, Vec<_>) =
        lines.lines().map(str::trim).partition(|line| line.starts_with("worker:"));
    let connector = Properties::default().with(CONNECTOR).with(&expanded(&own.join("\n")));
    let worker = format!("{WORKER}\n{}", expanded(&worker.join("\n")).replace("worker:", ""));
    import_files(json!(connector.0).to_string(), worker)
}

fn import_files(connector: impl AsRef<[u8]>, worker: impl AsRef<[u8]>) -> Invocation {
    Walfeed::command(&["import", "connector", "--worker", "worker"])
        .file("connector", connector)
        .file("worker", worker)
}

/// Spells out Java's packages.
fn expanded(lines: &str) -> String {
    lines
        .replace("=DBZ.", "=io.debezium.transforms.")
        .replace("=SMT.", "=org.apache.kafka.connect.transforms.")
        .replace("=STRING", "=org.apache.kafka.connect.storage.StringConverter")
        .replace("=JSON", "=org.apache.kafka.connect.json.JsonConverter")
        .replace("=AVRO", "=io.confluent.connect.avro.AvroConverter")
}

/// The file that `command` prints, after a run has got past all of its settings.
#[track_caller]
fn printed(command: Invocation) -> String {
    let imported = command.exits_with(0);
    let text = imported.stdout();
    assert!(!(imported.log() + &text).contains(SECRET));

    // The port is opened after the settings are read, and before any connection.
    let mut run = Walfeed::command(&["run", "--config", "walfeed.toml", "--http", "no address"]);
    let identity = Authority::new().issue("client", &[]);
    for name in text.split("${env:").skip(1).filter_map(|rest| rest.split('}').next()) {
        run = run.env(name, if name.ends_with("_FILE") { "both.pem" } else { "5432" });
    }
    run.file("walfeed.toml", &text)
        .file("both.pem", [identity.certificate_pem(), identity.key_pem()].concat())
        .file("secrets", "user=app\npassword=x")
        .fails_with(2, &["no address"]);
    text
}

/// Asserts that the file holds each of the keys in `expected`, and not those that are `"unset"` there.
#[track_caller]
fn assert_holds(text: &str, expected: &str) {
    fn holds(found: Option<&Value>, expected: &Value) -> bool {
        match expected {
            Value::Table(all) => {
                all.iter().all(|(key, one)| holds(found.and_then(|found| found.get(key)), one))
            }
            _ => found.unwrap_or(&"unset".into()) == expected,
        }
    }
    let [found, wanted] =
        [text, expected].map(|text| Value::Table(text.parse::<Table>().expect(text)));
    assert!(holds(Some(&found), &wanted), "{expected}\nis not in\n{text}");
}

#[track_caller]
fn assert_imports(cases: &[(&str, &str)]) {
    for (lines, expected) in cases {
        assert_holds(&printed(import(lines)), expected);
    }
}

/// Each case is its lines, and the setting that is named.
#[track_caller]
fn assert_refuses(cases: &[(&str, &str)]) {
    for (lines, setting) in cases {
        let refused = import(lines).fails_with(1, &[&format!("cannot match {setting}. Fix")]);
        assert_eq!(refused.stdout(), "");
        assert!(!refused.log().contains(SECRET), "{}", refused.log());
    }
}
