//! What every type's conversion has in common.

use std::str::FromStr;

use crate::encode::json::NOT_UTF8;
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::{Flaw, Slot, Syntax, Written};

pub const MALFORMED: Flaw = "is not what PostgreSQL prints for its type";

/// The flaw of a value that Debezium alters, and the setting that would keep it, if there is one.
macro_rules! loss {
    ($cause:literal, $setting:literal) => {
        concat!(
            $cause,
            "; under [debezium], ",
            $setting,
            ", or allow_loss = true to do as Debezium does"
        )
    };
    ($cause:literal) => {
        concat!(
            $cause,
            "; leave the column out with exclude_columns, ",
            "or set allow_loss = true under [debezium] to do as Debezium does"
        )
    };
}
pub(super) use loss;

/// The common values borrow from the cell or from a buffer, so they cost no allocation.
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    /// A float, as JSON is to spell it.
    Number(&'a [u8]),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// A decimal's scale, and its digits as a binary integer.
    Scaled(i64, &'a [u8]),
    Built(Datum),
}

/// What Debezium makes of a value, and how that differs from it.
pub struct Reading<'a> {
    pub value: Value<'a>,
    pub loss: Option<Flaw>,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn exact(self) -> Option<Reading<'a>> {
        Some(Reading { value: self, loss: None })
    }

    pub fn lossy(self, flaw: Flaw) -> Option<Reading<'a>> {
        self.lossy_if(true, flaw)
    }

    #[inline]
    pub fn lossy_if(self, lossy: bool, flaw: Flaw) -> Option<Reading<'a>> {
        Some(Reading { value: self, loss: lossy.then_some(flaw) })
    }

    #[inline]
    pub fn write(self, slot: Slot<'_>) -> Result<Written, Flaw> {
        Ok(match self {
            Value::Null => slot.null(),
            Value::Boolean(value) => slot.boolean(value),
            Value::Integer(value) => slot.integer(value),
            Value::Number([b'"', word @ .., b'"']) if slot.syntax == Syntax::Text => slot.raw(word),
            Value::Number(spelled) => slot.number(spelled),
            Value::Text(text) => slot.text(text)?,
            Value::Bytes(bytes) => slot.bytes(bytes),
            Value::Scaled(scale, bytes) => slot.record(|nth, field| match nth {
                0 => field.integer(scale),
                _ => field.bytes(bytes),
            }),
            Value::Built(datum) => slot.datum(&datum),
        })
    }

    pub fn into_datum(self) -> Result<Datum, Flaw> {
        let string = |text: &[u8]| String::from_utf8(text.into()).map_err(|_| NOT_UTF8);
        Ok(match self {
            Value::Null => Datum::Null,
            Value::Boolean(value) => Datum::Boolean(value),
            Value::Integer(value) => Datum::Integer(value),
            Value::Number(spelled) => Datum::Number(string(spelled)?),
            Value::Text(text) => Datum::Text(string(text)?),
            Value::Bytes(bytes) => Datum::Bytes(bytes.into()),
            Value::Scaled(scale, bytes) => {
                Datum::Record(vec![Datum::Integer(scale), Datum::Bytes(bytes.into())])
            }
            Value::Built(datum) => datum,
        })
    }
}

/// Is given a cell's text and an empty buffer. It has no answer to text that is malformed.
type Read = dyn for<'a> Fn(&'a [u8], &'a mut Vec<u8>) -> Option<Reading<'a>>;

/// One type under one set of modes.
pub struct Codec {
    pub schema: Schema,
    /// What Debezium makes up where it needs a value and has none.
    pub zero: Datum,
    /// The losses that its values can meet.
    pub risks: Vec<Flaw>,
    read: Box<Read>,
}

impl Codec {
    /// `zero` is in PostgreSQL's text.
    pub fn new(
        schema: impl Into<Schema>,
        zero: &str,
        read: impl for<'a> Fn(&'a [u8], &'a mut Vec<u8>) -> Option<Reading<'a>> + 'static,
    ) -> Self {
        let codec = Self {
            schema: schema.into(),
            zero: Datum::Null,
            risks: Vec::new(),
            read: Box::new(read),
        };
        let (zero, _) = codec.datum(zero.as_bytes(), &mut Vec::new()).expect("it is well-formed");
        codec.with_zero(zero)
    }

    pub fn text(schema: impl Into<Schema>) -> Self {
        Self::new(schema, "", |text, _| Value::Text(text).exact())
    }

    pub fn with_zero(self, zero: Datum) -> Self {
        Self { zero, ..self }
    }

    pub fn risking(mut self, flaws: impl IntoIterator<Item = Flaw>) -> Self {
        self.risks.extend(flaws);
        self
    }

    /// For a type that Debezium has a schema for, but whose values it does not read.
    pub fn unread(self, flaw: Flaw) -> Self {
        Self::new(self.schema, "", move |_, _| Value::Null.lossy(flaw))
            .with_zero(self.zero)
            .risking([flaw])
    }

    #[inline]
    pub fn read<'a>(&self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Reading<'a>, Flaw> {
        scratch.clear();
        (self.read)(text, scratch).ok_or(MALFORMED)
    }

    /// The value and its loss, for keeping.
    pub fn datum(&self, text: &[u8], scratch: &mut Vec<u8>) -> Result<(Datum, Option<Flaw>), Flaw> {
        let Reading { value, loss } = self.read(text, scratch)?;
        Ok((value.into_datum()?, loss))
    }
}

/// One of Debezium's own named types.
pub fn semantic(kind: Type, name: &str) -> Schema {
    Schema::new(kind).named(format!("io.debezium.{name}")).version(1)
}

/// One of Kafka Connect's named types.
pub fn logical(kind: Type, name: &str) -> Schema {
    Schema::new(kind).named(format!("org.apache.kafka.connect.data.{name}")).version(1)
}

pub fn structure<const N: usize>(
    name: &str,
    doc: &'static str,
    fields: [(&str, Schema); N],
) -> Schema {
    let fields = fields.map(|(name, schema)| (name.into(), schema.into()));
    Schema { doc: Some(doc), ..semantic(Type::Record(fields.into()), name) }
}

#[inline]
pub fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// What stands before and after the first `separator`. Without one, all stands before.
#[inline]
pub fn split(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    text.iter()
        .position(|c| *c == separator)
        .map_or((text, b""), |at| (&text[..at], &text[at + 1..]))
}
