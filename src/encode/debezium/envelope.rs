//! Debezium's key and envelope.

use super::value::converter;
use crate::encode::column::Columns;
use crate::encode::document::{Outline, Part};
use crate::encode::facts::Side;
use crate::encode::node::Node;
use crate::encode::own;
use crate::encode::schema::{Datum, Schema, Type};
use crate::shape::{Op, Plan};

pub fn outlines(database: &str, plan: &Plan) -> Vec<Outline> {
    let (columns, output) = (Columns::new(plan, converter), &*plan.output);
    let name = |part: &str| format!("{}.{}.{part}", output.topic_prefix, plan.table.dotted());
    let row = |side| Node::record(columns.row(side)).named(name("Value")).if_there(side);
    let clock = |unit: i64| {
        let schema = Schema::new(Type::Int64).optional();
        Node::computed(schema, move |facts, slot| slot.integer(facts.now / unit))
    };
    let envelope = Node::record([
        ("before", row(Side::Before)),
        ("after", row(Side::After)),
        ("source", own::source(database, Some(&plan.table))),
        (
            "transaction",
            Node::constant(Schema::new(Type::Record(Vec::new())).optional(), Datum::Null),
        ),
        ("op", own::op()),
        ("ts_ms", clock(1_000_000)),
        ("ts_us", clock(1_000)),
        ("ts_ns", clock(1)),
    ]);
    let envelope = envelope.with_schema(|schema| schema.named(name("Envelope")).version(2));
    let key =
        (!plan.key.is_empty()).then(|| Node::record(columns.key(Side::Current)).named(name("Key")));
    let row = Outline {
        ops: Op::OF_ROWS.into(),
        topic: plan.topic.clone(),
        key: key.map(|key| Part::key(output, key)),
        value: Some(Part::value(output, envelope)),
        headers: vec![("__walfeed.id".into(), Part::text(own::id()))],
    };
    let tombstone = row.tombstone();
    [row].into_iter().chain(tombstone).collect()
}
