//! A worker that is configured by variables, as in Debezium's and Confluent's images.

use serde_json::Value;

use super::Properties;
use super::tree::{flatten, text};

/// Debezium's image takes these without `CONNECT_`, and overwrites the ones with it.
const BARE: [&str; 3] = ["BOOTSTRAP_SERVERS", "KEY_CONVERTER", "VALUE_CONVERTER"];

/// The lines of an `.env` file, or what `env` prints.
pub fn of_lines(text: &str) -> Option<Properties> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches("export "));
    let pairs = lines.filter_map(|line| line.split_once('='));
    worker(pairs.map(|(name, value)| (name.into(), unquoted(value).into())).collect())
}

fn unquoted(value: &str) -> &str {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\'')).unwrap_or(value)
}

/// Compose's `environment`, in both of its forms, or a container's `env` in Kubernetes.
pub fn of_tree(node: &Value) -> Option<Properties> {
    let entry = |item: &Value| match item.as_str() {
        Some(line) => line.split_once('=').map(|(name, value)| (name.into(), value.into())),
        None => {
            let name = item["name"].as_str()?;
            Some((name.into(), text(&item["value"]).unwrap_or(format!("${{env:{name}}}"))))
        }
    };
    let mut variables = match node.as_array() {
        Some(items) => items.iter().filter_map(entry).collect(),
        None => flatten(node),
    };
    variables.values_mut().for_each(|value| *value = value.replace("$${", "${"));
    worker(variables)
}

fn worker(mut variables: Properties) -> Option<Properties> {
    if variables.contains_key("CONFIG_STORAGE_TOPIC") {
        for name in BARE {
            match variables.remove(name) {
                Some(value) => variables.insert(format!("CONNECT_{name}"), value),
                None if name == BARE[0] => None,
                None => variables.remove(&format!("CONNECT_{name}")),
            };
        }
    }
    let property = |(name, value): (String, String)| {
        let name = name.strip_prefix("CONNECT_")?.to_lowercase();
        Some((name.replace('_', ".").replace("...", "-").replace("..", "_"), value))
    };
    let properties: Properties = variables.into_iter().filter_map(property).collect();
    properties.contains_key("bootstrap.servers").then_some(properties)
}
