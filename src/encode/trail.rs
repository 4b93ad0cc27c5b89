//! What an audit trail adds to a change, and its own records in walfeed's format.

use std::rc::Rc;
use std::sync::Arc;

use super::document::{Document, Outline, Part};
use super::facts::{Facts, Side};
use super::node::{Node, Source};
use super::schema::{Datum, Schema, Type};
use super::slot::Syntax;
use super::{debezium, options, own};
use crate::change::{Cell, TableName};
use crate::checkpoint::{Count, Described};
use crate::shape::{Format, Op, Output, Plan};

type Fields = Vec<(&'static str, Node)>;

/// The fields that follow `source` in walfeed's envelope. A logical message has no plan.
pub fn fields(output: &Output, plan: Option<&Plan>) -> Fields {
    let order = output.trail.transaction_topic.is_some().then(|| {
        let omitted = Source::Computed(Rc::new(|_, slot| Ok(slot.omit())));
        ("transaction", order(transaction_id()).or_else(|facts| facts.order.is_some(), omitted))
    });
    order.into_iter().chain(additions(output, plan)).collect()
}

/// Debezium's envelope has no place for these.
pub fn headers(output: &Output, plan: Option<&Plan>) -> Vec<(String, Part)> {
    let header = |(name, node): (&str, Node)| {
        let syntax = if node.schema.kind == Type::Text { Syntax::Text } else { Syntax::Json };
        (format!("__walfeed.{name}"), Part { node, syntax })
    };
    additions(output, plan).into_iter().map(header).collect()
}

fn additions(output: &Output, plan: Option<&Plan>) -> Fields {
    let wanted = plan.filter(|plan| plan.options.changed_columns == Some(true));
    wanted.map(|plan| ("changed", changed(plan))).into_iter().chain(context(output)).collect()
}

fn context(output: &Output) -> Option<(&'static str, Node)> {
    output.trail.context_prefix.as_ref()?;
    let schema = Schema::new(Type::Text).optional();
    let node = Node::computed(schema, |facts, slot| match facts.stamp.context {
        Some(context) => slot.string(context),
        None => slot.omit(),
    });
    Some(("context", node))
}

fn list_of(item: impl Into<Schema>) -> Schema {
    Schema::new(Type::Array(Rc::new(item.into())))
}

/// The published columns that an update changed, or null unless the server told of them all.
fn changed(plan: &Plan) -> Node {
    let name = |&index: &usize| (index, Datum::Text(plan.columns[index].name.clone()));
    let columns: Vec<(usize, Datum)> = plan.published.iter().map(name).collect();
    Node::computed(list_of(Type::Text).optional(), move |facts, slot| {
        let old = match facts.event.op {
            Op::Update => Side::Before,
            Op::Create if facts.event.counterpart.is_some() => Side::Counterpart,
            _ => return slot.omit(),
        };
        let mut names = Vec::new();
        for (index, name) in &columns {
            match (facts.cell(old, *index), facts.cell(Side::After, *index)) {
                (_, Cell::Unchanged) => {}
                (old, new) if !old.is_known() || !new.is_known() => return slot.null(),
                (old, new) => names.extend((old != new).then(|| name.clone())),
            }
        }
        slot.datum(&Datum::Array(names))
    })
}

/// An event's place in its transaction, which `id` names.
pub(super) fn order(id: Node) -> Node {
    let nth = |pick: fn((u64, u64)) -> u64| {
        Node::computed(Type::Int64, move |facts, slot| {
            slot.integer(facts.order.map_or(0, pick) as i64)
        })
    };
    let (total, own) = (nth(|order| order.0), nth(|order| order.1));
    Node::record([("id", id), ("total_order", total), ("data_collection_order", own)]).optional()
}

/// What the ids of the transaction's events begin with.
fn transaction_id() -> Node {
    Node::computed(Type::Text, |facts, slot| slot.plain(|out| facts.stamp.id.write_commit(out)))
}

pub(super) fn status() -> Node {
    Node::computed(Type::Text, |facts, slot| {
        slot.string(if facts.counts.is_some() { "END" } else { "BEGIN" })
    })
}

/// The total and the list, both null at a transaction's begin. `describe` finishes the schema of
/// the list's items, and `arrange` orders them.
pub(super) fn counts(
    describe: impl FnOnce(Schema) -> Schema,
    arrange: fn(&mut [(String, u64)]),
) -> [(&'static str, Node); 2] {
    let total = Node::computed(Schema::new(Type::Int64).optional(), |facts, slot| {
        let sum = |counts: &[Count]| counts.iter().map(|count| count.events as i64).sum();
        slot.integer_or_null(facts.counts.map(sum))
    });
    let item = record_of([("data_collection", Type::Text), ("event_count", Type::Int64)]);
    let list =
        Node::computed(list_of(describe(item)).optional(), move |facts: &Facts<'_>, slot| {
            let Some(counts) = facts.counts else { return slot.null() };
            let name = |count: &Count| {
                count.table.as_ref().map_or("LOGICAL_DECODING_MESSAGE".into(), TableName::dotted)
            };
            let mut named: Vec<_> =
                counts.iter().map(|count| (name(count), count.events)).collect();
            arrange(&mut named);
            let item = |(name, n)| Datum::Record(vec![Datum::Text(name), Datum::Integer(n as i64)]);
            slot.datum(&Datum::Array(named.into_iter().map(item).collect()))
        });
    [("event_count", total), ("data_collections", list)]
}

fn record_of(fields: [(&str, Type); 2]) -> Schema {
    let fields = fields.map(|(name, kind)| (name.into(), Rc::new(kind.into())));
    Type::Record(fields.into()).into()
}

pub(super) fn outline(output: &Output, topic: String, [key, value]: [Node; 2]) -> Outline {
    Outline {
        ops: Vec::new(),
        topic,
        chosen_topic: None,
        key: Some(Part::key(output, key)),
        value: Some(Part::value(output, value)),
        headers: Vec::new(),
    }
}

fn routed(output: &Arc<Output>, mut outline: Outline) -> Document {
    options::route(output, &mut outline);
    outline.compile()
}

/// Avro's records need names.
fn named(kind: &str, key: Node, value: Node) -> [Node; 2] {
    [key.named(format!("walfeed.{kind}.Key")), value.named(format!("walfeed.{kind}.Event"))]
}

/// A transaction's begin and its end, if the user wants those.
pub fn transaction_document(database: &str, output: &Arc<Output>) -> Option<Rc<Document>> {
    let topic = output.trail.transaction_topic.clone()?;
    let outline = match output.format {
        Format::Debezium => debezium::transaction(output, topic),
        Format::Walfeed => {
            let head = [("id", own::id()), ("status", status()), ("transaction", transaction_id())];
            let fields = head.into_iter().chain(counts(|item| item, |_| {}));
            let fields = fields.chain([("source", own::source(database, None))]);
            let key = Node::record([("transaction", transaction_id())]);
            outline(
                output,
                topic,
                named("transaction", key, Node::record(fields.chain(context(output)))),
            )
        }
    };
    Some(Rc::new(routed(output, outline)))
}

/// Tells that the table's columns have changed. Debezium has no such record.
pub fn columns_document(database: &str, plan: &Plan, [old, new]: [&[Described]; 2]) -> Document {
    let described = |columns: &[Described]| {
        let item = record_of([("name", Type::Text), ("type", Type::Text)]).named("walfeed.Column");
        let datum = |(name, kind): &Described| {
            Datum::Record(vec![Datum::Text(name.clone()), Datum::Text(kind.clone())])
        };
        Node::constant(list_of(item), Datum::Array(columns.iter().map(datum).collect()))
    };
    let names = |of: &[Described], wanted: &dyn Fn(&Described) -> bool| {
        let names = of.iter().filter(|column| wanted(column)).map(|c| Datum::Text(c.0.clone()));
        Node::constant(list_of(Type::Text), Datum::Array(names.collect()))
    };
    let lacks = |all: &[Described], column: &Described| all.iter().all(|c| c.0 != column.0);
    let fields = [
        ("id", own::id()),
        ("before", described(old)),
        ("after", described(new)),
        ("added", names(new, &|column| lacks(old, column))),
        ("dropped", names(old, &|column| lacks(new, column))),
        ("retyped", names(new, &|column| !lacks(old, column) && !old.contains(column))),
        ("source", own::source(database, Some(&plan.table))),
    ];
    let (output, TableName { schema, name }) = (&plan.output, &plan.table);
    let key = Node::record([("schema", Node::text(schema)), ("table", Node::text(name))]);
    routed(
        output,
        outline(output, output.columns_topic(), named("columns", key, Node::record(fields))),
    )
}
