//! The one way from a row's cell into a record, whatever the format, and whichever part of it.

use std::rc::Rc;

use super::facts::Side;
use super::mask::masked;
use super::node::{CellSource, Convert, Field, Node, Source};
use super::schema::Schema;
use crate::shape::{Plan, PlannedColumn};

/// How a format writes one column's cells, be they values, null or missing.
#[derive(Clone)]
pub struct Converter {
    pub schema: Schema,
    pub convert: Convert,
}

/// A format's converter for a column. It has none for a column that it leaves out.
pub type Dialect = fn(&Plan, &PlannedColumn) -> Option<Converter>;

/// A column's name, schema and conversion.
type Shared = (Rc<str>, Rc<Schema>, Convert);

/// A table's columns in one dialect. Each is worked out once, and shared by all that shows it.
pub struct Columns<'a> {
    pub plan: &'a Plan,
    converters: Vec<Option<Shared>>,
}

impl<'a> Columns<'a> {
    pub fn new(plan: &'a Plan, dialect: Dialect) -> Self {
        let convert = |(index, column): (usize, &PlannedColumn)| {
            let Converter { schema, convert } = masked(plan, index, dialect(plan, column)?)?;
            Some((column.name.as_str().into(), Rc::new(schema), convert))
        };
        Self { plan, converters: plan.columns.iter().enumerate().map(convert).collect() }
    }

    pub fn field(&self, index: usize, side: Side) -> Option<Field> {
        let (column, schema, convert) = self.converters[index].clone()?;
        let source = Source::Cell(CellSource { side, index, column: column.clone(), convert });
        Some((column, Node { schema, source }))
    }

    /// The published columns.
    pub fn row(&self, side: Side) -> Vec<Field> {
        self.plan.published.iter().filter_map(|&index| self.field(index, side)).collect()
    }

    /// The key's columns, of which none may be missing.
    pub fn key(&self, side: Side) -> Vec<Field> {
        let mut fields: Vec<Field> =
            self.plan.key.iter().filter_map(|&index| self.field(index, side)).collect();
        for (_, node) in &mut fields {
            if node.schema.absent {
                Rc::make_mut(&mut node.schema).absent = false;
            }
            let Source::Cell(CellSource { convert, .. }) = &mut node.source else { continue };
            let inner = convert.clone();
            *convert = Rc::new(move |cell, slot| match cell.is_known() {
                true => inner(cell, slot),
                false => Err("belongs to the key, but the server did not send it"),
            });
        }
        fields
    }
}
