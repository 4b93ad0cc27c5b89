//! JSON's strings, and a schema as Kafka Connect's converter embeds it.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{Schema, Type};
use super::slot::{Flaw, Slot, Syntax};

pub const NOT_UTF8: Flaw = "is not valid UTF-8";

pub fn write_text(text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    write_text_with(write_string, text, out)
}

#[inline]
pub fn write_text_with(
    escape: fn(&str, &mut Vec<u8>),
    text: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    // Most text is ASCII that needs no escape. This loop has no branch, so it is vectorised.
    let special = |c: &u8| (*c as i8) < 0x20 || *c == b'"' || *c == b'\\';
    if text.iter().fold(false, |any, c| any | special(c)) {
        escape(simdutf8::basic::from_utf8(text).map_err(|_| NOT_UTF8)?, out);
    } else {
        write_quoted(&[text], out);
    }
    Ok(())
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a string can always be written to memory");
}

pub fn write_as_connect(text: &str, out: &mut Vec<u8>) {
    write_like_jackson(text, true, out);
}

/// Jackson's hex is in upper case. When it writes `to_bytes` rather than to a string, it also
/// escapes both halves of a character that takes two in Java. A key's partition depends on this.
pub fn write_like_jackson(text: &str, to_bytes: bool, out: &mut Vec<u8>) {
    let special = |c: &u8| *c < 0x20 || *c == b'"' || *c == b'\\' || to_bytes && *c >= 0xf0;
    let mut rest = text;
    out.push(b'"');
    while let Some(at) = rest.as_bytes().iter().position(special) {
        out.extend_from_slice(&rest.as_bytes()[..at]);
        let mut chars = rest[at..].chars();
        match chars.next().expect("one was found") {
            c @ ('"' | '\\') => out.extend([b'\\', c as u8]),
            c @ ('\x08'..='\n' | '\x0c' | '\r') => out.extend([b'\\', b"btn fr"[c as usize - 8]]),
            c => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| {
                write!(out, "\\u{unit:04X}").expect("memory takes any text");
            }),
        }
        rest = chars.as_str();
    }
    out.extend_from_slice(rest.as_bytes());
    out.push(b'"');
}

/// Without quotes.
pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room for it");
}

#[inline]
pub fn write_quoted(parts: &[&[u8]], out: &mut Vec<u8>) {
    out.push(b'"');
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.push(b'"');
}

/// The order of the properties is the converter's, as a key's bytes depend on it.
pub fn write_schema(schema: &Schema, field: Option<&str>, out: &mut Vec<u8>) {
    write_type(&schema.kind, out);
    out.extend_from_slice(format!(r#","optional":{}"#, schema.optional).as_bytes());
    write_property(',', "name", schema.name.as_deref(), out);
    if let Some(version) = schema.version {
        out.extend_from_slice(format!(r#","version":{version}"#).as_bytes());
    }
    write_property(',', "doc", schema.doc, out);
    if !schema.parameters.is_empty() {
        out.extend_from_slice(br#","parameters":"#);
        for (nth, (name, value)) in schema.parameters.iter().enumerate() {
            write_property(if nth == 0 { '{' } else { ',' }, name, Some(value), out);
        }
        out.push(b'}');
    }
    if let Some(default) = &schema.default {
        out.extend_from_slice(br#","default":"#);
        Slot { out, syntax: Syntax::Connect, schema }.datum(default);
    }
    write_property(',', "field", field, out);
    out.push(b'}');
}

fn write_type(kind: &Type, out: &mut Vec<u8>) {
    let name = match kind {
        Type::Boolean => "boolean",
        Type::Int16 => "int16",
        Type::Int32 => "int32",
        Type::Int64 => "int64",
        Type::Float32 => "float",
        Type::Float64 => "double",
        Type::Text => "string",
        Type::Bytes => "bytes",
        Type::Array(_) => "array",
        Type::Map(..) => "map",
        Type::Record(_) => "struct",
    };
    write_property('{', "type", Some(name), out);
    let mut inner = |label: &str, schema| {
        out.extend_from_slice(format!(r#","{label}":"#).as_bytes());
        write_schema(schema, None, out);
    };
    match kind {
        Type::Array(items) => inner("items", items),
        Type::Map(keys, values) => {
            inner("keys", keys);
            inner("values", values);
        }
        Type::Record(fields) => {
            out.extend_from_slice(br#","fields":["#);
            for (name, schema) in fields {
                write_schema(schema, Some(name), out);
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
            out.push(b']');
        }
        _ => {}
    }
}

fn write_property(before: char, name: &str, value: Option<&str>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        out.extend_from_slice(format!(r#"{before}"{name}":"#).as_bytes());
        Slot { out, syntax: Syntax::Connect, schema: &Type::Text.into() }.string(value);
    }
}
