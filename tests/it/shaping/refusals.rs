//! Options that cannot apply are refused, by a run before it publishes anything, and by `check`.

use super::*;

#[test]
fn options_that_contradict_each_other_or_the_format_are_bad_usage() {
    for (config, cause) in [
        ("table.a.topic = '{tabel}'", "is not a name that Kafka allows"),
        ("table.a.add_fields = ['op']", "are about flat rows"),
        ("table.a = { flat = true, tombstones = false }", "tombstones contradicts flat_deletes"),
        ("table.a = { flat = true, flat_deletes = 'null' }", "belongs to Debezium's format"),
        ("table.a.key_form = 'struct-string'", "belongs to Debezium's format"),
        ("table.a.key = ['b', 'b']", "names a column twice"),
        (
            "format = 'debezium'\ntable.'*'.flat = true\ntable.a.operations = ['truncate']",
            "cannot show a truncate",
        ),
        (
            "format = 'debezium'\nencoding = 'json-with-schema'\ntable.a.nested_json = true",
            "no schema describes",
        ),
        ("topics.routes = [{ from = '(a', to = 'b' }]", "\"(a\" cannot be used"),
        ("topics.routes = [{ from = 'a', to = '$1' }]", "names no group"),
        ("topics.routes = [{ from = 'a', to = 'b', key_to = 'c' }]", "need each other"),
        (
            "transactions = true\ntopics.routes = [{ from = '.*', to = '{prefix}.all' }]",
            "\"{prefix}.all\" is not a name",
        ),
        (
            "message_prefixes = ['*']\ntopics.routes = [{ from = '.*', to = '{column:a}' }]",
            "\"{column:a}\" is not a name",
        ),
        (
            "format = 'debezium'\nencoding = 'json-with-schema'\nmessage.out.outbox = {}
            topics.routes = [{ from = '.*[.](eu|us)', to = 'all', rename_schemas = true }]",
            "rename_schemas matches outbox.event.eu",
        ),
    ] {
        for command in ["run", "check"] {
            Walfeed::command(&[
                command,
                "--name",
                "shop",
                "--table",
                "a",
                "--config",
                "walfeed.toml",
            ])
            .args(&["--postgres", "host=/nowhere", "--kafka", &Kafka::shared().bootstrap()])
            .file("walfeed.toml", config)
            .fails_with(2, &[cause]);
        }
    }
}

#[test]
fn options_that_do_not_fit_their_table_are_refused() {
    let pipeline = Pipeline::new();
    let cases = [
        (
            "id int PRIMARY KEY",
            "topic = 'x.{column:home}'",
            "column home of table public.t0 is missing",
        ),
        (
            "id int PRIMARY KEY, home text",
            "topic = 'x.{column:home}'",
            "not in its replica identity",
        ),
        (
            "id int PRIMARY KEY, home text",
            "topic = 'x.{column:home}', redact = ['home']",
            "name would show it",
        ),
        ("a int, b int, PRIMARY KEY (a, b)", "key_form = 'bare'", "has 2 fields"),
        ("id int PRIMARY KEY", "flat = true, key = []", "cannot say which row it replaces"),
        ("id int PRIMARY KEY", "add_headers = ['lsn:at']", "\"lsn:at\" names nothing"),
        ("id int PRIMARY KEY", "flat = true, add_fields = ['op as id']", "field id twice"),
        ("id int PRIMARY KEY", "topic = 'bad'", "topic \"b d\", which Kafka does not allow"),
        ("id int PRIMARY KEY", "topic = 'shard{column:id}'", "rename_schemas matches shard1"),
    ];
    let mut config = "topics.routes = [{ from = 'bad', to = 'b d' },
        { from = 'shard[0-9]', to = 'all', key_field = 'shard' }]\n"
        .to_owned();
    for (nth, (columns, options, _)) in cases.iter().enumerate() {
        pipeline.db.execute(&format!("CREATE TABLE t{nth} ({columns})"));
        config += &format!("table.t{nth} = {{ {options} }}\n");
    }

    let check = pipeline.command("check --json --table public.* --config walfeed.toml");
    let report = check.file("walfeed.toml", &config).exits_with(1).stdout().replace("\\\"", "\"");

    for (nth, (.., cause)) in cases.iter().enumerate() {
        assert!(report.contains(cause), "{cause} is not in {report}");
        configured(&pipeline, &config, &["--until-caught-up", "--table", &format!("t{nth}")])
            .fails_with(1, &[cause]);
    }
    assert!(pipeline.db.slots().is_empty());
}
