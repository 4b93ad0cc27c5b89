//! The chain of transforms, followed for each kind of record that the connector makes.
//!
//! walfeed's options have one order: a table's record takes its shape and its topic, and then the
//! routes rename that. A chain is carried over if it comes to the same.

mod lanes;
mod outbox;
mod route;
mod unwrap;

use self::lanes::{Kind, Lane, Lanes};
use super::Import;
use super::converters::Converters;
use super::records::Streams;
use super::source::{class_name, items};
use super::tables::Tables;

/// A class of the same name from anywhere else may do anything.
const PACKAGES: [&str; 3] =
    ["io.debezium.transforms.", "io.debezium.connector.postgresql.", "org.apache.kafka."];

const UNCONVERTED: &str = "its records would keep the form of `encoding`, which the connector's \
    converters or transforms change; accept that if nothing reads them";

/// One transform of the chain.
struct Step<'a> {
    /// `transforms.ALIAS`
    name: String,
    converters: &'a Converters,
    streams: &'a Streams,
}

impl Step<'_> {
    fn setting(&self, option: &str) -> String {
        format!("{}.{option}", self.name)
    }
}

impl Import {
    pub(super) fn transforms(
        &mut self,
        prefix: &str,
        tables: &Tables,
        streams: Streams,
        converters: &Converters,
    ) {
        let mut lanes = Lanes::new(prefix, tables, &streams);
        for alias in items(&self.literal("transforms").unwrap_or_default()) {
            let step = Step { name: format!("transforms.{alias}"), converters, streams: &streams };
            self.transform(&step, &mut lanes);
            self.under(&step.setting("")).iter().for_each(|name| self.unknown(name));
        }
        if !self.under("transforms.").is_empty() {
            self.file.note(
                "Transforms that `transforms` does not list are left out, as Connect ignores them.",
            );
        }
        self.discard("", "transforms.* predicates predicates.*");
        if self.rehearsal {
            // Another prefix would change the records, and leave routed topics as they are.
            let route = toml::toml! { from = ".+" to = "rehearsal.$0" };
            self.file.push(&["topics"], "routes", route);
        }
        lanes.all.iter_mut().for_each(|lane| self.convert(lane, &streams, converters));
        self.write_lanes(lanes.all);
    }

    fn transform(&mut self, step: &Step, lanes: &mut Lanes) {
        let class = self.take(&step.setting("type")).unwrap_or_default();
        let is_known =
            PACKAGES.iter().any(|package| class.starts_with(package)) || !class.contains('.');
        let chosen = self.predicate(step, lanes);
        let (chosen, rest): (Vec<_>, Vec<_>) =
            lanes.all.iter_mut().zip(chosen).partition(|(_, is)| *is);
        let [chosen, rest] =
            [chosen, rest].map(|side| side.into_iter().map(|(lane, _)| lane).collect());
        match if is_known { class_name(&class) } else { "" } {
            "ExtractNewRecordState" | "UnwrapFromEnvelope" => self.unwrap(step, chosen),
            "ExtractField$Value" => self.extract_value(step, chosen),
            "ExtractField$Key" => self.extract_key(step, chosen),
            "EventRouter" => self.outbox(step, chosen),
            "DecodeLogicalDecodingMessageContent" => self.decode(step, chosen),
            "RegexRouter" => self.regex_router(step, chosen, rest),
            "ByLogicalTableRouter" => {
                self.table_router(step, "__dbz__physicalTableIdentifier", chosen, rest)
            }
            "ToLogicalTopicRouter" => {
                self.table_router(step, "__dbz__sourceIdentifier", chosen, rest)
            }
            _ => {
                self.discard(&step.name, ".*");
                self.refuse(&step.setting("type"), "walfeed has no equal of this transform");
            }
        }
    }

    /// Whether the transform applies, for each lane.
    fn predicate(&mut self, step: &Step, lanes: &mut Lanes) -> Vec<bool> {
        let (name, negate) =
            (step.setting("predicate"), self.flag(&step.setting("negate")) == Some(true));
        let Some(alias) = self.literal(&name) else { return vec![true; lanes.all.len()] };
        // Several transforms may share a predicate, so its settings stay.
        let [class, pattern] = ["type", "pattern"].map(|option| {
            self.left.get(&format!("predicates.{alias}.{option}")).cloned().unwrap_or_default()
        });
        let held = match class_name(class.trim()) {
            "TopicNameMatches" => lanes.matching(pattern.trim()).ok_or("which records it picks cannot be told from here: name each table in table.include.list, and put it before any router"),
            _ => Err("of the predicates, walfeed can follow only TopicNameMatches"),
        };
        let held = held.inspect_err(|why| self.refuse(&name, *why));
        held.map_or(vec![true; lanes.all.len()], |held| {
            held.iter().map(|holds| *holds != negate).collect()
        })
    }

    /// What the converters make of a lane's records, where that is not the pipeline's encoding.
    fn convert(
        &mut self,
        lane: &mut Lane,
        streams: &Streams,
        Converters { key, value }: &Converters,
    ) {
        let is_encoded = key.encoding.is_some() && value.encoding.is_some();
        if let Some(outbox) = &mut lane.outbox {
            for (converter, option) in [(key, "key_as"), (value, "payload_as")] {
                let form = [(converter.is_string, "string"), (converter.is_binary, "bytes")];
                outbox.extend(
                    form.iter()
                        .filter(|(is, _)| *is)
                        .map(|(_, form)| (option.into(), (*form).into())),
                );
            }
            return;
        }
        match &lane.kind {
            Kind::Tables(_) => {
                if value.encoding.is_none() {
                    self.give_up(&value.setting, "walfeed writes values this way only for an outbox");
                }
                if key.is_string {
                    let form = if lane.options.contains_key("key_form") { "string" } else { "struct-string" };
                    lane.set("key_form", form);
                } else if key.encoding.is_none() {
                    self.give_up(&key.setting, "walfeed writes keys this way only for an outbox");
                }
            }
            Kind::Messages(_) if lane.content_nulls.is_some() => {
                self.refuse("transforms", "walfeed decodes a message's content only for the outbox router");
            }
            _ if is_encoded && !lane.is_altered => {}
            Kind::Messages(_) => match &streams.message_list {
                Some(setting) => self.refuse(setting, UNCONVERTED),
                None => self.file.note(
                    "If the database emits logical messages, their keys and values are written in `encoding`, \
                     which the connector's were not.",
                ),
            },
            Kind::Other(setting) => self.refuse(setting, UNCONVERTED),
        }
    }
}
