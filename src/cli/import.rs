use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::import::{self, Refusal};

/// Print the walfeed.toml that takes over from a Debezium connector. It exits 1 if records would differ
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walfeed import connector.json --worker connect-distributed.properties > walfeed.toml
  curl -s connect:8083/connectors/shop | walfeed import - --worker compose.yaml > walfeed.toml
  walfeed import kafka-connector.yaml --worker kafka-connect.yaml --accept snapshot.mode
  walfeed import connector.properties --rehearsal > rehearsal.toml")]
pub struct Arguments {
    /// The connector: REST JSON, .properties or a Strimzi KafkaConnector. `-` is standard input
    file: PathBuf,
    /// Its worker: .properties, CONNECT_* variables, a Compose file or a Strimzi KafkaConnect
    #[arg(long, value_name = "FILE")]
    worker: Option<PathBuf>,
    /// Which connector, if the file holds several
    #[arg(long, value_name = "NAME")]
    connector: Option<String>,
    /// Print the file although this setting is lost. Repeat it, or use a glob
    #[arg(long, value_name = "SETTING")]
    accept: Vec<String>,
    /// Print a file that runs beside the connector, on a new slot and on topics named rehearsal.*
    #[arg(long)]
    rehearsal: bool,
}

pub fn main(arguments: Arguments) -> Result<()> {
    let wanted = arguments.connector.as_deref();
    let connector = read(&arguments.file, |name, bytes| import::connector(name, bytes, wanted))?;
    let worker = arguments.worker.map(|path| read(&path, import::worker)).transpose()?;
    let imported = import::import(
        connector,
        worker.unwrap_or_default(),
        &arguments.accept,
        arguments.rehearsal,
    );
    let imported = imported.map_err(refuse)?;
    // On a terminal the file's own comments show them.
    if !std::io::stdout().is_terminal() {
        imported.notes.iter().for_each(|note| eprintln!("note: {note}"));
    }
    super::print(imported.text)
}

fn read<T>(path: &Path, parse: impl Fn(&str, &[u8]) -> Result<T>) -> Result<T> {
    let (name, bytes) = match path.to_string_lossy().as_ref() {
        "-" => {
            let mut bytes = Vec::new();
            ("standard input".to_owned(), std::io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        }
        // A config that was given in place of its file's name.
        text if text.contains(['{', '\n']) => ("the argument".to_owned(), std::fs::read(path)),
        name => (name.to_owned(), std::fs::read(path)),
    };
    let bytes = bytes.map_err(|error| {
        Error::usage(format!("cannot read {name}: {error}")).with_fix("give the path of a file")
    })?;
    parse(&name, &bytes).map_err(|error| error.context(name))
}

fn refuse(refusals: Vec<Refusal>) -> Error {
    refusals.iter().for_each(|refusal| eprintln!("refused: {refusal}"));
    let mut settings: Vec<_> = refusals.iter().map(|refusal| refusal.setting.as_str()).collect();
    settings.dedup();
    let fix = match refusals.iter().all(|refusal| refusal.essential) {
        true => "mend what is listed above",
        false => "mend what is listed above, or give --accept SETTING for a loss that you can bear",
    };
    Error::operator(format!("walfeed cannot match {}", settings.join(", "))).with_fix(fix)
}
