//! The record that an outbox's event makes.

use std::rc::Rc;

use super::{Router, Variant};
use crate::encode::document::{Document, Outline, Part};
use crate::encode::node::{Node, Source};
use crate::encode::options;
use crate::encode::schema::{Schema, Type};
use crate::encode::slot::{Syntax, Written};
use crate::error::Result;
use crate::shape::outbox::{Conversion, Field, Role};
use crate::shape::{Format, Op};

/// A field that the event has.
struct Present<'a> {
    field: &'a Field,
    node: Node,
    bare: bool,
}

impl Router {
    pub fn document(&self, variant: &Variant) -> Result<Document> {
        let present = self.present(variant)?;
        let of = |role| present.iter().filter(move |found| found.field.role == role);
        let payload = &present[0];
        let value = match self.outbox.envelope.is_empty() {
            true => self.part(Role::Payload, payload.node.clone(), payload.bare),
            false => {
                let others =
                    of(Role::Envelope).map(|found| (&*found.field.alias, found.node.clone()));
                let fields = [("payload", payload.node.clone())].into_iter().chain(others);
                let envelope = Node::record(fields).with_schema(|schema| Schema {
                    version: variant.version,
                    ..schema.named(self.envelope_name(variant))
                });
                self.part(Role::Payload, envelope, false)
            }
        };
        let own = of(Role::Id).chain(of(Role::Header));
        let own = own.map(|found| (found.field.alias.clone(), header(found.node.clone())));
        let routing = of(Role::Topic).map(|found| &found.node);
        let mut outline = Outline {
            ops: vec![Op::Create, Op::Message],
            topic: self.topic.clone(),
            chosen_topic: super::topic::chosen(&self.outbox, &self.topic, routing),
            key: of(Role::Key).next().map(|key| self.part(Role::Key, key.node.clone(), key.bare)),
            value: (!variant.tombstone).then_some(value),
            headers: self.headers.iter().cloned().chain(own).collect(),
        };
        options::route(&self.output, &mut outline);
        Ok(outline.compile())
    }

    fn present(&self, variant: &Variant) -> Result<Vec<Present<'_>>> {
        let mut present = Vec::new();
        for (nth, field) in self.fields.iter().enumerate() {
            let (node, bare) = match (variant.shapes.get(nth), self.columns.get(nth)) {
                (Some(Some(shape)), _) => {
                    let schema = shape.schema(Some(&field.name));
                    let node =
                        Node::computed(schema, move |facts, slot| slot.datum(&facts.parsed[nth]));
                    (node, self.output.format == Format::Walfeed)
                }
                (_, Some(Some(column))) => (column.node.clone(), column.bare),
                _ if self.outbox.may_lack(field) => continue,
                _ => return Err(self.missing(field)),
            };
            present.push(Present { field, node, bare });
        }
        Ok(present)
    }

    /// The key or the value.
    fn part(&self, role: Role, node: Node, bare: bool) -> Part {
        if bare || self.outbox.conversion(role) == Conversion::String {
            return Part::text(node);
        }
        let mut part = if role == Role::Key { Part::key } else { Part::value }(&self.output, node);
        if matches!(part.syntax, Syntax::Connect | Syntax::ConnectWithSchema) {
            spell_out_null(&mut part.node.source);
        }
        part
    }

    /// The route goes before the last part of the name that the table's rows have.
    fn envelope_name(&self, variant: &Variant) -> String {
        let route = variant.route.as_deref().unwrap_or(&self.topic);
        match self.row_schema.as_ref().and_then(|name| name.rsplit_once('.')) {
            Some((table, last)) => format!("{table}.{route}.{last}"),
            None => route.into(),
        }
    }
}

fn header(node: Node) -> Part {
    let has_parts = matches!(node.schema.kind, Type::Array(_) | Type::Map(..) | Type::Record(_));
    Part { node, syntax: if has_parts { Syntax::Connect } else { Syntax::Text } }
}

/// Connect's JSON converter writes a null that has a schema as `null`, which is no tombstone.
fn spell_out_null(source: &mut Source) {
    let kept = |written| if written == Written::Null { Written::Value } else { written };
    match source {
        Source::Cell(cell) => {
            let inner = cell.convert.clone();
            cell.convert = Rc::new(move |cell, slot| inner(cell, slot).map(kept));
        }
        Source::Computed(compute) => {
            let inner = compute.clone();
            *compute = Rc::new(move |facts, slot| inner(facts, slot).map(kept));
        }
        _ => {}
    }
}
