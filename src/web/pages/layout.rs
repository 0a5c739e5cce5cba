//! What surrounds every page: where it is from, who is looking, and whether it can be trusted.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::widgets::{self, command};
use crate::web::{
    app::Visit,
    shown::{Board, Leader},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Overview,
    Members,
    Rollouts,
    Hub,
}

const SECTIONS: [(Section, &str, &str); 4] = [
    (Section::Overview, "./", "Overview"),
    (Section::Members, "members", "Members"),
    (Section::Rollouts, "rollouts", "Rollouts"),
    (Section::Hub, "hub", "Hub"),
];

pub struct Page {
    title: String,
    section: Option<Section>,
    body: Markup,
    status: StatusCode,
    is_frozen: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, section: Option<Section>, body: Markup) -> Self {
        Self { title: title.into(), section, body, status: StatusCode::OK, is_frozen: false }
    }

    /// A page that only says something.
    pub fn note(status: StatusCode, title: &str, body: Markup) -> Self {
        Self { status, ..Self::new(title, None, html! { section.panel.sheet { h1 { (title) } (body) } }) }
    }

    pub fn missing(what: &str) -> Self {
        let body = html! {
            p { "There is no " (what) " among the objects that you may read." }
            p { a href="./" { "Go to the overview" } }
        };
        Self::note(StatusCode::NOT_FOUND, "Not found", body)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Only what surrounds it follows changes.
    pub fn frozen(self) -> Self {
        Self { is_frozen: true, ..self }
    }

    pub fn respond(self, visit: &Visit) -> Response {
        (self.status, Html(self.render(visit).into_string())).into_response()
    }

    pub fn render(&self, visit: &Visit) -> Markup {
        let stale = if is_stale(visit) { "Stale · " } else { "" };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    base href=(visit.app.base);
                    title { (stale) (self.title) " · " (visit.settings().hub_name) " · hubtender" }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="app.css";
                    script type="module" src="app.js" {}
                }
                body data-version=(visit.shown.version) data-frozen[self.is_frozen] {
                    a #skip .skip href={ (visit.here) "#main" } { "Skip to the content" }
                    div.top {
                        header { (navigation(self.section)) (identity(visit)) }
                        div #banners role="alert" { (banners(visit)) }
                        div #ended .banner role="alert" hidden {
                            strong { "This page is no longer updated." }
                            " hubtender ui has ended or does not answer. If you start it again, open its new URL."
                        }
                    }
                    main #main tabindex="-1" { (self.body) }
                    footer #notes { (notes(visit)) }
                }
            }
        }
    }
}

/// Draws a page of the fleet, once there is one.
pub fn with_board(visit: &Visit, draw: impl FnOnce(&Board) -> Page) -> Response {
    let waiting = || {
        let title = if visit.shown.staleness().is_some() { "The hub cannot be read" } else { "Reading the hub…" };
        let body = html! { p { "This page appears as soon as " code { (visit.settings().server) } " has answered." } };
        Page::note(StatusCode::SERVICE_UNAVAILABLE, title, body)
    };
    visit.shown.board.as_deref().map_or_else(waiting, draw).respond(visit)
}

/// What a frozen page follows.
pub async fn frame(visit: Visit) -> Response {
    Page::new("", None, html! {}).respond(&visit)
}

pub async fn unknown(visit: Visit) -> Response {
    Page::missing("such page").respond(&visit)
}

fn is_stale(visit: &Visit) -> bool {
    visit.shown.staleness().is_some() || visit.shown.leader == Leader::Absent
}

fn navigation(current: Option<Section>) -> Markup {
    html! {
        a.brand href="./" { img src="icon.svg" alt="" width="22" height="22"; "hubtender" }
        nav #sections aria-label="Pages" {
            @for (section, href, name) in SECTIONS {
                a href=(href) aria-current=[(current == Some(section)).then_some("page")] { (name) }
            }
        }
    }
}

fn identity(visit: &Visit) -> Markup {
    let (settings, shown) = (visit.settings(), &visit.shown);
    let user = shown.viewer.user.as_ref().or(settings.user.as_ref());
    let namespace = shown.viewer.namespace.as_ref().or(settings.namespace.as_ref());
    html! {
        dl #identity {
            div { dt { "Hub" } dd title=(settings.server) { (settings.hub_name) } }
            div { dt { "User" } dd { (user.map_or("unknown", String::as_str)) } }
            @if let Some(namespace) = namespace { div { dt { "Namespace" } dd { (namespace) } } }
            // It is no banner, since an installation without an election never has a Lease.
            @if shown.leader == Leader::NoLease {
                div {
                    dt { "Controller" }
                    dd {
                        a.badge.attention href="hub" title={ "no Lease named " (settings.installation) } { "Not seen" }
                    }
                }
            }
            @if shown.leader == Leader::Unknown && shown.board.is_some() {
                div { dt { "Controller" } dd title="its Lease cannot be read, so states may be old" { "Unknown" } }
            }
            div.pulse {
                dt.unseen { "Data" }
                dd { span.live { "Live" } span.old { "Stale" } span.still { "As of " (widgets::clock(visit.now)) } }
            }
        }
    }
}

fn banners(visit: &Visit) -> Markup {
    let shown = &visit.shown;
    html! {
        @if let Some(cause) = shown.staleness() {
            div.banner.stale {
                strong {
                    @if shown.outage.is_some() { "The hub does not answer." } @else { "This page is out of date." }
                }
                @if let (Some(since), Some(_)) = (shown.stale_since, &shown.board) {
                    " Do not trust what it shows: it has been stale since " (widgets::clock(since)) "."
                }
                " " span.why { (widgets::brief(cause)) }
            }
        } @else if shown.leader == Leader::Absent {
            div.banner.stale {
                strong { "hubtender is not running on the hub." }
                " No replica is leading, so these states are only what it last reported. "
                a href="hub" { "Check the hub" }
            }
        }
    }
}

fn notes(visit: &Visit) -> Markup {
    let settings = visit.settings();
    let warnings = visit.shown.board.as_ref().map_or(&[][..], |board| &board.fleet.warnings);
    let is_unknown = visit.shown.leader == Leader::Unknown && visit.shown.board.is_some();
    html! {
        @if is_unknown || !warnings.is_empty() {
            details #unread {
                summary { "Some things could not be read" }
                ul {
                    @for warning in warnings.iter().take(20) { li { (widgets::brief(warning)) } }
                    @if is_unknown { li { "cannot read Leases, so it is not known whether hubtender is running" } }
                }
                (command(&settings.advice.kubectl("auth can-i --list", visit.shown.viewer.namespace.as_deref())))
            }
        }
        p {
            "hubtender " (env!("CARGO_PKG_VERSION")) " · " (settings.server) " · "
            @if settings.allows_actions { "actions are allowed" } @else { "read-only; --allow-actions adds buttons" }
        }
    }
}
