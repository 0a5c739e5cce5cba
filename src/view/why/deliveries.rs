//! Why a Delivery is not ready: first what holds up the whole rollout, and then its members, grouped by reason.

use super::{context::WhyContext, held::explain_held, payloads, selectors};
use crate::{
    api::{
        Metadata,
        delivery::{
            APPROVE_PRUNE, APPROVE_STAGE, DeliverySpec, DeliveryStatus, RECREATE, RESTORED, ROLLBACK, ReadyReason,
            Reason, SUSPEND,
        },
        member::MEMBER,
        source::{SourceName, SourceStatus},
    },
    clusters::Member,
    rules::delivery::Rollback,
    view::{
        advice::quoted,
        finding::{Finding, Level},
        fleet::{Health, PayloadKind, Resource, State, ViewReason, deliveries},
    },
};

pub fn explain(context: &WhyContext) -> Vec<Finding> {
    let spec: DeliverySpec = context.object.spec().unwrap_or_default();
    let status: DeliveryStatus = context.object.status().unwrap_or_default();
    let held = context.held(&context.object.metadata);
    let blocker = deliveries::blocker(&context.object, &held);
    let mut findings = Vec::from_iter(blocker.map(|it| explain_blocker(context, &it, &status)));
    findings.extend(held.iter().map(|held| explain_held(context, context.name(), held)));
    findings.extend(deliveries::rollback(&context.object).map(|it| explain_rollback(context, &it, &status)));
    findings.extend(status.sources.iter().filter_map(|source| explain_source(source, &status)));
    if !context.snapshot.knows_members_of(&context.object) {
        let reported = status.problems.iter().map(|it| Level::Warning.says(format!("{}: {}", it.member, it.message)));
        findings.extend(reported.chain([Level::Note.says("its Members were not looked at")]));
        return findings;
    }
    if payloads::member_health(context, PayloadKind::Delivery).next().is_none()
        && !context.object.metadata.is_deleting()
    {
        if spec.namespace_selector.is_some() {
            let step = "compare spec.namespaceSelector with the labels of Namespaces, and spec.memberSelector with those of Members";
            findings.push(Level::Waiting.says("no Member of any namespace reports on it").next(step));
            return findings;
        }
        let members =
            context.snapshot.all(Resource::Members).iter().filter_map(|member| Member::of(member.clone()).ok());
        let labels = |it: &Member| it.labels().unwrap_or_else(|| it.metadata().labels.clone());
        let candidates = members.map(|member| (member.metadata().name.clone(), labels(&member))).collect();
        findings.push(selectors::selector_miss(context, &spec.member_selector, MEMBER.kind, candidates));
    }
    let member_health = payloads::member_health(context, PayloadKind::Delivery);
    findings.extend(payloads::by_reason(context, member_health, |health| next_step(context, &spec, &status, health)));
    findings
}

/// `None` for a source that the Ready condition is already about.
fn explain_source(source: &SourceStatus, status: &DeliveryStatus) -> Option<Finding> {
    let is_blocking = ReadyReason::of(status) == Some(ReadyReason::SourceUnusable);
    let at =
        format!("{} is at {}", SourceName { kind: source.kind, name: source.name.clone() }, source.version.as_ref()?);
    Some(match source.message.as_ref().filter(|_| !is_blocking) {
        None => Level::Note.says(at),
        Some(why) => {
            Level::Warning.says(format!("{at}, and cannot be polled: {why}")).next("members keep what was last fetched")
        }
    })
}

/// A user's own is only a note, so that `why` exits 0 once the members are healthy on the revision that was asked for.
fn explain_rollback(context: &WhyContext, Rollback { from, to }: &Rollback, status: &DeliveryStatus) -> Finding {
    let cause = status.rollback_cause.iter().map(|cause| Level::Warning.says(format!("it failed on {cause}")));
    let level = if status.rollback_cause.is_some() { Level::Warning } else { Level::Note };
    let end = rollout_command(context, "undo", Some(&format!("--to-revision {from}")));
    level
        .says(format!("it is rolled back until its sources change: it delivers revision {to}, and not their {from}"))
        .because(cause)
        .next(format!("mend the sources, or deliver them as they are: {end}"))
}

fn dependent_in(message: &str) -> Option<&str> {
    Some(message.split_once("Delivery ")?.1.split_once(',')?.0)
}

fn rollout_command(context: &WhyContext, verb: &str, flag: Option<&str>) -> String {
    let target = PayloadKind::Delivery.target(context.name());
    let words: Vec<_> = ["rollout", verb, &target].into_iter().chain(flag).collect();
    context.advice.hubtender(&words.join(" "), context.namespace())
}

fn explain_blocker(context: &WhyContext, blocker: &Health, status: &DeliveryStatus) -> Finding {
    let finding = blocker.state.level().says(blocker.text());
    let Metadata { name, namespace, .. } = &context.object.metadata;
    let step = match blocker.reason_as() {
        Some(ReadyReason::Paused) => return payloads::paused(context),
        Some(ReadyReason::AwaitingApproval) => {
            // It may be run after another revision has come.
            let pin = status.revision.as_ref().map(|revision| format!(" --revision {}", quoted(revision)));
            rollout_command(context, "approve", None) + &pin.unwrap_or_default()
        }
        Some(ReadyReason::Soaking | ReadyReason::AwaitingWindow) => rollout_command(context, "status", None),
        Some(ReadyReason::Halted) if status.history.len() > 1 => {
            format!("mend the sources or that member, or go back: {}", rollout_command(context, "undo", None))
        }
        Some(ReadyReason::Halted) => "mend the sources or that member".into(),
        Some(ReadyReason::SourceUnusable) if status.sources.iter().any(|source| source.message.is_some()) => {
            "mend the source's `from`, or what its server has; members keep what they have".into()
        }
        Some(ReadyReason::SourceUnusable) => {
            format!("create or mend it in namespace {namespace}; members keep what they have")
        }
        Some(ReadyReason::NotGranted) => {
            format!("add {namespace} to --platform-namespaces, or remove spec.namespaceSelector")
        }
        Some(ReadyReason::NamespacesUnreadable) => context.doctor(),
        Some(ReadyReason::RollbackInvalid) => context.kubectl(&format!("annotate delivery/{name} {ROLLBACK}-")),
        _ if blocker.has_reason(ViewReason::Unseen) => format!("if this lasts: {}", context.doctor()),
        _ if blocker.state == State::Failed => context.kubectl(&format!("edit delivery/{name}")),
        _ => return finding,
    };
    finding.next(step)
}

/// What to do about a member with this health.
fn next_step(context: &WhyContext, spec: &DeliverySpec, status: &DeliveryStatus, health: &Health) -> Option<String> {
    let revision = status.revision.as_deref().unwrap_or_default();
    Some(match health.reason_as()? {
        // The list of held deletes has the next step.
        Reason::PruneHeld | Reason::Immutable if !status.held.is_empty() && health.text().contains(APPROVE_PRUNE) => {
            return None;
        }
        Reason::PruneHeld => {
            format!("if they are meant to go: {}", rollout_command(context, "approve", Some("--prune")))
        }
        Reason::AheadOfHub => {
            let approval = format!("{}={revision}/{RESTORED}", APPROVE_STAGE);
            let overwrite = context.kubectl(&format!("annotate --overwrite delivery/{} {approval}", context.name()));
            format!("bring the sources up to date, or overwrite the member: {overwrite}")
        }
        Reason::Dependency => {
            let is_named = |name: &&String| health.text().split([' ', ',', ':']).any(|word| word == *name);
            context.why(&PayloadKind::Delivery.target(spec.depends_on.iter().find(is_named)?))
        }
        Reason::ApplyFailed | Reason::InventoryFailed | Reason::PruneFailed => {
            "mend the source, or what refuses it in the member; it is tried again by itself".into()
        }
        Reason::TemplateFailed => "mend the expression, or give the Member what it reads".into(),
        Reason::PatchFailed | Reason::Unmatched => {
            "mend that entry; `hubtender render` shows what it applies to".into()
        }
        Reason::RenderFailed => "mend the chart or its values; `hubtender render` tries them without a cluster".into(),
        Reason::HelmReleaseExists => {
            "set helm.adopt on the source; `hubtender diff` shows what that would change".into()
        }
        Reason::HookFailed => "read the logs of that hook in the member".into(),
        Reason::Immutable => format!("undo that change, or annotate the object {RECREATE}: \"true\" in its source"),
        Reason::Unhealthy | Reason::HealthTimeout => "describe that object in the member".into(),
        Reason::Fighting => "stop the other writer, or leave that field to it with spec.ignore".into(),
        Reason::Drifted => "put the change in the source, or set spec.drift to Repair".into(),
        Reason::Suspended => format!("take the annotation {SUSPEND} off the object in the member"),
        Reason::UnknownFields => "mend or remove that field in the source, or update its CRD in the member".into(),
        Reason::OutsideWindow => "to deliver it sooner, change the windows of the Member or of its stage".into(),
        Reason::AwaitingDependents => context.why(&PayloadKind::Delivery.target(dependent_in(health.text())?)),
        Reason::Duplicate => "delete one of the Members that lead to this cluster".into(),
        Reason::Paused => "clear spec.paused on the Member, or on its Cluster if it has one".into(),
        _ => return None,
    })
}
