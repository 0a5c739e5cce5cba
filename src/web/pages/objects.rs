//! The pages of a set and of a ChildSync, and what they share with those of a Member and a Delivery.

use std::{collections::BTreeMap, fmt::Debug};

use axum::{extract::Path, response::Response};
use maud::{Markup, html};

use super::{
    layout::{Page, Section, with_board},
    widgets::{self, badge, class, heading, names, number, panel, part, subject_kind},
};
use crate::{
    api::Key,
    view::fleet::{Health, PayloadKind, Subject},
    web::{app::Visit, links, shown::Board},
};

/// How often, in seconds, `why` and the Events are loaded while nothing that they follow changes.
const REREAD: u32 = 5;

pub async fn set(visit: Visit, Path((namespace, name)): Path<(String, String)>) -> Response {
    let key = Key::new(namespace, name);
    let subject = Subject::Payload(PayloadKind::Set, key.clone());
    with_board(&visit, |board| {
        let Some(set) = board.rollout(PayloadKind::Set, &key) else { return missing(&subject) };
        let body = html! {
            (heading(&subject, set.health.state, html! {}))
            (callout(&set.health, html! {}))
            div.columns { (why(board, &subject, set)) (member_states(board, PayloadKind::Set, &key)) }
            (events(&visit, &subject))
        };
        Page::new(&key.name, Some(Section::Rollouts), body)
    })
}

pub async fn sync(visit: Visit, Path(name): Path<String>) -> Response {
    let subject = Subject::Sync(Key::cluster_scoped(&name));
    with_board(&visit, |board| {
        let Some(sync) = board.fleet.syncs.iter().find(|sync| sync.name == name) else { return missing(&subject) };
        let counts =
            [("Synced", sync.synced), ("Pending", sync.pending), ("Failing", sync.failing), ("Orphans", sync.orphans)];
        let body = html! {
            (heading(&subject, sync.health.state, html! {}))
            (callout(&sync.health, html! {}))
            dl #facts .panel.facts { @for (label, count) in counts { div { dt { (label) } dd { (count) } } } }
            (why(board, &subject, sync))
            (events(&visit, &subject))
        };
        Page::new(&name, Some(Section::Rollouts), body)
    })
}

pub fn missing(subject: &Subject) -> Page {
    Page::missing(&format!("{} {}", subject_kind(subject), subject.key()))
}

/// What is wrong or awaited, if anything is.
pub fn callout(health: &Health, more: Markup) -> Markup {
    html! {
        @if let Some(message) = &health.message { div #cause .callout.(class(health.state)) { p { (message) } (more) } }
    }
}

/// `summary` is what the fleet says of the subject. The explanation is made again when that changes.
pub fn why(board: &Board, subject: &Subject, summary: &impl Debug) -> Markup {
    let href = links::with_query("why", &[("of", Some(&links::subject(subject)))]);
    let versions: Vec<_> = subject.objects(&board.snapshot).map(|(_, it)| &it.metadata.resource_version).collect();
    panel("why", "Why", part("why", &href, (versions, format!("{summary:?}")), REREAD))
}

pub fn events(visit: &Visit, subject: &Subject) -> Markup {
    let href = links::with_query("events", &[("of", Some(&links::subject(subject)))]);
    panel("events", "Events", part("events", &href, (visit.shown.event_changes, visit.shown.watched_since), REREAD))
}

/// The members of a set or Delivery, by their state in it.
pub fn member_states(board: &Board, kind: PayloadKind, key: &Key) -> Markup {
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for member in &board.fleet.members {
        if let Some(health) = member.health_in(kind, key) {
            by_state.entry(health.state).or_default().push(member);
        }
    }
    let of = links::payload(kind, key);
    let body = html! {
        @if by_state.is_empty() { p.muted { "It has no members." } }
        ul.items {
            @for (state, members) in by_state {
                @let all = links::with_query("members", &[("of", Some(&of)), ("state", Some(class(state)))]);
                li {
                    p.title {
                        (badge(state)) a.tally href=(all) aria-label=(widgets::members(members.len())) {
                            (number(members.len()))
                        }
                    }
                    p { (names(board, members.iter().map(|it| it.key()), members.len(), &all)) }
                }
            }
        }
    };
    panel("members", "Members", body)
}
