//! What sets and Deliveries have in common: a selector, sources, and members that stand alike.

use std::collections::BTreeMap;

use super::{Subject, members::unreachable_step};
use crate::{
    api::{
        capi::{self, SourceRef},
        marks,
    },
    rules::{cause::Cause, selector::Selector},
    sources::LoadError,
    view::{
        finding::{Finding, Level},
        fleet::{MemberSummary, PayloadKind, State, Status},
        wording::{counted, some_of},
    },
};

pub type Labels = BTreeMap<String, String>;

const NEAREST_SHOWN: usize = 3;

/// What keeps labels from matching, as in "has region=us, and needs region=eu".
pub fn mismatch(selector: &Selector, labels: &Labels) -> String {
    let describe = |(key, wanted): (&str, String)| match labels.get(key) {
        Some(value) => format!("has {key}={value}, and needs {wanted}"),
        None => format!("lacks {wanted}"),
    };
    selector.unmet(labels).into_iter().map(describe).collect::<Vec<_>>().join("; ")
}

/// For a selector that matches none of the `candidates`, which are of `kind`: those that come nearest.
pub fn selector_miss(
    case: &Subject,
    selector: &Selector,
    kind: &str,
    mut candidates: Vec<(String, Labels)>,
) -> Finding {
    let (query, namespace) = (selector.to_query(), case.namespace());
    let miss = Level::Problem.says(format!("the selector {query} matches no {kind} in namespace {namespace}"));
    if candidates.is_empty() {
        let none = Level::Note.says(format!("the namespace has no {kind}, and a selector does not reach into others"));
        return miss.because([none]).next(case.advice.kubectl(&format!("get {}s -A", kind.to_lowercase()), ""));
    }
    candidates.sort_by_cached_key(|(_, labels)| selector.unmet(labels).len());
    let near = |(name, labels): &(String, Labels)| Level::Note.says(format!("{name} {}", mismatch(selector, labels)));
    let step = case.kubectl(&format!("get {}s --show-labels", kind.to_lowercase()));
    miss.because(candidates.iter().take(NEAREST_SHOWN).map(near)).next(format!("compare the labels: {step}"))
}

pub fn invalid(case: &Subject, cause: &Cause) -> Finding {
    Level::Problem.says(cause.to_string()).next(case.kubectl(&format!("edit {}/{}", case.kind, case.name())))
}

pub fn unloadable(case: &Subject, source: &SourceRef, error: &LoadError) -> Finding {
    match error {
        LoadError::Missing => Level::Problem
            .says(format!("source {source} does not exist"))
            .next(format!("create it in namespace {}, or take it off the list of sources", case.namespace())),
        LoadError::Unusable(error) => broken(case, source, error),
        LoadError::Unreadable(error) => Level::Note.says(format!("source {source} was not checked: {error}")),
    }
}

pub fn broken(case: &Subject, source: &SourceRef, error: &dyn std::fmt::Display) -> Finding {
    let edit = format!("edit {:?}/{}", source.kind, source.name).to_lowercase();
    Level::Problem.says(format!("source {source}: {error}")).next(case.kubectl(&edit))
}

/// The members that have a standing with the case's set or Delivery.
pub fn standings(case: &Subject, carrier: PayloadKind) -> impl Iterator<Item = (&MemberSummary, &Status)> {
    case.fleet.members.iter().filter_map(move |row| Some((row, row.cells(carrier).get(case.name())?)))
}

/// One finding for the members that are ready, and one for each reason of the rest. `step` may give the next step.
pub fn by_reason<'a>(
    case: &Subject,
    standings: impl Iterator<Item = (&'a MemberSummary, &'a Status)>,
    step: impl Fn(&Status) -> Option<String>,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, BTreeMap<&str, Vec<_>>>::new();
    for (row, cell) in standings {
        let group = groups.entry((cell.state, &cell.reason)).or_default();
        group.entry(&cell.message).or_default().push((row, cell));
    }
    let finding = |messages: BTreeMap<&str, Vec<(&MemberSummary, &Status)>>| {
        let (row, cell) = *messages.values().flatten().next()?;
        let (level, count) = (cell.state.level(), messages.values().map(Vec::len).sum());
        let symptom = level.says(format!("{} {}", counted(count, "member"), symptom(cell.state, count)));
        if cell.state == State::Ready {
            return Some(symptom);
        }
        let cause = |(message, alike): (&&str, &Vec<(&MemberSummary, _)>)| {
            let names: Vec<_> = alike.iter().map(|(row, _)| &row.name).collect();
            level.says(format!("{}: {message}", some_of(&names, case.names_shown)))
        };
        let next = if row.own.state == State::Unreachable { unreachable_step(case, row) } else { step(cell) };
        Some(Finding { next, ..symptom.because(messages.iter().map(cause)) })
    };
    groups.into_values().filter_map(finding).collect()
}

fn symptom(state: State, count: usize) -> &'static str {
    let (one, many) = match state {
        State::Failed => ("has failed", "have failed"),
        State::Unreachable => ("cannot be reached", "cannot be reached"),
        State::Attention => ("needs attention", "need attention"),
        State::Waiting => ("waits", "wait"),
        State::Progressing => ("is in progress", "are in progress"),
        State::Paused => ("is paused", "are paused"),
        State::Ready => ("is up to date", "are up to date"),
    };
    if count == 1 { one } else { many }
}

/// Which annotations pause the object, and the command that takes them off.
pub fn paused(case: &Subject) -> Finding {
    let is_pause = |key: &&str| case.object.metadata.annotation(key).is_some_and(|by| by != marks::HANDOVER);
    let keys: Vec<_> = [marks::PAUSED, capi::PAUSED].into_iter().filter(is_pause).collect();
    if keys.is_empty() {
        return Level::Waiting.says("it is paused for a move or a handover");
    }
    let resume = format!("annotate {}/{} {}-", case.kind.kind.to_lowercase(), case.name(), keys.join("- "));
    Level::Waiting.says(format!("it is paused by the annotation {}", keys.join(" and "))).next(case.kubectl(&resume))
}
