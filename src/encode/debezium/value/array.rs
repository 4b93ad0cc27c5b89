//! Arrays, which in Debezium's format have one dimension and start at 1, and pgvector's vectors.

use std::borrow::Cow;

use super::codec::{Codec, Reading, Value, loss, semantic, split};
use crate::encode::own::quoted;
use crate::encode::schema::{Datum, Type};
use crate::encode::slot::Flaw;

const NESTED: Flaw = loss!("is an array of several dimensions, whose elements Debezium drops");
const SHIFTED: Flaw = loss!("is an array that does not start at index 1, which Debezium drops");
const HOLDS_NULL: Flaw = loss!("is an array with a null, which Debezium's schema for it forbids");

enum Element<'a> {
    Text(Cow<'a, [u8]>),
    Null,
    Array,
}

pub fn codec(items: Codec, _name: &str, delimiter: u8) -> Codec {
    Codec::new(Type::Array(items.schema.clone().into()), "{}", move |text, scratch| {
        let mut loss = text.starts_with(b"[").then_some(SHIFTED);
        let text = if loss.is_some() { split(text, b'=').1 } else { text };
        let (mut rest, mut all) = (text.strip_prefix(b"{")?.strip_suffix(b"}")?, Vec::new());
        while !rest.is_empty() {
            let (item, lost) = match next(&mut rest, delimiter)? {
                Element::Text(text) => items.datum(&text, scratch).ok()?,
                Element::Null => (Datum::Null, None),
                Element::Array => (Datum::Null, Some(NESTED)),
            };
            loss = loss.or(lost);
            if item == Datum::Null && !items.schema.optional {
                return Value::Null.lossy(loss.unwrap_or(HOLDS_NULL));
            }
            all.push(item);
        }
        Some(Reading { value: Value::Built(Datum::Array(all)), loss })
    })
}

/// Takes an element, and the delimiter after it.
fn next<'a>(rest: &mut &'a [u8], delimiter: u8) -> Option<Element<'a>> {
    let element = match rest.first()? {
        b'"' => Element::Text(quoted(rest)?),
        b'{' => skip_array(rest).map(|()| Element::Array)?,
        _ => {
            let end = memchr::memchr(delimiter, rest).unwrap_or(rest.len());
            match rest.split_off(..end)? {
                b"NULL" => Element::Null,
                word => Element::Text(word.into()),
            }
        }
    };
    rest.split_off_first().is_none_or(|c| *c == delimiter).then_some(element)
}

fn skip_array(rest: &mut &[u8]) -> Option<()> {
    let mut depth = 0;
    loop {
        if rest.first()? == &b'"' {
            quoted(rest)?;
            continue;
        }
        match rest.split_off_first()? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(()),
            b'}' => depth -= 1,
            _ => {}
        }
    }
}

pub fn vector(name: &str, items: Codec) -> Codec {
    let schema = semantic(Type::Array(items.schema.clone().into()), name);
    Codec::new(schema, "[]", move |text, scratch| {
        let numbers = text.strip_prefix(b"[")?.strip_suffix(b"]")?.split(|c| *c == b',');
        let read = |number| Some(items.datum(number, scratch).ok()?.0);
        let all = numbers.filter(|number| !number.is_empty()).map(read).collect::<Option<_>>()?;
        Value::Built(Datum::Array(all)).exact()
    })
}
