//! What a Delivery waits for someone to approve, and the buttons that lead to a confirmation.

use maud::{Markup, html};

use super::widgets::{self, command, labelled, names, subject_link};
use crate::{
    api::Key,
    view::{
        fleet::{PayloadKind, RolloutSummary, State, Subject, attention::Approval},
        held::Held,
        wording::counted,
    },
    web::{app::Visit, links, shown::Board},
};

const OBJECTS_SHOWN: usize = 5;

/// It carries the revision that the page shows. Without `--allow-actions` there is none.
pub fn button(visit: &Visit, delivery: &RolloutSummary, action: &str, target: Option<&str>, label: &str) -> Markup {
    let query = [("action", Some(action)), ("target", target), ("revision", delivery.revision.as_deref())];
    let href = links::with_query(&links::below("act", &delivery.key()), &query);
    html! { @if visit.settings().allows_actions { a.button.primary[action == "stage"] href=(href) { (label) "…" } } }
}

pub fn approval(visit: &Visit, board: &Board, delivery: &RolloutSummary, approval: &Approval) -> Markup {
    let key = delivery.key();
    let (flags, action, target, label) = match approval {
        Approval::Stage(stage) => {
            let revision = delivery.revision.as_deref().unwrap_or_default();
            (format!("--stage {stage} --revision {revision}"), "stage", *stage, "Approve the stage")
        }
        Approval::Prune(held) => {
            (format!("--prune --revision {}", held.revision), "prune", held.revision.as_str(), "Review the deletes")
        }
    };
    let line = visit
        .settings()
        .advice
        .hubtender(&format!("rollout approve delivery/{} {flags}", key.name), Some(&key.namespace));
    html! {
        li {
            p.title {
                (labelled(State::Attention, if action == "stage" { "Stage" } else { "Prune" }))
                (subject_link(board, &Subject::Payload(PayloadKind::Delivery, key.clone())))
            }
            @match approval {
                Approval::Stage(stage) => p {
                    "Revision " code { (delivery.revision.as_deref().unwrap_or_default()) }
                    " waits to enter stage " strong { (stage) } "."
                },
                Approval::Prune(held) => {
                    (holders(board, &key, held)) p.muted { (widgets::brief(&held.some_objects(OBJECTS_SHOWN))) }
                }
            }
            @if visit.settings().allows_actions {
                p { (button(visit, delivery, action, Some(target), label)) }
            } @else {
                (command(&line))
            }
        }
    }
}

/// How many objects would be deleted, in how many members, and why.
pub fn extent(held: &Held) -> Markup {
    html! {
        p {
            strong { (counted(held.count, "object")) }
            " would be deleted in " (widgets::members(held.member_count)) ", because " (held.because()) "."
        }
    }
}

fn holders(board: &Board, delivery: &Key, held: &Held) -> Markup {
    let of = links::payload(PayloadKind::Delivery, delivery);
    let all = links::with_query("members", &[("of", Some(&of)), ("reason", Some("PruneHeld"))]);
    let keys = held.members.iter().map(|name| Key::named_from(&delivery.namespace, name));
    html! { (extent(held)) p { (names(board, keys, held.member_count, &all)) } }
}
