//! The hub itself: `doctor`'s checks, and the cleanups that are pending.

use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    layout::{Page, Section},
    widgets::{self, badge, brief, number, panel, part, when},
};
use crate::{
    view::fleet::cleanups::Cleanup,
    web::{app::Visit, shown::Leader},
};

/// The checks send dry runs and many access reviews, so this many seconds pass between two rounds.
const RECHECK: u32 = 60;
const CLEANUPS_SHOWN: usize = 200;

pub async fn get(visit: Visit) -> Response {
    let shown = &visit.shown;
    let inputs = (shown.leader == Leader::Present, shown.staleness().is_some());
    let body = html! {
        div.heading { div { p.kind { "Hub at " (visit.settings().server) } h1 { (visit.settings().hub_name) } } }
        (panel("doctor", "Checks", part("doctor", "doctor", inputs, RECHECK)))
        @if let Some(board) = &shown.board {
            (panel("cleanups", "Pending cleanups", cleanups(&board.fleet.cleanups, visit.now)))
        }
    };
    Page::new("Hub", Some(Section::Hub), body).respond(&visit)
}

pub fn leaving(cleanup: &Cleanup) -> String {
    cleanup.owner.as_ref().map_or(format!("policy {}", cleanup.policy), |it| format!("{} {}", it.kind, it.key()))
}

pub fn deadline(cleanup: &Cleanup, now: Timestamp) -> Markup {
    when(cleanup.deadline.as_ref().and_then(|deadline| deadline.parse().ok()), now)
}

fn cleanups(all: &[Cleanup], now: Timestamp) -> Markup {
    let rows = html! {
        @for cleanup in all.iter().take(CLEANUPS_SHOWN) {
            tr {
                th scope="row" { (leaving(cleanup)) }
                td { (badge(cleanup.health.state)) }
                td data-label="Policy" { (cleanup.policy) }
                td data-label="Deadline" {
                    (deadline(cleanup, now)) " " span.muted { (cleanup.deadline.as_deref().unwrap_or_default()) }
                }
                td.message { (brief(cleanup.health.text())) }
            }
        }
    };
    html! {
        @if all.is_empty() { p.muted { "No cleanup is pending." } }
        @else { (widgets::table(&["Leaving", "State", "Policy", "Deadline", "Cause"], rows)) }
        @if all.len() > CLEANUPS_SHOWN { p.rest { "and " (number(all.len() - CLEANUPS_SHOWN)) " more, none worse" } }
    }
}
