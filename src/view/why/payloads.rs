//! Findings that sets and Deliveries share: unusable sources, pauses, and members grouped by the reason for their
//! state.

use std::collections::BTreeMap;

use super::{context::WhyContext, members::unreachable_step};
use crate::{
    api::{
        capi::{self, SourceRef},
        marks,
    },
    rules::cause::Cause,
    sources::LoadError,
    view::{
        finding::{Finding, Level},
        fleet::{Health, MemberSummary, PayloadKind, State},
        wording::{counted, some_of},
    },
};

pub fn invalid_spec(context: &WhyContext, cause: &Cause) -> Finding {
    Level::Problem.says(cause.to_string()).next(context.kubectl(&format!("edit {}/{}", context.kind, context.name())))
}

pub fn unloadable_source(context: &WhyContext, source: &SourceRef, error: &LoadError) -> Finding {
    match error {
        LoadError::Missing => Level::Problem.says(format!("source {source} does not exist")).next(format!(
            "create it in namespace {}, or take it off the list of sources",
            context.object.metadata.namespace
        )),
        LoadError::Unusable(error) => broken_source(context, source, error),
        LoadError::Unreadable(error) => Level::Note.says(format!("source {source} was not checked: {error}")),
    }
}

pub fn broken_source(context: &WhyContext, source: &SourceRef, error: &dyn std::fmt::Display) -> Finding {
    let edit = format!("edit {:?}/{}", source.kind, source.name).to_lowercase();
    Level::Problem.says(format!("source {source}: {error}")).next(context.kubectl(&edit))
}

/// Each member of the set or Delivery that is being explained, with its health there.
pub fn member_health(context: &WhyContext, payload: PayloadKind) -> impl Iterator<Item = (&MemberSummary, &Health)> {
    let key = context.object.key();
    let members = context.fleet.members.iter();
    members.filter_map(move |it| Some((it, it.health_in(payload, &key)?)))
}

/// One finding for the members that are ready, and one for each reason of the rest. `step` may give the next step.
pub fn by_reason<'a>(
    context: &WhyContext,
    member_health: impl Iterator<Item = (&'a MemberSummary, &'a Health)>,
    step: impl Fn(&Health) -> Option<String>,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, BTreeMap<&str, Vec<_>>>::new();
    for (summary, health) in member_health {
        let group = groups.entry((health.state, &health.reason)).or_default();
        group.entry(health.text()).or_default().push((summary, health));
    }
    let finding = |messages: BTreeMap<&str, Vec<(&MemberSummary, &Health)>>| {
        let (summary, health) = *messages.values().flatten().next()?;
        let level = health.state.level();
        let count = messages.values().map(Vec::len).sum();
        let symptom = level.says(format!("{} {}", counted(count, "member"), symptom(health.state, count)));
        if health.state == State::Ready {
            return Some(symptom);
        }
        let cause = |(message, group): (&&str, &Vec<(&MemberSummary, _)>)| {
            let names: Vec<_> =
                group.iter().map(|(it, _)| it.key().name_from(&context.object.metadata.namespace)).collect();
            level.says(format!("{}: {message}", some_of(&names, context.names_shown)))
        };
        let next = if summary.is_unreachable() { unreachable_step(context, summary) } else { step(health) };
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
pub fn paused(context: &WhyContext) -> Finding {
    let is_pause = |key: &&str| context.object.metadata.annotation(key).is_some_and(|by| by != marks::HANDOVER);
    let keys: Vec<_> = [marks::PAUSED, capi::PAUSED].into_iter().filter(is_pause).collect();
    if keys.is_empty() {
        return Level::Waiting.says("it is paused for a move or a handover");
    }
    let resume = format!("annotate {}/{} {}-", context.kind.kind.to_lowercase(), context.name(), keys.join("- "));
    Level::Waiting.says(format!("it is paused by the annotation {}", keys.join(" and "))).next(context.kubectl(&resume))
}
