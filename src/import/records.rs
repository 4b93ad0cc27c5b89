//! What the records look like, and which there are besides changes.

use super::Import;
use super::converters::Converters;
use super::glob::{is_literal, pruned};
use super::source::items;

/// Debezium's setting, ours, and the words of it that we have. Ours have dashes for underscores.
const MODES: [(&str, &str, &str); 7] = [
    ("decimal.handling.mode", "decimal", "precise double string"),
    (
        "time.precision.mode",
        "time",
        "adaptive adaptive_time_microseconds connect isostring microseconds nanoseconds",
    ),
    ("binary.handling.mode", "binary", "bytes base64 base64-url-safe hex"),
    ("interval.handling.mode", "interval", "numeric string"),
    ("hstore.handling.mode", "hstore", "json map"),
    ("schema.name.adjustment.mode", "schema_names", "none avro avro_unicode"),
    ("field.name.adjustment.mode", "field_names", "none avro avro_unicode"),
];
const OPERATIONS: [(&str, &str); 4] =
    [("c", "create"), ("u", "update"), ("d", "delete"), ("t", "truncate")];

/// What the connector hands to its transforms.
pub struct Streams {
    pub operations: Vec<&'static str>,
    pub tombstones: bool,
    /// The prefixes of the logical messages, if a list names each.
    pub prefixes: Option<Vec<String>>,
    /// The setting that asks for logical messages. Without one, the database may well emit none.
    pub message_list: Option<String>,
    /// The topics of heartbeats and transactions, with the setting that asks for each.
    pub others: Vec<(&'static str, String)>,
}

impl Import {
    pub(super) fn records(&mut self, prefix: &str, converters: &Converters) -> Streams {
        self.values();
        // Without an encoding the value is an outbox's payload, whose router fills nulls itself.
        let fills_nulls = converters.value.fills_nulls || converters.value.encoding.is_none();
        self.file.put(&["debezium"], "null_as_default", fills_nulls);
        if self.flag("skip.messages.without.change") == Some(true) {
            self.file.put(&["table", "*.*"], "skip_unchanged", true);
        }
        let others = [self.heartbeats(prefix), self.transactions(prefix)];
        let (message_list, prefixes) = self.messages().unzip();
        Streams {
            operations: self.operations(),
            tombstones: self.flag("tombstones.on.delete") != Some(false),
            prefixes: prefixes.filter(|all| all.iter().all(|glob| is_literal(glob))),
            message_list,
            others: others.into_iter().flatten().collect(),
        }
    }

    fn values(&mut self) {
        if self.flag("sanitize.field.names") == Some(true) {
            self.left.entry("field.name.adjustment.mode".into()).or_insert("avro".into());
        }
        for (theirs, ours, words) in MODES {
            if let Some(word) = self.choice(theirs, words) {
                self.file.put(&["debezium"], ours, word.replace('_', "-"));
            }
        }
        for (theirs, ours) in [
            ("include.unknown.datatypes", "unknown_types"),
            ("extended.headers.enabled", "context_headers"),
        ] {
            if let Some(flag) = self.flag(theirs) {
                self.file.put(&["debezium"], ours, flag);
            }
        }
        if let Some(digits) = self.number("money.fraction.digits") {
            self.file.put(&["debezium"], "money_fraction_digits", digits);
        }
        let name = self.current(&["unavailable.value.placeholder", "toasted.value.placeholder"]);
        if let Some(placeholder) = self.text(&name, "PLACEHOLDER") {
            self.file.put(&["debezium"], "placeholder", placeholder);
        }
    }

    fn operations(&mut self) -> Vec<&'static str> {
        let name = "skipped.operations";
        let older = self.choice("truncate.handling.mode", "skip include");
        let default = if older == Some("include") { "none" } else { "t" };
        let skipped = self.literal(name).unwrap_or(default.into()).to_lowercase();
        if skipped != "none"
            && items(&skipped).any(|code| OPERATIONS.iter().all(|(known, _)| code != *known))
        {
            self.refuse(name, "it is neither none nor a list of c, u, d and t");
        }
        let kept =
            OPERATIONS.iter().filter(|(code, _)| items(&skipped).all(|skipped| skipped != *code));
        kept.map(|(_, operation)| *operation).collect()
    }

    /// Returns the include list, if there is one, after its setting's name.
    fn messages(&mut self) -> Option<(String, Vec<String>)> {
        let [(name, included), (_, excluded)] =
            ["include", "exclude"].map(|way| self.filter("message.prefix", way));
        let [included, excluded] = [included, excluded].map(|globs| globs.map(pruned));
        self.file.set("message_prefixes", included.clone().unwrap_or(vec!["*".into()]));
        if let Some(excluded) = excluded {
            self.file.set("exclude_message_prefixes", excluded);
        }
        Some((name, included?))
    }

    fn heartbeats(&mut self, prefix: &str) -> Option<(&'static str, String)> {
        let name = self.current(&["topic.heartbeat.prefix", "heartbeat.topics.prefix"]);
        let before = self.text(&name, "HEARTBEAT_PREFIX");
        let whole = self.text("topic.heartbeat.name", "HEARTBEAT_TOPIC");
        let chosen = whole.or(before.map(|before| format!("{before}.{prefix}")));
        let interval = self.number("heartbeat.interval.ms").filter(|interval| *interval > 0)?;
        self.file.put(&["debezium"], "heartbeat_ms", interval);
        if let Some(topic) = &chosen {
            self.file.put(&["debezium"], "heartbeat_topic", topic.as_str());
        }
        Some(("heartbeat.interval.ms", chosen.unwrap_or(format!("__debezium-heartbeat.{prefix}"))))
    }

    fn transactions(&mut self, prefix: &str) -> Option<(&'static str, String)> {
        let last = self.text("topic.transaction", "TRANSACTION_TOPIC");
        self.flag("provide.transaction.metadata").filter(|wanted| *wanted)?;
        self.file.set("transactions", true);
        let topic = format!("{prefix}.{}", last.as_deref().unwrap_or("transaction"));
        if last.is_some() {
            self.file.set("transaction_topic", topic.as_str());
        }
        Some(("provide.transaction.metadata", topic))
    }
}
