//! What stands for a large value that the server did not send again.

use md5::{Digest, Md5};

use super::{catalog, map};
use crate::change::Declared;
use crate::encode::schema::{Datum, Schema, Type};
use crate::shape::modes::{BinaryMode, Debezium};

/// None where Debezium's placeholder does not fit the column's schema, so that it writes null.
pub fn of(declared: &Declared, schema: &Schema, modes: &Debezium) -> Option<Datum> {
    let (sql_type, bytes) = (&declared.sql_type, modes.placeholder_bytes()?);
    let string = String::from_utf8_lossy(&bytes).into_owned();
    let text = Datum::Text(string.clone());
    let one = |item| Some(Datum::Array(vec![item]));
    let numbers = bytes.iter().map(|byte| Datum::Integer(byte.cast_signed().into()));
    let numbers = Some(Datum::Array(numbers.collect()));
    let items = match &schema.kind {
        Type::Array(items) if !sql_type.domain => items,
        _ if sql_type.name == "hstore" && !sql_type.domain => {
            return Some(map::present(vec![(string, text)], modes.hstore));
        }
        Type::Bytes if schema.name.is_none() => return Some(Datum::Bytes(bytes)),
        Type::Text => {
            let in_base64 = matches!(modes.binary, BinaryMode::Base64 | BinaryMode::Base64UrlSafe);
            return Some(text).filter(|_| !(in_base64 && catalog::is_binary(declared, modes)));
        }
        _ => return None,
    };
    match sql_type.name.as_str() {
        "_text" | "_varchar" | "_bpchar" | "_json" | "_jsonb" => one(text),
        "_bytea" if items.kind == Type::Bytes => one(Datum::Bytes(bytes)),
        "_int4" | "_int8" => numbers,
        "_date" if items.name.as_deref() == Some("io.debezium.time.Date") => numbers,
        "_uuid" => one(Datum::Text(uuid_of(&bytes))),
        _ => None,
    }
}

/// A UUID of version 3, without a namespace.
fn uuid_of(name: &[u8]) -> String {
    let mut bytes: [u8; 16] = Md5::digest(name).into();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x30, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| const_hex::encode(&bytes[group])).join("-")
}
