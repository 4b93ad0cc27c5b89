use serde::Serialize;

use super::confirm::confirm;
use crate::change::Lsn;
use crate::config::PipelineFlags;
use crate::error::Result;
use crate::pipeline::recover;

/// Pass over the source transaction that has stopped a pipeline, on the record
#[derive(clap::Args, Serialize)]
#[command(after_help = "Examples:
  walfeed skip --name shop --kafka broker:9092
  walfeed skip --config walfeed.toml --lsn 16/B374D848 --yes")]
pub struct Arguments {
    /// Skip only if the transaction committed here
    #[arg(long)]
    #[serde(skip)]
    lsn: Option<Lsn>,
    /// Do not ask
    #[arg(long, short)]
    #[serde(skip)]
    yes: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pipeline: PipelineFlags,
}

pub async fn main(arguments: Arguments) -> Result<()> {
    let settings = super::pipeline_settings(&arguments, &arguments.pipeline)?;
    recover::skip(&settings, arguments.lsn, async |lines| confirm(lines, arguments.yes).await)
        .await?;
    super::print("Recorded. The pipeline goes on after that transaction.")
}
