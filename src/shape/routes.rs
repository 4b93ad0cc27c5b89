//! `[[topics.routes]]`: topics renamed by regular expression, as Kafka Connect's routers do it.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::output::Output;

/// Replaces a name that a regular expression matches as a whole.
#[derive(Debug, Clone)]
pub struct Rewrite {
    whole: Regex,
    from: Regex,
    to: String,
}

impl Rewrite {
    /// `to` is in Java's syntax: `$1`, `${name}`, and a backslash before what is meant literally.
    pub fn new(from: &str, to: &str) -> Result<Self, String> {
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| format!("{from:?} cannot be used: {error}"))
        };
        let (from, whole) = (compile(from)?, compile(&format!("^(?:{from})$"))?);
        let unknown = || format!("{to:?} has a $ that names no group of {:?}", from.as_str());
        Ok(Self { to: replacement(&from, to).ok_or_else(unknown)?, from, whole })
    }

    /// Like Java, it then replaces the first match, which need not be the whole.
    pub fn apply(&self, name: &str) -> Option<String> {
        self.whole.is_match(name).then(|| self.from.replace(name, &self.to).into())
    }
}

/// Java's replacement in the library's syntax.
fn replacement(from: &Regex, java: &str) -> Option<String> {
    let (mut to, mut rest) = (String::new(), java.chars());
    while let Some(c) = rest.next() {
        match c {
            '$' => {
                let (group, after) = group(from, rest.as_str())?;
                to += &format!("${{{group}}}");
                rest = after.chars();
            }
            '\\' => to += &rest.next()?.to_string().replace('$', "$$"),
            _ => to.push(c),
        }
    }
    Some(to)
}

/// The group that `text` begins with, and what follows. A number is as long as it names a group.
fn group<'a>(from: &Regex, text: &'a str) -> Option<(&'a str, &'a str)> {
    if let Some(named) = text.strip_prefix('{') {
        return named
            .split_once('}')
            .filter(|(name, _)| from.capture_names().any(|n| n == Some(name)));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let exists =
        |(number, _): &(&str, _)| number.parse().is_ok_and(|n: usize| n < from.captures_len());
    (1..=digits).rev().map(|length| text.split_at(length)).find(exists)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSettings {
    from: String,
    to: String,
    /// Added to the key, to tell apart the rows of tables that come to share a topic.
    pub key_field: Option<String>,
    key_from: Option<String>,
    key_to: Option<String>,
    pub rename_schemas: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "RouteSettings", into = "RouteSettings")]
pub struct TopicRoute {
    pub settings: RouteSettings,
    topic: Rewrite,
    key: Option<Rewrite>,
}

impl TryFrom<RouteSettings> for TopicRoute {
    type Error = String;

    fn try_from(settings: RouteSettings) -> Result<Self, String> {
        let key = match (&settings.key_field, &settings.key_from, &settings.key_to) {
            (_, None, None) => None,
            (Some(_), Some(from), Some(to)) => Some(Rewrite::new(from, to)?),
            _ => return Err("key_from and key_to need each other, and key_field".into()),
        };
        Ok(Self { topic: Rewrite::new(&settings.from, &settings.to)?, key, settings })
    }
}

impl From<TopicRoute> for RouteSettings {
    fn from(route: TopicRoute) -> Self {
        route.settings
    }
}

impl PartialEq for TopicRoute {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

impl Eq for TopicRoute {}

/// What one route does to a topic.
pub struct Hop {
    pub topic: String,
    /// The name and the text of the field that keys gain.
    pub key_field: Option<(String, String)>,
    pub renames_schemas: bool,
}

impl TopicRoute {
    fn hop(&self, from: &str) -> Option<Hop> {
        let RouteSettings { key_field, rename_schemas, .. } = &self.settings;
        let origin = || self.key.as_ref().and_then(|key| key.apply(from)).unwrap_or(from.into());
        Some(Hop {
            topic: self.topic.apply(from)?,
            key_field: key_field.clone().map(|name| (name, origin())),
            renames_schemas: rename_schemas.unwrap_or(key_field.is_some()),
        })
    }
}

impl Output {
    /// Each route sees the name that those before it have left. None sees a pattern: the names that
    /// rows make of it are routed.
    pub fn hops(&self, topic: &str) -> Vec<Hop> {
        let mut hops: Vec<Hop> = Vec::new();
        for route in self.routes.iter().filter(|_| !super::is_pattern(topic)) {
            hops.extend(route.hop(hops.last().map_or(topic, |hop| &hop.topic)));
        }
        hops
    }

    pub fn routed(&self, topic: String) -> String {
        self.hops(&topic).pop().map_or(topic, |hop| hop.topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_reads_as_in_java() {
        for (from, to, expected) in [
            (r"(\w+)\.(\w+)", "$2_x$1", Some("b_xa")),
            (r"(\w+)\.(?<last>\w+)", r"${last}-$10\.$0", Some("b-a0.a.b")),
            ("a", "z", None),
            ("a|a.b", "z", Some("z.b")),
        ] {
            assert_eq!(Rewrite::new(from, to).unwrap().apply("a.b").as_deref(), expected, "{to}");
        }
        for (from, to) in
            [("(a)", "$2"), ("(a)", "${b}"), ("(a)", "$a"), ("a)(b", ""), ("(?!a)", "")]
        {
            assert!(Rewrite::new(from, to).is_err(), "{from} {to}");
        }
    }
}
