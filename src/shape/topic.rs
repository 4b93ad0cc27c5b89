//! Topic names. Kafka allows letters, digits, `.`, `_` and `-`, and a table may be called anything.

use crate::change::TableName;

const MAX_LENGTH: usize = 249;

pub fn is_valid_topic(name: &str) -> bool {
    let allowed = |c: char| c == '.' || is_plain(c);
    name.chars().all(allowed) && name.len() <= MAX_LENGTH && !matches!(name, "" | "." | "..")
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn topic_name(prefix: &str, table: &TableName) -> String {
    format!("{prefix}.{}.{}", part(&table.schema), part(&table.name))
}

/// A name that loses characters gains a hash of itself, so that two tables never share a topic.
fn part(name: &str) -> String {
    if name.chars().all(is_plain) {
        return name.to_owned();
    }
    let plain: String = name.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
    format!("{plain}-{}", const_hex::encode(&openssl::sha::sha256(name.as_bytes())[..4]))
}
