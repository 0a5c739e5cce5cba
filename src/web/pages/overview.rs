//! The first page: the map, what needs attention, the approvals that wait, and the rollouts.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    approvals::approval,
    hub,
    layout::{Page, Section, with_board},
    map::map,
    rollouts,
    welcome::welcome,
    widgets::{self, brief, class, labelled, names, number, panel, subject_kind, subject_link, word},
};
use crate::{
    view::fleet::{
        State, Subject,
        attention::{Cause, approvals},
    },
    web::{app::Visit, links, shown::Board},
};

const CAUSES_SHOWN: usize = 15;
const MESSAGES_SHOWN: usize = 3;
const APPROVALS_SHOWN: usize = 15;
const ROLLOUTS_SHOWN: usize = 12;

pub async fn get(visit: Visit) -> Response {
    with_board(&visit, |board| page(&visit, board))
}

pub fn page(visit: &Visit, board: &Board) -> Page {
    let fleet = &board.fleet;
    let ready = fleet.members.iter().filter(|member| member.health.state == State::Ready).count();
    let rollouts = fleet.rollouts_worst_first();
    let is_empty = fleet.members.is_empty();
    let body = html! {
        @if is_empty { (welcome(visit, board)) } @else {
            section #fleet .panel {
                div.heading {
                    h1 { (widgets::members(fleet.members.len())) }
                    p.muted {
                        (number(ready)) " ready"
                        @if board.namespaces.len() > 1 { " · " (board.namespaces.len()) " namespaces" }
                    }
                    a.skip href="./#attention" { "Skip the map" }
                }
                (map(visit, board))
            }
        }
        @if !is_empty || !rollouts.is_empty() || !fleet.syncs.is_empty() || !fleet.cleanups.is_empty() {
            div #triage .columns {
                (panel("attention", "Needs attention", attention(visit, board)))
                (panel("approvals", "Waiting for approval", waiting(visit, board)))
            }
        }
        @if !rollouts.is_empty() {
            (panel("rollouts", "Rollouts", html! {
                (rollouts::table(board, &rollouts[..rollouts.len().min(ROLLOUTS_SHOWN)]))
                @if rollouts.len() > ROLLOUTS_SHOWN { p.rest { a href="rollouts" { "All " (number(rollouts.len())) } } }
            }))
        }
    };
    Page::new("Overview", Some(Section::Overview), body)
}

fn attention(visit: &Visit, board: &Board) -> Markup {
    let cleanups: Vec<_> = board.fleet.cleanups.iter().filter(|it| it.health.state <= State::Attention).collect();
    html! {
        @if board.causes.is_empty() && cleanups.is_empty() { p.muted { "Nothing needs attention." } }
        ul.items {
            @for cause in board.causes.iter().take(CAUSES_SHOWN) { (item(board, cause)) }
            @for cleanup in cleanups.iter().take(MESSAGES_SHOWN) {
                li {
                    p.title {
                        (labelled(cleanup.health.state, "Cleanup"))
                        a.name href="hub" { (hub::leaving(cleanup)) }
                    }
                    p { (brief(cleanup.health.text())) }
                    @if cleanup.deadline.is_some() { p.muted { "Due " (hub::deadline(cleanup, visit.now)) } }
                }
            }
        }
        @if board.causes.len() > CAUSES_SHOWN {
            p.rest {
                a href="members" { "and " (number(board.causes.len() - CAUSES_SHOWN)) " more causes, none worse" }
            }
        }
    }
}

fn item(board: &Board, cause: &Cause) -> Markup {
    let of = cause.subject.as_ref().filter(|it| matches!(it, Subject::Payload(..))).map(links::subject);
    let query = [("of", of.as_deref()), ("state", Some(class(cause.state))), ("reason", cause.reason.as_deref())];
    let all = links::with_query("members", &query);
    let (shown, rest) = cause.messages.split_at(cause.messages.len().min(MESSAGES_SHOWN));
    html! {
        li {
            p.title {
                (labelled(cause.state, cause.reason.as_ref().unwrap_or(&word(cause.state))))
                @if let Some(subject) = &cause.subject {
                    span { span.muted { (subject_kind(subject)) " " } (subject_link(board, subject)) }
                }
                @if cause.member_count() > 0 { a.tally href=(all) { (widgets::members(cause.member_count())) } }
            }
            @for (message, members) in shown {
                p { (brief(message)) }
                @if !members.is_empty() { p { (names(board, members.iter().cloned(), members.len(), &all)) } }
            }
            @if !rest.is_empty() {
                @let count = rest.iter().map(|(_, members)| members.len()).sum();
                p {
                    span.muted { "With other messages: " }
                    (names(board, rest.iter().flat_map(|(_, it)| it).cloned(), count, &all))
                }
            }
        }
    }
}

fn waiting(visit: &Visit, board: &Board) -> Markup {
    let all: Vec<_> =
        board.fleet.deliveries.iter().flat_map(|it| approvals(it).map(move |waiting| (it, waiting))).collect();
    html! {
        @if all.is_empty() { p.muted { "No approval is waiting." } }
        ul.items {
            @for (delivery, waiting) in all.iter().take(APPROVALS_SHOWN) { (approval(visit, board, delivery, waiting)) }
        }
        @if all.len() > APPROVALS_SHOWN {
            p.rest { a href="rollouts" { "and " (number(all.len() - APPROVALS_SHOWN)) " more" } }
        }
    }
}
