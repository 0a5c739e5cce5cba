//! `hubtender completions`: prints a shell's completion script.

use clap_complete::Shell;

use super::{
    exit::{Exit, Outcome},
    output,
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(hubtender completions bash)
  hubtender completions zsh > \"${fpath[1]}/_hubtender\"
  hubtender completions fish > ~/.config/fish/completions/hubtender.fish")]
pub struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Outcome {
    // The script is written to memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "hubtender", &mut script);
    output::print_verbatim(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}
