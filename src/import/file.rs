//! The file that is being put together.

use std::fmt;

use toml::{Table, Value};

use super::references::{has_reference, replace_references};
use crate::config;
use crate::error::{Printable, Result};

#[derive(Default)]
pub struct File {
    pub notes: Vec<String>,
    /// The keys above the first section, in the order in which they were set.
    top: Vec<(&'static str, Value)>,
    sections: Table,
}

impl File {
    pub fn note(&mut self, note: impl Into<String>) {
        let note = Printable(&note.into()).to_string();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.top.push((key, value.into()));
    }

    /// Sets a key of the section at `path`.
    pub fn put(&mut self, path: &[&str], key: &str, value: impl Into<Value>) {
        self.section(path).insert(key.into(), value.into());
    }

    /// Adds to a list of the section at `path`.
    pub fn push(&mut self, path: &[&str], key: &str, item: impl Into<Value>) {
        let list = self.section(path).entry(key).or_insert(Value::Array(Vec::new()));
        list.as_array_mut().expect("a key is a list or never is").push(item.into());
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Value> {
        self.sections.get(section)?.get(key)
    }

    pub fn section(&mut self, path: &[&str]) -> &mut Table {
        path.iter().fold(&mut self.sections, |outer, name| {
            let inner = outer.entry(*name).or_insert(Table::new().into());
            inner.as_table_mut().expect("a key is a section or never is")
        })
    }

    /// Fails as a run would on settings that do not go together. Any word stands in for a reference.
    pub fn check(&self) -> Result<()> {
        config::check_text(&replace_references(&self.body(), "x"))
    }

    fn body(&self) -> String {
        let lines = self.top.iter().map(|(key, value)| format!("{key} = {value}\n"));
        format!("{}\n{}", lines.collect::<String>(), self.sections)
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = textwrap::Options::new(100).initial_indent("# - ").subsequent_indent("#   ");
        let comment =
            comment.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
        writeln!(f, "# Made by `walfeed import` from a Debezium connector. Before the first run:")?;
        for note in &self.notes {
            writeln!(f, "{}", textwrap::fill(note, &comment))?;
        }
        let body = self.body();
        let references = if has_reference(&body) { "references = true\n" } else { "" };
        write!(f, "\n{references}{}", body.trim_end())
    }
}
