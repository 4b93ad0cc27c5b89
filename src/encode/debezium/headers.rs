//! The headers of a change's records.

use std::sync::LazyLock;

use crate::encode::document::Part;
use crate::encode::node::Node;
pub(super) use crate::encode::own::id_header as id;
use crate::shape::Output;

pub type Header = (String, Part);

/// Names this process, as a random UUID.
static RUN: LazyLock<String> = LazyLock::new(|| {
    let mut bytes = [0; 16];
    openssl::rand::rand_bytes(&mut bytes).expect("the system has random numbers");
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| const_hex::encode(&bytes[group])).join("-")
});

/// Who wrote the record, unless the user has turned that off.
pub fn context(output: &Output) -> Vec<Header> {
    let all = [
        ("connectorLogicalName", output.topic_prefix.as_str()),
        ("taskId", "0"),
        ("connectorName", "postgresql"),
        ("runId", &RUN),
    ];
    let header =
        |(name, text)| (format!("__debezium.context.{name}"), Part::text(Node::text(text)));
    all.into_iter().filter(|_| output.debezium.context_headers).map(header).collect()
}
