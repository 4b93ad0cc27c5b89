//! Topics from patterns, columns and routes.

use super::*;

const BY_HOME: &str = "table.kites.topic = '{prefix}.{table}.{column:home}'";
const KITES: &str =
    "CREATE TABLE kites (id int PRIMARY KEY, home text); ALTER TABLE kites REPLICA IDENTITY FULL";

fn topics(pipeline: &Pipeline) -> Vec<String> {
    let prefix = format!("{}.", pipeline.name);
    let all = pipeline.kafka.topics();
    all.iter().filter_map(|topic| topic.strip_prefix(&prefix)).map(String::from).collect()
}

#[test]
fn a_row_follows_its_column_and_a_truncate_reaches_every_topic_that_was_used() {
    let mut both = BothPlugins::new();
    both.db.execute(&format!("{KITES}; INSERT INTO kites VALUES (1, 'eu')"));
    both.configure(&["--snapshot", "initial"], BY_HOME);
    both.catch_up();
    assert_eq!(topics(&both.pipelines[0]), ["kites.eu"]);
    both.db.execute(
        "INSERT INTO kites VALUES (2, NULL), (3, 'us'); UPDATE kites SET home = 'us' WHERE id < 3;
         UPDATE kites SET home = 'us' WHERE id = 3; DELETE FROM kites WHERE id = 1",
    );
    both.catch_up();
    both.db.execute("TRUNCATE kites");

    both.catch_up();

    let left = |first, id| json!([[first, id], ["d", id], ["tombstone", id], ["t", null]]);
    let us =
        json!([["c", 3], ["c", 1], ["c", 2], ["u", 3], ["d", 1], ["tombstone", 1], ["t", null]]);
    for (topic, expected) in
        [("kites.eu", left("r", 1)), ("public.kites", left("c", 2)), ("kites.us", us)]
    {
        for records in both.records_in(topic) {
            assert_eq!(Value::from(ops(&records)), expected, "{topic}");
        }
    }
}

#[test]
fn values_that_kafka_does_not_allow_each_get_a_topic_until_the_limit() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(KITES);
    let limited = |limit: u32| format!("{BY_HOME}\ntopics.chosen_limit = {limit}");
    catch_up(&pipeline, &limited(6));
    pipeline.db.execute(
        "INSERT INTO kites VALUES (1, 'a_b'), (2, 'a.b'), (3, 'a b'), (4, ''), (5, repeat('x', 300)), (6, repeat('x', 301))",
    );
    catch_up(&pipeline, &limited(6));
    pipeline.db.execute("INSERT INTO kites VALUES (7, 'one more')");

    configured(&pipeline, &limited(6), &["--until-caught-up"])
        .fails_with(1, &["rows have chosen 6 topics", "topics.chosen_limit"]);

    assert_eq!(topics(&pipeline).len(), 6);
    catch_up(&pipeline, &limited(7));
    for topic in topics(&pipeline) {
        assert_eq!(pipeline.kafka.read(&format!("{}.{topic}", pipeline.name)).len(), 1, "{topic}");
    }
    assert!(topics(&pipeline).contains(&"kites.a_b".into()));
}

#[test]
fn a_row_cannot_choose_the_state_topic_or_a_name_that_kafka_takes_for_another() {
    let pipeline = Pipeline::new();
    let name = &pipeline.name;
    pipeline.db.execute(KITES);
    let config = format!(
        "format = 'debezium'\ndead_letter_topic = '{name}.dead'\ntable.kites.topic = '{{column:home}}'"
    );
    catch_up(&pipeline, &config);
    pipeline.db.execute(&format!(
        "INSERT INTO kites VALUES (1, '_walfeed.{name}'), (2, '{name}.a.b'), (3, '{name}.a_b')"
    ));

    catch_up(&pipeline, &config);

    let notes = pipeline.kafka.read(&format!("{name}.dead"));
    let errors: Vec<String> = notes.iter().map(|note| note.json()["error"].to_string()).collect();
    assert!(
        errors[0].contains("keeps for itself") && errors[1].contains("only in dots"),
        "{errors:?}"
    );
    assert_eq!(topics(&pipeline), ["a.b", "dead"]);
}

#[test]
fn routes_merge_tables_and_rename_messages_and_chosen_topics() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(&format!(
        "{KITES}; CREATE TABLE reels_1 (id int PRIMARY KEY); CREATE TABLE reels_2 (id int PRIMARY KEY)"
    ));
    let config = format!(
        r"message_prefixes = ['note']
        {BY_HOME}
        [[topics.routes]]
        from = '(.*)\.public\.reels_\d'
        to = '$1.reels'
        key_field = 'shard'
        key_from = '.*_(\d)'
        key_to = '$1'
        [[topics.routes]]
        from = '(.*)\.(message|kites\.e.)'
        to = '$1.rest'"
    );
    catch_up(&pipeline, &config);
    pipeline.db.execute(
        "INSERT INTO reels_1 VALUES (1); INSERT INTO reels_2 VALUES (1); INSERT INTO kites VALUES (1, 'eu');
         SELECT pg_logical_emit_message(true, 'note', 'hello')",
    );

    catch_up(&pipeline, &config);

    assert_eq!(topics(&pipeline), ["reels", "rest"]);
    let keys = |topic: &str| -> Value {
        pipeline
            .kafka
            .read(&format!("{}.{topic}", pipeline.name))
            .iter()
            .map(Record::key_json)
            .collect()
    };
    assert_eq!(keys("reels"), json!([{"id": 1, "shard": "1"}, {"id": 1, "shard": "2"}]));
    assert_eq!(keys("rest"), json!([{"id": 1}, {"prefix": "note"}]));
}
