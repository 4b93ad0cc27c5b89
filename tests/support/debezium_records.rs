//! What Debezium and walfeed published, and how it differs. Each record becomes a line that keeps all its bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use regex_lite::Regex;

use super::connector::BOOKMARK;
use super::{Kafka, Record};

/// The header that the harness adds to Debezium's records.
pub(super) const FROM_DEBEZIUM: &str = "harness-from-debezium";

/// Headers that only one side has.
const OWN_HEADERS: [&str; 2] = [FROM_DEBEZIUM, "__walfeed.id"];

/// What may differ: the groups of these patterns. A clock must still have as many digits.
const MASKS: [&str; 7] = [
    r#""version":"([^"]*)","connector""#,
    r#""op":"\w","ts_ms":(\d{13})(?:,"ts_us":(\d{16}),"ts_ns":(\d{19}))?"#,
    r#"\b__ts_(?:ms"?[:=](\d{13})|us"?[:=](\d{16})|ns"?[:=](\d{19}))"#,
    r#"\{"ts_ms":(\d{13})\}"#,
    r"__debezium\.context\.runId=([0-9a-f-]{36})",
    // Each reads the tables at its own moment, and so at its own position.
    r#""ts_ms":(\d{13}),"snapshot":"(?:true|first|last)\w*","db":"\w+","sequence":"\[null,\\"(\d+)\\"\]","ts_us":(\d{16}),"ts_ns":(\d{19}),.*?"txId":(\d+),"lsn":(\d+)"#,
    // A message outside a transaction has no commit time.
    r#""ts_ms":(\d{13}),"snapshot":(?:"false"|null),[^{}]*"ts_us":(\d{16}),"ts_ns":(\d{19}),"schema":"","table":"","txId":null"#,
];

/// How many differences of one variant are shown.
const SHOWN: usize = 6;

/// Records by topic, each in the order of partition and offset.
type Topics = BTreeMap<String, Vec<Record>>;

/// What one variant published. A test may take records out before it compares the rest.
pub struct Outcome {
    pub label: String,
    /// What `$NAME` stood for.
    pub name: String,
    pub debezium: Topics,
    pub walfeed: Topics,
    /// The log of walfeed's last run.
    pub log: String,
    masks: Vec<Regex>,
}

impl Outcome {
    pub(super) fn read(
        kafka: &Kafka,
        topics: BTreeSet<String>,
        label: String,
        name: String,
        masks: &[String],
        log: String,
    ) -> Outcome {
        let (mut debezium, mut walfeed) = (Topics::new(), Topics::new());
        for topic in topics {
            for record in kafka.read(&topic).into_iter().filter(|record| !is_bookmark(record)) {
                let from_debezium = record.header(FROM_DEBEZIUM).is_some();
                let side = if from_debezium { &mut debezium } else { &mut walfeed };
                side.entry(topic.clone()).or_default().push(record);
            }
        }
        let masks = MASKS.into_iter().chain(masks.iter().map(String::as_str));
        let masks = masks.map(|pattern| Regex::new(pattern).unwrap()).collect();
        Outcome { label, name, debezium, walfeed, log, masks }
    }

    /// One entry for each record that differs in topic, partition, place, key, headers or value.
    pub fn differences(&self) -> Vec<String> {
        let (theirs, ours) = (self.lanes(&self.debezium), self.lanes(&self.walfeed));
        let mut differences = Vec::new();
        for lane in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
            let [theirs, ours] = [&theirs, &ours].map(|side| side.get(lane).map_or(&[][..], |l| l));
            for index in 0..theirs.len().max(ours.len()) {
                let [theirs, ours] = [theirs, ours].map(|side| side.get(index).map_or("", |l| l));
                if theirs != ours {
                    differences.push(format!("{lane}, record {index}\n{}", contrast(theirs, ours)));
                }
            }
        }
        differences
    }

    /// The masked lines of each partition. Java's producer scatters records without a key, so those of a topic
    /// are one lane, and sorted.
    fn lanes(&self, topics: &Topics) -> BTreeMap<String, Vec<String>> {
        let mut lanes = BTreeMap::<String, Vec<String>>::new();
        for (topic, records) in topics {
            let keyless = format!("{topic} without a key");
            for record in records {
                let lane = match record.key {
                    Some(_) => format!("{topic} partition {}", record.partition),
                    None => keyless.clone(),
                };
                lanes.entry(lane).or_default().push(self.masks.iter().fold(line(record), mask));
            }
            lanes.entry(keyless).or_default().sort();
        }
        lanes
    }
}

/// The outcomes of all variants, which a label indexes.
pub struct Outcomes(pub Vec<Outcome>);

impl Outcomes {
    /// Asserts that Debezium published something in each variant, and walfeed the same.
    #[track_caller]
    pub fn assert_same(&self) {
        let mut report = String::new();
        for outcome in &self.0 {
            let (label, differences) = (&outcome.label, outcome.differences());
            assert!(!outcome.debezium.is_empty(), "Debezium published nothing in {label:?}");
            if !differences.is_empty() {
                report += &format!("\n==== {label}: {} records differ\n", differences.len());
                report += &differences[..differences.len().min(SHOWN)].join("\n");
            }
        }
        assert!(report.is_empty(), "walfeed and Debezium differ:{report}");
    }

    /// Every record of both, one to a line and unmasked.
    pub fn dump(&self) -> String {
        let mut text = String::new();
        for outcome in &self.0 {
            for (who, topics) in [("Debezium", &outcome.debezium), ("walfeed", &outcome.walfeed)] {
                for (topic, records) in topics {
                    text += &format!("==== {}: {who} on {topic}\n", outcome.label);
                    text.extend(records.iter().map(|r| format!("{} {}\n", r.partition, line(r))));
                }
            }
        }
        text
    }
}

impl Index<&str> for Outcomes {
    type Output = Outcome;

    fn index(&self, label: &str) -> &Outcome {
        self.0.iter().find(|outcome| outcome.label == label).expect(label)
    }
}

fn is_bookmark(record: &Record) -> bool {
    [&record.key, &record.value].into_iter().any(|bytes| text(bytes).contains(BOOKMARK))
}

/// `KEY => VALUE | HEADER=TEXT | ...`
fn line(record: &Record) -> String {
    let mut line = format!("{} => {}", text(&record.key), text(&record.value));
    let shared = record.headers.iter().filter(|(name, _)| !OWN_HEADERS.contains(&name.as_str()));
    line.extend(shared.map(|(name, value)| format!(" | {name}={}", text(value))));
    line
}

fn text(bytes: &Option<Vec<u8>>) -> String {
    let Some(bytes) = bytes else { return "(none)".to_owned() };
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => format!("(binary) {}", bytes.escape_ascii()),
    }
}

fn mask(line: String, pattern: &Regex) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for found in pattern.captures_iter(&line) {
        for group in found.iter().skip(1).flatten() {
            masked += &line[done..group.start()];
            masked += "#";
            done = group.end();
        }
    }
    masked + &line[done..]
}

/// Both lines, from a little before their first difference.
fn contrast(theirs: &str, ours: &str) -> String {
    let common = theirs.chars().zip(ours.chars()).take_while(|(a, b)| a == b).count();
    let skipped = common.saturating_sub(120);
    let [theirs_part, ours_part] = [theirs, ours].map(|line| match line {
        "" => "(no record)".to_owned(),
        line => line.chars().skip(skipped).take(500).collect(),
    });
    let start = if skipped > 0 { format!("  both:     {theirs:.120}…\n") } else { String::new() };
    format!("{start}  Debezium: {theirs_part}\n  walfeed:  {ours_part}")
}
