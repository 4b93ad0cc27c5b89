//! PostgreSQL's geometric types and PostGIS's, most of which travel as well-known binary.

use super::codec::{Codec, Value, parse, structure};
use super::{float, map};
use crate::encode::schema::{Datum, Schema, Type};

/// The kinds of well-known binary.
const POINT: u32 = 1;
const LINE_STRING: u32 = 2;
const POLYGON: u32 = 3;
/// PostGIS's flag on a kind that a reference system's id follows.
const HAS_SRID: u32 = 0x2000_0000;
const EMPTY_COLLECTION: &str = "010700000000000000";

/// None if the type is none of these.
pub fn codec(name: &str) -> Option<Codec> {
    Some(match name {
        "point" => {
            of_numbers(point_schema(), "(0,0)", |_, numbers| Some(point(numbers.try_into().ok()?)))
        }
        "circle" => {
            let fields = [("center", point_schema()), ("radius", Type::Float64.into())];
            let schema = structure("data.geometry.Circle", "Geometry (CIRCLE)", fields).optional();
            of_numbers(schema, "<(0,0),0>", |_, numbers| {
                let &[x, y, radius] = numbers else { return None };
                Some(Datum::Record(vec![point([x, y]), float::datum(radius)]))
            })
        }
        "line" => {
            let fields = ["a", "b", "c"].map(|name| (name, Type::Float64.into()));
            let schema = structure("data.geometry.Line", "Geometry (LINE)", fields).optional();
            of_numbers(schema, "{0,1,0}", |_, numbers| {
                Some(Datum::Record(<[f64; 3]>::try_from(numbers).ok()?.map(float::datum).into()))
            })
        }
        "box" => of_numbers(geometry_schema(), "(0,0),(1,1)", |_, numbers| {
            let &[x1, y1, x2, y2] = numbers else { return None };
            Some(shape(POLYGON, &[x1, y1, x1, y2, x2, y2, x2, y1, x1, y1], &[("type", "box")]))
        }),
        "lseg" => of_numbers(geometry_schema(), "[(0,0),(1,0)]", |_, numbers| {
            Some(shape(LINE_STRING, numbers, &[("type", "lseg")]))
        }),
        "path" => of_numbers(geometry_schema(), "[(0,0),(1,0)]", |text, numbers| {
            let closed = if text.starts_with(b"[") { "false" } else { "true" };
            Some(shape(LINE_STRING, numbers, &[("type", "path"), ("closed", closed)]))
        })
        .with_zero(shape(LINE_STRING, &[0.0, 0.0, 1.0, 0.0], &[("type", "path")])),
        "polygon" => of_numbers(geometry_schema(), "((0,0),(1,0),(0,1))", |_, numbers| {
            let first = numbers.get(..2)?;
            let closing = if numbers.ends_with(first) { &[] } else { first };
            Some(shape(POLYGON, &[numbers, closing].concat(), &[("type", "polygon")]))
        }),
        "geometry" => postgis(geometry_schema(), Some(Datum::Null)),
        "geography" => {
            let fields = [("wkb", Type::Bytes.into()), srid()];
            postgis(structure("data.geometry.Geography", "Geography", fields), None)
        }
        _ => return None,
    })
}

fn srid() -> (&'static str, Schema) {
    ("srid", Schema::new(Type::Int32).optional())
}

fn point_schema() -> Schema {
    let [x, y] = ["x", "y"].map(|name| (name, Type::Float64.into()));
    let fields = [x, y, ("wkb", Schema::new(Type::Bytes).optional()), srid()];
    structure("data.geometry.Point", "Geometry (POINT)", fields)
}

fn geometry_schema() -> Schema {
    let extensions = map::schema(Type::Text, Type::Text.into()).optional();
    let fields = [("wkb", Type::Bytes.into()), srid(), ("extensions", extensions)];
    structure("data.geometry.Geometry", "Geometry", fields).version(2).optional()
}

/// For a type whose text is numbers between brackets and commas.
fn of_numbers(schema: Schema, zero: &str, build: fn(&[u8], &[f64]) -> Option<Datum>) -> Codec {
    Codec::new(schema, zero, move |text, _| {
        let words = text.split(|c| b"()[]<>{},".contains(c)).filter(|word| !word.is_empty());
        Value::Built(build(text, &words.map(parse).collect::<Option<Vec<f64>>>()?)?).exact()
    })
}

fn point(at: [f64; 2]) -> Datum {
    Datum::Record(vec![float::datum(at[0]), float::datum(at[1]), binary(POINT, &at), Datum::Null])
}

fn shape(kind: u32, coordinates: &[f64], extensions: &[(&str, &str)]) -> Datum {
    let extensions = extensions.iter().map(|&(key, value)| (key.into(), Datum::Text(value.into())));
    Datum::Record(vec![binary(kind, coordinates), Datum::Null, Datum::Map(extensions.collect())])
}

/// In little-endian order. A polygon has one ring.
fn binary(kind: u32, coordinates: &[f64]) -> Datum {
    let points = coordinates.len() as u32 / 2;
    let head: &[u32] = match kind {
        POINT => &[kind],
        LINE_STRING => &[kind, points],
        _ => &[kind, 1, points],
    };
    let mut bytes = vec![1];
    bytes.extend(head.iter().flat_map(|word| word.to_le_bytes()));
    bytes.extend(coordinates.iter().flat_map(|coordinate| coordinate.to_le_bytes()));
    Datum::Bytes(bytes)
}

/// PostGIS prints its extended binary form in hex.
fn postgis(schema: Schema, extensions: Option<Datum>) -> Codec {
    Codec::new(schema, EMPTY_COLLECTION, move |text, _| {
        let bytes = const_hex::decode(text).ok()?;
        let read = if *bytes.first()? == 0 { u32::from_be_bytes } else { u32::from_le_bytes };
        let word = |at: usize| Some(read(*bytes.get(at..)?.first_chunk()?));
        let srid = match word(1)? & HAS_SRID {
            0 => Datum::Null,
            _ => Datum::Integer(word(5)?.cast_signed().into()),
        };
        let fields = [Datum::Bytes(bytes), srid].into_iter().chain(extensions.clone());
        Value::Built(Datum::Record(fields.collect())).exact()
    })
}
