//! What an event's record holds.

use serde_json::json;

use super::*;

const PAGE: &str = include_str!("../../../docs/outbox.md");

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_recipes_publish_what_the_page_shows() {
    let (sql, configs, outputs) = (blocks("sql"), blocks("toml"), blocks("text"));
    assert_eq!([sql.len(), configs.len(), outputs.len()], [3, 2, 2]);
    for ((config, event), output) in configs.iter().zip(&sql[1..]).zip(outputs) {
        let pipeline = Pipeline::new();
        pipeline.db.execute(sql[0]);
        catch_up(&pipeline, config).exits_with(0);
        pipeline.db.execute(event);
        catch_up(&pipeline, config).exits_with(0);

        let topic = output.split_whitespace().nth(1).unwrap();
        let [record] = &pipeline.kafka.read(topic)[..] else { panic!("not one record in {topic}") };
        let names: Vec<_> = record.headers.iter().map(|(name, _)| name.as_str()).collect();
        let (key, value, names) = (shown(&record.key), shown(&record.value), names.join(", "));
        assert_eq!(
            format!("topic    {topic}\nkey      {key}\nvalue    {value}\nheaders  {names}\n"),
            output
        );
        let own = format!("{}.", pipeline.name);
        assert!(!pipeline.kafka.topics().iter().any(|topic| topic.starts_with(&own)));
    }
}

#[test]
fn payloads_keep_their_bytes_and_clearing_up_makes_no_event() {
    let mut both = BothPlugins::new();
    for kind in ["text", "json", "jsonb", "bytea"] {
        // None has a key.
        both.db.execute(&format!(
            "CREATE TABLE of_{kind} (id int, aggregateid {kind}, payload {kind})"
        ));
    }
    both.db.execute(
        "CREATE TABLE placed (n int PRIMARY KEY, kind text, body text, lane int, at timestamptz, trace text) PARTITION BY RANGE (n);
         CREATE TABLE early PARTITION OF placed FOR VALUES FROM (0) TO (100);
         CREATE TABLE late PARTITION OF placed DEFAULT",
    );
    let placing = r#"
        id = "n"
        key = ""
        payload = "body"
        topic = "{column:kind}"
        route = { from = "(.*)Event", to = "{name}.$1" }
        partition = "lane"
        timestamp = "at"
        headers = ["trace:traceparent", "kind", "gone"]
        allow_missing = true"#;
    let config = format!(
        r#"topics.partitions = 3
        table."of_*".outbox.topic = "{{prefix}}.{{table}}"
        message.out.outbox.topic = "{{prefix}}.{{column:aggregatetype}}"
        [table.placed.outbox]{placing}
        [message.placed.outbox]{placing}"#
    );
    both.configure(&[], &config);
    let [pgoutput, _] = both.catch_up();
    assert!(pgoutput.log().contains("outbox public.of_text has no replica identity"));

    let json = r#"{"m":[1,"z"],  "k":null, "n":1.10}"#;
    let message = |payload: &str| {
        emit(
            true,
            &format!(
                r#" {{"id":7,"aggregatetype":"sent","aggregateid":"\u006b","payload": {payload} }}"#
            ),
        )
    };
    both.db.execute(&format!(
        r#"INSERT INTO of_text VALUES (1, 'k', E' "é\n'), (2, 'k', ''), (3, 'k', NULL), (4, 'k', repeat('x', 99999));
        INSERT INTO of_json VALUES (1, '1', '{json}');
        INSERT INTO of_jsonb VALUES (1, '1', '{json}');
        INSERT INTO of_bytea VALUES (1, '\xff', '\x00ff0a');
        DELETE FROM of_text; DELETE FROM of_json; TRUNCATE of_bytea;
        INSERT INTO placed VALUES (1, 'orderEvent', 'row', 2, '2021-03-04 05:06:07.891+01', NULL);
        DELETE FROM placed; TRUNCATE early; TRUNCATE placed;
        SELECT pg_logical_emit_message(true, 'placed',
            '{{"n":2,"kind":"orderEvent","body":[],"lane":2,"at":1614830767000,"trace":"00-ab"}}');
        {}"#,
        [json, r#""a\"b""#, "null"].map(message).concat()
    ));
    both.db.execute(&format!("BEGIN; {} ROLLBACK", message("0")));
    both.catch_up();

    for pipeline in &both.pipelines {
        assert_eq!(
            payloads(pipeline, "of_text"),
            [r#" "\xc3\xa9\n"#, "", "NULL", &"x".repeat(99999)]
        );
        assert_eq!(payloads(pipeline, "of_json"), [json]);
        assert_eq!(payloads(pipeline, "of_jsonb"), [r#"{"k": null, "m": [1, "z"], "n": 1.10}"#]);
        assert_eq!(payloads(pipeline, "of_bytea"), [r"\x00\xff\n"]);
        assert_eq!(payloads(pipeline, "sent"), [json, r#""a\\"b""#, "NULL"]);
    }
    for (topic, key, id) in [("of_bytea", r"\xff", "1"), ("sent", "k", "7")] {
        for records in both.records_in(topic) {
            assert_eq!(
                (&*shown(&records[0].key), records[0].header("id").as_deref()),
                (key, Some(id))
            );
            let ids: Vec<_> = records.iter().map(|r| r.header("__walfeed.id").unwrap()).collect();
            assert!(ids.is_sorted_by(|a, b| a < b) && ids[0].len() == 38, "{ids:?}");
        }
    }
    for records in both.records_in("order") {
        let describe = |record: &Record| {
            let headers =
                record.headers[1..].iter().map(|(name, value)| format!(" {name}={}", shown(value)));
            let (key, value, headers) =
                (shown(&record.key), shown(&record.value), headers.collect::<String>());
            format!("{} {} {key} {value}{headers}", record.partition, record.timestamp)
        };
        assert_eq!(
            records.iter().map(describe).collect::<Vec<_>>(),
            [
                "2 1614830767891 NULL row id=1 traceparent=NULL kind=orderEvent",
                "2 1614830767000 NULL [] id=2 traceparent=00-ab kind=orderEvent"
            ]
        );
    }
}

#[test]
fn column_rules_hold_in_an_outbox() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(TABLE);
    let config = format!("tables = ['outbox']\ntable.outbox.redact = ['payload']\n{SECTION}");
    let config = config.replace("[table.outbox.outbox]\n", "table.outbox.outbox.");
    catch_up(&pipeline, &config).exits_with(0);
    pipeline.db.execute("INSERT INTO outbox VALUES (1, 'a', 'k', 'secret')");
    catch_up(&pipeline, &config).exits_with(0);

    let payloads = payloads(&pipeline, "a");
    assert!(payloads.len() == 1 && !payloads[0].contains("secret"), "{payloads:?}");
}

#[test]
fn an_expanded_payload_can_be_avro_and_is_refused_where_it_would_lose_digits() {
    let pipeline = Pipeline::new();
    let (name, url) = (&pipeline.name, Registry::shared().url());
    let config = format!(
        "tables = ['outbox']\nformat = 'debezium'\nencoding = 'avro'\nregistry.url = '{url}'
        transactions = true\n{SECTION}expand_json = true\nkey_as = 'string'"
    );
    pipeline.db.execute(TABLE);
    catch_up(&pipeline, &config).exits_with(0);
    pipeline.db.execute(
        r#"INSERT INTO outbox VALUES (1, 'a', 'k', '{"n": 1, "in": {"l": ["x"]}}'), (2, 'a', 'k', '{"n": 2, "f": 0.5}');
        DELETE FROM outbox"#,
    );
    pipeline
        .db
        .execute(r#"INSERT INTO outbox VALUES (3, 'a', 'k', '{"f": 0.12345678901234567890}')"#);

    catch_up(&pipeline, &config).fails_with(1, &["column payload", "would round", "allow_loss"]);
    catch_up(&pipeline, &format!("debezium.allow_loss = true\n{config}")).exits_with(0);

    let records = pipeline.kafka.read(&format!("{name}.a"));
    assert_eq!(
        records.iter().map(Record::avro).collect::<Vec<_>>(),
        [
            json!({"n": 1, "in": {"l": ["x"]}}),
            json!({"n": 2, "f": 0.5}),
            json!({"f": 0.12345678901234568})
        ]
    );
    assert_eq!(shown(&records[0].key), "k");
    assert_eq!(pipeline.kafka.read(&format!("{name}.transaction"))[1].avro()["event_count"], 2);
}
