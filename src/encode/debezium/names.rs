//! The names of schemas and fields, which Debezium can adjust to what Avro allows.

use std::collections::HashMap;

use crate::error::{Error, Kind, Result};
use crate::shape::modes::NameMode;
use crate::shape::{Output, Plan};

/// A schema of the table's, such as its `Key`. It is named for the topic that no option has changed.
pub fn table_schema(plan: &Plan, part: &str) -> String {
    schema(&plan.output, &format!("{}.{part}", plan.output.table_topic(&plan.table)))
}

pub fn schema(output: &Output, name: &str) -> String {
    adjust(output.debezium.schema_names, name, true)
}

pub fn field(output: &Output, name: &str) -> String {
    adjust(output.debezium.field_names, name, false)
}

/// Of two fields with one name, a consumer would see only one.
pub fn check_fields(plan: &Plan) -> Result<()> {
    let mut columns = HashMap::new();
    for name in plan.published.iter().map(|&index| &plan.columns[index].name) {
        if let Some(other) = columns.insert(field(&plan.output, name), name) {
            let cause = format!(
                "debezium.field_names gives columns {other:?} and {name:?} of table {} the same name",
                plan.table
            );
            return Err(Error::new(Kind::Poison, cause)
                .with_fix("set it to \"avro-unicode\", or exclude one of them"));
        }
    }
    Ok(())
}

/// Java counts in UTF-16, so a character beyond it is replaced twice.
fn adjust(mode: NameMode, name: &str, dotted: bool) -> String {
    if mode == NameMode::None {
        return name.into();
    }
    let mut adjusted = String::new();
    for (nth, unit) in name.encode_utf16().enumerate() {
        match (u8::try_from(unit).map(char::from), mode) {
            (Ok(c), _) if c.is_ascii_alphabetic() => adjusted.push(c),
            (Ok(c), _) if nth > 0 && (c.is_ascii_digit() || c == '.' && dotted) => adjusted.push(c),
            (Ok(c), NameMode::Avro) if c.is_ascii_digit() => adjusted.extend(['_', c]),
            (_, NameMode::Avro) => adjusted.push('_'),
            (Ok(_), _) => adjusted += &format!("_u00{unit:x}"),
            (Err(_), _) => adjusted += &format!("_u{unit:x}"),
        }
    }
    adjusted
}
