//! One value, from PostgreSQL's text to what Debezium makes of it.

use crate::encode::column::Converter;
use crate::shape::{Plan, PlannedColumn};

pub fn converter(plan: &Plan, column: &PlannedColumn) -> Option<Converter> {
    crate::encode::own::converter(plan, column)
}
