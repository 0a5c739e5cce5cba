//! One Delivery: its pipeline, what it waits for, its versions, its history, and the diff between two revisions.

use axum::{
    extract::{Path, Query},
    response::Response,
};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    approvals::{approval, button},
    layout::{Page, Section, with_board},
    objects::{callout, events, member_states, missing, why},
    widgets::{self, class, heading, labelled, names, number, panel, part, progress, when},
};
use crate::{
    api::{
        Key, Object,
        condition::whole_seconds,
        delivery::{DeliveryStatus, RevisionOutcome},
    },
    delivery::rollback::way_back,
    rules::delivery::Annotations,
    view::{
        fleet::{PayloadKind, RolloutSummary, State, Subject, attention::approvals},
        rollout::{History, Pipeline, Step, StoredRevision},
    },
    web::{app::Visit, links, shown::Board},
};

const APPROVALS_SHOWN: usize = 20;
const VERSIONS_SHOWN: usize = 20;
const OUTCOME_SHOWN: SignedDuration = SignedDuration::from_mins(1);
/// A stored revision never changes, so this many seconds pass before a diff that failed is tried again.
const REREAD_DIFF: u32 = 60;

#[derive(Default, Deserialize)]
pub struct Parameters {
    /// The revisions to compare.
    from: Option<String>,
    to: Option<String>,
    /// The action that has just been taken.
    done: Option<String>,
    /// When it was taken, in seconds since 1970.
    at: Option<String>,
}

pub async fn get(
    visit: Visit,
    Path((namespace, name)): Path<(String, String)>,
    Query(parameters): Query<Parameters>,
) -> Response {
    with_board(&visit, |board| page(&visit, board, &Key::new(namespace, name), &parameters))
}

pub fn page(visit: &Visit, board: &Board, key: &Key, parameters: &Parameters) -> Page {
    let subject = Subject::Payload(PayloadKind::Delivery, key.clone());
    let found = board.rollout(PayloadKind::Delivery, key).zip(subject.objects(&board.snapshot).next());
    let Some((delivery, (_, object))) = found else { return missing(&subject) };
    let status: DeliveryStatus = object.status().unwrap_or_default();
    let pipeline = Pipeline::of(object, &delivery.health);
    let history = History::of(&status, |revision| delivery.members_on.get(revision).copied().unwrap_or(0)).revisions;
    let until = html! {
        @if let Some(until) = pipeline.until {
            p #until { strong { "It can go on " (when(Some(until), visit.now)) } ", at " (whole_seconds(until)) "." }
        }
    };
    let waiting: Vec<_> = approvals(delivery).take(APPROVALS_SHOWN).collect();
    let body = html! {
        @if let Some((done, at)) = outcome(parameters, visit.now) {
            div #done .callout.ready role="status" { p { (done) " at " (widgets::clock(at)) "." } }
        }
        (heading(&subject, delivery.health.state, buttons(visit, delivery, object, &status)))
        (callout(&delivery.health, until))
        @if !pipeline.steps.is_empty() { (stages(&pipeline, &status)) }
        @if !waiting.is_empty() {
            @let items = html! { ul.items { @for it in &waiting { (approval(visit, board, delivery, it)) } } };
            (panel("approvals", "Waiting for approval", items))
        }
        div #detail .columns {
            (why(board, &subject, delivery))
            div.stack {
                (member_states(board, PayloadKind::Delivery, key)) (panel("versions", "Versions", versions(board, key)))
            }
        }
        @if !history.is_empty() { (panel("history", "History", revisions(visit, delivery, &history))) }
        @if history.len() > 1 { (panel("changes", "Changes", changes(key, &history, parameters))) }
        (events(visit, &subject))
    };
    Page::new(&key.name, Some(Section::Rollouts), body)
}

/// What has just been done, and when. A tab stays open, and must not seem to speak of a later approval or pause.
fn outcome(parameters: &Parameters, now: Timestamp) -> Option<(&'static str, Timestamp)> {
    let at = Timestamp::from_second(parameters.at.as_ref()?.parse().ok()?).ok()?;
    let done = match parameters.done.as_deref()? {
        "stage" => "You approved the stage",
        "prune" => "You approved the deletes",
        "pause" => "You paused it",
        "resume" => "You resumed it",
        "rollback" => "You asked for another revision",
        _ => return None,
    };
    (now.duration_since(at).abs() < OUTCOME_SHOWN).then_some((done, at))
}

fn buttons(visit: &Visit, delivery: &RolloutSummary, object: &Object, status: &DeliveryStatus) -> Markup {
    html! {
        @if Annotations::of(&object.metadata).paused { (button(visit, delivery, "resume", None, "Resume")) }
        @else { (button(visit, delivery, "pause", None, "Pause")) }
        @if let (Some(to), None) = (way_back(status), status.rolled_back_from()) {
            (button(visit, delivery, "rollback", Some(to), "Roll back"))
        }
    }
}

fn stages(pipeline: &Pipeline, status: &DeliveryStatus) -> Markup {
    let revision = status.revision.as_deref().unwrap_or_default();
    let version = status.entry(revision).and_then(|entry| entry.versions.summary());
    html! {
        section #pipeline .panel {
            h2 { "Rollout of " code { (revision) } @if let Some(version) = version { " " span.muted { (version) } } }
            ol.pipeline {
                @for Step { stage, state, is_active, gates } in &pipeline.steps {
                    li.(class(*state)) aria-current=[is_active.then_some("step")] {
                        p.title { strong { (stage.name) } (labelled(*state, &stage.state)) }
                        (progress(stage.healthy, stage.members))
                        p {
                            strong { (number(stage.healthy)) }
                            " of " (number(stage.members)) " healthy" span.muted {
                                " · " (number(stage.updated)) " updated"
                            }
                        }
                        @if !gates.is_empty() { p.muted { (gates.join(" · ")) } }
                    }
                }
            }
        }
    }
}

fn versions(board: &Board, key: &Key) -> Markup {
    let of = links::payload(PayloadKind::Delivery, key);
    let all: Vec<_> = board.versions().iter().filter(|it| it.key() == *key).collect();
    html! {
        @if all.is_empty() { p.muted { "No member has it." } }
        ul.items {
            @for running in all.iter().take(VERSIONS_SHOWN) {
                @let revision = running.revisions.first().map(String::as_str);
                @let href = links::with_query("members", &[("of", Some(&of)), ("revision", revision)]);
                li {
                    p.title {
                        @match (running.versions.summary(), revision) {
                            (Some(version), _) => strong { (version) },
                            (None, Some(revision)) => code { (revision) },
                            (None, None) => strong { "Not installed" },
                        }
                        @if running.current { span.tag { "current" } }
                        a.tally href=(href) { (widgets::members(running.members.len())) }
                    }
                    p { (names(board, running.member_keys(), running.members.len(), &href)) }
                }
            }
        }
    }
}

fn revisions(visit: &Visit, delivery: &RolloutSummary, history: &[StoredRevision]) -> Markup {
    let here = links::payload(PayloadKind::Delivery, &delivery.key());
    let rows = html! {
        @for (at, row) in history.iter().enumerate() {
            tr id={ "revision-" (row.revision) } {
                th scope="row" { code { (row.revision) } @if let Some(note) = row.note() { " " span.tag { (note) } } }
                td { (row.versions.summary().unwrap_or_default()) }
                td {
                    @match row.outcome {
                        Some(RevisionOutcome::Passed) => (labelled(State::Ready, "Passed")),
                        Some(RevisionOutcome::Failed) => (labelled(State::Failed, "Failed")),
                        Some(RevisionOutcome::Superseded) => span.badge.note { "Superseded" },
                        None => span.muted { "Not decided" },
                    }
                }
                td data-label="Members" { (number(row.members)) }
                td { (when(row.since.parse().ok(), visit.now)) }
                td.buttons {
                    @if let Some(earlier) = history.get(at + 1) {
                        @let query = [("from", Some(earlier.revision.as_str())), ("to", Some(row.revision.as_str()))];
                        a.button href={ (links::with_query(&here, &query)) "#changes" } { "Changes" }
                    }
                    @let label = if row.in_sources { "End the rollback" } else { "Roll back to it" };
                    @if !row.current { (button(visit, delivery, "rollback", Some(&row.revision), label)) }
                }
            }
        }
    };
    widgets::table(&["Revision", "Version", "Outcome", "Members", "Since", "Actions"], rows)
}

/// `history` has two revisions or more.
fn changes(key: &Key, history: &[StoredRevision], parameters: &Parameters) -> Markup {
    let from = parameters.from.as_deref().unwrap_or(&history[1].revision);
    let to = parameters.to.as_deref().unwrap_or(&history[0].revision);
    let href = links::with_query(&links::below("diff", key), &[("from", Some(from)), ("to", Some(to))]);
    html! {
        form.filters action={ (links::payload(PayloadKind::Delivery, key)) "#changes" } data-instant {
            @for (label, name, chosen) in [("From", "from", from), ("To", "to", to)] {
                label {
                    (label)
                    select name=(name) {
                        @for StoredRevision { revision, versions, .. } in history {
                            option value=(revision) selected[revision == chosen] {
                                (revision) " " (versions.summary().unwrap_or_default())
                            }
                        }
                    }
                }
            }
            noscript { button.button { "Compare" } }
        }
        (part("diff", &href, (), REREAD_DIFF))
    }
}
