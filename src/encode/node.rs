//! The description of a key, a value or a header: its schema, and where each part comes from.

use std::rc::Rc;

use super::facts::{Facts, Side};
use super::schema::{Datum, Schema, Type};
use super::slot::{BadValue, Flaw, Slot, Written};
use crate::change::Cell;

pub type Compute = Rc<dyn Fn(&Facts<'_>, Slot<'_>) -> Result<Written, BadValue>>;
pub type Convert = Rc<dyn Fn(&Cell<'_>, Slot<'_>) -> Result<Written, Flaw>>;
pub type Condition = Rc<dyn Fn(&Facts<'_>) -> bool>;
pub type Field = (Rc<str>, Node);

#[derive(Clone)]
pub struct Node {
    pub schema: Rc<Schema>,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    Constant(Datum),
    Computed(Compute),
    Cell(CellSource),
    Record(Vec<Field>),
    /// The first if the condition holds. Both fill the same schema.
    Either(Condition, Rc<[Source; 2]>),
}

#[derive(Clone)]
pub struct CellSource {
    pub side: Side,
    pub index: usize,
    /// The column's name, for errors.
    pub column: Rc<str>,
    pub convert: Convert,
}

impl Node {
    pub fn constant(schema: impl Into<Schema>, value: Datum) -> Self {
        Self { schema: Rc::new(schema.into()), source: Source::Constant(value) }
    }

    pub fn text(text: &str) -> Self {
        Self::constant(Type::Text, Datum::Text(text.into()))
    }

    pub fn computed(
        schema: impl Into<Schema>,
        compute: impl Fn(&Facts<'_>, Slot<'_>) -> Written + 'static,
    ) -> Self {
        let source = Source::Computed(Rc::new(move |facts, slot| Ok(compute(facts, slot))));
        Self { schema: Rc::new(schema.into()), source }
    }

    pub fn record<N: Into<Rc<str>>>(fields: impl IntoIterator<Item = (N, Node)>) -> Self {
        let fields: Vec<Field> = fields.into_iter().map(|(name, n)| (name.into(), n)).collect();
        let schemas = fields.iter().map(|(name, node)| (name.clone(), node.schema.clone()));
        let schema = Schema::new(Type::Record(schemas.collect()));
        Self { schema: Rc::new(schema), source: Source::Record(fields) }
    }

    pub fn with_schema(self, change: impl FnOnce(Schema) -> Schema) -> Self {
        Self { schema: Rc::new(change(Rc::unwrap_or_clone(self.schema))), ..self }
    }

    pub fn named(self, name: impl Into<String>) -> Self {
        self.with_schema(|schema| schema.named(name))
    }

    pub fn optional(self) -> Self {
        self.with_schema(Schema::optional)
    }

    /// This where the condition holds, and `other` elsewhere.
    pub fn or_else(self, condition: impl Fn(&Facts<'_>) -> bool + 'static, other: Source) -> Self {
        Self { source: Source::Either(Rc::new(condition), Rc::new([self.source, other])), ..self }
    }

    /// Null unless the event has that row.
    pub fn if_there(self, side: Side) -> Self {
        self.optional()
            .or_else(move |facts| facts.row(side).is_some(), Source::Constant(Datum::Null))
    }
}
