//! Logs, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;

/// `WALFEED_LOG` chooses the level, as in `debug` or `info,librdkafka=debug`.
pub fn start(format: LogFormat) {
    let filter =
        EnvFilter::builder().parse_lossy(std::env::var("WALFEED_LOG").unwrap_or("info".into()));
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => builder.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}
