//! Debezium's key and envelope.

use super::source::{number, source};
use super::value::converter;
use super::{headers, names, other_key, transaction};
use crate::encode::column::Columns;
use crate::encode::document::{Outline, Part};
use crate::encode::facts::Side;
use crate::encode::node::{Field, Node};
use crate::encode::{own, trail};
use crate::error::Result;
use crate::shape::{Op, Plan};

pub fn outlines(database: &str, plan: &Plan) -> Result<Vec<Outline>> {
    names::check_fields(plan)?;
    let (columns, output) = (Columns::new(plan, converter), &*plan.output);
    let key = |side| (!plan.key.is_empty()).then(|| record(plan, columns.key(side), "Key"));
    let key_change = key(Side::Counterpart).into_iter().flat_map(other_key::headers);
    let mut row = Outline {
        ops: Op::OF_ROWS.into(),
        topic: plan.topic.clone(),
        chosen_topic: None,
        key: key(Side::Current).map(|key| Part::key(output, key)),
        value: Some(Part::value(output, envelope(database, &columns))),
        headers: key_change.chain(headers::context(output)).chain([headers::id()]).collect(),
    };
    // Even a table without a key has them.
    let tombstone = Outline { ops: vec![Op::Delete], value: None, ..row.clone() };
    row.headers.extend(trail::headers(output, Some(plan)));
    let truncate = Outline { ops: vec![Op::Truncate], key: None, ..row.clone() };
    Ok(vec![row, tombstone, truncate])
}

fn envelope(database: &str, columns: &Columns<'_>) -> Node {
    let plan = columns.plan;
    let row = |side| record(plan, columns.row(side), "Value").if_there(side);
    let envelope = Node::record([
        ("before", row(Side::Before)),
        ("after", row(Side::After)),
        ("source", source(database, &plan.output, Some(&plan.table))),
        ("transaction", transaction::block(&plan.output)),
        ("op", own::op()),
        ("ts_ms", clock(1_000_000)),
        ("ts_us", clock(1_000)),
        ("ts_ns", clock(1)),
    ]);
    envelope.with_schema(|schema| schema.named(names::table_schema(plan, "Envelope")).version(2))
}

fn record(plan: &Plan, fields: Vec<Field>, part: &str) -> Node {
    let fields = fields.into_iter().map(|(name, node)| (names::field(&plan.output, &name), node));
    Node::record(fields).named(names::table_schema(plan, part))
}

/// The time of publishing, in units of so many nanoseconds.
pub fn clock(unit: i64) -> Node {
    number(move |facts| Some(facts.now / unit))
}
