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
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    approvals::holders,
    layout::{Page, with_board},
    widgets::part,
};
use crate::{
    api::Key,
    view::{
        Error,
        fleet::PayloadKind,
        rollout::{
            DeliveryHandle,
            requests::{Action, Proposal},
        },
    },
    web::{app::Visit, links, shown::Board},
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
        Ok(proposal) => with_board(&visit, |board| confirmation(&visit, board, &key, &action, &asked, &proposal)),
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
        Ok(()) => Redirect::to(&format!("{}{back}", visit.app.base)).into_response(),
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

fn confirmation(
    visit: &Visit,
    board: &Board,
    key: &Key,
    action: &Action,
    asked: &Parameters,
    proposal: &Proposal,
) -> Page {
    let (label, effect) = wording(action);
    let status = &proposal.holds.status;
    let version = status.revision.as_ref().and_then(|it| status.entry(it)?.versions.summary());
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
                dd { code { (status.revision.as_deref().unwrap_or("none")) } " " (version.unwrap_or_default()) }
            }
        }
        p { (effect) " It fails if the revision has changed by then." }
        @if let Some(warning) = &proposal.request.warning { p.callout.attention { (warning) } }
        @for held in &proposal.deletes {
            div.callout.failed {
                (holders(board, key, held)) ul.objects {
                    @for object in held.listed_objects() { li { code { (object) } } }
                }
            }
        }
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
            h2 { "From " code { (from) } " to " code { (to) } } (part("diff", &href, (), 3600))
        }
    }
}
