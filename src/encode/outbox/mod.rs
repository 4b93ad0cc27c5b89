//! The outbox pattern: a row or a logical message is an event, and names its own topic and key.
//!
//! The schema of a record can depend on the JSON in the event. So each event is first read, which
//! tells its [`Variant`], and each variant has a document of its own. That is an ordinary document
//! with fixed schemas, so it is compiled once and works in every syntax.

mod expand;
mod fields;
mod members;
mod outline;
mod read;
mod topic;

use std::sync::Arc;

use self::expand::Shape;
use self::fields::Column;
use super::document::Part;
use super::schema::Datum;
use super::{debezium, own};
use crate::error::Result;
use crate::shape::outbox::Field;
use crate::shape::{Format, Losses, Outbox, Output, Plan};

/// Makes the records of one version of an outbox table, or of one message prefix.
pub struct Router {
    pub outbox: Outbox,
    output: Arc<Output>,
    /// The payload comes first.
    fields: Vec<Field>,
    /// The column of each field, if the table has it. A message has none.
    columns: Vec<Option<Column>>,
    /// The name of the schema of the table's rows.
    row_schema: Option<String>,
    /// A name or a pattern, before any route.
    topic: String,
    /// Those that the format gives every record.
    headers: Vec<(String, Part)>,
    /// Those of its columns, and of the JSON that it expands.
    pub losses: Losses,
}

/// What sets an event's document apart from that of other events.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The shape of each field that was taken out of JSON.
    shapes: Vec<Option<Shape>>,
    tombstone: bool,
    /// These two are part of an envelope's schema.
    route: Option<String>,
    version: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub variant: Variant,
    /// The values that go with the variant's shapes.
    pub parsed: Vec<Datum>,
    /// The length of the JSON that they came from.
    pub bytes: usize,
    pub timestamp: Option<i64>,
    pub partition: Option<u32>,
}

impl Router {
    /// None unless the table is an outbox.
    pub fn of_table(plan: &Plan) -> Result<Option<Self>> {
        let Some(outbox) = &plan.options.outbox else { return Ok(None) };
        let router = Self::of_messages(outbox, &plan.output);
        let headers = match plan.output.format {
            Format::Walfeed => router.headers,
            Format::Debezium => debezium::outlines("", plan)?.swap_remove(0).headers,
        };
        Ok(Some(Self {
            headers,
            topic: plan.unrouted_topic.clone(),
            losses: plan.losses.clone(),
            columns: fields::columns(plan, outbox, &router.fields),
            row_schema: Some(debezium::table_schema(plan, "Value")),
            ..router
        }))
    }

    pub fn of_messages(outbox: &Outbox, output: &Arc<Output>) -> Self {
        let (topic, headers) = (outbox.message_topic(output), vec![own::id_header()]);
        let (fields, outbox, output) = (outbox.fields(), outbox.clone(), output.clone());
        let (columns, row_schema, losses) = Default::default();
        Self { outbox, output, fields, columns, row_schema, topic, headers, losses }
    }
}
