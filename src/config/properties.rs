//! Java's `.properties` files.

use std::collections::BTreeMap;

use java_properties::PropertiesIter;

use crate::error::{Error, Result};

/// Of a name that is given twice, the last value counts, as in Java.
pub fn parse_properties(text: &str) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    let read = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| drop(all.insert(name, value)));
    read.map(|()| all).map_err(|error| {
        let line = error.line_number().unwrap_or_default();
        Error::usage(format!("line {line} has a \\u that is not followed by a character's code"))
            .with_fix("write a backslash as \\\\, or the character itself")
    })
}
