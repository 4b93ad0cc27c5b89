//! Debezium's records that belong to no table.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::envelope::clock;
use super::source::source;
use super::{headers, names, transaction};
use crate::encode::document::{Outline, Part};
use crate::encode::node::Node;
use crate::encode::schema::Type;
use crate::encode::{own, trail};
use crate::shape::modes::BinaryMode;
use crate::shape::{Op, Output};

pub fn message(database: &str, output: &Output, topic: String) -> Outline {
    let prefix = own::prefix().optional();
    let message = Node::record([("prefix", prefix.clone()), ("content", content(output))]);
    let value = Node::record([
        ("op", own::op()),
        ("ts_ms", clock(1_000_000)),
        ("source", source(database, output, None)),
        ("transaction", transaction::block(output)),
        ("message", named(output, message, "postgresql.Message")),
    ]);
    let key = Node::record([("prefix", prefix)]);
    Outline {
        ops: vec![Op::Message],
        topic,
        chosen_topic: None,
        key: Some(Part::key(output, named(output, key, "postgresql.MessageKey"))),
        value: Some(Part::value(output, named(output, value, "postgresql.MessageValue"))),
        headers: [headers::id()].into_iter().chain(trail::headers(output, None)).collect(),
    }
}

pub fn heartbeat(output: &Output, topic: String) -> Outline {
    let key = Node::record([("serverName", Node::text(&output.topic_prefix))]);
    let value = Node::record([("ts_ms", clock(1_000_000).with_schema(|_| Type::Int64.into()))]);
    Outline {
        ops: vec![Op::Message],
        topic,
        chosen_topic: None,
        key: Some(Part::key(output, named(output, key, "common.ServerNameKey"))),
        value: Some(Part::value(output, named(output, value, "common.Heartbeat"))),
        headers: Vec::new(),
    }
}

fn content(output: &Output) -> Node {
    let mode = output.debezium.binary;
    let kind = if mode == BinaryMode::Bytes { Type::Bytes } else { Type::Text };
    let content = Node::computed(kind, move |facts, slot| {
        let content = facts.message.map_or(&[][..], |message| message.content);
        match mode {
            BinaryMode::Bytes => slot.bytes(content),
            BinaryMode::Base64 => slot.string(&STANDARD.encode(content)),
            BinaryMode::Base64UrlSafe => slot.string(&URL_SAFE.encode(content)),
            BinaryMode::Hex => slot.string(&const_hex::encode(content)),
        }
    });
    content.optional()
}

fn named(output: &Output, node: Node, name: &str) -> Node {
    let name = names::schema(output, &format!("io.debezium.connector.{name}"));
    node.with_schema(|schema| schema.named(name).version(1))
}
