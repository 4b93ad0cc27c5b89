//! A table `hard` with one column for each value that is easy to get wrong, and the JSON that each
//! must become. Every way of reading rows is held to it.

use postgres_protocol::escape::escape_literal;
use serde_json::Value;

use crate::support::*;

struct Case {
    sql_type: &'static str,
    literal: &'static str,
    json: Option<&'static str>,
}

/// A value that is published as the string that it is written as.
const fn same(sql_type: &'static str, literal: &'static str) -> Case {
    Case { sql_type, literal, json: None }
}

const fn json(sql_type: &'static str, literal: &'static str, json: &'static str) -> Case {
    Case { sql_type, literal, json: Some(json) }
}

const TYPES: &str = r#"
    CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
    CREATE DOMAIN fare AS numeric(8,3);
    CREATE DOMAIN tally AS int;
    CREATE DOMAIN small_tally AS tally CHECK (VALUE < 10);
    CREATE DOMAIN flag AS boolean;
    CREATE DOMAIN pair AS int[];
    CREATE DOMAIN frame AS box;
    CREATE TYPE "Mood: [x]" AS ENUM ('so so', 'NULL');
    CREATE TYPE visit AS (n int, at timestamptz, note text);"#;

const CASES: &[Case] = &[
    json("smallint", "-32768", "-32768"),
    json("bigint", "9223372036854775807", "9223372036854775807"),
    json("real", "1.17549435e-38", "1.1754944e-38"),
    json("double precision", "0.1", "0.1"),
    same("double precision", "NaN"),
    same("double precision", "-Infinity"),
    same("numeric(12,2)", "-1234567890.10"),
    same("numeric", "1234567890123456789012345678901234567890.000000000000000000000000000001"),
    same("numeric", "NaN"),
    same("numeric", "Infinity"),
    same("numeric(7,3)", "NaN"),
    same("money", "-92233720368547758.08"),
    json("boolean", "f", "false"),
    same("text", r#"o'clock "quoted" back\slash é 日本 🐘"#),
    same("text", "null"),
    same("text", "unchanged-toast-datum"),
    same("text", "' z[text]:'"),
    json("character(5)", "ab", r#""ab   ""#),
    json("bytea", r"\x00ff275c", r#""AP8nXA==""#),
    same("bit(4)", "0110"),
    same("bit varying", "1"),
    same("uuid", "00000000-0000-4000-8000-00000000abcd"),
    same("date", "0300-05-06 BC"),
    same("date", "infinity"),
    same("date", "23456-01-02"),
    same("date", "1582-10-10"),
    json("timestamp", "1961-04-12 06:07:00.000321", r#""1961-04-12T06:07:00.000321""#),
    same("timestamp", "-infinity"),
    same("timestamp", "294276-12-31 23:59:59.999999"),
    json("timestamptz", "1890-01-01 00:00:00-00:25:21", r#""1890-01-01T00:25:21Z""#),
    same("timestamptz", "0044-03-15 12:00:00+00 BC"),
    same("time", "24:00:00"),
    same("timetz", "10:15:00.5-03:30"),
    json("interval", "1 year 2 mons -3 days 04:05:06.000007", r#""P1Y2M-3DT4H5M6.000007S""#),
    same("json", r#"{"a": 1,  "a": 1e999}"#),
    same("jsonb", "null"),
    same("xml", r#"<a b="c">&amp;</a>"#),
    same("inet", "2001:db8::1/64"),
    same("macaddr8", "08:00:2b:01:02:03:04:05"),
    same("point", "(1.5,-2)"),
    same("int4range", "[1,10)"),
    same("tstzrange", "empty"),
    same("int4multirange", "{[1,3),[5,7)}"),
    same("tsvector", "'cat':1 'dog':2"),
    same("pg_lsn", "16/B374D848"),
    json("integer[]", "{{5,6},{7,NULL}}", "[[5,6],[7,null]]"),
    same("integer[]", "[-1:0]={3,4}"),
    json(
        "text[]",
        r#"{"NULL",NULL,"","p,q","{x}","a\"b"}"#,
        r#"["NULL",null,"","p,q","{x}","a\"b"]"#,
    ),
    json("box[]", "{(1,1),(0,0);(3,3),(2,2)}", r#"["(1,1),(0,0)","(3,3),(2,2)"]"#),
    json("numeric[]", "{1.50,NaN}", r#"["1.50","NaN"]"#),
    json(
        "timestamptz[]",
        r#"{"2020-01-01 00:00:00+00",infinity}"#,
        r#"["2020-01-01T00:00:00Z","infinity"]"#,
    ),
    same("real", "Infinity"),
    same("real", "NaN"),
    json("double precision", "-0", "-0.0"),
    json("double precision", "0.30000000000000004", "0.30000000000000004"),
    json("double precision", "1e100", "1e+100"),
    json("real[]", "{NaN,-Infinity,1.5}", r#"["NaN","-Infinity",1.5]"#),
    json("oid", "4294967295", "4294967295"),
    json("numeric", "3e-40", r#""0.0000000000000000000000000000000000000003""#),
    same("money", "-4321.09"),
    same("money", "92233720368547758.07"),
    json("money[]", "{1000.5,-0.01}", r#"["1000.50","-0.01"]"#),
    same("text", "o'clock'"),
    same("text", ""),
    same("text", "a\nb\t\x01"),
    same(r#""char""#, "x"),
    same("name", "new-tuple:"),
    same("bytea", ""),
    json("bytea[]", r#"{"\\x00ff",NULL}"#, r#"["AP8=",null]"#),
    json("boolean[]", "{t,f}", "[true,false]"),
    same("bit varying", ""),
    same("date", "-infinity"),
    same("timestamp", "0300-05-06 00:00:00 BC"),
    same("timestamptz", "23456-01-02 00:00:00+00"),
    same("timestamptz", "-infinity"),
    same("timetz", "24:00:00-03:30"),
    json("timetz", "01:00+02", r#""01:00:00+02:00""#),
    json("interval", "-0.5 seconds", r#""PT-0.5S""#),
    same("daterange", "[2020-01-02,2020-03-04)"),
    json("regclass", "hard", r#""public.hard""#),
    same("int2vector", "1 2"),
    json("integer[]", "{}", "[]"),
    json("json[]", r#"{"[1]","null",NULL}"#, r#"["[1]","null",null]"#),
    json("fare", "1.5", r#""1.500""#),
    json("fare[]", "{1.5,NULL}", r#"["1.500",null]"#),
    json("tally", "7", "7"),
    json("small_tally", "7", "7"),
    json("small_tally[]", "{7}", "[7]"),
    json("flag", "t", "true"),
    json("pair", "{1,2}", "[1,2]"),
    json("pair[]", r#"{"{1,2}","{3}"}"#, r#"["{1,2}","{3}"]"#),
    json("frame[]", "{(1,1),(0,0);(3,3),(2,2)}", r#"["(1,1),(0,0)","(3,3),(2,2)"]"#),
    same(r#""Mood: [x]""#, "so so"),
    json(r#""Mood: [x]"[]"#, r#"{"so so","NULL",NULL}"#, r#"["so so","NULL",null]"#),
    same("visit", r#"(,"2020-01-02 03:00:00+00","a,b")"#),
    json("visit[]", r#"{"(1,,x)",NULL}"#, r#"["(1,,x)",null]"#),
    same("hstore", r#""a"=>"1", "b"=>NULL"#),
    json("hstore[]", "{a=>1}", r#"["\"a\"=>\"1\""]"#),
    same("citext", "MiXed"),
    json("citext[]", "{MiXed}", r#"["MiXed"]"#),
    same("ltree", "a.b.c"),
];

/// Before PostgreSQL 15 a scale lies between zero and the precision.
const SINCE_15: &[Case] = &[same("numeric(4,-3)", "1234000"), same("numeric(2,6)", "0.000012")];

fn cases() -> impl Iterator<Item = (usize, &'static Case)> {
    CASES.iter().chain(SINCE_15.iter().filter(|_| Postgres::version() >= 15)).enumerate()
}

/// Creates the table, whose key is `id`, and the types that it needs.
pub fn create_table(db: &impl Sql) {
    let columns: String = cases().map(|(n, case)| format!(", v{n} {}", case.sql_type)).collect();
    db.execute(&format!("{TYPES} CREATE TABLE hard (id int PRIMARY KEY{columns})"));
}

/// Inserts one row that holds every value.
pub fn insert(db: &impl Sql, id: i32) {
    let values: Vec<_> = cases().map(|(_, case)| escape_literal(case.literal)).collect();
    db.execute(&format!("INSERT INTO hard VALUES ({id}, {})", values.join(", ")));
}

/// Checks the `before` or `after` of an event, and reports every value that is wrong.
#[track_caller]
pub fn assert_row(row: &Value) {
    let wrong = cases().filter_map(|(n, Case { sql_type, literal, json })| {
        let expected = json.map_or(Value::from(*literal), |json| json.parse().unwrap());
        let found = &row[format!("v{n}")];
        (*found != expected).then(|| format!("{sql_type} {literal}: {found}, not {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}
