//! The text that `test_decoding` prints, with xids and timestamps switched on.
//!
//! A row is a list of ` name[type]:value`. Names and types are quoted as SQL identifiers where
//! they need it. A value is a bare word, `B'0101'`, or quoted with its apostrophes doubled.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use memchr::{memchr, memmem};

use super::{Boundary, Malformed, utf8};
use crate::change::{
    Cell, Change, Column, Lsn, Relation, Row, TableName, Timestamp, Transaction, TypeRef,
};

const UNREADABLE: Malformed = Malformed("it is not what test_decoding prints");

pub fn classify(lsn: Lsn, message: &[u8]) -> Result<Boundary, Malformed> {
    if message.starts_with(b"table ") || message.starts_with(b"message: transactional: 1") {
        return Ok(Boundary::Content { subxid: None });
    }
    if message.starts_with(b"message: transactional: 0") {
        return Ok(Boundary::Alone);
    }
    boundary(lsn, &String::from_utf8_lossy(message)).ok_or(UNREADABLE)
}

/// A prepared transaction's name can be any text, so these lines are read from their end.
fn boundary(end: Lsn, line: &str) -> Option<Boundary> {
    if let Some(xid) = line.strip_prefix("BEGIN ") {
        return Some(Boundary::Open { xid: xid.parse().ok()?, block: false });
    }
    let (head, time) = line.strip_suffix(')')?.rsplit_once(" (at ")?;
    let xid = head.rsplit_once(' ')?.1.parse().ok()?;
    if head.starts_with("COMMIT ") {
        let time = Timestamp(time.parse::<jiff::Timestamp>().ok()?.as_microsecond());
        let transaction = Transaction { commit: end.last_byte(), xid, time };
        Some(Boundary::Commit { transaction, end, prepared: head.starts_with("COMMIT PREPARED ") })
    } else if head.starts_with("PREPARE TRANSACTION ") {
        Some(Boundary::Prepare { xid })
    } else {
        head.starts_with("ROLLBACK PREPARED ").then_some(Boundary::Abort { xid, subxid: xid })
    }
}

/// A column as printed: its `name[type]`, and its value.
type Field<'a> = (&'a [u8], Cell<'a>);

#[derive(Debug)]
struct Shape {
    relation: Arc<Relation>,
    labels: Vec<Vec<u8>>,
}

#[derive(Debug, Default)]
pub struct Decoder {
    /// The latest shape of each table, by its name as printed.
    shapes: HashMap<Vec<u8>, Shape>,
}

impl Decoder {
    pub fn decode<'a>(&mut self, mut message: &'a [u8]) -> Result<Change<'a>, Malformed> {
        let input = &mut message;
        if eat(input, b"message: transactional: ") {
            return logical_message(input).ok_or(UNREADABLE);
        }
        expect(input, b"table ")?;
        let table = printed_name(input)?;
        if eat(input, b": INSERT:") {
            let (shape, new) = self.whole_row(table, input)?;
            Ok(Change::Insert { relation: shape.relation.clone(), new })
        } else if eat(input, b": UPDATE:") {
            let old = eat(input, b" old-key:").then(|| fields(input)).transpose()?;
            if old.is_some() {
                expect(input, b" new-tuple:")?;
            }
            let (shape, new) = self.whole_row(table, input)?;
            let old = old.map(|old| shape.spread(old).ok_or(UNREADABLE)).transpose()?;
            Ok(Change::Update { relation: shape.relation.clone(), old, new })
        } else if eat(input, b": DELETE:") {
            let old = if *input == b" (no-tuple-data)" { Vec::new() } else { last_fields(input)? };
            self.delete(table, old)
        } else {
            let mut tables = vec![table];
            while eat(input, b", ") {
                tables.push(printed_name(input)?);
            }
            expect(input, b": TRUNCATE:")?;
            let relations = tables.into_iter().map(|table| match self.shapes.get(table) {
                Some(shape) => Ok(shape.relation.clone()),
                None => Ok(Shape::new(table, &[], true)?.relation),
            });
            Ok(Change::Truncate { relations: relations.collect::<Result<_, Malformed>>()? })
        }
    }

    /// A new row has every column, so it says what shape the table has.
    fn whole_row<'a>(
        &mut self,
        table: &[u8],
        input: &mut &'a [u8],
    ) -> Result<(&Shape, Row<'a>), Malformed> {
        let fields = last_fields(input)?;
        let fits = |shape: &Shape| {
            !shape.relation.partial && shape.labels.iter().eq(fields.iter().map(|field| field.0))
        };
        if !self.shapes.get(table).is_some_and(fits) {
            self.shapes.insert(table.to_vec(), Shape::new(table, &fields, false)?);
        }
        Ok((&self.shapes[table], fields.into_iter().map(|field| field.1).collect()))
    }

    fn delete<'a>(&mut self, table: &[u8], old: Vec<Field<'a>>) -> Result<Change<'a>, Malformed> {
        let fits = |shape: &Shape| shape.places(&old).all(|place| place.is_some());
        if !self.shapes.get(table).is_some_and(fits) {
            self.shapes.insert(table.to_vec(), Shape::new(table, &old, true)?);
        }
        let shape = &self.shapes[table];
        let old = shape.spread(old).ok_or(UNREADABLE)?;
        Ok(Change::Delete { relation: shape.relation.clone(), old })
    }
}

impl Shape {
    fn new(mut table: &[u8], fields: &[Field<'_>], partial: bool) -> Result<Self, Malformed> {
        let schema = identifier(&mut table)?;
        expect(&mut table, b".")?;
        let name = TableName::new(utf8(&schema)?, utf8(&identifier(&mut table)?)?);
        let columns = fields.iter().map(|&(mut label, _)| {
            let name = utf8(&identifier(&mut label)?)?;
            let type_name = label.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]"));
            let type_ref = TypeRef::Name(utf8(type_name.ok_or(UNREADABLE)?)?);
            Ok(Column { name, type_ref, domain: None, modifier: None, in_identity: false })
        });
        let columns = columns.collect::<Result<_, Malformed>>()?;
        Ok(Self {
            relation: Arc::new(Relation { oid: None, name, identity: None, columns, partial }),
            labels: fields.iter().map(|field| field.0.to_vec()).collect(),
        })
    }

    /// Where each field of an old row belongs. Old rows keep the order, and leave out nulls.
    fn places(&self, fields: &[Field<'_>]) -> impl Iterator<Item = Option<usize>> {
        let mut labels = self.labels.iter().enumerate();
        fields.iter().map(move |field| Some(labels.find(|(_, label)| *label == field.0)?.0))
    }

    fn spread<'a>(&self, fields: Vec<Field<'a>>) -> Option<Row<'a>> {
        let places: Vec<usize> = self.places(&fields).collect::<Option<_>>()?;
        let mut row = vec![Cell::Absent; self.labels.len()];
        for (place, (_, cell)) in places.into_iter().zip(fields) {
            row[place] = cell;
        }
        Some(row)
    }
}

/// The prefix is not escaped. It ends where a size follows that is the size of the rest.
fn logical_message<'a>(input: &mut &'a [u8]) -> Option<Change<'a>> {
    let transactional = *input.split_off_first()? == b'1';
    let text = input.strip_prefix(b" prefix: ")?;
    memmem::find_iter(text, b", sz: ").find_map(|at| {
        let (prefix, rest) = (&text[..at], &text[at + b", sz: ".len()..]);
        let (size, rest) = rest.split_at(rest.iter().take_while(|c| c.is_ascii_digit()).count());
        let content = rest.strip_prefix(b" content:")?;
        (str::from_utf8(size).ok()?.parse() == Ok(content.len())).then_some(Change::Message {
            transactional,
            prefix,
            content,
        })
    })
}

fn last_fields<'a>(input: &mut &'a [u8]) -> Result<Vec<Field<'a>>, Malformed> {
    let fields = fields(input)?;
    if input.is_empty() { Ok(fields) } else { Err(UNREADABLE) }
}

fn fields<'a>(input: &mut &'a [u8]) -> Result<Vec<Field<'a>>, Malformed> {
    let mut fields = Vec::with_capacity(16);
    // A column named new-tuple would be quoted.
    while !input.starts_with(b" new-tuple:") && eat(input, b" ") {
        let label = until_unquoted(input, b":")?;
        expect(input, b":")?;
        fields.push((label, value(input)?));
    }
    Ok(fields)
}

fn value<'a>(input: &mut &'a [u8]) -> Result<Cell<'a>, Malformed> {
    if eat(input, b"'") || eat(input, b"B'") {
        return quoted(input, b'\'').map(Cell::Text);
    }
    let (word, rest) = input.split_at(memchr(b' ', input).unwrap_or(input.len()));
    *input = rest;
    Ok(match word {
        b"" => return Err(UNREADABLE),
        b"null" => Cell::Null,
        b"unchanged-toast-datum" => Cell::Unchanged,
        b"true" | b"false" => Cell::Text(Cow::Borrowed(&word[..1])),
        number => Cell::Text(Cow::Borrowed(number)),
    })
}

/// Reads up to the closing quote, and undoes the doubling of those before it.
fn quoted<'a>(input: &mut &'a [u8], quote: u8) -> Result<Cow<'a, [u8]>, Malformed> {
    let mut undoubled = Vec::new();
    loop {
        let end = memchr(quote, input).ok_or(Malformed("a quote is never closed"))?;
        let piece = &input[..end];
        *input = &input[end + 1..];
        let doubled = eat(input, &[quote]);
        if !doubled && undoubled.is_empty() {
            return Ok(Cow::Borrowed(piece));
        }
        undoubled.extend_from_slice(piece);
        if !doubled {
            return Ok(Cow::Owned(undoubled));
        }
        undoubled.push(quote);
    }
}

fn identifier<'a>(input: &mut &'a [u8]) -> Result<Cow<'a, [u8]>, Malformed> {
    if eat(input, b"\"") {
        return quoted(input, b'"');
    }
    let length = input.iter().take_while(|c| !b".[".contains(c)).count();
    input.split_off(..length).map(Cow::Borrowed).ok_or(UNREADABLE)
}

fn printed_name<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    until_unquoted(input, b":,")
}

fn until_unquoted<'a>(input: &mut &'a [u8], ends: &[u8]) -> Result<&'a [u8], Malformed> {
    let mut in_quotes = false;
    let end = input.iter().position(|c| {
        in_quotes ^= *c == b'"';
        !in_quotes && ends.iter().any(|end| end == c)
    });
    end.and_then(|end| input.split_off(..end)).ok_or(UNREADABLE)
}

fn eat(input: &mut &[u8], word: &[u8]) -> bool {
    input.strip_prefix(word).map(|rest| *input = rest).is_some()
}

fn expect(input: &mut &[u8], word: &[u8]) -> Result<(), Malformed> {
    if eat(input, word) { Ok(()) } else { Err(UNREADABLE) }
}
