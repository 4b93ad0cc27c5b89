//! Tables as the stream describes them.

use std::fmt;

use postgres_protocol::escape::escape_identifier;
use serde::{Deserialize, Serialize};

use crate::error::Printable;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// `schema.name`, unquoted: what table patterns are matched against.
    pub fn dotted(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    /// Quoted for use in SQL.
    pub fn sql(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.dotted()).fmt(f)
    }
}

/// A table's shape at the moment of a change, which need not be its shape today.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relation {
    /// `test_decoding` names tables and gives no OID.
    pub oid: Option<u32>,
    pub name: TableName,
    /// `test_decoding` does not tell.
    pub identity: Option<Identity>,
    pub columns: Vec<Column>,
    /// The table may have more columns: `test_decoding` shows only some of a deleted row's.
    pub partial: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub type_ref: TypeRef,
    /// The column's own type, where that is a domain and `type_ref` names what it rests on.
    pub domain: Option<u32>,
    /// The type's modifier, or -1. `test_decoding` does not tell.
    pub modifier: Option<i32>,
    pub in_identity: bool,
}

/// How the stream names a column's type.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum TypeRef {
    Oid(u32),
    Name(String),
}

/// A table's replica identity: which of a row's old values reach the WAL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Identity {
    #[serde(rename = "d")]
    PrimaryKey,
    #[serde(rename = "i")]
    Index,
    #[serde(rename = "f")]
    Full,
    #[serde(rename = "n")]
    Nothing,
}

/// What a type's text is turned into. A domain has its base type's kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueKind {
    Boolean,
    Integer,
    Float,
    /// An amount with as many fraction digits as the database's `lc_monetary` gives it.
    Money {
        scale: usize,
    },
    Bytes,
    Date,
    Timestamp,
    TimestampTz,
    TimeTz,
    Array {
        element: Box<ValueKind>,
        delimiter: u8,
    },
    Text,
}

/// Stored in the state topic as part of a key's definition, so these words never change.
impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ValueKind::Boolean => "boolean",
            ValueKind::Integer => "integer",
            ValueKind::Float => "float",
            ValueKind::Money { .. } => "money",
            ValueKind::Bytes => "bytes",
            ValueKind::Date => "date",
            ValueKind::Timestamp => "timestamp",
            ValueKind::TimestampTz => "timestamptz",
            ValueKind::TimeTz => "timetz",
            ValueKind::Array { element, .. } => return write!(f, "{element}[]"),
            ValueKind::Text => "text",
        })
    }
}
