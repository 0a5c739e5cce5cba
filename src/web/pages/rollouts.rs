//! Every set, Delivery and ChildSync, worst first.

use axum::{extract::Query, response::Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout::{Page, Section, with_board},
    widgets::{self, badge, brief, kind_name, number, paged, pager, panel, progress, subject_link},
};
use crate::{
    api::Key,
    view::fleet::{PayloadKind, RolloutSummary, Subject},
    web::{app::Visit, shown::Board},
};

const ROWS: usize = 100;

#[derive(Deserialize)]
pub struct Parameters {
    page: Option<String>,
}

pub async fn get(visit: Visit, Query(parameters): Query<Parameters>) -> Response {
    with_board(&visit, |board| {
        let all = board.fleet.rollouts_worst_first();
        let (rows, page, pages) = paged(&all, ROWS, parameters.page.as_deref());
        let body = html! {
            div.heading { h1 { "Rollouts" } }
            (panel("rollouts", "Deliveries and sets", html! {
                @if rows.is_empty() { p.muted { "There is no Delivery or set yet." } } @else { (table(board, rows)) }
                (pager(page, pages, |page| format!("rollouts?page={page}")))
            }))
            @if !board.fleet.syncs.is_empty() { (panel("syncs", "ChildSyncs", syncs(board))) }
        };
        Page::new("Rollouts", Some(Section::Rollouts), body)
    })
}

pub fn table(board: &Board, rollouts: &[(PayloadKind, &RolloutSummary)]) -> Markup {
    let rows = html! {
        @for (kind, rollout) in rollouts {
            tr id={ (kind_name(*kind)) "/" (rollout.key()) } {
                th scope="row" {
                    (subject_link(board, &Subject::Payload(*kind, rollout.key()))) " " span.muted { (kind_name(*kind)) }
                }
                td { (badge(rollout.health.state)) }
                td.meter {
                    (progress(rollout.ready, rollout.members)) " " (number(rollout.ready)) " of "
                    (number(rollout.members))
                }
                td data-label="Stage" { (rollout.stage.as_deref().unwrap_or_default()) }
                td.message { (brief(rollout.health.text())) }
            }
        }
    };
    widgets::table(&["Name", "State", "Ready", "Stage", "Cause"], rows)
}

fn syncs(board: &Board) -> Markup {
    let rows = html! {
        @for sync in &board.fleet.syncs {
            tr id={ "sync/" (sync.name) } {
                th scope="row" { (subject_link(board, &Subject::Sync(Key::cluster_scoped(&sync.name)))) }
                td { (badge(sync.health.state)) }
                td data-label="Synced" { (sync.synced) }
                td data-label="Pending" { (sync.pending) }
                td data-label="Failing" { (sync.failing) }
                td.message { (brief(sync.health.text())) }
            }
        }
    };
    widgets::table(&["Name", "State", "Synced", "Pending", "Failing", "Cause"], rows)
}
