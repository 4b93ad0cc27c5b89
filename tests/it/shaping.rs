//! A table's options, in walfeed's own format.

mod flat;
mod keys;
mod refusals;
mod rows;
mod topics;

use serde_json::{Value, json};

use crate::support::*;

/// An expression for a value that is stored out of line.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)";

fn configured(pipeline: &Pipeline, config: &str, extra: &[&str]) -> Invocation {
    let command = pipeline.run_command(&[&["--config", "walfeed.toml"], extra].concat());
    command.file("walfeed.toml", config)
}

#[track_caller]
fn catch_up(pipeline: &Pipeline, config: &str) -> Walfeed {
    configured(pipeline, config, &["--until-caught-up"]).exits_with(0)
}

/// Each record as `KEY VALUE`, byte for byte. What is missing is a dash.
fn lines(records: &[Record]) -> Vec<String> {
    let text =
        |bytes: &Option<Vec<u8>>| String::from_utf8(bytes.clone().unwrap_or("-".into())).unwrap();
    records.iter().map(|record| format!("{} {}", text(&record.key), text(&record.value))).collect()
}

/// Each event as its operation and its key's `id`.
fn ops(records: &[Record]) -> Vec<Value> {
    brief(records).iter().map(|event| json!([event[0], event[1]["id"]])).collect()
}
