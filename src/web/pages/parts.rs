//! What has to be asked of the hub or of a member: `why`, Events, a diff and `doctor`.
//!
//! Each is a page of its own, for a browser without the script. The script takes the content into the page that has it.

use axum::{
    extract::{Path, Query},
    response::Response,
};
use futures::FutureExt;
use http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout::Page,
    widgets::{self, brief, command, labelled, tree, when},
};
use crate::{
    api::{Key, condition::shortened, non_empty},
    clusters::Connector,
    view::{
        Error,
        events::{self, Event},
        fleet::{State, Subject},
        rollout::{DeliveryHandle, PartAction, PartChange, RevisionDiff},
        why::{WhyContext, explain},
    },
    web::{app::Visit, links, shown::Board},
};

const EVENTS_SHOWN: usize = 25;
const EVENT_MESSAGE_SHOWN: usize = 2000;
const CHANGES_SHOWN: usize = 300;
/// About how many bytes of a page the lines of a diff may take.
const DIFF_BUDGET: usize = 120_000;
/// What the markup around a line of a diff adds to it.
const LINE_OVERHEAD: usize = 16;
const GONE: &str = "it is not among the objects that you may read";

#[derive(Deserialize)]
pub struct About {
    of: String,
}

#[derive(Deserialize)]
pub struct Revisions {
    from: Option<String>,
    to: Option<String>,
}

fn respond(visit: &Visit, title: &str, content: Result<Markup, String>) -> Response {
    let status = if content.is_ok() { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
    let content =
        content.unwrap_or_else(|cause| html! { p.callout.attention { "This could not be read: " (brief(&cause)) } });
    Page::new(title, None, html! { section.panel { h1 { (title) } div #part { (content) } } })
        .with_status(status)
        .frozen()
        .respond(visit)
}

fn find<'a>(visit: &'a Visit, about: &About) -> Result<(&'a Board, Subject), String> {
    visit.shown.board.as_deref().zip(links::parse_subject(&about.of)).ok_or(GONE.into())
}

pub async fn why(visit: Visit, Query(about): Query<About>) -> Response {
    let work = |visit: Visit| async move {
        let (settings, (board, subject)) = (visit.settings(), find(&visit, &about)?);
        let (kind, object) = subject.objects(&board.snapshot).next().ok_or(GONE)?;
        let namespace = non_empty(&object.metadata.namespace).unwrap_or(&settings.default_namespace);
        let mut context = WhyContext::new(
            kind.clone(),
            object.clone(),
            board.snapshot.within(namespace),
            settings.advice.clone(),
            visit.now,
        );
        context.connector = Connector::new(settings.access.clone());
        Ok(tree(&explain(&settings.hub, &context).await, &settings.advice))
    };
    respond(&visit, "Why", visit.read(|visit| work(visit).boxed_local()).await)
}

pub async fn events(visit: Visit, Query(about): Query<About>) -> Response {
    let work = |visit: Visit| async move {
        let (board, subject) = find(&visit, &about)?;
        let mut watches = Vec::new();
        for (_, object) in subject.objects(&board.snapshot) {
            watches.push(visit.app.events.about(&visit.settings().hub, &object.metadata).await);
        }
        if watches.is_empty() {
            return Err(GONE.into());
        }
        let events = events::read(&watches).map_err(|error| error.to_string())?;
        Ok(event_table(&events, visit.now))
    };
    respond(&visit, "Events", visit.read(|visit| work(visit).boxed_local()).await)
}

pub async fn diff(
    visit: Visit,
    Path((namespace, name)): Path<(String, String)>,
    Query(asked): Query<Revisions>,
) -> Response {
    let work = |visit: Visit| async move {
        let settings = visit.settings();
        let handle = DeliveryHandle::new(settings.hub.clone(), Key::new(&namespace, &name)).await?;
        let diff = RevisionDiff::read(&handle, asked.from.as_deref(), asked.to.as_deref()).await?;
        let words = format!("rollout diff delivery/{name} {} {}", diff.from.revision, diff.to.revision);
        Ok::<_, Error>(changes(&diff, &settings.advice.hubtender(&words, Some(&namespace))))
    };
    let content = visit.read(|visit| work(visit).map(|it| it.map_err(|error| error.to_string())).boxed_local()).await;
    respond(&visit, "Changes", content)
}

pub async fn doctor(visit: Visit) -> Response {
    let report = visit.read(|visit| (visit.settings().doctor)()).await;
    let content = report
        .map(|it| html! { (tree(&it, &visit.settings().advice)) p.rest { "Checked at " (widgets::clock(visit.now)) } });
    respond(&visit, "Checks", content)
}

fn event_table(events: &[Event], now: Timestamp) -> Markup {
    let rows = html! {
        @for event in events.iter().take(EVENTS_SHOWN) {
            tr {
                th scope="row" {
                    @if event.is_warning() {
                        (labelled(State::Attention, &event.reason))
                    } @else {
                        span.badge.note { (event.reason) }
                    }
                }
                td.muted { (when(event.time(), now)) }
                td.message { (shortened(&event.message, EVENT_MESSAGE_SHOWN)) }
            }
        }
    };
    html! {
        @if events.is_empty() {
            p.muted { "The hub has no Events about it." }
        } @else {
            (widgets::table(&["Reason", "When", "Message"], rows))
        }
        @if events.len() > EVENTS_SHOWN { p.rest { "and " (events.len() - EVENTS_SHOWN) " earlier" } }
    }
}

/// `whole` is the command that shows all of it.
pub fn changes(diff: &RevisionDiff, whole: &str) -> Markup {
    let mut budget = DIFF_BUDGET;
    let mut is_cut = diff.changes.len() > CHANGES_SHOWN;
    let mut shown = Vec::new();
    for change in diff.changes.iter().take(CHANGES_SHOWN) {
        let fits = |line: &&str| budget.checked_sub(line.len() + LINE_OVERHEAD).map(|rest| budget = rest).is_some();
        let lines: Vec<_> = change.diff.lines().take_while(fits).collect();
        let is_whole = lines.len() == change.diff.lines().count();
        is_cut |= !is_whole;
        shown.push(one_change(change, &lines, is_whole));
    }
    html! {
        @if diff.changes.is_empty() {
            p.muted { @if diff.from.revision == diff.to.revision { "No changes." } @else { "Only the order differs." } }
        }
        @for change in shown { (change) }
        @if is_cut { p.rest { "It is too long to show here. This shows all of it:" } (command(whole)) }
    }
}

fn one_change(change: &PartChange, lines: &[&str], is_whole: bool) -> Markup {
    let action = match change.action {
        PartAction::Add => "add",
        PartAction::Change => "change",
        PartAction::Remove => "remove",
    };
    html! {
        details.change open[change.action == PartAction::Change && !lines.is_empty()] {
            summary {
                span.tag.(action) { (action) }
                " " (change.part)
                @if let Some(note) = change.note { span.muted { ": " (note) } }
            }
            pre {
                @for line in lines {
                    @match line.chars().next() {
                        Some('+') => ins { (line) },
                        Some('-') => del { (line) },
                        _ => span { (line) },
                    }
                }
                @if !is_whole { span { "…" } }
            }
        }
    }
}
