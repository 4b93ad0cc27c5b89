//! Says what a destructive command would lose, and asks.

use std::io::{self, IsTerminal};

use crate::error::{Error, Printable, Result};

pub async fn confirm(lines: Vec<String>, yes: bool) -> Result<()> {
    lines.iter().for_each(|line| eprintln!("{}", Printable(line)));
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(Error::usage("nothing was changed, as there is no terminal to ask on")
            .with_fix("add --yes to agree"));
    }
    eprint!("Go on? [y/N] ");
    match tokio::task::spawn_blocking(|| io::stdin().lines().next()).await {
        Ok(Some(Ok(answer))) if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") => {
            Ok(())
        }
        _ => Err(Error::operator("nothing was changed")),
    }
}
