//! Rows as `COPY … TO STDOUT` writes them in its text format.

use std::borrow::Cow;

use memchr::memchr;

use super::Malformed;
use crate::change::{Cell, Row};

/// Reads one line, which must have `columns` values.
pub fn copied_row(line: &[u8], columns: usize) -> Result<Row<'_>, Malformed> {
    let line = line.strip_suffix(b"\n").ok_or(Malformed("a copied row has no end"))?;
    let escaped = memchr(b'\\', line).is_some();
    let (mut row, mut start) = (Vec::with_capacity(columns), 0);
    for end in memchr::memchr_iter(b'\t', line).chain((columns > 0).then_some(line.len())) {
        row.push(match &line[start..end] {
            b"\\N" => Cell::Null,
            text if escaped => Cell::Text(unescape(text)?),
            text => Cell::Text(Cow::Borrowed(text)),
        });
        start = end + 1;
    }
    if row.len() == columns {
        Ok(row)
    } else {
        Err(Malformed("a copied row has the wrong number of columns"))
    }
}

fn unescape(mut text: &[u8]) -> Result<Cow<'_, [u8]>, Malformed> {
    let mut plain = Vec::new();
    while let Some(at) = memchr(b'\\', text) {
        plain.extend_from_slice(&text[..at]);
        plain.push(match text.get(at + 1) {
            Some(b'\\') => b'\\',
            Some(b'b') => 8,
            Some(b't') => 9,
            Some(b'n') => 10,
            Some(b'v') => 11,
            Some(b'f') => 12,
            Some(b'r') => 13,
            _ => return Err(Malformed("a copied row has an unknown escape")),
        });
        text = &text[at + 2..];
    }
    if plain.is_empty() {
        return Ok(Cow::Borrowed(text));
    }
    plain.extend_from_slice(text);
    Ok(Cow::Owned(plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_and_null_is_not_its_spelling() {
        let text = |text: &'static [u8]| Cell::Text(text.into());
        let row = copied_row(b"\\N\t\\\\N\t\ta\\tb\\n\\b\\v\\f\\r\n", 4).unwrap();
        assert_eq!(row, [Cell::Null, text(b"\\N"), text(b""), text(b"a\tb\n\x08\x0b\x0c\r")]);
    }

    #[test]
    fn a_damaged_row_is_refused() {
        for line in [b"1\t2".as_slice(), b"1\n", b"1\t2\t3\n", b"1\t2\\\n"] {
            assert!(copied_row(line, 2).is_err(), "{line:?}");
        }
    }
}
