use serde::Serialize;

use crate::change::Plugin;
use crate::config::{CommonFlags, SelectionFlags};
use crate::error::{Error, Result};
use crate::pipeline::{Shutdown, tail};

/// Print live changes. It needs no Kafka, and leaves nothing behind
#[derive(clap::Args, Serialize)]
#[command(after_help = "Examples:
  walfeed tail --postgres postgres://app@db/shop
  walfeed tail --postgres postgres://app@db/shop --table orders | jq .after")]
pub struct Arguments {
    /// Print JSON lines on a terminal too
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    #[command(flatten)]
    #[serde(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    #[serde(flatten)]
    selection: SelectionFlags,
}

pub async fn main(arguments: Arguments) -> Result<()> {
    let mut settings = super::settings(&arguments, &arguments.common, &[])?;
    if !settings.has_publications() {
        if arguments.selection.plugin == Some(Plugin::Pgoutput) {
            return Err(Error::usage("pgoutput needs a publication, and tail creates none")
                .with_fix("name one with --publication, or leave out --plugin"));
        }
        settings.plugin = Some(Plugin::TestDecoding);
    }
    tail::run(&settings, arguments.json, &Shutdown::listen(settings.shutdown_deadline())?).await
}
