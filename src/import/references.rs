//! Values that are passed on: references stay references, and secrets become them.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::Import;
use super::source::{WORKER, class_name, items, shown};

/// Connect's `${provider:…}`, or the `${VARIABLE}` of a template that a shell fills in.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:([^}:]*):([^}]*)|([A-Z_][A-Z0-9_]*))\}").expect("it is valid")
});

pub(super) fn has_reference(value: &str) -> bool {
    REFERENCE.is_match(value)
}

pub(super) fn replace_references(value: &str, by: &str) -> String {
    REFERENCE.replace_all(value, by).into()
}

impl Import {
    pub(super) fn providers(&mut self) {
        for place in [WORKER, ""] {
            let names = self.take(&format!("{place}config.providers")).unwrap_or_default();
            for name in items(&names) {
                let class = self.take(&format!("{place}config.providers.{name}.class"));
                self.providers.extend(class.map(|class| (name.to_owned(), class)));
            }
            self.discard(place, "config.providers.*");
        }
    }

    /// The same reference in walfeed's words, if walfeed can follow it.
    fn translate(&self, found: &Captures) -> Option<String> {
        if let Some(variable) = found.get(3) {
            return Some(format!("${{env:{}}}", variable.as_str()));
        }
        let (provider, place) = (&found[1], &found[2]);
        let kind = self.providers.get(provider).map_or(provider, |class| class_name(class));
        match (kind.trim_start_matches("strimzi"), place.split_once(':')) {
            ("env" | "EnvVarConfigProvider", None) => Some(format!("${{env:{place}}}")),
            ("file" | "FileConfigProvider", Some(_)) => Some(format!("${{file:{place}}}")),
            ("dir" | "directory" | "DirectoryConfigProvider", Some((directory, file))) => {
                Some(format!("${{file:{}/{file}}}", directory.trim_end_matches('/')))
            }
            _ => None,
        }
    }

    /// `value` with its references in walfeed's words. One to a store that walfeed cannot read
    /// turns the whole into `variable`.
    pub(super) fn keep(&mut self, name: &str, value: &str, variable: &str) -> String {
        let mut is_whole = !value.contains("$${");
        let kept = REFERENCE.replace_all(value, |found: &Captures| {
            let translated = self.translate(found);
            is_whole &= translated.is_some();
            translated.unwrap_or_default()
        });
        match is_whole {
            true => kept.into(),
            false => self.ask_for(variable, &format!("what {} refers to", shown(name))),
        }
    }

    pub(super) fn text(&mut self, name: &str, variable: &str) -> Option<String> {
        let value = self.take(name)?;
        Some(self.keep(name, &value, variable))
    }

    /// Only a secret that is one of Connect's references, and nothing else, is kept.
    pub(super) fn hide(&mut self, name: &str, value: &str, variable: &str) -> String {
        let found = REFERENCE.captures(value);
        match found.is_some_and(|found| found[0].len() == value.len() && found.get(1).is_some()) {
            true => self.keep(name, value, variable),
            false => self.ask_for(variable, &format!("the secret in {}", shown(name))),
        }
    }

    pub(super) fn secret(&mut self, name: &str, variable: &str) -> Option<String> {
        let value = self.take(name)?;
        Some(self.hide(name, &value, variable))
    }

    /// A reference to `variable`, which the user is told to set.
    pub(super) fn ask_for(&mut self, variable: &str, content: &str) -> String {
        self.file.note(format!("Set the variable {variable} to {content}."));
        format!("${{env:{variable}}}")
    }

    /// Text that has only letters, digits and `allowed` outside its references. Anything else may
    /// bring a password along, as a URL's parameters do.
    pub(super) fn plain(&mut self, name: &str, variable: &str, allowed: &str) -> Option<String> {
        let value = self.text(name, variable)?;
        let is_plain = |c: char| c.is_alphanumeric() || allowed.contains(c);
        if !replace_references(&value, "").chars().all(is_plain) {
            let why = format!(
                "it holds more than letters, digits and any of {allowed:?}: give the value alone"
            );
            self.give_up(name, why);
        }
        Some(value)
    }
}
