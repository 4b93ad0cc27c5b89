//! `hstore` and pgvector's `sparsevec`, whose entries come in the order of a Java hash map.

use super::codec::{Codec, Value, loss, parse, semantic, split, structure};
use super::float;
use crate::encode::json::write_like_jackson;
use crate::encode::own::quoted;
use crate::encode::schema::{Datum, Schema, Type};
use crate::encode::slot::Flaw;
use crate::shape::modes::HstoreMode;

const TOO_WIDE: Flaw = loss!("has more than 32,767 dimensions, for which Debezium writes null");

type Entries = Vec<(String, Datum)>;

pub fn hstore(mode: HstoreMode) -> Codec {
    let schema = match mode {
        HstoreMode::Json => semantic(Type::Text, "data.Json"),
        HstoreMode::Map => schema(Type::Text, Schema::new(Type::Text).optional()),
    };
    Codec::new(schema, "", move |text, _| Value::Built(present(entries(text)?, mode)).exact())
}

pub fn schema(keys: Type, values: Schema) -> Schema {
    Type::Map(Schema::new(keys).into(), values.into()).into()
}

/// From `"a"=>"1", "b"=>NULL`.
fn entries(mut text: &[u8]) -> Option<Entries> {
    let string = |text: &mut &[u8]| String::from_utf8(quoted(text)?.into()).ok();
    let mut entries = Vec::new();
    while !text.is_empty() {
        let key = string(&mut text)?;
        text = text.strip_prefix(b"=>")?;
        let null = text.strip_prefix(b"NULL");
        text = null.unwrap_or(text);
        entries.push((
            key,
            if null.is_some() { Datum::Null } else { Datum::Text(string(&mut text)?) },
        ));
        text = text.strip_prefix(b", ").unwrap_or(text);
    }
    let hash = |key: &str| {
        key.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
    };
    sort_like_java(&mut entries, 16, hash);
    Some(entries)
}

pub fn present(entries: Entries, mode: HstoreMode) -> Datum {
    if mode == HstoreMode::Map {
        return Datum::Map(entries);
    }
    let mut out = vec![b'{'];
    for (key, value) in &entries {
        write_like_jackson(key, false, &mut out);
        out.push(b':');
        match value {
            Datum::Text(text) => write_like_jackson(text, false, &mut out),
            _ => out.extend_from_slice(b"null"),
        }
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b'}');
    Datum::Text(String::from_utf8(out).expect("it was made of strings"))
}

/// From `{1:1.5,3:2}/25`.
pub fn sparse_vector() -> Codec {
    let fields =
        [("dimensions", Type::Int16.into()), ("vector", schema(Type::Int16, Type::Float64.into()))];
    let schema = structure("data.SparseDoubleVector", "Sparse double vector", fields);
    Codec::new(schema, "{}/0", |text, _| {
        let (pairs, dimensions) = split(text, b'/');
        let Ok(dimensions) = i16::try_from(parse::<i64>(dimensions)?) else {
            return Value::Null.lossy(TOO_WIDE);
        };
        let pairs = pairs.strip_prefix(b"{")?.strip_suffix(b"}")?.split(|c| *c == b',');
        let entry = |(index, number)| {
            Some((parse::<u16>(index)?.to_string(), float::datum(parse(number)?)))
        };
        let pairs = pairs.filter(|pair| !pair.is_empty()).map(|pair| split(pair, b':'));
        let mut entries: Entries = pairs.map(entry).collect::<Option<_>>()?;
        sort_like_java(&mut entries, 1, |index| index.parse().expect("it was a number"));
        Value::Built(Datum::Record(vec![Datum::Integer(dimensions.into()), Datum::Map(entries)]))
            .exact()
    })
    .risking([TOO_WIDE])
}

/// The map doubles its `buckets` whenever it is over three quarters full.
fn sort_like_java(entries: &mut Entries, buckets: usize, hash: impl Fn(&str) -> u32) {
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(buckets);
    entries.sort_by_cached_key(|(key, _)| {
        let hash = hash(key);
        (hash ^ hash >> 16) as usize % buckets
    });
}
