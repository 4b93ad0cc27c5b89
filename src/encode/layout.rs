//! The records that a table's events make: its format's outlines, with its options applied.

use std::rc::Rc;
use std::sync::Arc;

use super::document::{Document, Outline};
use super::{debezium, options, own};
use crate::change::Cell;
use crate::checkpoint::KeyDefinition;
use crate::error::Result;
use crate::shape::{Event, Format, Op, Output, Plan};

pub struct Layout {
    pub plan: Plan,
    /// An event makes each of these that is for its operation, in order. The first has a row's key.
    pub documents: Vec<Rc<Document>>,
    /// All that decides the bytes of a row's key.
    pub key_definition: KeyDefinition,
    /// The columns that the format leaves out, as the user allows.
    dropped: Vec<usize>,
}

impl Layout {
    pub fn new(database: &str, plan: Plan) -> Result<Self> {
        // Its records are a router's.
        if plan.options.outbox.is_some() {
            return Ok(Self {
                plan,
                documents: Vec::new(),
                key_definition: Vec::new(),
                dropped: Vec::new(),
            });
        }
        let (rows, key_definition) = outlines(database, &plan)?;
        let documents = compile(rows.iter().filter(|outline| outline.ops != [Op::Truncate]));
        Ok(Self { dropped: debezium::dropped(&plan)?, plan, documents, key_definition })
    }

    /// How many values the event that was just written has lost.
    pub fn take_losses(&self, event: &Event<'_>) -> u64 {
        let row = event.row().unwrap_or_default();
        let holds_value = |index: &&usize| matches!(row.get(**index), Some(Cell::Text(_)));
        self.plan.losses.take() + self.dropped.iter().filter(holds_value).count() as u64
    }

    /// What each partition gets when the table is truncated. It is too rare to be kept.
    pub fn truncate(&self, database: &str) -> Result<Vec<Rc<Document>>> {
        let (all, _) = outlines(database, &self.plan)?;
        Ok(compile(all.iter().filter(|outline| outline.ops == [Op::Truncate])))
    }
}

fn outlines(database: &str, plan: &Plan) -> Result<(Vec<Outline>, KeyDefinition)> {
    let formats = match plan.output.format {
        Format::Walfeed => own::outlines(database, plan),
        Format::Debezium => debezium::outlines(database, plan)?,
    };
    let key = formats[0].key.clone();
    let shaped = options::apply(plan, formats)?;
    let definition = options::key_definition(plan, key.as_ref(), shaped[0].key.as_ref());
    Ok((shaped, definition))
}

/// The records that a logical message makes.
pub fn message_documents(database: &str, output: &Arc<Output>) -> Vec<Rc<Document>> {
    let topic = output.message_topic();
    let mut outline = match output.format {
        Format::Walfeed => own::message(database, output, topic),
        Format::Debezium => debezium::message(database, output, topic),
    };
    options::route(output, &mut outline);
    compile([outline].iter())
}

/// None unless the user wants heartbeats.
pub fn heartbeat_document(output: &Arc<Output>) -> Option<Rc<Document>> {
    let mut outline = debezium::heartbeat(output, output.heartbeat_topic()?);
    options::route(output, &mut outline);
    Some(Rc::new(outline.compile()))
}

fn compile<'a>(outlines: impl Iterator<Item = &'a Outline>) -> Vec<Rc<Document>> {
    outlines.map(|outline| Rc::new(outline.compile())).collect()
}
