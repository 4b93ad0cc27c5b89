//! Which codec each of PostgreSQL's types gets. Debezium knows an extension's types by their names.

use super::codec::{Codec, Value, loss, parse, semantic};
use super::{array, binary, decimal, float, geometry, interval, map, time};
use crate::change::{Declared, Form, SqlType, ValueKind};
use crate::encode::schema::{Schema, Type};
use crate::encode::slot::Flaw;
use crate::shape::PlannedColumn;
use crate::shape::modes::Debezium;

const NAME_UNREAD: Flaw =
    loss!("is of type name, which Debezium streams as null", "set unknown_types = true");
const BITS_UNREAD: Flaw = loss!("is an array of bit strings, for which Debezium writes null");

/// None for a type that Debezium leaves out.
pub fn codec(column: &PlannedColumn, modes: &Debezium) -> Option<Codec> {
    let declared = &column.declared;
    match (&declared.sql_type.form, &column.kind) {
        (Form::Array { element, delimiter }, _) => of_array(element, *delimiter, declared, modes),
        (_, ValueKind::Money { scale }) => Some(decimal::money(*scale, modes)),
        _ if declared.sql_type.name == "name" && !modes.unknown_types => {
            Some(Codec::text(Type::Text).unread(NAME_UNREAD))
        }
        _ => known(&declared.sql_type, declared, modes).or_else(|| unknown(modes)),
    }
}

/// Whether the `binary` mode applies to a column that is no array.
pub fn is_binary(declared: &Declared, modes: &Debezium) -> bool {
    declared.sql_type.name == "bytea" || known(&declared.sql_type, declared, modes).is_none()
}

fn unknown(modes: &Debezium) -> Option<Codec> {
    modes.unknown_types.then(|| binary::unknown(modes.binary))
}

fn known(sql_type: &SqlType, declared: &Declared, modes: &Debezium) -> Option<Codec> {
    let named = |name| Codec::text(semantic(Type::Text, name));
    let integer = |kind| Codec::new(kind, "0", |text, _| Value::Integer(parse(text)?).exact());
    let precision = declared.modifier.map_or(6, |digits| digits.clamp(0, 6) as usize);
    match &sql_type.form {
        Form::Base => {}
        Form::Enum(labels) => return Some(of_enum(labels)),
        Form::Composite | Form::Array { .. } => return None,
    }
    Some(match sql_type.name.as_str() {
        "bool" => Codec::new(Type::Boolean, "f", |text, _| match text {
            b"t" | b"f" => Value::Boolean(text == b"t").exact(),
            _ => None,
        }),
        "int2" => integer(Type::Int16),
        "int4" => integer(Type::Int32),
        "int8" | "oid" => integer(Type::Int64),
        "float4" => float::single(),
        "float8" => float::double(),
        "numeric" => decimal::numeric(declared.digits(), modes.decimal),
        "text" | "varchar" | "bpchar" | "char" | "name" | "citext" | "isbn" | "inet" | "cidr"
        | "macaddr" | "macaddr8" | "int4range" | "int8range" | "numrange" | "daterange"
        | "tsrange" | "tstzrange" => Codec::text(Type::Text),
        "json" | "jsonb" => named("data.Json"),
        "uuid" => named("data.Uuid"),
        "xml" => named("data.Xml"),
        "ltree" => named("data.Ltree"),
        "tsvector" => named("data.Tsvector"),
        "bytea" => binary::bytea(modes.binary),
        "bit" => binary::bits(declared.modifier, false),
        "varbit" => binary::bits(declared.modifier, true),
        "date" => time::date(modes.time),
        "time" => time::time(precision, modes.time),
        "timetz" => time::time_with_zone(),
        "timestamp" => time::timestamp(precision, modes.time),
        "timestamptz" => time::timestamp_with_zone(precision),
        "interval" => interval::codec(modes.interval),
        "hstore" => map::hstore(modes.hstore),
        "vector" => array::vector("data.DoubleVector", float::double()),
        "halfvec" => array::vector("data.FloatVector", float::single()),
        "sparsevec" => map::sparse_vector(),
        name => return geometry::codec(name),
    })
}

fn of_enum(labels: &[String]) -> Codec {
    let parameters = vec![("allowed", labels.join(","))];
    Codec::text(Schema { parameters, ..semantic(Type::Text, "data.Enum") })
}

fn of_array(
    element: &SqlType,
    delimiter: u8,
    declared: &Declared,
    modes: &Debezium,
) -> Option<Codec> {
    let name = if element.domain { "" } else { element.name.as_str() };
    match name {
        "money" | "name" | "interval" | "varbit" | "xml" | "point" | "refcursor" => return None,
        "bit" => return Some(binary::bits(declared.modifier, false).unread(BITS_UNREAD)),
        _ => {}
    }
    let known = match (&element.form, element.domain) {
        (Form::Enum(_), true) => Some(of_enum(&[])),
        (_, true) => None,
        (_, false) => known(element, declared, modes),
    };
    let never_null = known.is_none()
        || matches!(element.form, Form::Enum(_))
        || matches!(name, "tsvector" | "isbn" | "vector" | "halfvec" | "sparsevec");
    let mut items = known.or_else(|| unknown(modes))?;
    items.schema.optional |= !never_null;
    Some(array::codec(items, name, delimiter))
}
