//! Events for people to read, in `tail` and in errors: walfeed's JSON, whatever Kafka is sent.

use super::envelope::{envelope, key, message};
use super::value::converter;
use crate::encode::column::Columns;
use crate::encode::facts::{Facts, Side};
use crate::encode::node::Node;
use crate::encode::slot::Syntax;
use crate::encode::{Document, Template};
use crate::shape::{Event, Output, Plan};

pub struct Shown {
    pub plan: Plan,
    pub event: Template,
    /// The row before and after. One that the event lacks is null.
    pub rows: [Template; 2],
}

impl AsRef<Plan> for Shown {
    fn as_ref(&self) -> &Plan {
        &self.plan
    }
}

impl Shown {
    pub fn new(database: &str, plan: Plan) -> Self {
        let columns = Columns::new(&plan, converter);
        let row =
            |side| Template::new(&Node::record(columns.row(side)).if_there(side), Syntax::Json);
        let rows = [Side::Before, Side::After].map(row);
        Self { event: Template::new(&envelope(database, &columns), Syntax::Json), rows, plan }
    }

    /// The key of the event's row, if it has one that can be written.
    pub fn key(plan: &Plan, event: &Event<'_>) -> Option<String> {
        let key = Template::new(&key(&Columns::new(plan, converter))?, Syntax::Json);
        let mut out = Vec::new();
        key.write(&Facts::of_row(event), &mut out).ok()?;
        String::from_utf8(out).ok()
    }
}

pub fn shown_message(database: &str) -> Document {
    message(database, &Output::default(), String::new()).compile()
}
