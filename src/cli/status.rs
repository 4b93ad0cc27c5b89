use serde::Serialize;
use serde_json::json;

use crate::config::{CommonFlags, KafkaFlags};
use crate::error::{Error, Printable, Result};
use crate::kafka::StateTopic;

/// Show a pipeline's position, what has stopped it, and what was skipped or reset
#[derive(clap::Args, Serialize)]
#[command(after_help = "Examples:
  walfeed status --name shop --kafka broker:9092")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    #[command(flatten)]
    #[serde(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    #[serde(flatten)]
    kafka: KafkaFlags,
}

pub async fn main(arguments: Arguments) -> Result<()> {
    let settings = super::settings(&arguments, &arguments.common, &arguments.kafka.kafka_property)?;
    let state = StateTopic::look(&settings.cluster()?, &settings.state_topic()?).await?;
    let position =
        state.checkpoint.as_ref().and_then(|checkpoint| Some(checkpoint.progress.as_ref()?.read));
    let (skips, resets): (Vec<_>, Vec<_>) =
        (state.skips.values().collect(), state.resets.values().collect());
    if arguments.json {
        super::print(
            json!({"position": position, "stop": state.stop, "backfills": state.backfills.values().map(|b| json!({"table": b.table, "done": b.done, "expected": b.expected, "error": b.error})).collect::<Vec<_>>(), "skips": skips, "resets": resets}),
        )?;
    } else {
        super::print(format!(
            "position  {}",
            position.map_or("none yet".into(), |lsn| lsn.to_string())
        ))?;
        for (what, note) in skips
            .iter()
            .map(|skip| ("skip", &skip.note))
            .chain(resets.iter().map(|note| ("reset", *note)))
        {
            super::print(format!(
                "{what:<8}  {} by {}: {}",
                note.at,
                Printable(&note.by),
                Printable(&note.cause)
            ))?;
        }
    }
    let Some(stop) = &state.stop else { return Ok(()) };
    Err(stop.fix.iter().fold(Error::operator(format!("stopped: {}", stop.cause)), Error::with_fix))
}
