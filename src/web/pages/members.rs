//! Members against sets and Deliveries. The search, the filters and the page number are all in the URL.

use std::collections::BTreeSet;

use axum::{extract::Query, response::Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout::{Page, Section, with_board},
    widgets::{self, badge, brief, class, kind_name, number, paged, pager, word},
};
use crate::{
    api::{Key, non_empty},
    view::fleet::{Health, MemberFilter, MemberSummary, PayloadKind, State, Subject},
    web::{app::Visit, links, shown::Board},
};

const ROWS: usize = 50;
/// With more sets and Deliveries than this, the worst get a column and the rest are counted.
const COLUMNS: usize = 14;
/// A hub can have a namespace and a set for each member. Above this, a namespace is typed and the worst are listed.
const CHOICES: usize = 100;

/// A form sends an empty value for a filter that is not set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    q: String,
    label: String,
    namespace: String,
    state: String,
    of: String,
    reason: String,
    revision: String,
    page: String,
}

impl Parameters {
    fn filter(&self) -> Result<MemberFilter, String> {
        let state =
            |name| State::ALL.into_iter().find(|it| class(*it) == name).ok_or(format!("There is no state {name}."));
        let payload = |path| match links::parse_subject(path) {
            Some(Subject::Payload(kind, key)) => Ok((kind, key)),
            _ => Err(format!("{path} names no set or Delivery.")),
        };
        let labels = non_empty(self.label.trim()).map(str::parse).transpose();
        Ok(MemberFilter {
            words: self.q.split_whitespace().map(str::to_lowercase).collect(),
            labels: labels.map_err(|error| format!("The label selector is not valid: {error}"))?.unwrap_or_default(),
            namespace: non_empty(&self.namespace).map(Into::into),
            payload: non_empty(&self.of).map(payload).transpose()?,
            state: non_empty(&self.state).map(state).transpose()?,
            reason: non_empty(&self.reason).map(Into::into),
            revision: non_empty(&self.revision).map(Into::into),
        })
    }

    fn href(&self, page: usize) -> String {
        let Self { q, label, namespace, state, of, reason, revision, page: _ } = self;
        let page = page.to_string();
        let all = [
            ("q", q),
            ("label", label),
            ("namespace", namespace),
            ("state", state),
            ("of", of),
            ("reason", reason),
            ("revision", revision),
            ("page", &page),
        ];
        links::with_query("members", &all.map(|(name, value)| (name, non_empty(value))))
    }
}

pub async fn get(visit: Visit, Query(parameters): Query<Parameters>) -> Response {
    with_board(&visit, |board| page(board, &parameters))
}

pub fn page(board: &Board, parameters: &Parameters) -> Page {
    let all = &board.fleet.members;
    let picked = parameters.filter().map(|filter| filter.apply(all, board.versions()));
    let body = html! {
        div.heading { h1 { "Members" } }
        (form(board, parameters))
        section #results .panel {
            @match &picked {
                Err(problem) => p.callout.failed role="status" { (problem) },
                Ok(picked) => {
                    @let (rows, page, pages) = paged(picked, ROWS, Some(&parameters.page));
                    p.muted role="status" {
                        @if picked.len() < all.len() { (number(picked.len())) " of " }
                        (widgets::members(all.len()))
                        @if picked.len() > 1 { ", worst first" }
                        @if picked.len() < all.len() { " · " a href="members" { "Show all" } }
                    }
                    @if !rows.is_empty() { (table(board, rows)) }
                    (pager(page, pages, |page| parameters.href(page)))
                }
            }
        }
    };
    let status = if picked.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    Page::new("Members", Some(Section::Members), body).with_status(status)
}

fn form(board: &Board, parameters: &Parameters) -> Markup {
    let namespaces = || board.namespaces.iter().map(|name| (name.clone(), name.clone())).collect();
    let states = State::ALL.map(|state| (class(state).into(), word(state))).into();
    let of = |(kind, key): (PayloadKind, Key)| {
        (links::payload(kind, &key), format!("{} {}", kind_name(kind), board.name(&key)))
    };
    let payloads: BTreeSet<_> =
        board.fleet.rollouts_worst_first().into_iter().take(CHOICES).map(|(kind, it)| (kind, it.key())).collect();
    let from_links =
        [("Reason", "reason", &parameters.reason), ("Version of revision", "revision", &parameters.revision)];
    html! {
        form #filters .filters action="members" role="search" data-instant {
            label.grow {
                "Search"
                input type="search" name="q" value=(parameters.q) placeholder="Name, version or cause"
                    autocomplete="off";
            }
            label.grow {
                "Labels"
                input name="label" value=(parameters.label) placeholder="region=eu,ring!=0" autocomplete="off"
                    autocapitalize="off" spellcheck="false";
            }
            label {
                "Namespace"
                @if board.namespaces.len() <= CHOICES {
                    (select("namespace", &parameters.namespace, namespaces()))
                } @else {
                    input name="namespace" value=(parameters.namespace) placeholder="Any" autocomplete="off"
                        autocapitalize="off" spellcheck="false";
                }
            }
            label { "Set or Delivery" (select("of", &parameters.of, payloads.into_iter().map(of).collect())) }
            label { "State" (select("state", &parameters.state, states)) }
            @for (label, name, value) in from_links {
                @if !value.is_empty() { label { (label) (select(name, value, Vec::new())) } }
            }
            noscript { button.button { "Apply" } }
        }
    }
}

/// `options` are values with their labels. The chosen value is offered even if it is not among them.
fn select(name: &str, chosen: &str, mut options: Vec<(String, String)>) -> Markup {
    if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
        options.push((chosen.into(), chosen.into()));
    }
    html! {
        select name=(name) {
            option value="" { "Any" }
            @for (value, label) in options { option value=(value) selected[value == chosen] { (label) } }
        }
    }
}

/// The sets and Deliveries that have a column, in a steady order, and whether there are others.
fn columns(rows: &[(&MemberSummary, &Health)]) -> (BTreeSet<(PayloadKind, Key)>, bool) {
    let mut cells = BTreeSet::new();
    for (member, _) in rows {
        cells.extend(
            member.payloads().map(|(kind, name, it)| (it.state, kind, Key::named_from(&member.namespace, name))),
        );
    }
    let mut columns = BTreeSet::new();
    for (_, kind, key) in cells {
        if columns.len() == COLUMNS && !columns.contains(&(kind, key.clone())) {
            return (columns, true);
        }
        columns.insert((kind, key));
    }
    (columns, false)
}

fn table(board: &Board, rows: &[(&MemberSummary, &Health)]) -> Markup {
    let (columns, has_more) = columns(rows);
    html! {
        div.scroll { table.crowded[columns.len() > 4] {
            thead { tr {
                th scope="col" { "Member" } th scope="col" { "State" } th scope="col" { "Kubernetes" }
                @for (kind, key) in &columns {
                    th.cell scope="col" {
                        a href=(links::payload(*kind, key)) title={ (kind_name(*kind)) " " (key) } { (key.name) }
                    }
                }
                @if has_more { th scope="col" { "Ready in" } }
                th scope="col" { "Cause" }
            } }
            tbody {
                @for (member, health) in rows {
                    tr id={ "m/" (member.key()) } {
                        th scope="row" { a.name href=(links::member(&member.key())) { (board.name(&member.key())) } }
                        td { (badge(health.state)) }
                        td.muted { (member.version.as_deref().unwrap_or_default()) }
                        @for (kind, key) in &columns { (cell(&key.name, member.health_in(*kind, key))) }
                        @if has_more {
                            td {
                                (member.payloads().filter(|(.., it)| it.state == State::Ready).count()) " of "
                                (member.payloads().count())
                            }
                        }
                        td.message { (brief(health.text())) }
                    }
                }
            }
        } }
    }
}

fn cell(name: &str, health: Option<&Health>) -> Markup {
    html! {
        @match health.map(|health| health.state) {
            None => td.cell {},
            Some(state) => td.cell data-label=(name) { span.badge.(class(state)) role="img" title=(word(state)) {} },
        }
    }
}
