//! Debezium's `source` block: where and when a change happened.

use crate::change::{Lsn, TableName};
use crate::encode::facts::{Facts, Snapshot};
use crate::encode::node::Node;
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::{Slot, Syntax, Written};
use crate::shape::Output;

/// The release whose records these are, for consumers that go by it, and who wrote them.
const VERSION: &str = "3.7.1.walfeed";

/// A logical message has no table.
pub fn source(database: &str, output: &Output, table: Option<&TableName>) -> Node {
    let text = || Schema::new(Type::Text).optional();
    let origin = Node::computed(text(), |facts, slot| match facts.stamp.origin {
        Some(origin) => slot.string(origin),
        None => slot.null(),
    });
    let source = Node::record([
        ("version", Node::text(VERSION)),
        ("connector", Node::text("postgresql")),
        ("name", Node::text(&output.topic_prefix)),
        ("ts_ms", Node::computed(Type::Int64, |facts, slot| slot.integer(micros(facts) / 1000))),
        ("snapshot", snapshot(output)),
        ("db", Node::text(database)),
        ("sequence", Node::computed(text(), sequence)),
        ("ts_us", number(|facts| Some(micros(facts)))),
        ("ts_ns", number(|facts| micros(facts).checked_mul(1000))),
        ("schema", Node::text(table.map_or("", |table| &table.schema))),
        ("table", Node::text(table.map_or("", |table| &table.name))),
        ("txId", number(xid)),
        ("lsn", number(|facts| Some(facts.stamp.lsn.0 as i64))),
        ("xmin", Node::constant(Schema::new(Type::Int64).optional(), Datum::Null)),
        ("origin", origin),
        ("origin_lsn", number(|facts| facts.stamp.origin.map(|_| facts.stamp.origin_lsn.0 as i64))),
    ]);
    source.with_schema(|schema| schema.named("io.debezium.connector.postgresql.Source").version(1))
}

/// An optional `int64`.
pub fn number(read: impl Fn(&Facts<'_>) -> Option<i64> + 'static) -> Node {
    let schema = Schema::new(Type::Int64).optional();
    Node::computed(schema, move |facts, slot| slot.integer_or_null(read(facts)))
}

fn xid(facts: &Facts<'_>) -> Option<i64> {
    match facts.stamp.transaction.xid {
        0 => facts.stamp.snapshot_xid,
        xid => Some(xid.into()),
    }
}

/// A message outside a transaction has no commit time, and is given the present.
fn micros(facts: &Facts<'_>) -> i64 {
    match facts.stamp.transaction.time.0 {
        0 => facts.now / 1000,
        micros => micros,
    }
}

fn snapshot(output: &Output) -> Node {
    // Debezium leaves it null on the stream, and Connect's converter puts the default there.
    let stays_null = output.debezium.null_as_default == Some(false);
    let allowed =
        "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
    let schema = Schema {
        parameters: vec![("allowed", allowed.into())],
        default: Some(Datum::Text("false".into())),
        ..Schema::new(Type::Text).optional().named("io.debezium.data.Enum").version(1)
    };
    Node::computed(schema, move |facts, slot| {
        let word: &[u8] = match facts.stamp.snapshot {
            Snapshot::No if stays_null => return slot.null(),
            Snapshot::No => b"false",
            Snapshot::First => b"first",
            Snapshot::FirstOfTable => b"first_in_data_collection",
            Snapshot::Within => b"true",
            Snapshot::LastOfTable => b"last_in_data_collection",
            Snapshot::Last => b"last",
            Snapshot::Again => b"incremental",
        };
        slot.plain(|out| out.extend_from_slice(word))
    })
}

/// A JSON array inside a string: the end of the commit before, and the change's own position.
fn sequence(facts: &Facts<'_>, slot: Slot<'_>) -> Written {
    let stamp = facts.stamp;
    let stands_alone = facts.message.is_some_and(|message| !message.transactional);
    let previous = if stands_alone { Some(stamp.lsn) } else { stamp.previous };
    let is_json = matches!(slot.syntax, Syntax::Connect | Syntax::ConnectWithSchema);
    let quote: &[u8] = if is_json { br#"\""# } else { b"\"" };
    let write = |before: u8, lsn: Option<Lsn>, out: &mut Vec<u8>| {
        out.push(before);
        let Some(lsn) = lsn else { return out.extend_from_slice(b"null") };
        out.extend_from_slice(quote);
        out.extend_from_slice(itoa::Buffer::new().format(lsn.0).as_bytes());
        out.extend_from_slice(quote);
    };
    slot.plain(|out| {
        write(b'[', previous, out);
        write(b',', Some(stamp.lsn), out);
        out.push(b']');
    })
}
