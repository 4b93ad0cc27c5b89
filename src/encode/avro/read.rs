//! Avro back to JSON, by the schema that it was written with.
//!
//! The result is what the JSON encoding would have held, apart from the spelling of floats, and a
//! null for a field of the envelope that JSON leaves out. Schemas and bytes come from outside, so
//! neither can make this loop, recurse or allocate without bound.

use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::Serialize;
use serde_json::Value;

use super::{ABSENT, DATE, INSTANT, TIMESTAMP, TRUE_NAME};

#[derive(Debug, Clone)]
enum Type {
    Null,
    Absent,
    Boolean,
    Integer,
    /// Days or microseconds since 1970, in walfeed's own format.
    Moment(&'static str),
    Float,
    Double,
    Bytes,
    Text,
    Array(Rc<Type>),
    Map(Rc<Type>),
    Union(Rc<[Type]>),
    /// Each field with its `"name":`.
    Record(Rc<[(String, Type)]>),
}

#[derive(Debug)]
pub struct Reader(Type);

impl Reader {
    /// `None` unless the schema is made of what walfeed and Debezium write.
    pub fn new(schema: &str) -> Option<Self> {
        parse(&serde_json::from_str(schema).ok()?, "", &mut HashMap::new()).map(Self)
    }

    /// Appends `body` as JSON. If it does not fit the schema, nothing is appended.
    pub fn json(&self, mut body: &[u8], out: &mut Vec<u8>) -> bool {
        if let Type::Bytes = self.0 {
            return write(STANDARD.encode(body), out).is_some();
        }
        let start = out.len();
        let mut input = Input { steps: 64 * (body.len() + 64), bytes: &mut body, depth: 0 };
        let fits = input.value(&self.0, out).is_some() && body.is_empty() && out.len() > start;
        out.truncate(if fits { out.len() } else { start });
        fits
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn parse(schema: &Value, namespace: &str, named: &mut HashMap<String, Type>) -> Option<Type> {
    let mut inner = |schema| parse(schema, namespace, named);
    if let Some(branches) = schema.as_array() {
        return branches.iter().map(inner).collect::<Option<_>>().map(Type::Union);
    }
    Some(match schema.as_str().or(schema["type"].as_str())? {
        "null" => Type::Null,
        "boolean" => Type::Boolean,
        "int" | "long" => {
            let is_own = schema.get("connect.name").is_none();
            let is_it = |logical: &&str| is_own && schema["logicalType"] == *logical;
            [DATE, TIMESTAMP, INSTANT].into_iter().find(is_it).map_or(Type::Integer, Type::Moment)
        }
        "float" => Type::Float,
        "double" => Type::Double,
        "bytes" => Type::Bytes,
        "string" => Type::Text,
        "array" => Type::Array(inner(&schema["items"])?.into()),
        "map" => Type::Map(inner(&schema["values"])?.into()),
        "record" => parse_record(schema, namespace, named)?,
        name => named.get(&full_name(name, namespace))?.clone(),
    })
}

fn parse_record(schema: &Value, outer: &str, named: &mut HashMap<String, Type>) -> Option<Type> {
    let name = full_name(schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(outer));
    let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
    let fields = schema["fields"].as_array()?.iter().map(|field| {
        let name = field.get(TRUE_NAME).or(field.get("name")).filter(|name| name.is_string())?;
        Some((format!("{name}:"), parse(&field["type"], namespace, named)?))
    });
    let fields = fields.collect::<Option<_>>()?;
    let record = if name == ABSENT { Type::Absent } else { Type::Record(fields) };
    named.insert(name, record.clone());
    Some(record)
}

struct Input<'a, 'b> {
    bytes: &'a mut &'b [u8],
    /// How many more values may be read. Some take no bytes, so the bytes alone set no limit.
    steps: usize,
    depth: u8,
}

impl<'b> Input<'_, 'b> {
    fn value(&mut self, kind: &Type, out: &mut Vec<u8>) -> Option<()> {
        (self.steps, self.depth) = (self.steps.checked_sub(1)?, self.depth.checked_add(1)?);
        match kind {
            Type::Null => out.extend_from_slice(b"null"),
            Type::Absent => _ = self.take::<1>()?,
            Type::Boolean => write(self.take::<1>()? != [0], out)?,
            Type::Integer => write(self.long()?, out)?,
            Type::Moment(logical) => write(moment(logical, self.long()?)?, out)?,
            Type::Float => write_float(f32::from_le_bytes(self.take()?), out)?,
            Type::Double => write_float(f64::from_le_bytes(self.take()?), out)?,
            Type::Bytes => write(STANDARD.encode(self.sized()?), out)?,
            Type::Text => self.value_of_text(out)?,
            Type::Array(item) => self.blocks(*b"[]", out, |input, out| input.value(item, out))?,
            Type::Map(value) => self.blocks(*b"{}", out, |input, out| {
                input.value_of_text(out)?;
                out.push(b':');
                input.value(value, out)
            })?,
            Type::Union(branches) => {
                let branch = branches.get(usize::try_from(self.long()?).ok()?)?;
                self.value(branch, out)?;
            }
            Type::Record(fields) => self.record(fields, out)?,
        }
        self.depth -= 1;
        Some(())
    }

    fn value_of_text(&mut self, out: &mut Vec<u8>) -> Option<()> {
        write(simdutf8::basic::from_utf8(self.sized()?).ok()?, out)
    }

    fn record(&mut self, fields: &[(String, Type)], out: &mut Vec<u8>) -> Option<()> {
        out.push(b'{');
        for (label, kind) in fields {
            let start = out.len();
            out.extend_from_slice(label.as_bytes());
            self.value(kind, out)?;
            let is_absent = out.len() == start + label.len();
            if is_absent { out.truncate(start) } else { out.push(b',') }
        }
        close(b'}', out);
        Some(())
    }

    fn blocks(
        &mut self,
        [opening, closing]: [u8; 2],
        out: &mut Vec<u8>,
        mut item: impl FnMut(&mut Self, &mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        out.push(opening);
        while let Some(count) = Some(self.long()?).filter(|count| *count != 0) {
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self, out)?;
                out.push(b',');
            }
        }
        close(closing, out);
        Some(())
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    fn sized(&mut self) -> Option<&'b [u8]> {
        let length = usize::try_from(self.long()?).ok()?;
        self.bytes.split_off(..length)
    }

    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.take()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }
}

fn moment(logical: &str, count: i64) -> Option<String> {
    let after = |since| DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok();
    Some(match logical {
        DATE => after(SignedDuration::from_secs(count.checked_mul(86_400)?))?.date().to_string(),
        TIMESTAMP => after(SignedDuration::from_micros(count))?.to_string(),
        _ => format!("{}Z", after(SignedDuration::from_micros(count))?),
    })
}

fn close(closing: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(closing);
}

fn write(value: impl Serialize, out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, &value).ok()
}

fn write_float(number: impl Serialize + Into<f64> + Copy, out: &mut Vec<u8>) -> Option<()> {
    match number.into() {
        f64::INFINITY => write("Infinity", out),
        f64::NEG_INFINITY => write("-Infinity", out),
        wide if wide.is_nan() => write("NaN", out),
        _ => write(number, out),
    }
}
