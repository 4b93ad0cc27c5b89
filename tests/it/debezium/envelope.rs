//! Keys, envelopes, headers and topics, beside Debezium's.

use crate::support::*;

const TABLES: &str = r#"
    CREATE TABLE kites (id int PRIMARY KEY, tag text NOT NULL, note text,
                        twice int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE TABLE whole (id int PRIMARY KEY, tag text);
    CREATE TABLE reversed (a int, b text, c int, PRIMARY KEY (b, a) INCLUDE (c));
    CREATE TABLE indexed (id int NOT NULL, tag text);
    CREATE UNIQUE INDEX by_id ON indexed (id);
    ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_id;
    CREATE TABLE uniques (a int, b text, c int, d int);
    CREATE UNIQUE INDEX u3 ON uniques (a);
    CREATE UNIQUE INDEX u2 ON uniques (c, b) INCLUDE (d) WHERE a > 0;
    CREATE UNIQUE INDEX u1 ON uniques (a, lower(b));
    CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
    CREATE TABLE keyless (id int, tag text);
    CREATE TABLE priced (price numeric(20, 10), day date, at timestamp, PRIMARY KEY (price, day, at));
    CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE parts_high PARTITION OF parts DEFAULT;
    CREATE TABLE "Odd näme.x-🪁" ("1st" int PRIMARY KEY, "a b_c.é€" text);
    ALTER TABLE whole REPLICA IDENTITY FULL;
    ALTER TABLE uniques REPLICA IDENTITY FULL;
    ALTER TABLE deferred REPLICA IDENTITY FULL;
    ALTER TABLE keyless REPLICA IDENTITY FULL"#;

/// One transaction to a line.
const WORKLOAD: &str = r#"
    INSERT INTO kites VALUES (1, 'red', 'a'), (2, 'blue', NULL)
    UPDATE kites SET tag = 'green' WHERE id = 1; UPDATE kites SET id = 3 WHERE id = 2
    SELECT pg_logical_emit_message(true, 'note', '\xfbff'::bytea); DELETE FROM kites WHERE id = 1
    SELECT pg_logical_emit_message(false, 'other', 'alone'), pg_logical_emit_message(true, 'private', '')
    INSERT INTO whole VALUES (1, 'a'), (2, NULL); UPDATE whole SET tag = 'b'; UPDATE whole SET id = id + 2
    DELETE FROM whole WHERE id = 3
    INSERT INTO reversed VALUES (1, E'q"\\\n\u00e9', 3); UPDATE reversed SET a = 2; DELETE FROM reversed
    INSERT INTO indexed VALUES (1, 'a'); UPDATE indexed SET tag = 'b'; UPDATE indexed SET id = 2; DELETE FROM indexed
    INSERT INTO uniques VALUES (1, NULL, 3, 4); UPDATE uniques SET a = 2; UPDATE uniques SET b = 'x'; DELETE FROM uniques
    INSERT INTO deferred VALUES (1), (2); UPDATE deferred SET id = 3 - id
    INSERT INTO keyless VALUES (1, NULL), (2, 'b'); UPDATE keyless SET id = id + 1; DELETE FROM keyless WHERE id = 2
    INSERT INTO priced VALUES (0, '2027-01-02', '2027-01-02 03:04:05.678'); UPDATE priced SET price = -12.8
    UPDATE priced SET price = 0.00005, day = '1969-01-01', at = '2027-01-02'
    INSERT INTO parts VALUES (1), (2), (11); UPDATE parts SET id = 12 WHERE id = 2; DELETE FROM parts WHERE id = 1
    INSERT INTO "Odd näme.x-🪁" VALUES (1, 'a'); UPDATE "Odd näme.x-🪁" SET "1st" = 2
    TRUNCATE kites, keyless; INSERT INTO kites VALUES (4, 'new')"#;

const WITH_SCHEMAS: &str = "key.converter.schemas.enable=true\nvalue.converter.schemas.enable=true";
const MESSAGES: &str = "message_prefixes = ['*']\nexclude_message_prefixes = ['priv*']";

fn variants() -> Vec<Variant> {
    let variant = |label, properties: &str, config: &str| {
        let properties = format!("message.prefix.exclude.list=priv.*\n{properties}");
        Variant::new(label, &properties, &format!("{MESSAGES}\n{config}"))
    };
    vec![
        variant("defaults", "", ""),
        // It does not tell a transaction's origin, and reports commits that change no table.
        variant("test_decoding", "", "plugin = 'test_decoding'")
            .mask(r#""sequence":"\[([^,]*),|"origin":(.*?),"origin_lsn":(\w+)"#),
        variant(
            "schemas, roots, truncates and chosen keys",
            &format!(
                "{WITH_SCHEMAS}
                publish.via.partition.root=true
                skipped.operations=none
                extended.headers.enabled=false
                message.key.columns=public.whole:tag,id;public.keyless:id
                heartbeat.interval.ms=1000
                schema.name.adjustment.mode=avro
                field.name.adjustment.mode=avro_unicode"
            ),
            "encoding = 'json-with-schema'
            table.'public.*'.operations = ['create', 'update', 'delete', 'truncate']
            table.whole.key = ['tag', 'id']
            table.keyless.key = ['id']
            [debezium]
            partition_root = true
            context_headers = false
            heartbeat_ms = 1000
            schema_names = 'avro'
            field_names = 'avro-unicode'",
        ),
        variant(
            "Debezium's publication, and other names",
            &format!(
                "{WITH_SCHEMAS}
                value.converter.replace.null.with.default=false
                time.precision.mode=connect
                binary.handling.mode=base64-url-safe
                schema.name.adjustment.mode=avro_unicode
                field.name.adjustment.mode=avro"
            ),
            "encoding = 'json-with-schema'
            publications = ['$NAME']
            [debezium]
            null_as_default = false
            time = 'connect'
            binary = 'base64-url-safe'
            schema_names = 'avro-unicode'
            field_names = 'avro'",
        ),
    ]
}

#[test]
fn changes_have_the_same_topics_keys_envelopes_and_headers() {
    let db = Database::new();
    db.execute(TABLES);
    let origin = unique_name("origin");
    db.superuser().execute(&format!("SELECT pg_replication_origin_create('{origin}')"));
    let both = Differential::start(&db, variants());
    WORKLOAD.lines().skip(1).for_each(|transaction| both.execute(transaction));
    // A new run of walfeed must remember the last commit.
    both.catch_up();
    both.superuser().execute(&format!(
        "SELECT pg_replication_origin_session_setup('{origin}');
         SELECT pg_replication_origin_xact_setup('1/23', now()); INSERT INTO whole VALUES (9)"
    ));
    let mut outcomes = both.finish();

    // Each beats at its own times.
    let beating = &mut outcomes.0[2];
    let topic = format!("__debezium-heartbeat.{}", beating.name);
    for side in [&mut beating.debezium, &mut beating.walfeed] {
        side.get_mut(&topic).expect("heartbeats").truncate(1);
    }
    outcomes.assert_same();
}

#[test]
fn a_snapshot_marks_its_first_and_last_rows_alike() {
    let db = Database::new();
    db.execute(
        "CREATE TABLE e_empty (id int PRIMARY KEY);
         CREATE TABLE d (id int PRIMARY KEY);
         CREATE TABLE c (id int PRIMARY KEY); CREATE TABLE b_long (id int PRIMARY KEY, pad text);
         CREATE TABLE b_empty (id int PRIMARY KEY); CREATE TABLE a (id int PRIMARY KEY);
         INSERT INTO a VALUES (1), (2), (3); INSERT INTO c VALUES (1); INSERT INTO d VALUES (1), (2);
         INSERT INTO b_long SELECT generate_series(1, 30), repeat('x', 10000)",
    );
    let variant = Variant::new("snapshot", "snapshot.mode=initial", "snapshot = 'initial'");
    let both = Differential::start(&db, [variant]);
    both.execute("INSERT INTO a VALUES (4)");
    both.finish().assert_same();
}
