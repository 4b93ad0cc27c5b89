//! Arrays, which in Debezium's format have one dimension and start at 1, and pgvector's vectors.

use super::codec::{Codec, Reading, Value, loss, semantic, split};
use super::decimal;
use crate::encode::own::{Token, Tokens};
use crate::encode::schema::{Datum, Type};
use crate::encode::slot::Flaw;

const NESTED: Flaw = loss!("is an array of several dimensions, whose elements Debezium drops");
const SHIFTED: Flaw = loss!("is an array that does not start at index 1, which Debezium drops");
const HOLDS_NULL: Flaw = loss!("is an array with a null, which Debezium's schema for it forbids");

const NOT_FINITE: Flaw =
    loss!("is an array with NaN or an infinite number, for which Debezium writes null");
const SHAPES: Flaw = loss!("is an array of shapes, for which Debezium writes null");

type Test = fn(&[u8]) -> bool;

/// `name` is that of the elements' type.
pub fn codec(items: Codec, name: &str, delimiter: u8) -> Codec {
    // The elements that Debezium gives the whole array up for.
    let fatal: Option<(Flaw, Test)> = match name {
        "numeric" => Some((NOT_FINITE, |text| decimal::special(text).is_some())),
        "box" | "lseg" | "path" | "polygon" | "circle" | "line" => Some((SHAPES, |_| true)),
        _ => None,
    };
    let is_temporal = matches!(name, "date" | "time" | "timetz" | "timestamp" | "timestamptz");
    let null = (!items.schema.optional).then_some(HOLDS_NULL);
    let own = [NESTED, SHIFTED].into_iter().chain(null).chain(fatal.map(|(flaw, _)| flaw));
    let risks: Vec<_> = items.risks.iter().copied().chain(own).collect();
    Codec::new(Type::Array(items.schema.clone().into()), "{}", move |text, scratch| {
        let mut loss = text.starts_with(b"[").then_some(SHIFTED);
        let text = if loss.is_some() { split(text, b'=').1 } else { text };
        let (mut tokens, mut all) = (Tokens::new(text, delimiter).ok()?, Vec::new());
        loop {
            let (item, lost) = match (tokens.next().ok()?, fatal) {
                (Token::Text(text), Some((flaw, is_fatal))) if is_fatal(&text) => {
                    return Value::Null.lossy(flaw);
                }
                (Token::Text(text), _) => items.datum(&text, scratch).ok()?,
                (Token::Null, _) => (Datum::Null, None),
                (Token::Open, _) if is_temporal => return Value::Null.lossy(NESTED),
                (Token::Open, _) => {
                    skip_array(&mut tokens).map(|()| (Datum::Null, Some(NESTED)))?
                }
                (Token::Close, _) => break,
            };
            loss = loss.or(lost);
            if item == Datum::Null && !items.schema.optional {
                return Value::Null.lossy(loss.unwrap_or(HOLDS_NULL));
            }
            all.push(item);
        }
        tokens.finish().ok().map(|()| Reading { value: Value::Built(Datum::Array(all)), loss })
    })
    .risking(risks)
}

fn skip_array(tokens: &mut Tokens<'_>) -> Option<()> {
    loop {
        match tokens.next().ok()? {
            Token::Open => skip_array(tokens)?,
            Token::Close => return Some(()),
            Token::Null | Token::Text(_) => {}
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
