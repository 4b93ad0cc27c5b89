//! What `provide.transaction.metadata` adds.

use super::{headers, names};
use crate::encode::document::Outline;
use crate::encode::node::{Node, Source};
use crate::encode::schema::{Datum, Type};
use crate::encode::trail;
use crate::shape::Output;

/// An event's place in its transaction. The schema is there whether that is wanted or not.
pub fn block(output: &Output) -> Node {
    let node = trail::order(id()).with_schema(|schema| schema.named("event.block").version(1));
    let null = Source::Constant(Datum::Null);
    match output.trail.transaction_topic {
        Some(_) => node.or_else(|facts| facts.order.is_some(), null),
        None => Node { source: null, ..node },
    }
}

/// Only its first part is the transaction's. The second is the position of each record.
fn id() -> Node {
    Node::computed(Type::Text, |facts, slot| {
        let (stamp, mut digits) = (facts.stamp, itoa::Buffer::new());
        slot.plain(|out| {
            out.extend_from_slice(digits.format(stamp.transaction.xid).as_bytes());
            out.push(b':');
            out.extend_from_slice(digits.format(stamp.lsn.0).as_bytes());
        })
    })
}

pub fn transaction(output: &Output, topic: String) -> Outline {
    let time = Node::computed(Type::Int64, |facts, slot| {
        slot.integer(facts.stamp.transaction.time.millis())
    });
    let counts =
        trail::counts(|item| item.optional().named("event.collection").version(1), as_hash_map);
    let head = [("status", trail::status()), ("id", id())];
    let value = Node::record(head.into_iter().chain(counts).chain([("ts_ms", time)]));
    let parts = [(Node::record([("id", id())]), "Key"), (value, "Value")].map(|(node, part)| {
        let name = format!("io.debezium.connector.common.TransactionMetadata{part}");
        node.with_schema(|schema| schema.named(names::schema(output, &name)).version(1))
    });
    let headers = [headers::id()].into_iter().chain(trail::headers(output, None)).collect();
    Outline { headers, ..trail::outline(output, topic, parts) }
}

/// Debezium lists the tables in the order of the buckets of a Java `HashMap`.
fn as_hash_map(counts: &mut [(String, u64)]) {
    let buckets = (counts.len() * 4).div_ceil(3).next_power_of_two().max(16);
    counts.sort_by_cached_key(|(name, _)| {
        let step = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
        let hash = name.encode_utf16().fold(0, step);
        (hash ^ hash >> 16) as usize % buckets
    });
}
