//! Schemas and values as Kafka Connect models them, which Avro can hold too.

use std::rc::Rc;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Text,
    Bytes,
    Array(Rc<Schema>),
    Map(Rc<Schema>, Rc<Schema>),
    Record(Vec<(Rc<str>, Rc<Schema>)>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub kind: Type,
    pub optional: bool,
    pub name: Option<String>,
    pub version: Option<u32>,
    pub doc: Option<&'static str>,
    pub parameters: Vec<(&'static str, String)>,
    pub default: Option<Datum>,
    /// For Avro, which cannot leave a field out: the value may be missing, and that is not null.
    pub absent: bool,
    /// For Avro: its logical type, and the other types that the value may have.
    pub logical: Option<&'static str>,
    pub others: Vec<Schema>,
}

/// A value that is built before it is written: a constant, or one that has parts.
#[derive(Debug, Clone, PartialEq)]
pub enum Datum {
    Null,
    Boolean(bool),
    Integer(i64),
    /// A float, as JSON is to spell it.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    Array(Vec<Datum>),
    Map(Vec<(String, Datum)>),
    /// One value for each field of its schema.
    Record(Vec<Datum>),
}

impl Schema {
    pub fn new(kind: Type) -> Self {
        let (optional, name, version, doc, parameters, default) = Default::default();
        let (absent, logical, others) = Default::default();
        Self { kind, optional, name, version, doc, parameters, default, absent, logical, others }
    }

    #[inline]
    pub(super) fn is_union(&self) -> bool {
        self.optional || self.absent || !self.others.is_empty()
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn version(self, version: u32) -> Self {
        Self { version: Some(version), ..self }
    }
}

impl From<Type> for Schema {
    fn from(kind: Type) -> Self {
        Self::new(kind)
    }
}
