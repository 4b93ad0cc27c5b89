//! The outbox pattern in walfeed's own format.

mod records;
mod refusals;
mod unread;

use crate::support::*;

const TABLE: &str = "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text DEFAULT 'a', aggregateid text, payload text)";
const SECTION: &str = "[table.outbox.outbox]\ntopic = '{prefix}.{column:aggregatetype}'\n";

/// `walfeed SUBCOMMAND` with this config file, which alone selects the tables.
fn configured(pipeline: &Pipeline, subcommand: &str, config: &str) -> Invocation {
    pipeline.command(subcommand).args(&["--config", "walfeed.toml"]).file("walfeed.toml", config)
}

fn catch_up(pipeline: &Pipeline, config: &str) -> Invocation {
    configured(pipeline, "run --until-caught-up --http off", config)
}

fn emit(transactional: bool, content: &str) -> String {
    format!("SELECT pg_logical_emit_message({transactional}, 'out', $json${content}$json$::text);")
}

fn shown(bytes: &Option<Vec<u8>>) -> String {
    bytes
        .as_ref()
        .map_or("NULL".into(), |bytes| bytes.escape_ascii().to_string().replace("\\\"", "\""))
}

/// The values in one of the pipeline's topics.
fn payloads(pipeline: &Pipeline, route: &str) -> Vec<String> {
    let records = pipeline.kafka.read(&format!("{}.{route}", pipeline.name));
    records.iter().map(|record| shown(&record.value)).collect()
}
