//! `bytea`, the text of unknown types, and bit strings.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::codec::{Codec, Value, loss, semantic};
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::Flaw;
use crate::shape::modes::BinaryMode;

const LEADING_ZEROS: Flaw = loss!("is a bit string whose leading zeros Debezium drops");
const NO_BITS: Flaw = loss!("is an empty bit string, for which Debezium writes null");

pub fn bytea(mode: BinaryMode) -> Codec {
    Codec::new(kind(mode), "\\x", move |text, scratch| {
        let hex = text.strip_prefix(b"\\x")?;
        scratch.resize(hex.len() / 2, 0);
        const_hex::decode_to_slice(hex, scratch).ok()?;
        present(scratch, mode).exact()
    })
}

pub fn unknown(mode: BinaryMode) -> Codec {
    Codec::new(kind(mode), "", move |text, _| present(text, mode).exact())
}

fn kind(mode: BinaryMode) -> Type {
    if mode == BinaryMode::Bytes { Type::Bytes } else { Type::Text }
}

fn present(bytes: &[u8], mode: BinaryMode) -> Value<'_> {
    Value::Built(Datum::Text(match mode {
        BinaryMode::Bytes => return Value::Bytes(bytes),
        BinaryMode::Base64 => STANDARD.encode(bytes),
        BinaryMode::Base64UrlSafe => URL_SAFE.encode(bytes),
        BinaryMode::Hex => const_hex::encode(bytes),
    }))
}

/// One bit is a boolean. More are a little-endian number, in as few bytes as hold it.
pub fn bits(length: Option<i32>, varying: bool) -> Codec {
    let length = length.unwrap_or(if varying { i32::MAX } else { 1 });
    if length == 1 {
        return Codec::new(Type::Boolean, "0", |text, _| match text {
            b"" => Value::Null.lossy(NO_BITS),
            _ => Value::Boolean(text.contains(&b'1')).lossy_if(text.len() > 1, LEADING_ZEROS),
        })
        .risking(varying.then_some(NO_BITS));
    }
    let parameters = vec![("length", length.to_string())];
    let schema = Schema { parameters, ..semantic(Type::Bytes, "data.Bits") };
    Codec::new(schema, "", move |text, scratch| {
        let significant = &text[text.iter().take_while(|c| **c == b'0').count()..];
        for bits in significant.rchunks(8) {
            scratch.push(u8::from_str_radix(str::from_utf8(bits).ok()?, 2).ok()?);
        }
        Value::Bytes(scratch).lossy_if(varying && significant.len() < text.len(), LEADING_ZEROS)
    })
    .risking(varying.then_some(LEADING_ZEROS))
}
