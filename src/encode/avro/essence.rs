//! When one schema can stand for another.

use serde_json::{Map, Value};

/// What neither the bytes of a record nor their meaning depend on. `allowed` has an enum's labels.
const REMARKS: &[&str] = &[
    "aliases",
    "allowed",
    "connect.default",
    "connect.doc",
    "connect.version",
    "default",
    "doc",
    "order",
];

/// A schema without its remarks. Two with the same essence read the same bytes as the same values.
pub fn essence(schema: &Value) -> Value {
    match schema {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(members) => {
            let kept = members.iter().filter(|(name, _)| !REMARKS.contains(&name.as_str()));
            let mut kept: Map<_, _> =
                kept.map(|(name, value)| (name.clone(), essence(value))).collect();
            kept.sort_keys();
            // `{"type": "int"}` is another way to write `"int"`.
            kept.get("type").filter(|_| kept.len() == 1).cloned().unwrap_or(Value::Object(kept))
        }
        other => other.clone(),
    }
}

/// A short name for a schema's essence. The state topic holds these, so they must never change.
pub fn fingerprint(schema: &str) -> String {
    let schema = serde_json::from_str(schema).expect("a schema is written as JSON");
    const_hex::encode(&openssl::sha::sha256(essence(&schema).to_string().as_bytes())[..6])
}
