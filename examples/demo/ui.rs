//! Runs `hubtender ui` for the playground.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use testbed::{User, cli::command};

use crate::stage::{Stage, hubtender};

/// Prints the page's URL, and serves it until Ctrl-C, which reaches both processes.
pub fn serve(stage: &Stage) -> Result<()> {
    let kubeconfig = stage.hub.kubeconfig_path(User::Admin);
    let mut ui = command(&hubtender()?, Some(&kubeconfig), &["ui", "--no-open", "--allow-actions"]);
    let mut ui = ui.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn()?;
    let mut lines = BufReader::new(ui.stdout.take().context("no stdout")?).lines();
    let first = lines.next().context("hubtender ui ended without a URL")??;
    let Some(url) = first.split_whitespace().find(|word| word.starts_with("http://")) else {
        ui.kill()?;
        bail!("hubtender ui printed no URL: {first}");
    };
    println!("\nSee the fleet in a browser: {url}");
    println!("\nPress Ctrl-C to stop and remove it all.");
    lines.map_while(Result::ok).for_each(|line| println!("{line}"));
    bail!("hubtender ui ended with {}", ui.wait()?)
}
