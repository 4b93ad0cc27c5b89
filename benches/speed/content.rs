//! Checks that topics hold what their tables do, by count and by a sum of the rows' digests.

use std::collections::HashMap;

use openssl::sha::Sha256;
use serde_json::Value;

use crate::support::*;

#[derive(Default)]
pub struct Expected(Vec<Table>);

struct Table {
    name: String,
    columns: Vec<String>,
    events: u64,
    digest: u128,
}

impl Expected {
    /// The topic of `table` must hold so many events, which leave the rows that pass `filter`.
    pub fn table(mut self, db: &Database, table: &str, events: u64, filter: &str) -> Self {
        let columns = db.query(&format!(
            "SELECT attname, atttypid::regtype FROM pg_attribute
             WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
        ));
        let (columns, texts): (Vec<_>, Vec<_>) = columns
            .into_iter()
            .map(|row| {
                let [name, kind] = [0, 1].map(|index| row[index].clone().unwrap());
                let text = as_published(&name, &kind);
                (name, format!("{text}, '|'"))
            })
            .unzip();
        let digest = db.value(&format!(
            "SELECT sum(('x' || left(encode(sha256(convert_to(concat({}), 'UTF8')), 'hex'), 8))
                        ::bit(32)::bigint)
             FROM {table} WHERE {filter}",
            texts.join(", ")
        ));
        self.0.push(Table { name: table.into(), columns, events, digest: digest.parse().unwrap() });
        self
    }

    pub fn events(&self) -> u64 {
        self.0.iter().map(|table| table.events).sum()
    }

    /// Panics at a difference. Otherwise deletes the topics, to make room for the next run.
    pub fn check(&self, kafka: &Kafka, pipeline: &str) {
        for table in &self.0 {
            let topic = format!("{pipeline}.public.{}", table.name);
            let (mut events, mut digest, mut latest) = (0, 0, HashMap::new());
            kafka.for_each(&topic, |record| {
                let row = table.digest_of(&record.json()["after"]);
                let replaced = record.key.and_then(|key| latest.insert(key, row));
                digest = digest + u128::from(row) - u128::from(replaced.unwrap_or(0));
                events += 1;
            });
            assert_eq!(events, table.events, "the number of events in {topic}");
            assert_eq!(digest, table.digest, "the rows in {topic} are not the table's");
            kafka.delete_topic(&topic);
        }
    }
}

impl Table {
    fn digest_of(&self, row: &Value) -> u32 {
        let mut hash = Sha256::new();
        for column in &self.columns {
            match &row[column] {
                Value::Null => {}
                Value::String(text) => hash.update(text.as_bytes()),
                other => hash.update(other.to_string().as_bytes()),
            }
            hash.update(b"|");
        }
        u32::from_be_bytes(*hash.finish().first_chunk().unwrap())
    }
}

/// SQL for a column's text as an event has it.
fn as_published(column: &str, kind: &str) -> String {
    match kind {
        "boolean" => format!("{column}::text"),
        _ if kind.starts_with("timestamp") => {
            format!("replace(replace({column}::text, ' ', 'T'), '+00', 'Z')")
        }
        _ => column.into(),
    }
}
