//! One column, from PostgreSQL's text to what Debezium makes of it.
//!
//! A type's [`Codec`](codec::Codec) gives Debezium's value, and says so if that is not the value in
//! the table. This file decides what then happens, and what stands for a cell that has no value.

mod array;
mod binary;
mod catalog;
mod codec;
mod decimal;
mod default;
mod float;
mod geometry;
mod interval;
mod map;
mod moment;
mod placeholder;
mod risk;
mod time;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use self::codec::{Codec, Reading, Value, loss};
pub use self::float::datum as double;
pub use self::risk::{dropped, risks};
use crate::change::Cell;
use crate::encode::column::Converter;
use crate::encode::schema::Datum;
use crate::encode::slot::{Flaw, Slot, Written, explain};
use crate::error::Printable;
use crate::shape::{Losses, Plan, PlannedColumn};

/// A buffer that a large value has grown is given back.
const KEPT_SCRATCH: usize = 1 << 12;

const NULL_REPLACED: Flaw = loss!(
    "is null, for which Debezium writes the column's default",
    "set null_as_default = false to keep nulls"
);
const NOT_RESENT: Flaw = "is large and was not sent again, and Debezium has no placeholder for its \
    type; give the table REPLICA IDENTITY FULL, or a key and reread = true, or set allow_loss = true under [debezium] to publish null";
const REQUIRED_NOT_RESENT: Flaw = "is large and was not sent again, and Debezium has neither a \
    placeholder for its type nor a null for its column; give the table REPLICA IDENTITY FULL";
const NO_FORM: Flaw = "has no form in Debezium's format, and its column cannot be null; \
    choose another mode under [debezium], or leave the column out with exclude_columns";

/// None for a column that Debezium leaves out.
pub fn converter(plan: &Plan, column: &PlannedColumn) -> Option<Converter> {
    let writer = Writer::new(plan, column)?;
    let schema = writer.codec.schema.clone();
    Some(Converter { schema, convert: Rc::new(move |cell, slot| writer.write(cell, slot)) })
}

struct Writer {
    codec: Codec,
    not_null: bool,
    placeholder: Option<Datum>,
    /// A row that lacks a large value is followed by a whole one.
    rereads: bool,
    null_as_default: Option<bool>,
    /// None unless the user allows losses.
    allowed: Option<Allowed>,
    scratch: RefCell<Vec<u8>>,
}

struct Allowed {
    column: String,
    losses: Losses,
    logged: OnceCell<()>,
}

impl Writer {
    fn new(plan: &Plan, column: &PlannedColumn) -> Option<Self> {
        let modes = &plan.output.debezium;
        let mut codec = catalog::codec(column, modes)?;
        codec.schema.default = default::of(&column.declared, &codec);
        codec.schema.optional |= !column.declared.not_null;
        Some(Self {
            placeholder: placeholder::of(&column.declared, &codec.schema, modes),
            codec,
            not_null: column.declared.not_null,
            rereads: plan.options.rereads(plan.output.format) && !plan.key.is_empty(),
            null_as_default: modes.null_as_default,
            allowed: modes.allow_loss.then(|| Allowed {
                column: format!("{}.{}", plan.table, column.name),
                losses: plan.losses.clone(),
                logged: OnceCell::new(),
            }),
            scratch: RefCell::default(),
        })
    }

    #[inline]
    fn write(&self, cell: &Cell<'_>, slot: Slot<'_>) -> Result<Written, Flaw> {
        match (cell, &self.placeholder) {
            (Cell::Text(text), _) => self.write_value(text, slot),
            (Cell::Unchanged, Some(placeholder)) => Ok(slot.datum(placeholder)),
            (Cell::Unchanged, None) => match self.unsent() {
                Some(REQUIRED_NOT_RESENT) => Err(REQUIRED_NOT_RESENT),
                Some(flaw) => self.lose(flaw).and_then(|()| self.write_null(slot)),
                None => self.write_null(slot),
            },
            // The schema promises a value, so Debezium makes one up for an old row that lacks it.
            (Cell::Absent, _) if self.not_null => {
                Ok(slot.datum(self.codec.schema.default.as_ref().unwrap_or(&self.codec.zero)))
            }
            (Cell::Null, _) if self.loses_null() => {
                self.lose(NULL_REPLACED).and_then(|()| self.write_null(slot))
            }
            (Cell::Null | Cell::Absent, _) => self.write_null(slot),
        }
    }

    #[inline]
    fn write_value(&self, text: &[u8], slot: Slot<'_>) -> Result<Written, Flaw> {
        let scratch = &mut *self.scratch.borrow_mut();
        let Reading { value, loss } = self.codec.read(text, scratch)?;
        let written = match (loss.map_or(Ok(()), |flaw| self.lose(flaw)), value) {
            (Err(flaw), _) => Err(flaw),
            (_, Value::Null) => self.write_null(slot),
            (_, value) => value.write(slot),
        };
        if scratch.capacity() > KEPT_SCRATCH {
            *scratch = Vec::new();
        }
        written
    }

    fn write_null(&self, slot: Slot<'_>) -> Result<Written, Flaw> {
        match self.null_stand_in() {
            Some(default) => Ok(slot.datum(default)),
            None if self.codec.schema.optional => Ok(slot.null()),
            None => Err(NO_FORM),
        }
    }

    fn null_stand_in(&self) -> Option<&Datum> {
        self.codec.schema.default.as_ref().filter(|_| self.null_as_default != Some(false))
    }

    /// What is wrong with a large value that was not sent again, if anything is.
    fn unsent(&self) -> Option<Flaw> {
        match self.placeholder {
            Some(_) => None,
            None if self.codec.schema.optional || self.null_stand_in().is_some() => {
                (!self.rereads).then_some(NOT_RESENT)
            }
            None => Some(REQUIRED_NOT_RESENT),
        }
    }

    fn loses_null(&self) -> bool {
        self.codec.schema.default.is_some() && self.null_as_default.is_none()
    }

    #[cold]
    fn lose(&self, flaw: Flaw) -> Result<(), Flaw> {
        let Allowed { column, losses, logged } = self.allowed.as_ref().ok_or(flaw)?;
        losses.count();
        logged.get_or_init(|| {
            let (column, cause) = (Printable(column), explain(flaw).0);
            tracing::warn!("a value of {column} {cause}; allow_loss lets such values pass");
        });
        Ok(())
    }
}
