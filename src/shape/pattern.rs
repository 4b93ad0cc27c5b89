//! A topic with placeholders. A table fills in most of them, and each of its rows the rest.

use super::output::Output;
use super::topic::{MAX_LENGTH, is_plain, is_valid_topic};
use crate::change::TableName;

/// The length of `--` and a hash, which end a value that had to be altered.
const MARK: usize = 18;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Column(String),
}

/// A topic in which only `{column:NAME}` is left to fill in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicPattern(pub Vec<Piece>);

impl TopicPattern {
    /// A brace that begins no column's placeholder stays text, which makes the pattern invalid.
    pub fn new(mut pattern: &str) -> Self {
        let mut pieces = Vec::new();
        while let Some((text, rest)) = pattern.split_once("{column:")
            && let Some((column, rest)) = rest.split_once('}')
        {
            pieces.extend([Piece::Text(text.into()), Piece::Column(column.into())]);
            pattern = rest;
        }
        pieces.push(Piece::Text(pattern.into()));
        Self(pieces)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Column(name) => Some(name.as_str()),
        })
    }

    /// Whether Kafka allows every name that this can become.
    pub fn is_valid(&self) -> bool {
        is_valid_topic(&self.filled(&"x".repeat(MARK))) && !self.columns().any(str::is_empty)
    }

    /// How many characters each column's value may take.
    pub fn room(&self) -> usize {
        MAX_LENGTH.saturating_sub(self.filled("").len()) / self.columns().count().max(1)
    }

    pub(super) fn filled(&self, value: &str) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Column(_) => value,
        });
        pieces.collect()
    }
}

impl Output {
    /// Fills in all but the columns.
    pub fn topic_for(&self, pattern: &str, table: &TableName) -> String {
        pattern
            .replace("{prefix}", &self.topic_prefix)
            .replace("{schema}", &self.topic_part(&table.schema))
            .replace("{table}", &self.topic_part(&table.name))
    }
}

/// Makes the value that `name` holds from `start` on fit for a topic. One that is altered gains a
/// hash of itself, and so does one that looks as if it had been, so no two values end up the same.
pub fn fit_topic_part(name: &mut Vec<u8>, start: usize, room: usize, keep_dots: bool) {
    let value = &name[start..];
    let allowed = |c: &u8| is_plain(char::from(*c)) || *c == b'.' && keep_dots;
    let is_marked = value
        .last_chunk::<MARK>()
        .is_some_and(|end| end.starts_with(b"--") && end[2..].iter().all(u8::is_ascii_hexdigit));
    if value.iter().all(allowed)
        && value.len() <= room
        && !is_marked
        && !matches!(value, b"" | b"." | b"..")
    {
        return;
    }
    let hash = const_hex::encode(&openssl::sha::sha256(value)[..(MARK - 2) / 2]);
    name.truncate(start + room.saturating_sub(MARK));
    name[start..].iter_mut().filter(|c| !is_plain(char::from(**c))).for_each(|c| *c = b'_');
    name.extend(b"--".iter().chain(hash.as_bytes()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn fitted(value: &str, room: usize) -> String {
        let mut name = value.as_bytes().to_vec();
        fit_topic_part(&mut name, 0, room, false);
        String::from_utf8(name).unwrap()
    }

    proptest! {
        #[test]
        fn two_values_never_share_a_topic(
            a in "[a_. é-]{0,4}|.{0,40}", b in "[a_. é-]{0,4}", room in MARK..40
        ) {
            let name = fitted(&a, room);
            prop_assert!(is_valid_topic(&name) && name.len() <= room);
            prop_assert_eq!(name == fitted(&b, room), a == b);
            prop_assert_eq!(name == fitted(&name, room), name == a);
        }
    }

    #[test]
    fn a_pattern_is_valid_only_if_all_its_names_are() {
        assert!(TopicPattern::new("a.{column:b c}.{column:d}").is_valid());
        let long = format!("{}{{column:a}}", "a".repeat(240));
        for pattern in ["", "a b", "{colum:a}", "{column:a", "{column:}", "a}", &long] {
            assert!(!TopicPattern::new(pattern).is_valid(), "{pattern}");
        }
    }
}
