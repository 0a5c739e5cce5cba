//! The map: a cell for each member, in one band for each state.
//!
//! The more members a band has, the less a cell says. In the largest it is only a link, from which the script reads the
//! member's name.

use maud::{Markup, html};

use super::widgets::{badge, brief, class, number};
use crate::{
    view::fleet::MemberSummary,
    web::{links, shown::Board},
};

/// Up to this many members, a band shows their names.
const NAMED: usize = 16;
/// Up to this many, each cell has its state's symbol.
const ROOMY: usize = 400;
/// Above this many, the cells are at their smallest, so that the map stays within one screen.
const VAST: usize = 1500;

pub fn map(board: &Board) -> Markup {
    html! {
        div #map .map {
            @for band in board.fleet.members.chunk_by(|a, b| a.health.state == b.health.state) {
                @let state = band[0].health.state;
                div.band.(class(state)) id={ "band-" (class(state)) } {
                    a.count href=(links::with_query("members", &[("state", Some(class(state)))])) {
                        strong { (number(band.len())) } " " (badge(state))
                    }
                    (cells(board, band))
                }
            }
        }
    }
}

fn cells(board: &Board, band: &[MemberSummary]) -> Markup {
    html! {
        @if band.len() <= NAMED {
            div.tiles {
                @for member in band {
                    a.badge href=(links::member(&member.key())) title=[member.health.message.as_deref().map(brief)] {
                        (board.name(&member.key()))
                    }
                }
            }
        } @else {
            div.cells.dense[band.len() > ROOMY].vast[band.len() > VAST] {
                @for member in band { a href=(links::member(&member.key())) {} }
            }
        }
    }
}
