//! PostgreSQL's array text as nested JSON arrays.

use std::borrow::Cow;

use super::value::write_value;
use crate::change::ValueKind;
use crate::encode::json::write_text;
use crate::encode::slot::Flaw;

const MALFORMED: Flaw = "is not an array as PostgreSQL prints one";
/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

pub fn write_array(
    element: &ValueKind,
    delimiter: u8,
    mut text: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    // JSON cannot say that an array starts at another index than 1, so such a one stays text.
    if text.starts_with(b"[") {
        return write_text(text, out);
    }
    Array { element, delimiter }.write_level(&mut text, 1, out)?;
    if text.is_empty() { Ok(()) } else { Err(MALFORMED) }
}

struct Array<'a> {
    element: &'a ValueKind,
    delimiter: u8,
}

impl Array<'_> {
    fn write_level(&self, input: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Result<(), Flaw> {
        if depth > MAX_DIMENSIONS || input.split_off_first() != Some(&b'{') {
            return Err(MALFORMED);
        }
        out.push(b'[');
        let mut more = input.first() != Some(&b'}');
        while more {
            match input.first() {
                Some(b'{') => self.write_level(input, depth + 1, out)?,
                Some(b'"') => write_value(self.element, &quoted(input).ok_or(MALFORMED)?, out)?,
                _ => self.write_bare(input, out)?,
            }
            more = input.first() == Some(&self.delimiter);
            if more {
                input.split_off_first();
                out.push(b',');
            }
        }
        out.push(b']');
        if input.split_off_first() == Some(&b'}') { Ok(()) } else { Err(MALFORMED) }
    }

    fn write_bare(&self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
        let end = input.iter().position(|c| *c == self.delimiter || *c == b'}');
        match end.and_then(|end| input.split_off(..end)) {
            None | Some(b"") => return Err(MALFORMED),
            Some(b"NULL") => out.extend_from_slice(b"null"),
            Some(word) => write_value(self.element, word, out)?,
        }
        Ok(())
    }
}

/// Reads a quoted element, in which a backslash stands before a quote or a backslash.
pub fn quoted<'a>(input: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    input.split_off_first();
    let mut unescaped = Vec::new();
    loop {
        let piece = input.split_off(..memchr::memchr2(b'"', b'\\', input)?)?;
        let closed = *input.split_off_first()? == b'"';
        if closed && unescaped.is_empty() {
            return Some(Cow::Borrowed(piece));
        }
        unescaped.extend_from_slice(piece);
        if closed {
            return Some(Cow::Owned(unescaped));
        }
        unescaped.push(*input.split_off_first()?);
    }
}
