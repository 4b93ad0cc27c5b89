//! Records that the transforms treat alike, and the sections that say so.

use toml::{Table, Value};

use crate::import::Import;
use crate::import::glob::{self, covers, intersect, is_literal, overlap};
use crate::import::records::Streams;
use crate::import::references::has_reference;
use crate::import::tables::Tables;
use crate::shape::{Format, Output};

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// The changes of the tables that a glob matches, unless a lane names one.
    Tables(String),
    /// Logical messages, and their prefixes if those are named.
    Messages(Option<Vec<String>>),
    /// The records that a setting asks for.
    Other(&'static str),
}

#[derive(Clone)]
pub struct Lane {
    pub kind: Kind,
    /// A glob that matches the topics at this point of the chain.
    pub topic: String,
    /// What goes in the tables' section.
    pub options: Table,
    pub outbox: Option<Table>,
    /// A router has renamed the topic.
    pub is_routed: bool,
    /// A transform has changed records that walfeed has no option for.
    pub is_altered: bool,
    /// Set once the messages' content is decoded.
    pub content_nulls: Option<bool>,
}

impl Lane {
    fn new(kind: Kind, topic: String) -> Self {
        let topic = if has_reference(&topic) { "*".into() } else { topic };
        let (options, outbox, content_nulls) = Default::default();
        Self { kind, topic, options, outbox, is_routed: false, is_altered: false, content_nulls }
    }

    pub fn set(&mut self, option: &str, value: impl Into<Value>) {
        self.options.insert(option.into(), value.into());
    }

    /// Whether its records are changes that still have their envelope.
    pub fn has_envelope(&self) -> bool {
        matches!(self.kind, Kind::Tables(_))
            && self.outbox.is_none()
            && !self.options.contains_key("flat")
    }

    /// Whether `regex` matches the topics, if it matches all of them or none. Letter case is left
    /// aside, since the tables' filter need not spell a name as the database does.
    pub fn matches(&self, regex: &str) -> Option<bool> {
        if is_literal(&self.topic) {
            let whole = regex_lite::Regex::new(&format!("(?i)^(?:{regex})$")).ok()?;
            return Some(whole.is_match(&self.topic));
        }
        let globs = glob::globs(regex)?;
        // A wildcard that ends a topic stands for one character at least.
        let is_all = |glob: &String| covers(&glob.replace(".?*", ".*"), &self.topic);
        let is_all = globs.iter().any(is_all);
        (is_all || !globs.iter().any(|glob| overlap(glob, &self.topic))).then_some(is_all)
    }

    fn section(&self) -> Table {
        match &self.outbox {
            Some(outbox) => Table::from_iter([("outbox".into(), outbox.clone().into())]),
            None => self.options.clone(),
        }
    }
}

pub struct Lanes<'a> {
    pub all: Vec<Lane>,
    prefix: &'a str,
    tables: &'a Tables,
}

impl<'a> Lanes<'a> {
    pub fn new(prefix: &'a str, tables: &'a Tables, streams: &Streams) -> Self {
        let mut lanes = Self { all: Vec::new(), prefix, tables };
        for glob in &tables.included {
            let mut lane = Lane::new(Kind::Tables(glob.clone()), lanes.topic(glob));
            if streams.operations != ["create", "update", "delete"] {
                lane.set("operations", streams.operations.clone());
            }
            if !streams.tombstones {
                lane.set("tombstones", false);
            }
            lanes.all.push(lane);
        }
        lanes
            .all
            .push(Lane::new(Kind::Messages(streams.prefixes.clone()), format!("{prefix}.message")));
        let others = streams
            .others
            .iter()
            .map(|(setting, topic)| Lane::new(Kind::Other(setting), topic.clone()));
        lanes.all.extend(others);
        lanes
    }

    fn topic(&self, tables: &str) -> String {
        let output = Output { format: Format::Debezium, ..Output::default() };
        let tables = if is_literal(tables) { output.topic_part(tables) } else { tables.into() };
        format!("{}.{tables}", self.prefix)
    }

    /// Whether `regex` matches, for each lane. Tables that it picks out of a glob get lanes of their own.
    pub fn matching(&mut self, regex: &str) -> Option<Vec<bool>> {
        let mut held = Vec::new();
        while let Some(lane) = self.all.get(held.len()).cloned() {
            let holds = lane.matches(regex);
            for table in if holds.is_some() { Vec::new() } else { self.picked(&lane, regex)? } {
                let (topic, kind) = (self.topic(&table), Kind::Tables(table));
                if self.all.iter().all(|lane| lane.kind != kind) {
                    self.all.push(Lane { kind, topic, ..lane.clone() });
                }
            }
            held.push(holds.unwrap_or(false));
        }
        Some(held)
    }

    /// The tables of `lane` whose topics `regex` matches, if it names each.
    fn picked(&self, lane: &Lane, regex: &str) -> Option<Vec<String>> {
        let Kind::Tables(glob) = &lane.kind else { return None };
        let globs = glob::globs(regex).filter(|_| lane.topic == self.topic(glob))?;
        let topics = globs.iter().flat_map(|glob| intersect(glob, &lane.topic));
        let tables = topics
            .flat_map(|topic| glob::tables(topic.get(self.prefix.len() + 1..).unwrap_or_default()));
        // A table's name is taken to hold no dot.
        let tables =
            tables.filter(|table| table.matches('.').count() == 1 && self.tables.meet(table));
        tables.map(|table| is_literal(&table).then_some(table)).collect()
    }
}

impl Import {
    pub(super) fn write_lanes(&mut self, lanes: Vec<Lane>) {
        let mut sections = Vec::new();
        for lane in &lanes {
            match &lane.kind {
                Kind::Tables(glob) => sections.push((glob.as_str(), lane.section())),
                Kind::Messages(Some(prefixes)) if lane.outbox.is_some() => {
                    prefixes.iter().for_each(|prefix| {
                        self.file.section(&["message", prefix]).extend(lane.section())
                    });
                }
                _ => {}
            }
        }
        if sections.len() > 1 && sections.iter().all(|(_, section)| *section == sections[0].1) {
            sections = vec![("*.*", sections.remove(0).1)];
        }
        for (table, own) in &sections {
            // A table takes from a glob's section whatever its own leaves unsaid.
            let around =
                sections.iter().filter(|(glob, _)| !is_literal(glob) && covers(glob, table));
            let mut inherited = around.flat_map(|(_, section)| section.keys());
            if !own.contains_key("outbox") && inherited.any(|option| !own.contains_key(option)) {
                self.refuse("predicates", format!("`{table}` would be an exception to a glob's transforms: name each table in table.include.list"));
            }
            if !own.is_empty() {
                self.file.section(&["table", table]).extend(own.clone());
            }
        }
    }
}
