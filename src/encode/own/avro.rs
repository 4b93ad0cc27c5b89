//! One value, from PostgreSQL's text to Avro.
//!
//! What Avro's type for a column cannot hold, such as an infinite date, is a string in the same
//! union, and is spelled as in JSON.

use std::rc::Rc;

use jiff::civil::{Date, DateTime, date};

use super::array::{MAX_DIMENSIONS, Token, Tokens};
use super::value::{bytea, unquoted, write_value};
use crate::change::ValueKind;
use crate::encode::avro::{DATE, INSTANT, TIMESTAMP, prefixed};
use crate::encode::schema::{Schema, Type};
use crate::encode::slot::{Flaw, Slot, Written};

const EPOCH: Date = date(1970, 1, 1);
const SECONDS_PER_DAY: i64 = 86_400;

pub fn schema(kind: &ValueKind) -> Schema {
    let or_text =
        |kind, logical| Schema { logical, others: vec![Type::Text.into()], ..Schema::new(kind) };
    match kind {
        ValueKind::Boolean => Type::Boolean.into(),
        ValueKind::Integer => Type::Int64.into(),
        ValueKind::Float => Type::Float64.into(),
        ValueKind::Bytes => Type::Bytes.into(),
        ValueKind::Date => or_text(Type::Int32, Some(DATE)),
        ValueKind::Timestamp => or_text(Type::Int64, Some(TIMESTAMP)),
        ValueKind::TimestampTz => or_text(Type::Int64, Some(INSTANT)),
        ValueKind::Array { element, .. } => or_text(array(element, MAX_DIMENSIONS), None),
        ValueKind::Text | ValueKind::Money { .. } | ValueKind::TimeTz => Type::Text.into(),
    }
    .optional()
}

/// Any array column can hold any number of dimensions, whatever was declared.
fn array(element: &ValueKind, dimensions: usize) -> Type {
    let mut item = schema(element);
    item.others.extend((dimensions > 1).then(|| array(element, dimensions - 1).into()));
    Type::Array(Rc::new(item))
}

pub fn fill(kind: &ValueKind, text: &[u8], mut slot: Slot<'_>) -> Result<Written, Flaw> {
    match kind {
        ValueKind::Text => slot.text(text),
        ValueKind::Integer => Ok(slot.integer(parse(text).ok_or("is not an integer")?)),
        ValueKind::Bytes => Ok(slot.bytes(&bytea(text)?)),
        ValueKind::Money { .. } | ValueKind::TimeTz => unquoted(kind, text, slot),
        ValueKind::Boolean => check(kind, text, &mut slot).map(|()| slot.boolean(text == b"t")),
        ValueKind::Float => check(kind, text, &mut slot).map(|()| slot.number(text)),
        ValueKind::Date | ValueKind::Timestamp | ValueKind::TimestampTz => {
            check(kind, text, &mut slot)?;
            match since_epoch(kind, text) {
                Some(count) => Ok(slot.integer(count)),
                None => slot.avro_other(0).text(text),
            }
        }
        // Avro cannot say that an array starts at another index than 1.
        ValueKind::Array { .. } if text.starts_with(b"[") => slot.avro_other(0).text(text),
        ValueKind::Array { element, delimiter } => {
            let mut tokens = Tokens::new(text, *delimiter)?;
            fill_array(element, &mut tokens, slot)?;
            tokens.finish().map(|()| Written::Value)
        }
    }
}

/// Both encodings refuse the same text.
#[inline]
fn check(kind: &ValueKind, text: &[u8], slot: &mut Slot<'_>) -> Result<(), Flaw> {
    let start = slot.out.len();
    write_value(kind, text, slot.out).map(|()| slot.out.truncate(start))
}

#[inline]
fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// In days or microseconds, for the years 1 to 9999: those that most languages can hold.
fn since_epoch(kind: &ValueKind, text: &[u8]) -> Option<i64> {
    let text = Some(text.strip_suffix(b"+00").unwrap_or(text)).filter(|text| text[4] == b'-')?;
    let parser = jiff::fmt::temporal::DateTimeParser::new();
    let moment: DateTime = parser.parse_datetime(text).ok()?;
    let since = moment.duration_since(EPOCH.into());
    Some(match kind {
        ValueKind::Date => since.as_secs() / SECONDS_PER_DAY,
        _ => since.as_micros() as i64,
    })
}

fn fill_array(
    element: &ValueKind,
    tokens: &mut Tokens<'_>,
    mut slot: Slot<'_>,
) -> Result<(), Flaw> {
    slot.avro_branch();
    let Slot { out, syntax, schema } = slot;
    let Type::Array(schema) = &schema.kind else { unreachable!("an array has an array's schema") };
    let (at, mut count) = (out.len(), 0);
    out.push(0);
    loop {
        let item = Slot { out, syntax, schema };
        match tokens.next()? {
            Token::Close => break,
            Token::Open => fill_array(element, tokens, item.avro_other(schema.others.len() - 1))?,
            Token::Null => _ = item.null(),
            Token::Text(text) => _ = fill(element, &text, item)?,
        }
        count += 1;
    }
    // An empty block ends the array.
    prefixed(at, count, out);
    out.extend((count > 0).then_some(0));
    Ok(())
}
