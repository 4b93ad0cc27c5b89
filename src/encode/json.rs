//! JSON's strings, and a schema as Kafka Connect's converter embeds it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{Schema, Type};
use super::slot::{Flaw, Slot, Syntax};

pub const NOT_UTF8: Flaw = "is not valid UTF-8";

pub fn write_text(text: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    // Most text is ASCII that needs no escape. This loop has no branch, so it is vectorised.
    let special = |c: &u8| (*c as i8) < 0x20 || *c == b'"' || *c == b'\\';
    if text.iter().fold(false, |any, c| any | special(c)) {
        write_string(simdutf8::basic::from_utf8(text).map_err(|_| NOT_UTF8)?, out);
    } else {
        write_quoted(&[text], out);
    }
    Ok(())
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a string can always be written to memory");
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
