//! PostgreSQL's array text: its parts, and nested JSON arrays of them.

use std::borrow::Cow;

use super::value::write_value;
use crate::change::ValueKind;
use crate::encode::json::write_text;
use crate::encode::slot::Flaw;

const MALFORMED: Flaw = "is not an array as PostgreSQL prints one";
/// PostgreSQL's own limit.
pub const MAX_DIMENSIONS: usize = 6;

pub fn write_array(
    element: &ValueKind,
    delimiter: u8,
    text: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    // JSON cannot say that an array starts at another index than 1, so such a one stays text.
    if text.starts_with(b"[") {
        return write_text(text, out);
    }
    let mut tokens = Tokens::new(text, delimiter)?;
    out.push(b'[');
    while tokens.depth > 0 {
        match tokens.next()? {
            Token::Open => {
                out.push(b'[');
                continue;
            }
            Token::Close => {
                out.pop_if(|last| *last == b',');
                out.push(b']');
            }
            Token::Null => out.extend_from_slice(b"null"),
            Token::Text(text) => write_value(element, &text, out)?,
        }
        out.push(b',');
    }
    out.pop();
    tokens.finish()
}

pub enum Token<'a> {
    Open,
    Close,
    Null,
    Text(Cow<'a, [u8]>),
}

pub struct Tokens<'a> {
    input: &'a [u8],
    delimiter: u8,
    depth: usize,
    after_item: bool,
}

impl<'a> Tokens<'a> {
    /// The outermost array is open already.
    pub fn new(text: &'a [u8], delimiter: u8) -> Result<Self, Flaw> {
        let input = text.strip_prefix(b"{").ok_or(MALFORMED)?;
        Ok(Self { input, delimiter, depth: 1, after_item: false })
    }

    #[inline]
    pub fn next(&mut self) -> Result<Token<'a>, Flaw> {
        let after_item = std::mem::replace(&mut self.after_item, true);
        if let Some(rest) = self.input.strip_prefix(b"}") {
            (self.input, self.depth) = (rest, self.depth - 1);
            return Ok(Token::Close);
        }
        if after_item && self.input.split_off_first() != Some(&self.delimiter) {
            return Err(MALFORMED);
        }
        match self.input {
            [b'{', rest @ ..] if self.depth < MAX_DIMENSIONS => {
                (self.input, self.depth, self.after_item) = (rest, self.depth + 1, false);
                Ok(Token::Open)
            }
            [b'{', ..] => Err(MALFORMED),
            [b'"', ..] => quoted(&mut self.input).map(Token::Text).ok_or(MALFORMED),
            _ => self.bare(),
        }
    }

    fn bare(&mut self) -> Result<Token<'a>, Flaw> {
        let end = self.input.iter().position(|c| *c == self.delimiter || *c == b'}');
        match end.and_then(|end| self.input.split_off(..end)) {
            None | Some(b"") => Err(MALFORMED),
            Some(b"NULL") => Ok(Token::Null),
            Some(word) => Ok(Token::Text(word.into())),
        }
    }

    /// Nothing may follow the outermost array.
    pub fn finish(self) -> Result<(), Flaw> {
        if self.input.is_empty() { Ok(()) } else { Err(MALFORMED) }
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
