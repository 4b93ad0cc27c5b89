//! The place of one value in a record. Only this knows how a syntax spells it.

use super::json;
use super::schema::{Datum, Schema, Type};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    /// JSON as Kafka Connect's converter writes it.
    Connect,
    /// The same, beside its schema.
    ConnectWithSchema,
    /// A value's bare text, for string keys, headers and topics. A record is `Struct{id=7}`.
    Text,
    /// Avro's binary encoding, by the slot's schema.
    Avro,
}

/// Why a value cannot be encoded, in words that follow "the value". A fix may follow a semicolon.
pub type Flaw = &'static str;

/// A flaw's cause and its fix.
pub fn explain(flaw: Flaw) -> (&'static str, Option<&'static str>) {
    flaw.split_once("; ").map_or((flaw, None), |(cause, fix)| (cause, Some(fix)))
}

/// A value that cannot be encoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadValue {
    pub column: String,
    pub flaw: Flaw,
}

/// What a slot was filled with. A whole key or value that is no `Value` is Kafka's null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Value,
    Null,
    /// The field or header is left out.
    Omitted,
}

pub struct Slot<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub syntax: Syntax,
    pub schema: &'a Schema,
}

impl Slot<'_> {
    #[inline]
    pub fn null(self) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_null();
        }
        self.out.extend_from_slice(b"null");
        Written::Null
    }

    #[inline]
    pub fn omit(self) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_omit();
        }
        Written::Omitted
    }

    #[inline]
    pub fn boolean(self, value: bool) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_boolean(value);
        }
        self.raw(if value { b"true" } else { b"false" })
    }

    #[inline]
    pub fn integer(self, value: i64) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_integer(value);
        }
        self.raw(itoa::Buffer::new().format(value).as_bytes())
    }

    #[inline]
    pub fn integer_or_null(self, value: Option<i64>) -> Written {
        match value {
            Some(value) => self.integer(value),
            None => self.null(),
        }
    }

    /// An integer or a float, as JSON is to spell it.
    #[inline]
    pub fn number(self, spelled: &[u8]) -> Written {
        self.raw(spelled)
    }

    #[inline]
    pub fn text(self, text: &[u8]) -> Result<Written, Flaw> {
        if matches!(self.syntax, Syntax::Text | Syntax::Avro) {
            simdutf8::basic::from_utf8(text).map_err(|_| json::NOT_UTF8)?;
            return Ok(self.raw(text));
        }
        let write =
            if self.syntax == Syntax::Json { json::write_string } else { json::write_as_connect };
        json::write_text_with(write, text, self.out).map(|()| Written::Value)
    }

    pub fn string(self, text: &str) -> Written {
        self.text(text.as_bytes()).expect("a str is UTF-8")
    }

    /// Text that `write` appends, and that needs no escape.
    #[inline]
    pub fn plain(self, write: impl FnOnce(&mut Vec<u8>)) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_plain(write);
        }
        let quote = (self.syntax != Syntax::Text).then_some(b'"');
        self.out.extend(quote);
        write(self.out);
        self.out.extend(quote);
        Written::Value
    }

    pub fn bytes(self, bytes: &[u8]) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_spelled(bytes);
        }
        self.plain(|out| json::write_base64(bytes, out))
    }

    /// Bytes that are in the slot's syntax already. Avro takes them for the value's text.
    #[inline]
    pub fn raw(self, bytes: &[u8]) -> Written {
        if self.syntax == Syntax::Avro {
            return self.avro_spelled(bytes);
        }
        self.out.extend_from_slice(bytes);
        Written::Value
    }

    pub fn datum(self, datum: &Datum) -> Written {
        match (datum, &self.schema.kind) {
            (Datum::Null, _) => self.null(),
            (Datum::Boolean(value), _) => self.boolean(*value),
            (Datum::Integer(value), _) => self.integer(*value),
            (Datum::Number(spelled), _) => self.number(spelled.as_bytes()),
            (Datum::Text(text), _) => self.string(text),
            (Datum::Bytes(bytes), _) => self.bytes(bytes),
            (Datum::Array(_) | Datum::Map(_), _) if self.syntax == Syntax::Avro => {
                self.avro_collection(datum)
            }
            (Datum::Array(items), Type::Array(schema)) => {
                self.out.push(b'[');
                for (nth, item) in items.iter().enumerate() {
                    self.out.extend((nth > 0).then_some(b','));
                    self.out.extend((nth > 0 && self.syntax == Syntax::Text).then_some(b' '));
                    Slot { out: self.out, syntax: self.syntax, schema }.datum(item);
                }
                self.raw(b"]")
            }
            (Datum::Map(entries), Type::Map(keys, schema)) if keys.kind != Type::Text => {
                self.pairs(entries, schema)
            }
            (Datum::Map(entries), Type::Map(_, schema)) => {
                let fields = entries.iter().map(|(name, _)| (&**name, &**schema));
                self.fields(fields, |nth, slot| slot.datum(&entries[nth].1))
            }
            (Datum::Record(values), Type::Record(_)) => {
                self.record(|nth, slot| slot.datum(&values[nth]))
            }
            (Datum::Array(_) | Datum::Map(_) | Datum::Record(_), kind) => {
                unreachable!("a datum is built for its schema, which is {kind:?}")
            }
        }
    }

    /// Has `fill` write each of the fields that the schema lists.
    pub fn record(self, fill: impl FnMut(usize, Slot<'_>) -> Written) -> Written {
        let Type::Record(fields) = &self.schema.kind else { unreachable!("it is a record's slot") };
        self.fields(fields.iter().map(|(name, schema)| (&**name, &**schema)), fill)
    }

    /// A map whose keys are numbers, which no JSON object can hold.
    fn pairs(self, entries: &[(String, Datum)], schema: &Schema) -> Written {
        self.out.push(b'[');
        for (key, value) in entries {
            self.out.extend([b"[", key.as_bytes(), b","].concat());
            Slot { out: self.out, syntax: self.syntax, schema }.datum(value);
            self.out.extend_from_slice(b"],");
        }
        self.out.pop_if(|last| *last == b',');
        self.raw(b"]")
    }

    fn fields<'f>(
        mut self,
        fields: impl Iterator<Item = (&'f str, &'f Schema)>,
        mut fill: impl FnMut(usize, Slot<'_>) -> Written,
    ) -> Written {
        let (start, syntax) = (self.open_record(), self.syntax);
        for (nth, (name, schema)) in fields.enumerate() {
            let mark = self.out.len();
            syntax.write_label(name, self.out);
            if !syntax.keeps(fill(nth, Slot { out: self.out, syntax, schema })) {
                self.out.truncate(mark);
            }
        }
        self.close_record(start)
    }

    /// Returns where the fields begin.
    #[inline]
    pub(super) fn open_record(&mut self) -> usize {
        match self.syntax {
            Syntax::Text => self.out.extend_from_slice(b"Struct"),
            Syntax::Avro => self.avro_branch(),
            _ => {}
        }
        self.out.len()
    }

    /// The first label's comma becomes the opening brace.
    #[inline]
    pub(super) fn close_record(self, start: usize) -> Written {
        if self.syntax == Syntax::Avro {
            return Written::Value;
        }
        match self.out.get_mut(start) {
            Some(comma) => *comma = b'{',
            None => self.out.push(b'{'),
        }
        self.raw(b"}")
    }
}

impl Syntax {
    /// What goes before a field's value.
    pub(super) fn write_label(self, name: &str, out: &mut Vec<u8>) {
        if self == Syntax::Avro {
            return;
        }
        out.push(b',');
        Slot { out, syntax: self, schema: &Type::Text.into() }.string(name);
        out.push(if self == Syntax::Text { b'=' } else { b':' });
    }

    /// Whether a field that was written so stays in its record.
    #[inline]
    pub(super) fn keeps(self, written: Written) -> bool {
        written == Written::Value
            || written == Written::Null && self != Syntax::Text
            || self == Syntax::Avro
    }
}
