//! A column's default in its schema. Debezium evaluates nothing: it takes the expression's first
//! literal, or a zero if the expression calls a function.

use super::codec::Codec;
use crate::change::{Declared, Form};
use crate::encode::schema::Datum;

const CLOCKS: [&str; 5] =
    ["CURRENT_TIMESTAMP", "CURRENT_TIME", "CURRENT_DATE", "LOCALTIME", "LOCALTIMESTAMP"];

pub fn of(declared: &Declared, codec: &Codec) -> Option<Datum> {
    let (sql, sql_type) = (declared.default.as_deref()?, &declared.sql_type);
    if sql_type.domain || sql.starts_with("NULL::") {
        return None;
    }
    if let Form::Enum(_) = sql_type.form {
        let label = sql.rsplit_once("::")?.0.strip_prefix('\'')?.strip_suffix('\'')?;
        return Some(Datum::Text(label.into()));
    }
    let name = sql_type.name.as_str();
    let zero = zero(name)?;
    let text = if is_computed(sql) { zero.into() } else { literal(sql) };
    let text = match name {
        "bool" if text.eq_ignore_ascii_case("true") => "t",
        "bool" => "f",
        "uuid" if text.len() != zero.len() => return None,
        "numeric" if !fits(&text, declared) => return None,
        "date" | "timestamp" | "timestamptz" if text.ends_with("infinity") => return None,
        _ => &text,
    };
    match codec.datum(text.as_bytes(), &mut Vec::new()).ok()? {
        (Datum::Null | Datum::Record(_), _) => None,
        (default, _) => Some(default),
    }
}

/// What stands for a computed default. None for a type whose default Debezium does not read.
fn zero(type_name: &str) -> Option<&'static str> {
    Some(match type_name {
        "bool" | "int2" | "int4" | "int8" | "bit" | "varbit" => "0",
        "numeric" | "float4" | "float8" => "0.0",
        "text" | "varchar" | "bpchar" | "xml" => "",
        "json" | "jsonb" => "{}",
        "uuid" => "00000000-0000-0000-0000-000000000000",
        "date" | "timestamp" | "timestamptz" => "1970-01-01",
        "time" => "00:00:00",
        "interval" => "PT0S",
        _ => return None,
    })
}

/// Whether it is a number that the column holds without rounding.
fn fits(number: &str, declared: &Declared) -> bool {
    let places =
        number.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
    number.ends_with(|c: char| c.is_ascii_digit())
        && declared.digits().is_none_or(|(_, scale)| places as i32 <= scale.max(0))
}

fn is_computed(sql: &str) -> bool {
    let call = sql.strip_prefix('(').unwrap_or(sql);
    let after_name =
        call.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.".contains(c));
    after_name.len() < call.len() && after_name.starts_with('(') || CLOCKS.contains(&sql)
}

/// The first quoted string, or else the whole expression.
fn literal(sql: &str) -> String {
    let Some((_, mut rest)) = sql.split_once('\'') else { return sql.into() };
    let mut pieces = Vec::new();
    while let Some((piece, after)) = rest.split_once('\'') {
        pieces.push(piece);
        rest = after.strip_prefix('\'').unwrap_or("");
    }
    pieces.join("'")
}
