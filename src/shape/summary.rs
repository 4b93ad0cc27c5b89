//! What it takes, besides a table's record, to write its rows as the pipeline does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::options::TableOptions;
use super::output::Output;

/// It is kept in the state topic, so that `verify` needs no config file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub output: Output,
    pub sections: BTreeMap<String, TableOptions>,
    pub ignore_case: bool,
}

impl Shape {
    /// Whether the tables' records say it all: their topics and their keys.
    pub fn is_plain(&self) -> bool {
        let is_plain = |options: &TableOptions| {
            let topic = options.topic.clone().filter(|topic| !topic.contains('{'));
            *options == TableOptions { topic, key: options.key.clone(), ..TableOptions::default() }
        };
        let topic_prefix = self.output.topic_prefix.clone();
        self.output == Output { topic_prefix, ..Output::default() }
            && self.sections.values().all(is_plain)
    }
}
