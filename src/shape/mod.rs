//! Which tables are published, under what key and to which topic, and what events a change makes.

mod event;
mod plan;
mod recent;
mod rules;
mod scope;
mod topic;

pub use event::{Event, Message, Op, Prepared};
pub use plan::{Known, Plan, PlannedColumn};
pub use recent::Recent;
pub use rules::{Feed, Patterns, Rules, TableOptions};
pub use scope::{Refusal, Scope, Target};
pub use topic::is_valid_topic;
