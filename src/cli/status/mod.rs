//! `hubtender status`: the fleet on one screen.

mod render;
mod versions;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::Notify;

use self::render::FleetText;
use super::{
    exit::{Exit, Failure, Outcome},
    flags::{Format, OutputArgs, ScopeArgs, SelectorArgs},
    hub::HubArgs,
    output::{self, Line, Tone},
};
use crate::{
    runtime::{Client, Watch},
    view::fleet::{Fleet, Queries, Snapshot},
};

/// Changes that arrive within this time are drawn together.
const COALESCE: Duration = Duration::from_millis(250);
/// How often to redraw with no change on the hub, since ages and the terminal's size change too. It makes no request.
const REDRAW: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender status -n fleet
  hubtender status -A --watch
  hubtender status -l region=eu -o wide
  hubtender status --versions
  hubtender status -o json | jq -r '.members[] | select(.state != \"Ready\") | .name'

It exits 0 whatever state the fleet is in.")]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    selector: SelectorArgs,
    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Show which chart version or commit of each Delivery runs on how many members
    #[arg(long)]
    versions: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    hub: HubArgs,
}

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let namespace = args.scope.resolve(&hub);
    let queries = Queries::discover(&hub.client, namespace).await?;
    if args.watch {
        return watch(&args, &hub.client, &queries, namespace).await;
    }
    let snapshot = queries.list(&hub.client).await?;
    let now = Timestamp::now();
    if snapshot.lists.keys().all(|resource| resource.is_optional()) {
        let none = || "the hub has none of the CRDs that hubtender serves; check --context, or run doctor".into();
        return Err(Failure::Unable(snapshot.errors.into_values().next().unwrap_or_else(none)));
    }
    let fleet = view(&args, &snapshot, now);
    args.output.print(&fleet, |is_wide| text(&args, &fleet, namespace, is_wide, now))?;
    Ok(Exit::Success)
}

fn view(args: &Args, snapshot: &Snapshot, now: Timestamp) -> Fleet {
    let fleet = Fleet::of(snapshot, &args.selector.selector(), now);
    if args.versions { fleet.with_versions(snapshot) } else { fleet }
}

fn text(args: &Args, fleet: &Fleet, namespace: Option<&str>, is_wide: bool, now: Timestamp) -> Vec<Line> {
    if let Some(running) = &fleet.versions {
        return versions::lines(running, &fleet.warnings, namespace, is_wide);
    }
    let lines = FleetText { fleet, namespace, is_wide, now, advice: &args.hub.advice() }.lines();
    match output::screen().filter(|(columns, _)| !is_wide && *columns > 0) {
        // The last line may be a command to paste, so it is never shortened.
        Some((columns, _)) => {
            let last = lines.len().saturating_sub(1);
            lines
                .into_iter()
                .enumerate()
                .map(|(at, line)| if at == last { line } else { line.truncate(columns) })
                .collect()
        }
        None => lines,
    }
}

/// Redraws a terminal, and appends to anything else. Runs until it is interrupted.
async fn watch(args: &Args, hub: &Client, queries: &Queries, namespace: Option<&str>) -> Outcome {
    let watches = queries.watch(hub);
    let changed = Arc::new(Notify::new());
    let subscribe = |(_, watch): &(_, Watch)| {
        let changed = changed.clone();
        watch.on_event(move |_| changed.notify_one())
    };
    let _subscriptions: Vec<_> = watches.iter().map(subscribe).collect();
    let is_text = matches!(args.output.output, None | Some(Format::Wide));
    let mut shown = None;
    let mut drawn = Vec::new();
    loop {
        if let Some(snapshot) = queries.read_watches(&watches) {
            let now = Timestamp::now();
            let fleet = view(args, &snapshot, now);
            // The fleet also has fields that are not printed, such as labels.
            let printed = Some(serde_json::to_string(&fleet)?);
            if is_text && output::can_redraw() {
                let frame = fit_to_screen(text(args, &fleet, namespace, args.output.output.is_some(), now));
                if frame != drawn {
                    output::print_verbatim(CLEAR_SCREEN)?;
                    output::print(&frame)?;
                    drawn = frame;
                }
            } else if shown != printed {
                if shown.is_some() && args.output.output != Some(Format::Json) {
                    output::print_verbatim("---\n")?;
                }
                args.output.print(&fleet, |is_wide| text(args, &fleet, namespace, is_wide, now))?;
                shown = printed;
            }
        }
        let _ = tokio::time::timeout(REDRAW, changed.notified()).await;
        tokio::time::sleep(COALESCE).await;
    }
}

/// Shortens a frame to the terminal's height, so that the worst rows, at the top, do not scroll away.
fn fit_to_screen(mut frame: Vec<Line>) -> Vec<Line> {
    if let Some((_, rows)) = output::screen().filter(|(_, rows)| (3..=frame.len()).contains(rows)) {
        let rest = frame.split_off(rows - 2).len();
        frame.push(Line::toned(Tone::Faint, format!("and {rest} more lines")));
    }
    frame
}
