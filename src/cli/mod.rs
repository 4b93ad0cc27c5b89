//! The command line: one file a command.

mod confirm;
mod reset;
mod run;
mod skip;
mod snapshot;
mod status;
mod tail;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde::Serialize;

use crate::config::{self, CommonFlags, Settings};
use crate::error::{Error, Kind, Result};
use crate::observe::log;

/// Streams PostgreSQL changes to Kafka, once and in order.
#[derive(Parser)]
#[command(name = "walfeed", version, max_term_width = 100, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  walfeed tail --postgres postgres://app@db/shop
  walfeed run --name shop --postgres postgres://app@db/shop --kafka broker:9092 --table 'public.*'";

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Arguments>),
    Tail(tail::Arguments),
    Status(status::Arguments),
    Snapshot(snapshot::Arguments),
    Verify(verify::Arguments),
    Skip(skip::Arguments),
    Reset(reset::Arguments),
}

pub fn main() -> ExitCode {
    // Left to librdkafka, OpenSSL would free its state at exit, under clients that are still closing.
    openssl::init();
    let arguments =
        Arguments::try_parse().unwrap_or_else(|error| without_stray_values(error).exit());
    // The pipeline has this thread to itself. The worker keeps status updates and HTTP going.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.expect("the system has threads and descriptors to start with");
    let result = runtime.block_on(async {
        match arguments.command {
            Command::Run(arguments) => run::main(*arguments).await,
            Command::Tail(arguments) => tail::main(arguments).await,
            Command::Status(arguments) => status::main(arguments).await,
            Command::Snapshot(arguments) => snapshot::main(arguments).await,
            Command::Verify(arguments) => verify::main(arguments).await,
            Command::Skip(arguments) => skip::main(arguments).await,
            Command::Reset(arguments) => reset::main(arguments).await,
        }
    });
    // A call to a broker that is gone may still be blocking.
    runtime.shutdown_background();
    let Err(error) = result else { return ExitCode::SUCCESS };
    match tracing::dispatcher::has_been_set() && tracing::enabled!(tracing::Level::ERROR) {
        true => tracing::error!("{error}"),
        false => eprintln!("error: {error}"),
    }
    ExitCode::from(if error.kind() == Kind::Usage { 2 } else { 1 })
}

/// An argument without its flag may be a connection string, or a piece of one that lacked quotes.
fn without_stray_values(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue, ErrorKind};
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidSubcommand] {
        if matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
            && matches!(error.get(kind), Some(ContextValue::String(text)) if text.contains(['=', '@']))
        {
            error.insert(kind, ContextValue::String("<hidden, as it may hold a password>".into()));
        }
    }
    error
}

/// Reads the settings, and starts the log. `flags` holds `common`, and whatever else the command has.
fn settings(
    flags: &impl Serialize,
    common: &CommonFlags,
    kafka_properties: &[String],
) -> Result<Settings> {
    let settings = config::load(common.config.as_deref(), flags, kafka_properties)?;
    log::start(settings.log_format);
    Ok(settings)
}

/// Writes a report to standard output. A reader that has left is no error.
fn print(report: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{report}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::operator(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
