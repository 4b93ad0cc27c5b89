//! Avro's names, which are ASCII letters, digits and underscores, and begin with no digit.

use std::collections::HashSet;

/// Any other character becomes its code, so that a name does not depend on its neighbours.
pub fn allowed(name: &str) -> String {
    let mut allowed = String::new();
    for (nth, c) in name.chars().enumerate() {
        match c.is_ascii_alphabetic() || c == '_' || c.is_ascii_digit() && nth > 0 {
            true => allowed.push(c),
            false => allowed += &format!("_u{:04x}", u32::from(c)),
        }
    }
    if allowed.is_empty() { "_".into() } else { allowed }
}

/// A pipeline's name often holds a dash, and nothing is lost with it.
pub fn allowed_space(space: &str) -> String {
    let parts: Vec<String> = space.replace('-', "_").split('.').map(allowed).collect();
    parts.join(".")
}

/// The names of one record's fields. Those that are allowed as they are never give way.
pub fn of_fields<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let mut taken: HashSet<String> = names.clone().map(String::from).collect();
    let choose = |name: &str| {
        let mut chosen = allowed(name);
        while chosen != name && !taken.insert(chosen.clone()) {
            chosen.push('_');
        }
        chosen
    };
    names.map(choose).collect()
}

/// The name of a record that has none but its field's: `data_collections` is `DataCollections`.
pub fn capitalised(field: &str) -> String {
    let word = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    field.split('_').map(word).collect()
}
