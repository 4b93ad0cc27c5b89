//! Takes settings out of the config, and refuses them.

use std::fmt;

use super::Import;
use super::references::has_reference;
use crate::error::{Error, Printable};

/// What sets the worker's settings apart from the connector's.
pub const WORKER: &str = "worker:";

/// A setting that cannot be carried over.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    /// Its name, as far as that is sure to be no secret.
    pub setting: String,
    why: String,
    /// No file can be printed without it.
    pub essential: bool,
}

impl Refusal {
    pub(super) fn of_the_result(error: &Error) -> Self {
        Self { setting: "the resulting file".into(), why: error.public(), essential: true }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.setting, Printable(&self.why))
    }
}

pub(super) const HIDDEN: &str = "<hidden>";

/// A salt is part of its setting's name, however that is misspelt.
pub(super) fn shown(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let ends = ["hash", "salt"].iter().filter_map(|word| Some(lower.find(word)? + word.len()));
    let (kept, rest) = name.split_at(ends.min().unwrap_or(name.len()));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    match kept.trim_start_matches(WORKER).chars().all(is_plain) {
        true if rest.is_empty() => kept.into(),
        true => format!("{kept}.{HIDDEN}"),
        false => HIDDEN.into(),
    }
}

/// The items of a list with commas.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A Java class without its package.
pub(super) fn class_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

impl Import {
    pub(super) fn refuse(&mut self, name: &str, why: impl Into<String>) {
        self.add(Refusal { setting: shown(name), why: why.into(), essential: false });
    }

    /// Refuses in a way that cannot be accepted.
    pub(super) fn give_up(&mut self, name: &str, why: impl Into<String>) {
        self.add(Refusal { setting: shown(name), why: why.into(), essential: true });
    }

    fn add(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }

    /// The value as it is written. An empty one means the default.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        let value = self.left.remove(name)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The first of `names` that is set. The others, which are older names for it, are dropped.
    pub(super) fn current(&mut self, names: &[impl AsRef<str>]) -> String {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let name = names.iter().find(|name| self.left.contains_key(**name)).unwrap_or(&names[0]);
        self.left.retain(|other, _| other == name || !names.contains(&other.as_str()));
        name.to_string()
    }

    /// The names that are left under `prefix`.
    pub(super) fn under(&self, prefix: &str) -> Vec<String> {
        self.left.keys().filter(|name| name.starts_with(prefix)).cloned().collect()
    }

    /// Drops the settings under `prefix` that one of the globs in `patterns` matches.
    pub(super) fn discard(&mut self, prefix: &str, patterns: &str) {
        let globs: Vec<_> = patterns.split_whitespace().map(wildmatch::WildMatch::new).collect();
        let matches = |rest: &str| globs.iter().any(|glob| glob.matches(rest));
        self.left.retain(|name, _| !name.strip_prefix(prefix).is_some_and(matches));
    }

    /// A value that has to be understood here, so that a reference will not do.
    pub(super) fn literal(&mut self, name: &str) -> Option<String> {
        let value = self.take(name)?;
        if has_reference(&value) {
            self.refuse(
                name,
                "its value decides what the file says, so put it in place of the reference",
            );
            return None;
        }
        Some(value)
    }

    pub(super) fn number(&mut self, name: &str) -> Option<i64> {
        let number = self.literal(name)?.parse().ok();
        if number.is_none() {
            self.refuse(name, "it is not a whole number");
        }
        number
    }

    /// One of `words`, which are separated by spaces.
    pub(super) fn choice(&mut self, name: &str, words: &'static str) -> Option<&'static str> {
        let value = self.literal(name)?;
        let word = words.split(' ').find(|word| word.eq_ignore_ascii_case(&value));
        if word.is_none() {
            self.refuse(
                name,
                format!("walfeed can match it only as {}", words.replace(' ', " or ")),
            );
        }
        word
    }

    pub(super) fn flag(&mut self, name: &str) -> Option<bool> {
        Some(self.choice(name, "true false")? == "true")
    }
}
