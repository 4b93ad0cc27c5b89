//! Rows without their envelope, and parts of the envelope as fields and headers.

use super::key::{check_text, spelled};
use crate::encode::document::{Outline, Part};
use crate::encode::facts::Snapshot;
use crate::encode::node::{Field, Node, Source};
use crate::encode::own::{id_header, op};
use crate::encode::schema::{Datum, Schema, Type};
use crate::error::{Error, Result};
use crate::shape::{FlatDeletes, Format, Op, Plan};

/// What a flat row in walfeed's format does without. It keeps the envelope's other fields.
const SHED: [&str; 5] = ["id", "op", "before", "after", "source"];

/// `outlines` are the row's, and then that of any tombstone.
pub fn flatten(plan: &Plan, outlines: Vec<Outline>, deletes: FlatDeletes) -> Result<Vec<Outline>> {
    let entries = plan.options.add_headers.iter().flatten().map(|entry| parts(entry));
    let op_headers =
        entries.filter(|(path, _)| *path == "op").map(|(_, name)| (name, Part::text(op())));
    let mut outlines = outlines.into_iter().map(|mut outline| {
        match plan.output.format {
            Format::Walfeed => outline.headers.push(id_header()),
            // Its tombstone shares the delete's headers, and is then given the operation once more.
            Format::Debezium if outline.value.is_none() => {
                outline.headers.extend(op_headers.clone())
            }
            Format::Debezium => {}
        }
        outline
    });
    let whole = outlines.next().expect("every format has a record for rows");
    let Part { node: envelope, syntax } = whole.value.clone().expect("and that has a value");
    let make = |ops: &[Op], node: Option<Node>| {
        let value = node.map(|node| Part { node, syntax });
        Outline { ops: ops.into(), value, ..whole.clone() }
    };
    let row = |name: &str| flat_row(plan, &envelope, name, deletes);
    let mut flat = vec![make(&[Op::Create, Op::Update, Op::Read], Some(row("after")?))];
    match deletes {
        FlatDeletes::Tombstone => flat.push(make(&[Op::Delete], None)),
        FlatDeletes::Null => {
            let nothing = envelope.field("after").map(|row| {
                Node::computed(Schema::clone(&row.schema), move |_, slot| {
                    spelled(slot.null(), syntax)
                })
            });
            flat.push(make(&[Op::Delete], nothing));
            flat.extend(outlines.filter(|_| plan.options.tombstones == Some(true)));
        }
        FlatDeletes::Rewrite => {
            flat.push(make(&[Op::Delete], Some(row("before")?)));
            flat.extend(outlines);
        }
        FlatDeletes::Drop => {}
    }
    Ok(flat)
}

/// `side` is the envelope's name for the row.
fn flat_row(plan: &Plan, envelope: &Node, side: &str, deletes: FlatDeletes) -> Result<Node> {
    let row = envelope.field(side).expect("every envelope has both rows");
    let (mut fields, deleted) = (row.fields().to_vec(), side == "before");
    let is_own = plan.output.format == Format::Walfeed;
    if deletes == FlatDeletes::Rewrite {
        let mark = match is_own {
            true => Node::constant(Type::Boolean, Datum::Boolean(deleted)),
            false => Node::text(&deleted.to_string()).optional(),
        };
        fields.push(("__deleted".into(), mark));
    }
    let kept = envelope.fields().iter().filter(|(name, _)| is_own && !SHED.contains(&&**name));
    fields.extend(kept.map(|(name, node)| (format!("__{name}").into(), node.clone())));
    for entry in plan.options.add_fields.iter().flatten() {
        fields.push(pick(plan, envelope, entry).map_err(|error| error.context("add_fields"))?);
    }
    let flat = Node::record(fields).with_schema(|s| Schema { name: row.schema.name.clone(), ..s });
    flat.check_names().map(|()| flat)
}

pub fn add_headers(plan: &Plan, outlines: &mut [Outline]) -> Result<()> {
    let Some(envelope) = outlines[0].value.as_ref().map(|part| part.node.clone()) else {
        return Ok(());
    };
    for entry in plan.options.add_headers.iter().flatten() {
        let (name, node) =
            pick(plan, &envelope, entry).map_err(|error| error.context("add_headers"))?;
        check_text(plan, &name, &node.schema, "leave it out of add_headers")?;
        for outline in outlines.iter_mut() {
            outline.headers.push((name.to_string(), Part::text(node.clone())));
        }
    }
    Ok(())
}

/// The path and the name of `op`, `source.ts_ms`, or either with ` as NAME`.
fn parts(entry: &str) -> (&str, String) {
    match entry.rsplit_once(" as ") {
        Some((path, name)) => (path, name.into()),
        None => (entry, format!("__{}", entry.replacen('.', "_", 1))),
    }
}

fn pick(plan: &Plan, envelope: &Node, entry: &str) -> Result<Field> {
    let (path, name) = parts(entry);
    let within = |record: &str, field: &str| envelope.field(record)?.field(field);
    let found = match path.split_once('.') {
        // A truncate is planned without columns.
        Some(("before" | "after", _)) if plan.columns.is_empty() => {
            Some(Node::constant(Type::Text, Datum::Null))
        }
        Some((record, field)) => within(record, field),
        None => envelope.field(path).or(within("source", path)).or(within("transaction", path)),
    };
    let Some(mut node) = found.filter(|_| !name.is_empty()) else {
        return Err(Error::operator(format!("{entry:?} names nothing that its events have"))
            .with_fix(
                "write a field as \"op\", \"source.ts_ms\", \"after.COLUMN\" or \"table as NAME\"",
            ));
    };
    // The "false" in Debezium's envelope is only its schema's default, which a copy does not have.
    if matches!(path, "snapshot" | "source.snapshot") {
        node = node
            .or_else(|facts| facts.stamp.snapshot != Snapshot::No, Source::Constant(Datum::Null));
    }
    Ok((name.into(), node.with_schema(|schema| Schema { default: None, ..schema }.optional())))
}
