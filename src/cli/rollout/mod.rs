//! `hubtender rollout`: follow a Delivery's rollout, read its revisions, approve what waits, pause, and roll back.
//!
//! It writes only the Delivery's annotations. Each write carries the resourceVersion that the decision was based on.

mod args;
mod history;
mod pause;
mod prune;
mod requests;
mod result;
mod revisions;
mod status;

use super::exit::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each stage's progress, and wait until the rollout is done or has failed
    Status(status::Args),
    /// List the stored revisions, their versions and outcomes, and how many members have each
    History(history::Args),
    /// Print what a stored revision holds, with Secrets masked
    Show(revisions::ShowArgs),
    /// Show what changed between two stored revisions, with Secrets masked
    Diff(revisions::DiffArgs),
    /// Let the current revision enter a manual stage, or list and approve the deletes that are held
    Approve(requests::ApproveArgs),
    /// Go back to an earlier revision until the sources change
    Undo(requests::UndoArgs),
    /// Stop applying, repairing and deleting, in every member
    Pause(pause::Args),
    /// End a pause
    Resume(pause::Args),
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Status(args) => status::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Show(args) => revisions::show(args).await,
        Command::Diff(args) => revisions::diff(args).await,
        Command::Pause(args) => pause::set(args, true).await,
        Command::Resume(args) => pause::set(args, false).await,
        Command::Approve(args) => requests::approve(args).await,
        Command::Undo(args) => requests::undo(args).await,
    }
}
