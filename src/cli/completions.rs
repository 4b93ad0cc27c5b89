use clap::CommandFactory;
use clap_complete::Shell;

use crate::error::Result;

/// Print the script that makes a shell complete walfeed's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walfeed completions bash > ~/.local/share/bash-completion/completions/walfeed
  walfeed completions zsh > ~/.zfunc/_walfeed
  walfeed completions fish > ~/.config/fish/completions/walfeed.fish")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn main(arguments: Arguments) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(
        arguments.shell,
        &mut super::Arguments::command(),
        "walfeed",
        &mut script,
    );
    super::print(String::from_utf8_lossy(&script).trim_end())
}
