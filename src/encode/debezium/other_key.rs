//! The headers by which each half of a key change names the key of the other.
//!
//! Connect's header converter writes a key much like JSON, but not quite: it escapes less, and
//! prints its own decimals and times as Java does. Key changes are rare, so these are rewritten
//! from the key's JSON.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use openssl::bn::BigNum;

use super::headers::Header;
use crate::encode::document::Part;
use crate::encode::node::{CellSource, Node, Source};
use crate::encode::schema::{Schema, Type};
use crate::encode::slot::{Slot, Syntax};
use crate::shape::Op;

const DAY_MS: i64 = 86_400_000;

pub fn headers(mut other_key: Node) -> [Header; 2] {
    if let Source::Record(fields) = &mut other_key.source {
        fields.iter_mut().for_each(|(_, node)| print_as_java(&mut node.source));
    }
    [("newkey", Op::Delete), ("oldkey", Op::Create)].map(|(name, op)| {
        let node = other_key.clone().or_else(
            move |facts| facts.event.counterpart.is_some() && facts.event.op == op,
            Source::Computed(Rc::new(|_, slot| Ok(slot.omit()))),
        );
        (format!("__debezium.{name}"), Part { node, syntax: Syntax::Connect })
    })
}

/// Has a cell written as the header converter would.
pub fn print_as_java(source: &mut Source) {
    let Source::Cell(CellSource { convert, .. }) = source else { return };
    let as_json = convert.clone();
    *convert = Rc::new(move |cell, Slot { out, syntax, schema }| {
        let start = out.len();
        let written = as_json(cell, Slot { out, syntax, schema })?;
        if let Some(printed) = printed(&out[start..], schema) {
            out.truncate(start);
            out.extend_from_slice(printed.as_bytes());
        }
        Ok(written)
    });
}

/// None where the JSON stays as it is.
fn printed(json: &[u8], schema: &Schema) -> Option<String> {
    let text = || serde_json::from_slice::<String>(json).ok();
    let number = || serde_json::from_slice::<i64>(json).ok();
    let name = schema.name.as_deref().unwrap_or_default();
    match (name.strip_prefix("org.apache.kafka.connect.data."), &schema.kind) {
        (Some("Decimal"), _) => {
            let (_, scale) = schema.parameters.iter().find(|(name, _)| *name == "scale")?;
            decimal(&STANDARD.decode(text()?).ok()?, scale.parse().ok()?)
        }
        (Some("Date"), _) => moment(number()? * DAY_MS),
        (Some("Time" | "Timestamp"), _) => moment(number()?),
        (_, Type::Text) => {
            Some(format!("\"{}\"", text()?.replace('\\', r"\\").replace('"', "\\\"")))
        }
        _ => None,
    }
}

/// `BigDecimal`'s spelling of an unscaled value in two's complement.
fn decimal(unscaled: &[u8], scale: i64) -> Option<String> {
    let negative = *unscaled.first()? >= 0x80;
    let bytes: Vec<u8> = unscaled.iter().map(|byte| if negative { !byte } else { *byte }).collect();
    let mut magnitude = BigNum::from_slice(&bytes).ok()?;
    magnitude.add_word(negative.into()).ok()?;
    let digits = magnitude.to_dec_str().ok()?.to_string();
    let exponent = digits.len() as i64 - 1 - scale;
    let (digits, whole, suffix) = match usize::try_from(scale) {
        Ok(scale) if exponent >= -6 => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            let whole = padded.len() - scale;
            (padded, whole, String::new())
        }
        _ => (digits, 1, format!("E{exponent:+}")),
    };
    let (whole, fraction) = digits.split_at(whole);
    let (sign, point) =
        (if negative { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    Some(format!("{sign}{whole}{point}{fraction}{suffix}"))
}

/// Connect picks the pattern by the value, whatever the type.
fn moment(millis: i64) -> Option<String> {
    let pattern = match millis {
        ..DAY_MS => "%T%.3fZ",
        _ if millis % DAY_MS == 0 => "%F",
        _ => "%FT%T%.3fZ",
    };
    Some(Timestamp::from_millisecond(millis).ok()?.strftime(pattern).to_string())
}
