//! One member: its facts, its state in each set and Delivery, `why`, and its Events.

use axum::{extract::Path, response::Response};
use maud::{Markup, html};

use super::{
    layout::{Page, Section, with_board},
    objects::{callout, events, missing, why},
    widgets::{self, badge, brief, heading, kind_name, labelled, panel, subject_link, when},
};
use crate::{
    api::{
        Key,
        member::{MEMBER, MemberStatus},
    },
    view::fleet::{MemberSummary, PayloadKind, State, Subject},
    web::{app::Visit, links, shown::Board},
};

pub async fn get(visit: Visit, Path((namespace, name)): Path<(String, String)>) -> Response {
    with_board(&visit, |board| page(&visit, board, &Key::new(namespace, name)))
}

pub fn page(visit: &Visit, board: &Board, key: &Key) -> Page {
    let subject = Subject::Member(key.clone());
    let Some(member) = board.fleet.members.iter().find(|it| it.name == key.name && it.namespace == key.namespace)
    else {
        return missing(&subject);
    };
    let object = subject.objects(&board.snapshot).find(|(kind, _)| kind.kind == MEMBER.kind);
    let status: Option<MemberStatus> = object.and_then(|(_, object)| object.status().ok());
    let body = html! {
        (heading(&subject, member.health.state, html! {}))
        (callout(&member.health, html! {}))
        (facts(visit, member, status.as_ref()))
        (why(board, &subject, member))
        (panel("payloads", "Sets and Deliveries", payloads(board, member, &status.unwrap_or_default())))
        (events(visit, &subject))
    };
    Page::new(&key.name, Some(Section::Members), body)
}

/// `status` is `None` for a Cluster that has no Member.
fn facts(visit: &Visit, member: &MemberSummary, status: Option<&MemberStatus>) -> Markup {
    html! {
        dl #facts .panel.facts {
            div {
                dt { "Connection" }
                dd {
                    @match (status, member.connection.state) {
                        (None, _) => "Not known: it has no Member",
                        (_, State::Ready) => (labelled(State::Ready, "Reachable")),
                        (_, state) => (badge(state)),
                    }
                }
            }
            div { dt { "Kubernetes" } dd { (member.version.as_deref().unwrap_or("–")) } }
            @if let Some(expiry) = status.and_then(|status| status.credential_expires_at.as_ref()) {
                div { dt { "Credentials expire" } dd { (when(expiry.parse().ok(), visit.now)) } }
            }
            div {
                dt { "Labels" }
                dd.names {
                    @for (key, value) in &member.labels {
                        @let label = format!("{key}={value}");
                        a href=(links::with_query("members", &[("label", Some(&label))])) { (label) } " "
                    }
                    @if member.labels.is_empty() { "–" }
                }
            }
        }
    }
}

fn payloads(board: &Board, member: &MemberSummary, status: &MemberStatus) -> Markup {
    let mut all: Vec<_> = member.payloads().collect();
    all.sort_by_key(|(.., health)| health.state);
    let rows = html! {
        @for (kind, name, health) in &all {
            @let key = Key::named_from(&member.namespace, name);
            @let report = status.deliveries.get(*name).filter(|_| *kind == PayloadKind::Delivery);
            @let revision = report.and_then(|report| report.revision.as_ref());
            @let version = revision.and_then(|revision| version_of(board, &key, revision));
            tr id={ (kind_name(*kind)) "/" (key) } {
                th scope="row" {
                    // A tenant cannot read a platform's Delivery.
                    @if board.rollout(*kind, &key).is_some() {
                        (subject_link(board, &Subject::Payload(*kind, key)))
                    } @else {
                        (key)
                    }
                    " " span.muted { (kind_name(*kind)) }
                }
                td { (badge(health.state)) }
                td { @if let Some(revision) = revision { code { (revision) } } }
                td { (version.unwrap_or_default()) }
                td.message { (brief(health.text())) }
            }
        }
    };
    html! {
        @if all.is_empty() { p.muted { "None selects it." } }
        @else { (widgets::table(&["Name", "State", "Revision", "Version", "Cause"], rows)) }
    }
}

fn version_of(board: &Board, delivery: &Key, revision: &str) -> Option<String> {
    board.versions().iter().find(|it| it.revisions.contains(revision) && it.key() == *delivery)?.versions.summary()
}
