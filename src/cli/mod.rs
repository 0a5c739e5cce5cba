//! The command line: one file for each command.

mod crds;
mod health;
mod hub;
mod installation;
mod logging;
mod run;
mod uninstall;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Admission webhooks and controllers for multi-cluster Kubernetes hubs
#[derive(Parser)]
#[command(name = "hubtender", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhooks and run the controllers
    Run(Box<run::Args>),
    /// Print hubtender's own CustomResourceDefinitions
    Crds,
    /// Stop the controllers, remove the webhooks, and take hubtender's finalizers and annotations off every object
    Uninstall(Box<uninstall::Args>),
}

/// Runs the `hubtender` command with the process's arguments. Exits 0 on success, 1 on failure and 2 on bad usage.
pub fn main() -> ExitCode {
    let result: Result<(), Box<dyn std::error::Error>> = match Cli::parse().command {
        Command::Run(args) => block_on(run::run(*args)),
        Command::Uninstall(args) => block_on(uninstall::run(*args)),
        Command::Crds => crds::print(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn block_on<E: std::error::Error + 'static>(
    command: impl Future<Output = Result<(), E>>,
) -> Result<(), Box<dyn std::error::Error>> {
    // The work is mostly waiting, and each thread costs memory on a large node.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    Ok(result?)
}
