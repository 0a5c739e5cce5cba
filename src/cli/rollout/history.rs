//! `hubtender rollout history`: a Delivery's revisions as a table.

use jiff::Timestamp;

use super::args::DeliveryArgs;
use crate::{
    cli::{
        exit::{Exit, Outcome},
        flags::OutputArgs,
        output::{Line, Table},
    },
    view::{rollout::History, wording::span},
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender rollout history delivery/cni -n fleet
  hubtender rollout history cni -o json")]
pub struct Args {
    #[command(flatten)]
    delivery: DeliveryArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args) -> Outcome {
    let history = History::read(&args.delivery.connect().await?).await?;
    args.output.print(&history, |is_wide| lines(&history, is_wide, Timestamp::now()))?;
    Ok(Exit::Success)
}

fn lines(history: &History, is_wide: bool, now: Timestamp) -> Vec<Line> {
    if history.revisions.is_empty() {
        return vec!["There is no revision yet.".into()];
    }
    let time = |time: &String| {
        let age = time.parse().ok().filter(|_| !is_wide).map(|time| span(now.duration_since(time).as_secs()));
        age.unwrap_or(time.clone())
    };
    let mut table = Table::new(["REVISION", "MEMBERS", "OUTCOME", "NOTE", "SINCE", "DECIDED", "VERSION"]);
    for row in &history.revisions {
        let cells = [
            Some(row.revision.clone()),
            Some(row.members.to_string()),
            row.outcome.map(|outcome| outcome.to_string()),
            Some(row.note().unwrap_or_default().into()),
            Some(time(&row.since)),
            row.decided.as_ref().map(time),
            if is_wide { row.versions.in_full() } else { row.versions.summary() },
        ];
        table.row(cells.map(|cell| cell.as_deref().unwrap_or("-").into()));
    }
    table.lines()
}
