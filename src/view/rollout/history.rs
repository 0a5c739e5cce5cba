//! `hubtender rollout history`. The JSON form is a released interface.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{
        Object,
        delivery::{DeliveryStatus, HistoryEntry},
        member::{MEMBER, MemberStatus},
    },
    cli::{
        exit::{Exit, Outcome},
        flags::OutputArgs,
        output::{Line, Table},
        rollout::DeliveryArgs,
    },
    runtime::WatchSpec,
    view::{lookup::required, wording::span},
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

#[derive(Serialize)]
struct History {
    /// Newest first.
    revisions: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    revision: String,
    since: String,
    members: usize,
    current: bool,
    in_sources: bool,
}

pub async fn run(args: Args) -> Outcome {
    let at = args.delivery.locate().await?;
    let status: DeliveryStatus = at.read().await?.status()?;
    let members = WatchSpec::all(required(&at.hub, &MEMBER).await?).in_namespace(&at.key.namespace);
    let held = |member: &Object| member.status::<MemberStatus>().ok()?.deliveries.remove(&at.key.name)?.revision;
    let held: Vec<String> = at.hub.list(&members).await?.iter().filter_map(held).collect();
    let row = |HistoryEntry { revision, since }| Row {
        members: held.iter().filter(|held| **held == revision).count(),
        current: status.revision.as_ref() == Some(&revision),
        in_sources: status.source_revision.as_ref() == Some(&revision),
        revision,
        since,
    };
    let history = History { revisions: status.history.iter().cloned().map(row).collect() };
    args.output.print(&history, |is_wide| history.lines(is_wide, Timestamp::now()))?;
    Ok(Exit::Success)
}

impl History {
    fn lines(&self, is_wide: bool, now: Timestamp) -> Vec<Line> {
        if self.revisions.is_empty() {
            return vec!["There is no revision yet.".into()];
        }
        let mut table = Table::new(["REVISION", "MEMBERS", "NOTE", "SINCE"]);
        for row in &self.revisions {
            let age =
                row.since.parse().ok().filter(|_| !is_wide).map(|since| span(now.duration_since(since).as_secs()));
            let note = match (row.current, row.in_sources) {
                (true, true) => "current",
                (true, false) => "current, by rollback",
                (false, true) => "in the sources",
                (false, false) => "",
            };
            table.row(
                [&row.revision, &row.members.to_string(), note, &age.unwrap_or(row.since.clone())].map(Line::from),
            );
        }
        table.lines()
    }
}
