//! Taking nodes apart, and putting them together again.

use std::rc::Rc;

use crate::encode::document::{Outline, Part};
use crate::encode::node::{Field, Node, Source};
use crate::encode::schema::{Datum, Schema, Type};
use crate::error::{Error, Result};

impl Outline {
    pub(super) fn change_value(&mut self, change: impl FnOnce(Node) -> Node) {
        self.value = self.value.take().map(|part| Part { node: change(part.node), ..part });
    }
}

impl Node {
    /// Those of a record, or of one that may be null.
    pub(super) fn fields(&self) -> &[Field] {
        fn of(source: &Source) -> &[Field] {
            match source {
                Source::Record(fields) => fields,
                Source::Either(_, both) => of(&both[0]),
                _ => &[],
            }
        }
        of(&self.source)
    }

    /// The same record with other fields.
    pub(super) fn with_fields(self, fields: Vec<Field>) -> Node {
        let Node { schema, source } = Node::record(fields);
        let source = match &self.source {
            Source::Either(condition, both) => {
                Source::Either(condition.clone(), Rc::new([source, both[1].clone()]))
            }
            _ => source,
        };
        Node { source, ..self }.with_schema(|old| Schema { kind: schema.kind.clone(), ..old })
    }

    /// Changes the two rows of an envelope.
    pub(super) fn with_rows(self, change: impl Fn(Node) -> Node) -> Node {
        let one = |(name, node): Field| match &*name {
            "before" | "after" => (name, change(node)),
            _ => (name, node),
        };
        let fields = self.fields().iter().cloned().map(one).collect();
        self.with_fields(fields)
    }

    /// One field on its own. It is null where the record is.
    pub(super) fn field(&self, name: &str) -> Option<Node> {
        fn pick(source: &Source, index: usize) -> Source {
            match source {
                Source::Record(fields) => fields[index].1.source.clone(),
                Source::Either(condition, both) => Source::Either(
                    condition.clone(),
                    Rc::new(both.each_ref().map(|s| pick(s, index))),
                ),
                _ => Source::Constant(Datum::Null),
            }
        }
        let Type::Record(schemas) = &self.schema.kind else { return None };
        let index = schemas.iter().position(|(known, _)| **known == *name)?;
        Some(Node { schema: schemas[index].1.clone(), source: pick(&self.source, index) })
    }

    /// Fails if options have given this record a field that it had already.
    pub(super) fn check_names(&self) -> Result<()> {
        let mut names: Vec<&str> = self.fields().iter().map(|(name, _)| &**name).collect();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::operator(format!("its records would have field {} twice", pair[0]))
                .with_fix("choose another name in add_fields or key_field, or leave the column out with exclude_columns")),
            None => Ok(()),
        }
    }
}
