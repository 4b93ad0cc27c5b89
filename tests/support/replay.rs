//! A consumer that turns a topic back into its table, and checks the promises about ids on the way.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::Record;

/// The rows that `records` leave behind, by the text of their key, such as `{"id":7}`. A row without a key
/// goes by the id of the event that wrote it.
///
/// Panics if an id repeats, or if the ids of streamed changes do not rise within a partition.
pub fn replay(records: &[Record]) -> BTreeMap<String, Value> {
    let mut ids = Ids::default();
    let mut rows = Rows::default();
    for record in records.iter().filter(|record| !record.is_tombstone()) {
        let event = record.json();
        ids.check(record, &event);
        rows.apply(record, &event);
    }
    rows.0.into_iter().map(|(key, row)| (key, row.columns)).collect()
}

fn field<'a>(event: &'a Value, name: &str) -> &'a str {
    event[name].as_str().unwrap_or_else(|| panic!("no {name} in {event}"))
}

#[derive(Default)]
struct Ids {
    seen: HashSet<(String, Option<i32>)>,
    last_streamed: HashMap<i32, String>,
}

impl Ids {
    fn check(&mut self, record: &Record, event: &Value) {
        let (id, op) = (field(event, "id"), field(event, "op"));
        // One truncate reaches every partition.
        let scope = (op == "t").then_some(record.partition);
        assert!(self.seen.insert((id.to_owned(), scope)), "a repeated id in {record:?}");
        if op != "r"
            && let Some(last) = self.last_streamed.insert(record.partition, id.to_owned())
        {
            assert!(*last < *id, "an id that does not rise above {last} in {record:?}");
        }
    }
}

struct Row {
    partition: i32,
    columns: Value,
}

#[derive(Default)]
struct Rows(BTreeMap<String, Row>);

impl Rows {
    fn apply(&mut self, record: &Record, event: &Value) {
        let key = record.key.as_deref().map(|key| String::from_utf8_lossy(key).into_owned());
        match field(event, "op") {
            "c" | "u" | "r" => {
                let old = self.take(key.as_deref(), &event["before"]);
                let mut columns = event["after"].clone();
                assert!(columns.is_object(), "no new row in {record:?}");
                for name in
                    event["unchanged"].as_array().into_iter().flatten().filter_map(Value::as_str)
                {
                    // With no earlier value the column stays absent, which is not null.
                    if let Some(value) = old.as_ref().and_then(|old| old.columns.get(name)) {
                        columns[name] = value.clone();
                    }
                }
                let key = key.unwrap_or_else(|| field(event, "id").to_owned());
                self.0.insert(key, Row { partition: record.partition, columns });
            }
            "d" => _ = self.take(key.as_deref(), &event["before"]),
            // Partitions are not ordered against each other, so a truncate speaks only for its own.
            "t" => self.0.retain(|_, row| row.partition != record.partition),
            _ => panic!("not a change to a table: {record:?}"),
        }
    }

    /// Removes the row with this key or, without a key, one that equals `before`.
    fn take(&mut self, key: Option<&str>, before: &Value) -> Option<Row> {
        match key {
            Some(key) => self.0.remove(key),
            None if before.is_null() => None,
            None => {
                self.0.extract_if(.., |_, row| row.columns == *before).next().map(|(_, row)| row)
            }
        }
    }
}
