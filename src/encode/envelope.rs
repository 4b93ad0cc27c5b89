//! Keys and events in walfeed's own format.

use serde_json::json;

use super::value::{write_base64, write_string, write_text, write_value};
use crate::change::{Cell, EventId, Lsn, Transaction};
use crate::shape::{Event, Message, Plan};

/// Where an event stands in the stream.
#[derive(Debug, Clone, Copy)]
pub struct Stamp<'a> {
    pub id: EventId,
    pub lsn: Lsn,
    pub transaction: Transaction,
    pub origin: Option<&'a str>,
}

/// A value that cannot be encoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadValue {
    pub column: String,
    pub flaw: &'static str,
}

/// A plan with the parts of its events that never change, encoded once.
#[derive(Debug)]
pub struct Layout {
    pub plan: Plan,
    /// `,"name":` for each column.
    labels: Vec<Vec<u8>>,
    source: Vec<u8>,
}

impl AsRef<Layout> for Layout {
    fn as_ref(&self) -> &Layout {
        self
    }
}

impl Layout {
    pub fn new(database: &str, plan: Plan) -> Self {
        let label = |name: &str| format!(",{}:", json!(name)).into_bytes();
        let labels = plan.columns.iter().map(|column| label(&column.name)).collect();
        let (schema, table) = (json!(plan.table.schema), json!(plan.table.name));
        let source = format!(r#"{},"schema":{schema},"table":{table}"#, source_start(database));
        Self { plan, labels, source: source.into_bytes() }
    }

    /// Writes the key of `row`. A table without a key gets none, and nothing is written.
    pub fn write_key(&self, row: &[Cell<'_>], out: &mut Vec<u8>) -> Result<(), BadValue> {
        if self.plan.key.is_empty() {
            return Ok(());
        }
        if let Some(&missing) = self.plan.key.iter().find(|&&index| !row[index].is_known()) {
            return Err(self.bad(missing, "belongs to the key, but the server did not send it"));
        }
        self.write_object(self.plan.key.iter().map(|&index| (index, &row[index])), out)
    }

    /// A compacted topic takes no record without a key. No row's key has this one's shape.
    pub fn write_truncate(&self, stamp: &Stamp<'_>, key: &mut Vec<u8>, out: &mut Vec<u8>) {
        key.extend_from_slice(
            json!({"__truncate": self.plan.table.dotted()}).to_string().as_bytes(),
        );
        self.write_event(&Event::TRUNCATE, stamp, out).expect("a truncate has no values");
    }

    /// Writes a delete event of which only the key is known. That may be any bytes.
    pub fn write_absence(&self, key: &[u8], stamp: &Stamp<'_>, out: &mut Vec<u8>) {
        let is_object = serde_json::from_slice::<serde_json::Map<_, _>>(key).is_ok();
        write_head(stamp, b'd', out);
        out.extend_from_slice(br#","before":"#);
        out.extend_from_slice(if is_object { key } else { b"null" });
        out.extend_from_slice(br#","after":null"#);
        out.extend_from_slice(&self.source);
        write_tail(stamp, out);
    }

    pub fn write_event(
        &self,
        event: &Event<'_>,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BadValue> {
        write_head(stamp, event.op.letter(), out);
        out.extend_from_slice(br#","before":"#);
        self.write_row(event.before, out)?;
        out.extend_from_slice(br#","after":"#);
        self.write_row(event.after, out)?;
        self.write_unchanged(event.after.unwrap_or_default(), out);
        out.extend_from_slice(&self.source);
        write_tail(stamp, out);
        Ok(())
    }

    pub fn write_row(&self, row: Option<&[Cell<'_>]>, out: &mut Vec<u8>) -> Result<(), BadValue> {
        let Some(row) = row else {
            out.extend_from_slice(b"null");
            return Ok(());
        };
        self.write_object(self.plan.published.iter().map(|&index| (index, &row[index])), out)
    }

    fn write_object<'a>(
        &self,
        cells: impl Iterator<Item = (usize, &'a Cell<'a>)>,
        out: &mut Vec<u8>,
    ) -> Result<(), BadValue> {
        let start = out.len();
        for (index, cell) in cells.filter(|(_, cell)| cell.is_known()) {
            out.extend_from_slice(&self.labels[index]);
            match cell {
                Cell::Text(text) => write_value(&self.plan.columns[index].kind, text, out)
                    .map_err(|flaw| self.bad(index, flaw))?,
                _ => out.extend_from_slice(b"null"),
            }
        }
        // The first label's comma becomes the opening brace.
        match out.get_mut(start) {
            Some(comma) => *comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
        Ok(())
    }

    fn write_unchanged(&self, row: &[Cell<'_>], out: &mut Vec<u8>) {
        let mut before: &[u8] = br#","unchanged":["#;
        for &index in &self.plan.published {
            if matches!(row.get(index), Some(Cell::Unchanged)) {
                out.extend_from_slice(before);
                write_string(&self.plan.columns[index].name, out);
                before = b",";
            }
        }
        if before == b"," {
            out.push(b']');
        }
    }

    fn bad(&self, index: usize, flaw: &'static str) -> BadValue {
        BadValue { column: self.plan.columns[index].name.clone(), flaw }
    }
}

/// Writes a logical message. Its content can be any bytes, so it travels as base64.
pub fn write_message(
    database: &str,
    stamp: &Stamp<'_>,
    message: &Message<'_>,
    key: &mut Vec<u8>,
    out: &mut Vec<u8>,
) {
    let Message { prefix, content, transactional } = message;
    key.extend_from_slice(json!({"prefix": prefix}).to_string().as_bytes());
    write_head(stamp, b'm', out);
    let head =
        format!(r#","message":{{"prefix":{},"transactional":{transactional}"#, json!(prefix));
    out.extend_from_slice(head.as_bytes());
    out.extend_from_slice(br#","content":"#);
    write_base64(content, out);
    out.push(b'}');
    out.extend_from_slice(source_start(database).as_bytes());
    write_tail(stamp, out);
}

/// Writes the note that stands in for an event that cannot be published. Where `row` is given,
/// its values are kept as PostgreSQL sent them: as text, or as `{"base64":…}` if not UTF-8.
pub fn write_dead_letter(
    layout: Option<&Layout>,
    (stamp, op): (&Stamp<'_>, u8),
    (error, key): (&str, Option<&str>),
    row: Option<&[Cell<'_>]>,
    out: &mut Vec<u8>,
) {
    write_head(stamp, op, out);
    out.extend_from_slice(br#","error":"#);
    write_string(error, out);
    if let Some(key) = key {
        out.extend_from_slice(br#","key":"#);
        out.extend_from_slice(key.as_bytes());
    }
    if let (Some(layout), Some(row)) = (layout, row) {
        out.extend_from_slice(br#","row":{"#);
        let known = layout.plan.published.iter().filter(|&&index| row[index].is_known());
        for (nth, &index) in known.enumerate() {
            out.extend_from_slice(&layout.labels[index][usize::from(nth == 0)..]);
            match &row[index] {
                Cell::Text(text) if write_text(text, out).is_ok() => {}
                Cell::Text(bytes) => {
                    out.extend_from_slice(br#"{"base64":"#);
                    write_base64(bytes, out);
                    out.push(b'}');
                }
                _ => out.extend_from_slice(b"null"),
            }
        }
        out.push(b'}');
    }
    out.extend_from_slice(layout.map_or(br#","source":{"table":null"#, |layout| &layout.source));
    write_tail(stamp, out);
}

fn source_start(database: &str) -> String {
    format!(r#","source":{{"db":{}"#, json!(database))
}

fn write_head(stamp: &Stamp<'_>, op: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"id":""#);
    stamp.id.write(out);
    out.extend_from_slice(br#"","op":""#);
    out.extend_from_slice(&[op, b'"']);
}

/// Ends the `source` object and the event. What belongs to no transaction has a null `txId`.
fn write_tail(stamp: &Stamp<'_>, out: &mut Vec<u8>) {
    let mut field = |label: &[u8], number: Option<i64>| {
        out.extend_from_slice(label);
        let mut digits = itoa::Buffer::new();
        out.extend_from_slice(number.map_or("null", |number| digits.format(number)).as_bytes());
    };
    let Transaction { xid, time, .. } = stamp.transaction;
    field(br#","txId":"#, (xid != 0).then_some(xid.into()));
    field(br#","lsn":"#, Some(stamp.lsn.0 as i64));
    field(br#","ts_ms":"#, (time.0 != 0).then_some(time.millis()));
    if let Some(origin) = stamp.origin {
        out.extend_from_slice(br#","origin":"#);
        write_string(origin, out);
    }
    out.extend_from_slice(b"}}");
}
