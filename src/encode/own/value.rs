//! One value, from PostgreSQL's text to JSON. Every source of rows goes through here.
//!
//! The text is what the session settings of `postgres::session` produce: ISO dates, UTC, hex
//! `bytea`. Text that is not what its type prints is an error, never a guess.

use std::rc::Rc;

use super::array::write_array;
use super::avro;
use crate::change::{Cell, ValueKind};
use crate::encode::column::Converter;
use crate::encode::json::{write_base64, write_quoted, write_text};
use crate::encode::schema::Schema;
use crate::encode::slot::{Flaw, Slot, Syntax, Written};
use crate::shape::{Plan, PlannedColumn};

/// A column is a value, null, or absent, and absent never turns into null.
pub fn converter(_: &Plan, column: &PlannedColumn) -> Option<Converter> {
    let kind = column.kind.clone();
    Some(Converter {
        schema: Schema { absent: true, ..avro::schema(&kind) },
        convert: Rc::new(move |cell, slot| match cell {
            Cell::Text(text) => fill(&kind, text, slot),
            Cell::Null => Ok(slot.null()),
            Cell::Unchanged | Cell::Absent => Ok(slot.omit()),
        }),
    })
}

#[inline]
fn fill(kind: &ValueKind, text: &[u8], slot: Slot<'_>) -> Result<Written, Flaw> {
    match slot.syntax {
        Syntax::Avro => avro::fill(kind, text, slot),
        Syntax::Text if *kind == ValueKind::Text => slot.text(text),
        Syntax::Text => unquoted(kind, text, slot),
        _ => write_value(kind, text, slot.out).map(|()| Written::Value),
    }
}

/// The value's JSON, or what that holds if it is a string.
pub(super) fn unquoted(kind: &ValueKind, text: &[u8], slot: Slot<'_>) -> Result<Written, Flaw> {
    let start = slot.out.len();
    write_value(kind, text, slot.out)?;
    if slot.out[start] == b'"' {
        let text: String = serde_json::from_slice(&slot.out[start..]).expect("it is a string");
        slot.out.truncate(start);
        return Ok(slot.string(&text));
    }
    Ok(Written::Value)
}

pub fn write_value(kind: &ValueKind, text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    match kind {
        ValueKind::Text => return write_text(text, out),
        ValueKind::Boolean => out.extend_from_slice(match text {
            b"t" => b"true",
            b"f" => b"false",
            _ => return Err("is not a boolean"),
        }),
        ValueKind::Integer if after_integer(text) == Some(b"") => out.extend_from_slice(text),
        ValueKind::Integer => return Err("is not an integer"),
        ValueKind::Float => match text {
            b"NaN" | b"Infinity" | b"-Infinity" => write_quoted(&[text], out),
            // Many JSON readers take -0 for an integer, and lose its sign.
            b"-0" => out.extend_from_slice(b"-0.0"),
            _ if is_number(text) => out.extend_from_slice(text),
            _ => return Err("is not a number"),
        },
        ValueKind::Money { scale } => write_money(text, *scale, out).ok_or("is not an amount")?,
        ValueKind::Bytes => write_bytea(text, out)?,
        ValueKind::Date | ValueKind::Timestamp | ValueKind::TimestampTz => {
            write_moment(kind, text, out).ok_or("is not a date as PostgreSQL prints one")?;
        }
        ValueKind::TimeTz => {
            let hours_only = matches!(text, [.., b'+' | b'-', _, _]);
            return write_text(&[text, if hours_only { b":00" } else { b"" }].concat(), out);
        }
        ValueKind::Array { element, delimiter } => {
            return write_array(element, *delimiter, text, out);
        }
    }
    Ok(())
}

/// What follows the digits that `text` begins with, if it begins with any.
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|c| c.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

/// What follows the JSON integer that `text` begins with.
fn after_integer(text: &[u8]) -> Option<&[u8]> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    digits.strip_prefix(b"0").or_else(|| after_digits(digits))
}

fn after_fraction(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b".").map_or(Some(text), after_digits)
}

fn is_number(text: &[u8]) -> bool {
    match after_integer(text).and_then(after_fraction) {
        Some([]) => true,
        Some([b'e', b'+' | b'-', exponent @ ..]) => after_digits(exponent) == Some(b""),
        _ => false,
    }
}

/// Locales differ in symbols, separators and where the sign goes, but all print every digit.
fn write_money(text: &[u8], scale: usize, out: &mut Vec<u8>) -> Option<()> {
    let digits: Vec<u8> = text.iter().copied().filter(u8::is_ascii_digit).collect();
    let (whole, fraction) = digits.split_at(digits.len().checked_sub(scale.max(1))?);
    let negative = text.iter().any(|c| b"-(".contains(c));
    let sign: &[u8] = if negative { b"-" } else { b"" };
    write_quoted(&[sign, whole, if scale > 0 { b"." } else { b"" }, fraction], out);
    Some(())
}

pub fn bytea(text: &[u8]) -> Result<Vec<u8>, Flaw> {
    let digits = text.strip_prefix(b"\\x");
    digits.and_then(|digits| const_hex::decode(digits).ok()).ok_or("is not bytea in hex")
}

fn write_bytea(text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    let bytes = bytea(text)?;
    out.push(b'"');
    write_base64(&bytes, out);
    out.push(b'"');
    Ok(())
}

/// ISO 8601 holds the years 1 to 9999. Other moments keep PostgreSQL's own spelling.
fn write_moment(kind: &ValueKind, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if matches!(text, b"infinity" | b"-infinity") {
        write_quoted(&[text], out);
        return Some(());
    }
    let moment = text.strip_suffix(b" BC").unwrap_or(text);
    let after_year = after_digits(moment)?;
    let after_date = after_pattern(after_year, b"-00-00")?;
    let zone = match kind {
        ValueKind::Date => after_date,
        _ => after_fraction(after_pattern(after_date, b" 00:00:00")?)?,
    };
    let has_zone = *kind == ValueKind::TimestampTz;
    if zone != if has_zone { b"+00".as_slice() } else { b"" } {
        return None;
    }
    if after_date.is_empty() || text.len() != after_year.len() + 4 {
        write_quoted(&[text], out);
    } else {
        let time = &after_date[1..after_date.len() - zone.len()];
        write_quoted(&[&text[..10], b"T", time, if has_zone { b"Z" } else { b"" }], out);
    }
    Some(())
}

/// What follows `pattern`, in which a zero stands for any digit.
#[inline]
fn after_pattern<'a>(text: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
    let (head, rest) = text.split_at_checked(pattern.len())?;
    let fits =
        |(c, wanted): (&u8, &u8)| if *wanted == b'0' { c.is_ascii_digit() } else { c == wanted };
    head.iter().zip(pattern).all(fits).then_some(rest)
}
