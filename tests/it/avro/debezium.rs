//! Debezium's format in Avro, beside what Connect's Avro conversion makes of the real Debezium's records.

use serde_json::Value;

use crate::support::*;

const WITH_SCHEMAS: &str = "key.converter.schemas.enable=true
    value.converter.schemas.enable=true
    skipped.operations=none
    message.prefix.include.list=hi";

fn variant(label: &str, properties: &str, config: &str) -> Variant {
    let config = format!(
        "encoding = 'avro'\nregistry.url = '{}'\nmessage_prefixes = ['hi']\ntopics.partitions = 1
         table.'*'.operations = ['create', 'update', 'delete', 'truncate']
         debezium.null_as_default = true\n{config}",
        Registry::shared().url()
    );
    Variant::new(label, &format!("{WITH_SCHEMAS}\n{properties}"), &config)
}

/// Asserts that `ours` has the schema that `theirs` is converted to, and returns both in Avro.
#[track_caller]
fn converted(theirs: &Option<Vec<u8>>, ours: &Option<Vec<u8>>) -> Option<[Vec<u8>; 2]> {
    assert_eq!(theirs.is_some(), ours.is_some());
    let ((schema, datum), ours) = (convert_to_avro(theirs.as_ref()?), ours.clone()?);
    // Confluent's gives a field no doc, and spells a default of bytes as Avro does in both places.
    let schema = regex_lite::Regex::new(r#","doc":"[^"]*""#).unwrap().replace_all(&schema, "");
    let schema = schema.replace("AJY=", "\\u0000\u{96}");
    assert_eq!(Registry::shared().schema(schema_id(&ours)), schema);
    Some([[&ours[..5], &datum].concat(), ours])
}

fn without_clocks(bytes: Vec<u8>) -> Value {
    let mut value = read_avro(&bytes, None);
    for place in ["/ts_ms", "/ts_us", "/ts_ns", "/source/version"] {
        value.pointer_mut(place).map(Value::take);
    }
    value
}

#[test]
fn schemas_keys_and_values_are_those_of_connects_converter() {
    let db = Database::new();
    // Debezium knows pgvector's types by their names.
    db.superuser().execute(
        "CREATE EXTENSION hstore; CREATE TYPE sparsevec;
         CREATE FUNCTION vec_in(cstring) RETURNS sparsevec LANGUAGE internal STRICT AS 'textin';
         CREATE FUNCTION vec_out(sparsevec) RETURNS cstring LANGUAGE internal STRICT AS 'textout';
         CREATE TYPE sparsevec (INPUT = vec_in, OUTPUT = vec_out, LIKE = text)",
    );
    db.execute(
        "CREATE TYPE mood AS ENUM ('calm', 'bold');
         CREATE TABLE kites (id serial, code varchar(9), price numeric(9,2) DEFAULT 1.5, PRIMARY KEY (id, code, price),
             small smallint NOT NULL, flag boolean DEFAULT true, ratio real DEFAULT 0.5, wide float8, note text DEFAULT 'é',
             free numeric, other numeric NOT NULL, day date, at timestamp(3), zoned timestamptz, clock time(3), span interval,
             data bytea, doc jsonb, uid uuid, bits bit(9), mood mood, tags text[], sums numeric[], pairs hstore, spot point,
             sparse sparsevec)",
    );
    let modes = "time.precision.mode=connect\nhstore.handling.mode=map";
    let both = Differential::start(
        &db,
        [
            variant("defaults", "", ""),
            variant("modes", modes, "debezium.time = 'connect'\ndebezium.hstore = 'map'"),
        ],
    );
    both.execute(
        r#"INSERT INTO kites VALUES (DEFAULT, repeat('é', 9), -12.34, -7, false, 1.1, 1e100, repeat('long ', 99), 1.500, 1e30,
               '2020-02-29', '1961-04-12 06:07:00.5', now(), '23:59:59.999', '1 day', '\x00ff', '{"a": 1}', gen_random_uuid(),
               '101010101', 'bold', '{a,NULL}', '{1.5}', 'a=>1, b=>NULL', '(1.5,-2)', '{3:1.5}/9');
           INSERT INTO kites (code, small, other, flag, tags) VALUES ('', 0, 0, NULL, '{}');
           UPDATE kites SET small = 1 WHERE id = 1; UPDATE kites SET id = 3 WHERE id = 2; DELETE FROM kites WHERE id = 1;
           TRUNCATE kites; SELECT pg_logical_emit_message(true, 'hi', 'there')"#,
    );

    for outcome in both.finish().0 {
        let counts = |topics: &std::collections::BTreeMap<String, Vec<Record>>| {
            topics.values().map(Vec::len).collect::<Vec<_>>()
        };
        assert_eq!([counts(&outcome.debezium), counts(&outcome.walfeed)], [[1, 9], [1, 9]]);
        for (theirs, ours) in
            outcome.debezium.values().flatten().zip(outcome.walfeed.values().flatten())
        {
            converted(&theirs.key, &ours.key).inspect(|[theirs, ours]| assert_eq!(theirs, ours));
            let values = converted(&theirs.value, &ours.value).map(|both| both.map(without_clocks));
            values.inspect(|[theirs, ours]| assert_eq!(theirs, ours));
            let new_id = |record: &Record| {
                let key = record.header("__debezium.newkey")?;
                Some(key.parse::<Value>().unwrap()["id"].clone())
            };
            assert_eq!(new_id(theirs), new_id(ours), "headers stay JSON");
        }
    }
}
