//! The command line: arguments and rendering, with one file or folder for each command.

mod access;
mod check;
mod completions;
mod confine;
mod crds;
mod create;
mod diff;
mod doctor;
mod exit;
mod files;
mod flags;
mod hub;
mod import;
mod installation;
mod logging;
mod member;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod rollout;
mod run;
mod sources;
mod status;
mod target;
mod ui;
mod uninstall;
mod why;

use std::{process::ExitCode, time::Duration};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::exit::{Failure, Outcome};
use crate::rules::child_sync::decisions::{Decisions, Implementations};

/// Admission webhooks and controllers for multi-cluster Kubernetes hubs
#[derive(Parser)]
#[command(name = "hubtender", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show members against their sets and Deliveries, worst first, then syncs and pending cleanups
    Status(status::Args),
    /// Explain why an object is not ready or not gone, and what to do next
    Why(why::Args),
    /// Check an installation: CRDs, permissions, webhook, certificate, leader and Cluster API
    Doctor(doctor::Args),
    /// Open the fleet in a browser
    Ui(ui::Args),
    /// Serve the webhooks and run the controllers
    #[command(after_help = "\
Examples:
  hubtender run --context hub --webhook-url https://127.0.0.1:9443
  hubtender run --controllers resource-sets --cluster-resource-sets all")]
    Run(Box<run::Args>),
    /// Apply the admission rules to files, with no cluster
    Check(check::Args),
    /// Show what changed sources and specs would create, change and prune in each member
    Diff(diff::Args),
    /// Print what the Deliveries in some files would give a member, with no cluster
    Render(render::Args),
    /// Create a Delivery of a chart, a Git repository or some files
    #[command(subcommand)]
    Create(create::Command),
    /// Follow, inspect, approve, pause or undo a Delivery's rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Add clusters to the fleet, or give one new credentials
    #[command(subcommand)]
    Member(member::Command),
    /// Print the Delivery that equals a ClusterResourceSet, and the steps to switch over
    Import(import::Args),
    /// Print hubtender's own CustomResourceDefinitions
    #[command(after_help = "Examples:\n  hubtender crds | kubectl apply --server-side -f -")]
    Crds,
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Stop the controllers, remove the webhooks, and take hubtender's finalizers and annotations off every object
    #[command(after_help = "Examples:\n  hubtender uninstall --dry-run\n  hubtender uninstall --name blue")]
    Uninstall(Box<uninstall::Args>),
    #[command(name = crate::sources::tools::confine::COMMAND, hide = true)]
    Confine(confine::Args),
}

/// Runs the `hubtender` command with the process's arguments. `hubtender --help` lists the exit codes.
pub fn main() -> ExitCode {
    main_with([])
}

/// As [`main`], with [`Decisions`] that a ChildSync can name in `spec.decidedBy`.
pub fn main_with(decisions: impl IntoIterator<Item = (&'static str, Box<dyn Decisions>)>) -> ExitCode {
    let implementations = Implementations(decisions.into_iter().map(|(name, it)| (name.into(), it.into())).collect());
    finish(match parse().command {
        Command::Status(args) => block_on(status::run(args)),
        Command::Why(args) => block_on(why::run(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Ui(args) => block_on(ui::run(args)),
        Command::Run(args) => block_on(run::run(*args, implementations)),
        Command::Uninstall(args) => block_on(uninstall::run(*args)),
        Command::Check(args) => block_on(check::run(args)),
        Command::Diff(args) => block_on(diff::run(args)),
        Command::Render(args) => block_on(render::run(args)),
        Command::Create(command) => block_on(create::run(command)),
        Command::Rollout(command) => block_on(rollout::run(command)),
        Command::Member(command) => block_on(member::run(command)),
        Command::Import(args) => block_on(import::run(args)),
        Command::Confine(args) => return confine::run(&args),
        Command::Crds => crds::print(),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    })
}

/// Reports a failure on standard error, and gives the exit code.
fn finish(outcome: Outcome) -> ExitCode {
    if let Some(message) = outcome.as_ref().err().and_then(Failure::message) {
        output::error(message);
    }
    exit::code(&outcome)
}

fn parse() -> Cli {
    let matches = Cli::command().bin_name(hub::program()).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Each blocking thread keeps a megabyte or two of the allocator's pages. They take work in turn, so with a long wait
/// even a trickle of work would keep every thread that the largest burst has needed.
const BLOCKING_THREAD_IDLE: Duration = Duration::from_millis(100);

fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    // The work is mostly waiting, and each thread costs memory on a large node.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).thread_keep_alive(BLOCKING_THREAD_IDLE).enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
