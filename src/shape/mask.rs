//! The rules that protect columns, and what they add up to for one table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::options::{Sections, TableOptions};
use super::rules::{Case, is_glob};
use crate::change::TableName;

/// What is published in place of a column's values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mask {
    Truncate(u32),
    Hash,
    Redact(String),
    Exclude,
}

impl Mask {
    fn strictness(&self) -> (u8, Reverse<u32>) {
        match self {
            Mask::Truncate(length) => (0, Reverse(*length)),
            Mask::Hash => (1, Reverse(0)),
            Mask::Redact(_) => (2, Reverse(0)),
            Mask::Exclude => (3, Reverse(0)),
        }
    }

    /// Whether `other` shows no more of a value than this does.
    pub fn is_met_by(&self, other: Option<&Mask>) -> bool {
        other.is_some_and(|other| other.strictness() >= self.strictness())
    }

    /// Puts this in the place of `other`, if that shows more.
    pub fn tighten(&self, other: &mut Option<Mask>) {
        if !self.is_met_by(other.as_ref()) {
            *other = Some(self.clone());
        }
    }

    /// Completes "the column is".
    pub fn participle(&self) -> &'static str {
        match self {
            Mask::Truncate(_) => "truncated",
            Mask::Hash => "hashed",
            Mask::Redact(_) => "redacted",
            Mask::Exclude => "excluded",
        }
    }
}

/// The text that stands for each column's values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct Redactions(pub BTreeMap<String, String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list such as [\"card\"], or texts such as { card = \"hidden\" }")]
enum Written {
    Columns(Vec<String>),
    Texts(BTreeMap<String, String>),
}

impl From<Written> for Redactions {
    fn from(written: Written) -> Self {
        Self(match written {
            Written::Columns(columns) => columns.into_iter().map(|c| (c, "***".into())).collect(),
            Written::Texts(texts) => texts,
        })
    }
}

impl Extend<(String, String)> for Redactions {
    fn extend<T: IntoIterator<Item = (String, String)>>(&mut self, more: T) {
        self.0.extend(more);
    }
}

impl IntoIterator for Redactions {
    type Item = (String, String);
    type IntoIter = std::collections::btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl TableOptions {
    pub fn protects(&self) -> bool {
        self.columns.is_some() || self.masks().next().is_some()
    }

    /// An entry that is about none of `columns`.
    pub fn unmatched(&self, case: Case, columns: &BTreeSet<&str>) -> Option<&String> {
        let mut patterns = self.masks().map(|rule| rule.0).chain(self.columns.iter().flatten());
        patterns.find(|pattern| !columns.iter().any(|column| matches(case, pattern, column)))
    }

    /// Each pattern of columns, with its mask. The allow-list is not among them.
    fn masks(&self) -> impl Iterator<Item = (&String, Mask)> {
        let excluded = self.exclude_columns.iter().map(|column| (column, Mask::Exclude));
        excluded
            .chain(self.redact.0.iter().map(|(column, text)| (column, Mask::Redact(text.clone()))))
            .chain(self.hash.iter().map(|column| (column, Mask::Hash)))
            .chain(self.truncate.iter().map(|(column, length)| (column, Mask::Truncate(*length))))
    }
}

fn matches(case: Case, pattern: &str, column: &str) -> bool {
    match is_glob(pattern) {
        true => case.glob(pattern).matches(column),
        false => case.fold(pattern) == case.fold(column),
    }
}

/// The masks of one table, by the names of its columns.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Masks {
    /// A column must be on each of these lists.
    allowed: Vec<Vec<String>>,
    rules: Vec<(String, Mask)>,
    case: Case,
}

impl Masks {
    /// Adds the rules for the table under each of these names.
    pub fn with<'a>(
        mut self,
        sections: &Sections,
        names: impl IntoIterator<Item = &'a TableName>,
    ) -> Self {
        fn add<T: PartialEq>(all: &mut Vec<T>, one: T) {
            if !all.contains(&one) {
                all.push(one);
            }
        }
        self.case = sections.case;
        // A list that gives way to a more specific one does so for all the names.
        let (mut lists, mut overridden) = (Vec::new(), BTreeSet::new());
        for name in names {
            let mut all = sections.matching(name).filter_map(|options| options.columns.as_ref());
            lists.extend(all.next());
            all.for_each(|list| _ = overridden.insert(std::ptr::from_ref(list)));
            for (pattern, mask) in sections.matching(name).flat_map(TableOptions::masks) {
                add(&mut self.rules, (pattern.clone(), mask));
            }
        }
        lists.retain(|list| !overridden.contains(&std::ptr::from_ref(*list)));
        lists.into_iter().for_each(|list| add(&mut self.allowed, list.clone()));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.rules.is_empty()
    }

    /// The strictest that any rule gives the column.
    pub fn of(&self, column: &str) -> Option<Mask> {
        let fits = |pattern: &String| matches(self.case, pattern, column);
        let mut found = self.allowed.iter().any(|l| !l.iter().any(fits)).then_some(Mask::Exclude);
        for (_, mask) in self.rules.iter().filter(|(pattern, _)| fits(pattern)) {
            mask.tighten(&mut found);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strictest_rule_and_the_most_specific_list_hold_for_a_table_and_its_partitions() {
        let sections = "
            '*' = { columns = ['id'], exclude_columns = ['A*'] }
            pay = { columns = ['id', 'ab', 'b', 'c'], redact = ['ab'], truncate = { b = 2 } }
            first = { hash = ['b'] }";
        let sections = Sections::new(&toml::from_str(sections).unwrap(), Case::Ignored);
        let names = ["pay", "first"].map(|name| TableName::new("public", name));

        let masks = Masks::default().with(&sections, &names);

        assert_eq!(
            ["id", "ab", "B", "c", "d"].map(|column| masks.of(column)),
            [None, Some(Mask::Exclude), Some(Mask::Hash), None, Some(Mask::Exclude)]
        );
    }
}
