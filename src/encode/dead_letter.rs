//! The note that stands in for an event that cannot be published. It is always walfeed's JSON.

use std::rc::Rc;

use super::column::{Columns, Converter};
use super::document::{Document, Outline, Part};
use super::facts::Side;
use super::node::Node;
use super::own::{head, id, prefix, source, tail};
use super::schema::{Datum, Type};
use super::slot::{Slot, Syntax, Written};
use crate::change::Cell;
use crate::shape::{Plan, PlannedColumn};

#[derive(Clone, Copy)]
pub struct DeadLetter<'a> {
    pub database: &'a str,
    /// A logical message has none.
    pub plan: Option<&'a Plan>,
    pub error: &'a str,
    /// As JSON.
    pub key: Option<&'a str>,
    pub with_row: bool,
}

impl DeadLetter<'_> {
    pub fn document(&self, topic: &str) -> Document {
        let key = self.key.map(String::from).map(|key| {
            ("key", Node::computed(Type::Text, move |_, slot| slot.raw(key.as_bytes())))
        });
        let row = self
            .plan
            .filter(|_| self.with_row)
            .map(|plan| ("row", Node::record(Columns::new(plan, as_sent).row(Side::Current))));
        let content = Node::computed(Type::Text, |facts, slot| {
            text_or_base64(facts.message.map_or(&[], |message| message.content), slot)
        });
        let message = Node::record([("prefix", prefix()), ("content", content)]);
        let row = row.or(self.with_row.then_some(("message", message)));
        let no_table = [("table", Node::constant(Type::Text, Datum::Null))];
        let source = match self.plan {
            Some(plan) => source(self.database, Some(&plan.table)),
            None => Node::record(no_table.into_iter().chain(tail())),
        };
        let fields = head().into_iter().chain([("error", Node::text(self.error))]);
        let node = Node::record(fields.chain(key).chain(row).chain([("source", source)]));
        let (key, value) = (Some(Part::text(id())), Some(Part { node, syntax: Syntax::Json }));
        Outline {
            ops: Vec::new(),
            topic: topic.into(),
            chosen_topic: None,
            key,
            value,
            headers: Vec::new(),
        }
        .compile()
    }
}

/// Values as PostgreSQL sent them.
fn as_sent(_: &Plan, _: &PlannedColumn) -> Option<Converter> {
    Some(Converter {
        schema: Type::Text.into(),
        convert: Rc::new(|cell, slot| {
            Ok(match cell {
                Cell::Text(bytes) => text_or_base64(bytes, slot),
                Cell::Null => slot.null(),
                Cell::Unchanged | Cell::Absent => slot.omit(),
            })
        }),
    })
}

/// What is not UTF-8 is `{"base64":…}`.
fn text_or_base64(bytes: &[u8], slot: Slot<'_>) -> Written {
    if let Ok(text) = str::from_utf8(bytes) {
        return slot.string(text);
    }
    slot.out.extend_from_slice(br#"{"base64":""#);
    super::json::write_base64(bytes, slot.out);
    slot.raw(br#""}"#)
}
