//! Lays flags and variables over the config file, and reads the result once.

use std::path::Path;

use serde::Serialize;
use toml::{Table, Value};

use super::settings::Settings;
use crate::error::{Error, Result};

const PROPERTY_VARIABLE: &str = "WALFEED_KAFKA_PROPERTY_";
/// The settings that take one of a few words, in any letter case.
const CHOICES: [&str; 6] = ["plugin", "snapshot", "delivery", "format", "origin", "log_format"];

/// `properties` are `NAME=VALUE` flags for librdkafka.
pub fn load(
    file: Option<&Path>,
    flags: &impl Serialize,
    properties: &[String],
) -> Result<Settings> {
    let mut table = file.map(read).transpose()?.unwrap_or_default();
    table.extend(Table::try_from(flags).map_err(|error| Error::usage(error.to_string()))?);
    for key in CHOICES {
        if let Some(Value::String(word)) = table.get_mut(key) {
            *word = word.trim().to_lowercase();
        }
    }
    let mut settings: Settings = serde_path_to_error::deserialize(table).map_err(misread)?;
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PROPERTY_VARIABLE)) {
            let name = name.to_lowercase().replace('_', ".");
            settings
                .kafka_properties
                .0
                .insert(name, value.to_string_lossy().trim_end_matches(['\r', '\n']).into());
        }
    }
    for property in properties {
        let (name, value) = property.split_once('=').ok_or_else(|| {
            Error::usage("--kafka-property has no =")
                .with_fix("write it as -X security.protocol=ssl")
        })?;
        settings.kafka_properties.0.insert(name.trim().into(), value.into());
    }
    Ok(settings)
}

fn read(path: &Path) -> Result<Table> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        Error::usage(format!("cannot read {}: {error}", path.display()))
            .with_fix("check --config, and that the file is saved as UTF-8")
    })?;
    // The parser's own report would quote the line, and a password with it.
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::usage(format!("{}, line {line}: {}", path.display(), error.message()))
            .with_fix("write it as TOML, such as name = \"shop\" and tables = [\"public.*\"]")
    })
}

/// Puts serde's complaint into words that name the setting, and never its value.
fn misread(error: serde_path_to_error::Error<toml::de::Error>) -> Error {
    let (path, message) = (error.path().to_string(), error.inner().message());
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let unknown = quoted.next().unwrap_or_default().to_lowercase().replace(['-', '.'], "_");
        let likeness = |known: &&str| (strsim::jaro_winkler(known, &unknown) * 1000.0) as u32;
        let nearest = quoted.max_by_key(likeness).unwrap_or_default();
        return Error::usage(format!("there is no setting {path}"))
            .with_fix(format!("did you mean {nearest}?"));
    }
    let expected = message.rsplit_once("expected ").map_or(message, |(_, expected)| expected);
    let expected = match expected {
        "a sequence" => "a list, such as [\"one\", \"two\"]",
        "u32" => "a whole number",
        "a map" if path == "table" => {
            "a section such as [table.\"public.orders\"]; tables are selected with tables"
        }
        other => other,
    };
    Error::usage(format!("the setting {path} has a value that it cannot take"))
        .with_fix(format!("give it {expected}"))
}
