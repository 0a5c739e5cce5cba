//! `hubtender status`: the fleet on one screen.

mod render;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::Notify;

use self::render::View;
use super::{
    exit::{Exit, Failure, Outcome},
    flags::{Format, OutputArgs, ScopeArgs, SelectorArgs},
    hub::HubArgs,
    output::{self, Line, Tone},
};
use crate::{
    runtime::{Client, Watch},
    view::fleet::{Fleet, Queries, Resource},
};

/// Changes within this become one frame.
const COALESCE: Duration = Duration::from_millis(250);
/// Times and the terminal's size change without an event. A redraw asks the hub nothing.
const REDRAW: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender status -n fleet
  hubtender status -A --watch
  hubtender status -l region=eu -o wide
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
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    hub: HubArgs,
}

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let namespace = args.scope.on(&hub);
    let sources = Queries::find(&hub.client, namespace).await?;
    if args.watch {
        return watch(&args, &hub.client, &sources, namespace).await;
    }
    let (seen, now) = (sources.list(&hub.client).await?, Timestamp::now());
    if seen.lists.keys().all(|part| matches!(part, Resource::Leases | Resource::Events)) {
        let none = || "the hub has none of the CRDs that hubtender serves; check --context, or run doctor".into();
        return Err(Failure::Unable(seen.unread.into_values().next().unwrap_or_else(none)));
    }
    let fleet = Fleet::of(&seen, &args.selector.selector(), now);
    args.output.print(&fleet, |is_wide| text(&args, &fleet, namespace, is_wide, now))?;
    Ok(Exit::Success)
}

fn text(args: &Args, fleet: &Fleet, namespace: &str, is_wide: bool, now: Timestamp) -> Vec<Line> {
    let lines = View { fleet, namespace, is_wide, now, advice: &args.hub.advice() }.lines();
    match output::screen().filter(|(columns, _)| !is_wide && *columns > 0) {
        // The last line is a command to paste.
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
async fn watch(args: &Args, hub: &Client, sources: &Queries, namespace: &str) -> Outcome {
    let (watches, changed) = (sources.watch(hub), Arc::new(Notify::new()));
    let subscribe = |(_, watch): &(_, Watch)| {
        let changed = changed.clone();
        watch.on_event(move |_| changed.notify_one())
    };
    let _subscriptions: Vec<_> = watches.iter().map(subscribe).collect();
    let is_text = matches!(args.output.output, None | Some(Format::Wide));
    let (mut shown, mut drawn) = (None, Vec::new());
    loop {
        if let Some(seen) = sources.copy(&watches) {
            let now = Timestamp::now();
            let fleet = Fleet::of(&seen, &args.selector.selector(), now);
            if is_text && output::can_redraw() {
                let frame = fitted(text(args, &fleet, namespace, args.output.output.is_some(), now));
                if frame != drawn {
                    output::print_verbatim(CLEAR_SCREEN)?;
                    output::print(&frame)?;
                    drawn = frame;
                }
            } else if shown.as_ref() != Some(&fleet) {
                if shown.is_some() && args.output.output != Some(Format::Json) {
                    output::print_verbatim("---\n")?;
                }
                args.output.print(&fleet, |is_wide| text(args, &fleet, namespace, is_wide, now))?;
                shown = Some(fleet);
            }
        }
        let _ = tokio::time::timeout(REDRAW, changed.notified()).await;
        tokio::time::sleep(COALESCE).await;
    }
}

/// Keeps the top of a frame, where the worst is, from scrolling away.
fn fitted(mut frame: Vec<Line>) -> Vec<Line> {
    if let Some((_, rows)) = output::screen().filter(|(_, rows)| (3..=frame.len()).contains(rows)) {
        let rest = frame.split_off(rows - 2).len();
        frame.push(Line::toned(Tone::Faint, format!("and {rest} more lines")));
    }
    frame
}
