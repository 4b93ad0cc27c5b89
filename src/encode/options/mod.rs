//! A table's options, as changes to the outlines that its format gives.
//!
//! They apply in the order in which Kafka Connect's transforms are commonly chained: the router,
//! then the flattening, then the key's form.

mod flat;
mod key;
mod nested;
mod topic;
mod tree;

pub use key::definition as key_definition;
pub use topic::{renamed, route};

use super::document::Outline;
use crate::error::{Error, Result};
use crate::shape::{Op, Plan};

/// The first outline stays the one that has a row's key.
pub fn apply(plan: &Plan, mut outlines: Vec<Outline>) -> Result<Vec<Outline>> {
    let options = &plan.options;
    let chosen_topic = topic::of_rows(plan);
    for outline in &mut outlines {
        (outline.topic, outline.chosen_topic) = (plan.unrouted_topic.clone(), chosen_topic.clone());
        route(&plan.output, outline);
        if options.nested_json == Some(true) {
            outline.change_value(|envelope| nested::nest(plan, envelope));
        }
    }
    outlines.retain(|outline| match outline.ops[..] {
        [Op::Truncate] => plan.publishes(Op::Truncate),
        _ => outline.value.is_some() || options.tombstones != Some(false),
    });
    let shape = || {
        flat::add_headers(plan, &mut outlines)?;
        if let Some(deletes) = options.flat_deletes() {
            outlines = flat::flatten(plan, outlines, deletes)?;
        }
        outlines.iter_mut().try_for_each(|outline| key::reform(plan, outline))?;
        Ok(outlines)
    };
    shape().map_err(|error: Error| error.context(format!("table {}", plan.table)))
}
