//! The map: a cell for each member, in one band for each state.
//!
//! Names can be long, so a cell links to a short digest of its member's name. Only the worst members' cells carry the
//! name too. The script asks for any other when its cell is pointed at.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::{
    extract::Path,
    response::{IntoResponse, Redirect, Response},
};
use http::StatusCode;
use maud::{Markup, html};

use super::{
    layout::{Page, with_board},
    widgets::{badge, brief, class, number},
};
use crate::{
    api::Key,
    view::fleet::MemberSummary,
    web::{app::Visit, links, shown::Board},
};

/// Up to this many members, a band shows their names.
const NAMED: usize = 16;
/// Up to this many, each cell has its state's symbol.
const ROOMY: usize = 400;
/// Above this many, the cells are at their smallest, so that the map stays within one screen.
const VAST: usize = 1500;
/// About how many bytes of the page the names in cells may take.
const NAMES_BUDGET: usize = 20_000;
/// What the markup around a name adds to it.
const NAME_OVERHEAD: usize = 14;

pub fn map(visit: &Visit, board: &Board) -> Markup {
    let mut budget = NAMES_BUDGET;
    html! {
        div #map .map {
            @for band in board.fleet.members.chunk_by(|a, b| a.health.state == b.health.state) {
                @let state = band[0].health.state;
                div.band.(class(state)) id={ "band-" (class(state)) } {
                    a.count href=(links::with_query("members", &[("state", Some(class(state)))])) {
                        strong { (number(band.len())) } " " (badge(state))
                    }
                    (cells(visit, board, band, &mut budget))
                }
            }
        }
    }
}

fn cells(visit: &Visit, board: &Board, band: &[MemberSummary], budget: &mut usize) -> Markup {
    let href = |member| format!("c/{:010x}", digest(visit, member));
    let mut name = |member: &MemberSummary| {
        *budget = budget.checked_sub(member.namespace.len() + member.name.len() + NAME_OVERHEAD)?;
        Some(member.key())
    };
    html! {
        @if band.len() <= NAMED {
            div.tiles {
                @for member in band {
                    a.badge href=(href(member)) title=[member.health.message.as_deref().map(brief)] {
                        (board.name(&member.key()))
                    }
                }
            }
        } @else {
            div.cells.dense[band.len() > ROOMY].vast[band.len() > VAST] {
                @for member in band { a href=(href(member)) aria-label=[name(member)] {} }
            }
        }
    }
}

/// It stays the same however the fleet changes. With this run's secret in it, nobody can pick a name that collides.
fn digest(visit: &Visit, member: &MemberSummary) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&visit.app.base, &member.namespace, &member.name).hash(&mut hasher);
    hasher.finish() >> 24
}

/// `None` unless exactly one member has this digest.
pub fn member_of(visit: &Visit, cell: &str) -> Option<Key> {
    let wanted = u64::from_str_radix(cell, 16).ok()?;
    let mut found = visit.shown.board.as_ref()?.fleet.members.iter().filter(|it| digest(visit, it) == wanted);
    found.next().filter(|_| found.next().is_none()).map(MemberSummary::key)
}

pub async fn open(visit: Visit, Path(cell): Path<String>) -> Response {
    match member_of(&visit, &cell) {
        Some(key) => Redirect::to(&format!("{}{}", visit.app.base, links::member(&key))).into_response(),
        None => with_board(&visit, |_| Page::missing("member for this cell")),
    }
}

pub async fn name(visit: Visit, Path(cell): Path<String>) -> Result<String, StatusCode> {
    member_of(&visit, &cell).map(|key| key.to_string()).ok_or(StatusCode::NOT_FOUND)
}
