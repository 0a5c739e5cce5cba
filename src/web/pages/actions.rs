//! Asks for a confirmation of an action, and then takes it.
//!
//! The confirmation is read from the hub and never updated, so the form names exactly what was on the screen.

use axum::{
    Form,
    extract::{Path, Query},
    response::{IntoResponse, Redirect, Response},
};
use futures::FutureExt;
use http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    approvals::extent,
    layout::Page,
    widgets::{number, part},
};
use crate::{
    api::{Key, delivery::DeliveryStatus},
    view::{
        Error,
        fleet::PayloadKind,
        held::Held,
        rollout::{
            DeliveryHandle,
            requests::{Action, Proposal},
        },
    },
    web::{app::Visit, links},
};

#[derive(Clone, Deserialize)]
pub struct Parameters {
    action: String,
    /// The stage to approve, the revision on which deletes are held, or the one to go to.
    target: Option<String>,
    /// The Delivery's revision, as it was shown.
    revision: Option<String>,
    /// The digest of the proposal that was confirmed.
    #[serde(default)]
    digest: String,
}

impl Parameters {
    fn action(&self, visit: &Visit) -> Result<Action, (StatusCode, String)> {
        if !visit.settings().allows_actions {
            return Err((
                StatusCode::FORBIDDEN,
                "These pages are read-only. Start hubtender ui with --allow-actions.".into(),
            ));
        }
        Ok(match (self.action.as_str(), self.target.clone()) {
            ("stage", Some(stage)) => Action::ApproveStage(stage),
            ("prune", Some(revision)) => Action::ApprovePrune(revision),
            ("pause", _) => Action::Pause,
            ("resume", _) => Action::Resume,
            ("rollback", Some(revision)) => Action::RollBack(revision),
            _ => return Err((StatusCode::BAD_REQUEST, "There is no such action, or it lacks its target.".into())),
        })
    }
}

pub async fn confirm(
    visit: Visit,
    Path((namespace, name)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Response {
    let key = Key::new(namespace, name);
    let action = match asked.action(&visit) {
        Ok(action) => action,
        Err((status, cause)) => return refused(&visit, &key, status, &cause),
    };
    let (about, what, shown) = (key.clone(), action.clone(), asked.revision.clone());
    let work = |visit: Visit| async move {
        Proposal::read(&DeliveryHandle::new(visit.settings().hub.clone(), about).await?, &what, shown.as_deref()).await
    };
    match visit.read(|visit| work(visit).map(|it| it.map_err(|error| error.to_string())).boxed_local()).await {
        Ok(proposal) => confirmation(&visit, &key, &action, &asked, &proposal).respond(&visit),
        Err(cause) => refused(&visit, &key, StatusCode::CONFLICT, &cause),
    }
}

pub async fn act(
    visit: Visit,
    Path((namespace, name)): Path<(String, String)>,
    Form(asked): Form<Parameters>,
) -> Response {
    let key = Key::new(namespace, name);
    let action = match asked.action(&visit) {
        Ok(action) => action,
        Err((status, cause)) => return refused(&visit, &key, status, &cause),
    };
    let back = links::with_query(&links::payload(PayloadKind::Delivery, &key), &[("done", Some(&asked.action))]);
    let about = key.clone();
    let work = |visit: Visit| async move {
        let handle = DeliveryHandle::new(visit.settings().hub.clone(), about).await?;
        Proposal::make(&handle, &action, asked.revision.as_deref(), &asked.digest).await
    };
    let outcome: Result<(), Error> = visit.run(|visit| work(visit).boxed_local()).await;
    match outcome {
        Ok(()) => {
            Redirect::to(&format!("{}{back}&at={}", visit.app.base, Timestamp::now().as_second())).into_response()
        }
        Err(error) => refused(&visit, &key, StatusCode::CONFLICT, &error.to_string()),
    }
}

fn refused(visit: &Visit, key: &Key, status: StatusCode, cause: &str) -> Response {
    let body = html! {
        p.callout.failed role="alert" { (cause) }
        p { a.button href=(links::payload(PayloadKind::Delivery, key)) { "Back to " (key.name) } }
    };
    Page::note(status, "The action failed", body).frozen().respond(visit)
}

/// The words on the button, and what follows from pressing it.
fn wording(action: &Action) -> (String, &'static str) {
    match action {
        Action::ApproveStage(stage) => (
            format!("Approve stage {stage}"),
            "The stage's members may take this revision. A later one needs its own approval.",
        ),
        Action::ApprovePrune(_) => (
            "Delete these objects".into(),
            "This cannot be undone. It also covers members that come to hold the same deletes, as in a later stage.",
        ),
        Action::Pause => ("Pause".into(), "Nothing is applied, repaired or deleted in any member until it is resumed."),
        Action::Resume => ("Resume".into(), "Applying, repairing and deleting go on in every member."),
        Action::RollBack(to) => {
            (format!("Go to revision {to}"), "Members get that revision, until the sources change.")
        }
    }
}

fn confirmation(visit: &Visit, key: &Key, action: &Action, asked: &Parameters, proposal: &Proposal) -> Page {
    let (label, effect) = wording(action);
    let status = &proposal.holds.status;
    let fields = [
        ("action", Some(&asked.action)),
        ("target", asked.target.as_ref()),
        ("revision", asked.revision.as_ref()),
        ("digest", Some(&proposal.digest)),
    ];
    let body = html! {
        dl.facts {
            div { dt { "Hub" } dd { (visit.settings().hub_name) } }
            div { dt { "Delivery" } dd { (key) } }
            div {
                dt { "Revision" }
                dd { (with_version(status, status.revision.as_deref().unwrap_or("none"))) }
            }
            @if let Action::ApproveStage(name) = action {
                @if let Some(stage) = status.stages.iter().find(|it| it.name == *name) {
                    div { dt { "Members in the stage" } dd { (stage.members) } }
                }
            }
        }
        p { (effect) " It fails if the revision has changed by then." }
        @if let Some(warning) = &proposal.request.warning { p.callout.attention { (warning) } }
        @for held in &proposal.deletes { (deletes(held)) }
        (preview(key, action, proposal))
        form.buttons method="post" action=(links::below("act", key)) {
            @for (name, value) in fields {
                @if let Some(value) = value { input type="hidden" name=(name) value=(value); }
            }
            button #confirm .button.primary.danger[!proposal.deletes.is_empty()] { (label) }
            a.button href=(links::payload(PayloadKind::Delivery, key)) { "Cancel" }
        }
    };
    Page::note(StatusCode::OK, &format!("{label}?"), body).frozen()
}

fn with_version(status: &DeliveryStatus, revision: &str) -> Markup {
    let version = status.entry(revision).and_then(|entry| entry.versions.summary());
    html! { code { (revision) } @if let Some(version) = version { " " (version) } }
}

/// Every member and object that is known, and how many are not.
pub fn deletes(held: &Held) -> Markup {
    let [members, objects] = [(held.member_count, &held.members), (held.count, &held.objects)]
        .map(|(count, named)| count.saturating_sub(named.len()));
    html! {
        div.callout.failed {
            (extent(held))
            p.holders tabindex="0" {
                (held.members.join(", ")) @if members > 0 { " and " (number(members)) " more" }
            }
            ul.objects { @for object in &held.objects { li { code { (object) } } } }
            @if objects > 0 {
                p {
                    strong { "This also deletes " (number(objects)) " more, whose names are not reported." }
                    " Those that hold data come first in the list."
                }
            }
        }
    }
}

/// What would change in the members that an approval or a rollback reaches.
fn preview(key: &Key, action: &Action, proposal: &Proposal) -> Markup {
    let status = &proposal.holds.status;
    let (from, to) = match action {
        Action::ApproveStage(name) => (
            status.stages.iter().find(|it| it.name == *name).and_then(|it| it.revision.as_deref()),
            status.revision.as_deref(),
        ),
        Action::RollBack(to) => (status.revision.as_deref(), Some(to.as_str())),
        _ => (None, None),
    };
    let href = links::with_query(&links::below("diff", key), &[("from", from), ("to", to)]);
    html! {
        @if let (Some(from), Some(to)) = (from, to) {
            h2 { "From " (with_version(status, from)) " to " (with_version(status, to)) }
            (part("diff", &href, (), 3600))
        }
    }
}
