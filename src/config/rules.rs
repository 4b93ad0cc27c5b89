//! What the settings say of tables and of the form of records, checked as a whole.

use std::sync::Arc;

use super::settings::{Settings, missing, topic};
use crate::change::Plugin;
use crate::error::{Error, Result};
use crate::shape::modes::Debezium;
use crate::shape::{Case, Encoding, Feed, Format, Output, Patterns, Rules, Sections};

impl Settings {
    /// `lenient` is for commands that only show changes.
    pub fn rules(&self, lenient: bool) -> Result<Rules> {
        let feed = match (self.plugin.unwrap_or_default(), self.has_publications()) {
            (Plugin::TestDecoding, _) => Feed::Everything,
            (Plugin::Pgoutput, true) => Feed::Publications,
            (Plugin::Pgoutput, false) => Feed::Own,
        };
        let mut exclude = self.exclude_tables.clone();
        if self.tables.is_empty() && feed != Feed::Publications && !lenient {
            if self.message_prefixes.is_empty() && self.message.is_empty() {
                return Err(missing("table", "'public.*'"));
            }
            exclude.push("*.*".into());
        }
        let chosen = self.table.values().filter_map(|options| options.topic.clone());
        for name in chosen.chain(self.dead_letter_topic.clone()) {
            topic("the topic", name)?;
        }
        let case = if self.ignore_case { Case::Ignored } else { Case::Counts };
        if !lenient {
            let encodings = [Some(self.encoding), self.key_encoding];
            self.registry.check(encodings.contains(&Some(Encoding::Avro)))?;
        }
        Ok(Rules {
            include: Patterns::with_case(&self.tables, case),
            exclude: Patterns::with_case(&exclude, case),
            insert_only: Patterns::with_case(&self.insert_only, case),
            feed,
            lenient,
            hash_key: self.hash_key()?,
            output: Arc::new(self.output()?),
            tables: Sections::new(&self.table, case),
        })
    }

    fn output(&self) -> Result<Output> {
        let prefix = self.topic_prefix.clone().or(self.name.clone()).unwrap_or("walfeed".into());
        let output = Output {
            format: self.format,
            encoding: self.encoding,
            key_encoding: self.key_encoding.unwrap_or(self.encoding),
            topic_prefix: topic("topic_prefix", prefix)?,
            debezium: self.debezium.clone(),
        };
        let embeds = [output.encoding, output.key_encoding].contains(&Encoding::JsonWithSchema);
        let theirs =
            [(embeds, "json-with-schema"), (output.debezium != Debezium::default(), "[debezium]")];
        match theirs.iter().find(|(is_used, _)| *is_used && output.format != Format::Debezium) {
            Some((_, what)) => Err(Error::usage(format!("{what} belongs to Debezium's format"))
                .with_fix("set format = \"debezium\", or leave it out")),
            None => Ok(output),
        }
    }
}
