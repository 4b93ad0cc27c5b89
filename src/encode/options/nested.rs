//! `json` and `jsonb` values as part of the record's own JSON, and not as strings.

use std::rc::Rc;

use crate::change::Cell;
use crate::encode::facts::Side;
use crate::encode::json::NOT_UTF8;
use crate::encode::node::{Node, Source};
use crate::encode::own;
use crate::encode::slot::Written;
use crate::shape::{Plan, PlannedColumn};

const JSON_OIDS: [u32; 2] = [114, 3802];

pub fn nest(plan: &Plan, envelope: Node) -> Node {
    envelope.with_rows(|row| {
        let (mut fields, mut nested, mut side) = (row.fields().to_vec(), Vec::new(), Side::After);
        for (name, node) in &mut fields {
            let Source::Cell(source) = &mut node.source else { continue };
            if !is_json(&plan.columns[source.index]) {
                continue;
            }
            let as_string = source.convert.clone();
            source.convert = Rc::new(move |cell, slot| match cell {
                Cell::Text(json) => {
                    simdutf8::basic::from_utf8(json).map_err(|_| NOT_UTF8)?;
                    write_compact(json, slot.out);
                    Ok(Written::Value)
                }
                _ => as_string(cell, slot),
            });
            side = source.side;
            nested.push((source.index, name.to_string()));
        }
        // JSON's null and SQL's now look alike, so the first are named.
        let is_null =
            |cell: &Cell<'_>| matches!(cell, Cell::Text(json) if json.trim_ascii() == b"null");
        if !nested.is_empty() {
            fields.push(("__json_nulls".into(), own::names_where(nested, side, is_null)));
        }
        row.with_fields(fields)
    })
}

fn is_json(column: &PlannedColumn) -> bool {
    JSON_OIDS.contains(&column.declared.sql_type.oid)
}

/// Drops the space between tokens, and keeps every token as it is spelled. The server has checked
/// the syntax.
fn write_compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut at, mut copied) = (0, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(json, at),
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.extend_from_slice(&json[copied..at - 1]);
                copied = at;
            }
            _ => {}
        }
    }
    out.extend_from_slice(&json[copied..]);
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if json[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn only_the_space_between_tokens_goes(name in r#"[a \\"\n]{0,6}"#, text in r#"[é \\"\t]{0,6}"#) {
            let (value, mut out) = (json!({name: [text, 1, {"b": null}]}), Vec::new());
            write_compact(format!(" {value:#}\r\n").as_bytes(), &mut out);
            prop_assert_eq!(String::from_utf8(out).unwrap(), value.to_string());
        }
    }
}
