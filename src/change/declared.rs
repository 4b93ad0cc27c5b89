//! What a column was declared as, for formats whose schemas and values depend on it.

use super::Cell;

/// A type, with its domains followed down to what they rest on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SqlType {
    /// Zero if the type no longer exists.
    pub oid: u32,
    /// Its name in `pg_type`, without the schema: `int4`, `_text`, `hstore`. Empty unless ASCII.
    pub name: String,
    pub domain: bool,
    pub form: Form,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Base,
    /// The labels are read only for a format that publishes them.
    Enum(Vec<String>),
    Composite,
    Array {
        element: Box<SqlType>,
        delimiter: u8,
    },
}

/// The stream tells a column's type and, under `pgoutput`, its modifier. The rest is as the catalog
/// has it today, which a row of another day can [contradict](Self::contradicts).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Declared {
    pub sql_type: SqlType,
    /// PostgreSQL's code for the length, precision or scale of the column or of its domain.
    pub modifier: Option<i32>,
    pub not_null: bool,
    /// The default as SQL. It is read only for a format that publishes it.
    pub default: Option<String>,
}

impl Declared {
    /// The precision and scale, if this is the modifier of a `numeric`.
    pub fn digits(&self) -> Option<(i32, i32)> {
        let packed = self.modifier? - 4;
        // The scale is a signed number of 11 bits.
        Some((packed >> 16, (packed << 21) >> 21))
    }

    /// Whether the column cannot have been declared like this when it held `cell`.
    #[inline]
    pub fn contradicts(&self, cell: &Cell<'_>) -> bool {
        match (cell, &self.sql_type.form) {
            (Cell::Null, _) => self.not_null,
            (Cell::Text(text), Form::Enum(labels)) => {
                !labels.iter().any(|label| label.as_bytes() == &**text) && cell.as_str().is_some()
            }
            _ => false,
        }
    }

    /// Gives up whatever `cell` contradicts.
    pub fn admit(&mut self, cell: &Cell<'_>) {
        if self.contradicts(cell) {
            match (cell.as_str(), &mut self.sql_type.form) {
                (Some(label), Form::Enum(labels)) => labels.push(label.into()),
                _ => self.not_null = false,
            }
        }
    }
}
