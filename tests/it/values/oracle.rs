//! PostgreSQL as the oracle: what is published of a random value casts back to that value.

use std::collections::HashMap;

use base64::Engine;
use postgres_protocol::escape::escape_literal;
use serde_json::value::RawValue;

use crate::support::*;

const ROWS: usize = 200;

/// Each call of these makes a new random value.
const MAKERS: &str = r#"
    CREATE FUNCTION pick(low numeric, high numeric) RETURNS numeric LANGUAGE sql
        AS 'SELECT floor(low + (high - low) * random()::numeric)';
    CREATE FUNCTION one(VARIADIC options text[]) RETURNS text LANGUAGE sql
        AS 'SELECT options[pick(1, cardinality(options) + 1)]';
    CREATE FUNCTION words() RETURNS text LANGUAGE sql AS $$
        SELECT coalesce(string_agg(one('''', '"', '\', ',', ';', '{', '}', '(', ' ', 'NULL', 'null',
            ' a[text]:', chr(pick(1, 128)::int), chr(pick(128, 55000)::int), '🐘'), ''), '')
        FROM generate_series(1, pick(0, 6)) $$;
    CREATE FUNCTION a_float(digits int) RETURNS text LANGUAGE sql AS $$
        SELECT one('NaN', '-Infinity', '-0', random()::text, pick(-999, 999)::text,
            (pick(-9, 9) + 0.1 + round(random()::numeric, 15) * 0.8) || 'e' || pick(-digits, digits)) $$;
    CREATE FUNCTION a_moment() RETURNS text LANGUAGE sql AS $$
        SELECT one('infinity', day || clock, day || clock, day || ' 00:00', '0001-01-01' || clock,
            '9999-12-31' || clock, 'J' || pick(2, 1721426) || clock, 'J' || pick(2, 1e8) || clock)
        FROM (SELECT 'J' || pick(1721426, 2500000) AS day,
            ' ' || time '00:00' + random() * interval '24h' AS clock) parts $$;
    CREATE TYPE mixed AS (note text, at timestamptz, data bytea, list float8[]);
    CREATE DOMAIN ratio AS float8;"#;

const TYPES: &[(&str, &str)] = &[
    ("boolean", "random() < 0.5"),
    ("smallint", "pick(-32768, 32767)"),
    ("bigint", "pick(-9223372036854775808, 9223372036854775807)"),
    ("real", "a_float(37)"),
    ("float8", "a_float(307)"),
    ("ratio", "a_float(20)"),
    ("numeric", "a_float(60)"),
    ("money", "pick(-1e18, 1e18) / 10 ^ pick(2, 20)"),
    ("text", "words()"),
    ("character(40)", "words()"),
    ("bytea", "substr(sha256(random()::text::bytea), 1, pick(0, 9)::int)"),
    ("varbit", "substr(pick(0, 1e9)::int::bit(32)::text, pick(1, 34)::int)"),
    ("date", "a_moment()::timestamp"),
    ("timestamp", "a_moment()"),
    ("timestamptz", "a_moment()::timestamp AT TIME ZONE 'Europe/Dublin'"),
    ("time", "time '00:00' + random() * interval '24h'"),
    ("timetz", "time '00:00' + random() * interval '24h' || one('+00', '-03', '+05:45', '-1:2:3')"),
    (
        "interval",
        "make_interval(0, pick(-99, 99)::int, 0, pick(-9, 9)::int, pick(-1e6, 1e6)::int, 0, random() - 0.5)",
    ),
    ("json", "json_build_object(words(), random(), words(), ARRAY[words()])"),
    ("jsonb", "to_jsonb(words())"),
    ("uuid", "md5(random()::text)"),
    ("inet", "inet '::' + pick(0, 1e18)::bigint"),
    ("box", "box(point(random(), random()), point(-random(), 1e20 * random()))"),
    ("tstzrange", "tstzrange(a_moment()::timestamptz, NULL)"),
    ("mixed", "ROW(words(), a_moment(), convert_to(words(), 'UTF8'), ARRAY[random()])"),
];

/// The type of each column, and the SQL that makes a value of it.
fn columns() -> Vec<(String, String)> {
    let with_array = |(sql_type, maker): &(&str, &str)| {
        let one = format!("CASE WHEN random() < 0.9 THEN ({maker})::{sql_type} END");
        let array = format!(
            "CASE pick(0, 4) WHEN 0 THEN '{{}}' WHEN 1 THEN ARRAY[{one}, {one}]
             WHEN 2 THEN ARRAY[[{one}], [{one}]] ELSE array_fill({one}, '{{2}}', '{{-1}}') END"
        );
        [(sql_type.to_string(), one), (format!("{sql_type}[]"), array)]
    };
    TYPES.iter().flat_map(with_array).collect()
}

/// What a consumer would hand to PostgreSQL. Numbers keep their digits as they were published.
fn input_text(sql_type: &str, json: &RawValue) -> Option<String> {
    if let Ok(items) = serde_json::from_str::<Option<Vec<&RawValue>>>(json.get()) {
        let element = sql_type.trim_end_matches("[]");
        let item = |item: &RawValue| match input_text(element, item) {
            None => "NULL".to_owned(),
            Some(level) if item.get().starts_with('[') => level,
            Some(text) => format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
        };
        let items: Vec<_> = items?.into_iter().map(item).collect();
        return Some(format!("{{{}}}", items.join(if element == "box" { ";" } else { "," })));
    }
    let text = serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned());
    if sql_type != "bytea" {
        return Some(text);
    }
    let bytes = base64::engine::general_purpose::STANDARD.decode(text).unwrap();
    Some(format!(r"\x{}", const_hex::encode(bytes)))
}

fn fields(json: &[u8]) -> HashMap<String, &RawValue> {
    serde_json::from_slice(json).unwrap()
}

#[test]
fn what_is_published_casts_back_to_the_same_value() {
    let (both, columns) = (BothPlugins::new(), columns());
    let session = both.db.session();
    let list = |item: &dyn Fn(usize, &(String, String)) -> String| {
        columns.iter().enumerate().map(|(n, column)| item(n, column)).collect::<Vec<_>>().join(", ")
    };
    let definitions = list(&|n, (sql_type, _)| format!("v{n} {sql_type}"));
    session.execute(&format!("{MAKERS} CREATE TABLE lots (id int PRIMARY KEY, {definitions})"));
    both.catch_up();
    session.execute(&format!(
        "SET jit = off; SELECT setseed(0.42);
         INSERT INTO lots SELECT id, {} FROM generate_series(1, {ROWS}) id",
        list(&|_, (_, maker)| maker.clone())
    ));

    both.catch_up();

    // With these settings, two values of a type that print alike are the same.
    let stored = format!("SELECT {} FROM lots ORDER BY id", list(&|n, _| format!("v{n}")));
    let stored = session.query(&stored);
    for records in both.records_in("public.lots") {
        assert_eq!(records.len(), ROWS);
        for (record, stored) in records.iter().zip(&stored) {
            let after = fields(fields(record.value.as_ref().unwrap())["after"].get().as_bytes());
            let casts = list(&|n, (sql_type, _)| {
                let text = input_text(sql_type, after[&format!("v{n}")]);
                format!("{}::{sql_type}", text.map_or("NULL".into(), |text| escape_literal(&text)))
            });
            let cast_back = session.query(&format!("SELECT {casts}")).remove(0);
            for (n, (sql_type, _)) in columns.iter().enumerate() {
                assert_eq!(cast_back[n], stored[n], "{sql_type} {}", after[&format!("v{n}")]);
            }
        }
    }
}
