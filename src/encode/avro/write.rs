//! Avro's binary encoding, in which the schema says all but the values.
//!
//! A union's branches are, of those that its schema has: absent, null, its own type, the others.

use std::str::FromStr;

use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::{Slot, Written};

/// A default has to be of the first branch. The converter makes no such room for a record's.
#[inline]
pub(super) fn null_comes_first(schema: &Schema) -> bool {
    schema.default.is_none() || matches!(schema.kind, Type::Record(_))
}

/// JSON has quotes around those that are not finite.
pub(super) fn parsed<F: FromStr>(spelled: impl AsRef<[u8]>) -> F {
    let text = str::from_utf8(spelled.as_ref()).unwrap_or_default();
    text.trim_matches('"').parse().ok().expect("a number is checked before it is written")
}

#[inline]
fn long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Puts `number` in place of the one byte that was kept for it `at` this position.
#[inline]
pub fn prefixed(at: usize, number: usize, out: &mut Vec<u8>) {
    if number < 64 {
        out[at] = (number as u8) << 1;
    } else {
        let mut bytes = Vec::new();
        long(number as i64, &mut bytes);
        out.splice(at..=at, bytes);
    }
}

/// Confluent's serializers write a datum that is nothing but bytes without its length.
pub fn unwrap_bytes(start: usize, out: &mut Vec<u8>) {
    let more = out[start..].iter().take_while(|byte| **byte >= 0x80).count();
    out.drain(start..=start + more);
}

impl<'a> Slot<'a> {
    /// Says that a value of the schema's own type follows.
    #[inline]
    pub(in crate::encode) fn avro_branch(&mut self) {
        let schema = self.schema;
        if schema.is_union() {
            let before = u8::from(schema.optional && null_comes_first(schema));
            self.out.push((u8::from(schema.absent) + before) << 1);
        }
    }

    /// The slot for a value of one of the schema's other types.
    pub(in crate::encode) fn avro_other(self, nth: usize) -> Slot<'a> {
        let before = usize::from(self.schema.absent) + usize::from(self.schema.optional) + 1;
        long((before + nth) as i64, self.out);
        Slot { schema: &self.schema.others[nth], ..self }
    }

    /// It writes nothing where the schema has neither a null nor a default.
    #[inline]
    pub(in crate::encode) fn avro_null(self) -> Written {
        let schema = self.schema;
        match (schema.optional, &schema.default) {
            (true, _) => {
                self.out.push((u8::from(schema.absent) + u8::from(!null_comes_first(schema))) << 1)
            }
            (false, Some(default)) => return self.datum(default),
            (false, None) => {}
        }
        Written::Null
    }

    pub(in crate::encode) fn avro_omit(self) -> Written {
        match self.schema.absent {
            true => self.out.extend_from_slice(&[0, 1]),
            false => _ = self.avro_null(),
        }
        Written::Omitted
    }

    #[inline]
    pub(in crate::encode) fn avro_boolean(mut self, value: bool) -> Written {
        debug_assert_eq!(self.schema.kind, Type::Boolean);
        self.avro_branch();
        self.out.push(value.into());
        Written::Value
    }

    #[inline]
    pub(in crate::encode) fn avro_integer(mut self, value: i64) -> Written {
        if !matches!(self.schema.kind, Type::Int16 | Type::Int32 | Type::Int64) {
            return self.avro_spelled(itoa::Buffer::new().format(value).as_bytes());
        }
        self.avro_branch();
        long(value, self.out);
        Written::Value
    }

    /// Bytes, text, or a number's text, as the schema has it.
    #[inline]
    pub(in crate::encode) fn avro_spelled(mut self, spelled: &[u8]) -> Written {
        self.avro_branch();
        match &self.schema.kind {
            Type::Text | Type::Bytes => sized(spelled, self.out),
            Type::Int16 | Type::Int32 | Type::Int64 => long(parsed(spelled), self.out),
            Type::Float32 => self.out.extend(parsed::<f32>(spelled).to_le_bytes()),
            Type::Float64 => self.out.extend(parsed::<f64>(spelled).to_le_bytes()),
            kind => unreachable!("a value is written for its schema, which is {kind:?}"),
        }
        Written::Value
    }

    #[inline]
    pub(in crate::encode) fn avro_plain(mut self, write: impl FnOnce(&mut Vec<u8>)) -> Written {
        debug_assert_eq!(self.schema.kind, Type::Text);
        self.avro_branch();
        let at = self.out.len();
        self.out.push(0);
        write(self.out);
        prefixed(at, self.out.len() - at - 1, self.out);
        Written::Value
    }

    /// An array or a map, as one block.
    pub(in crate::encode) fn avro_collection(mut self, datum: &Datum) -> Written {
        self.avro_branch();
        let Slot { out, syntax, schema } = self;
        let count = match (datum, &schema.kind) {
            (Datum::Array(items), Type::Array(schema)) => {
                long(items.len() as i64, out);
                items.iter().for_each(|item| _ = Slot { out, syntax, schema }.datum(item));
                items.len()
            }
            (Datum::Map(entries), Type::Map(keys, schema)) => {
                long(entries.len() as i64, out);
                for (key, value) in entries {
                    Slot { out, syntax, schema: keys }.string(key);
                    Slot { out, syntax, schema }.datum(value);
                }
                entries.len()
            }
            (_, kind) => unreachable!("a datum is built for its schema, which is {kind:?}"),
        };
        // An empty block ends it.
        out.extend((count > 0).then_some(0));
        Written::Value
    }
}
