//! Why a Delivery is not ready: what holds up the whole, and then its members by cause.

use super::{Subject, payloads};
use crate::{
    api::{
        delivery::{APPROVE_STAGE, DeliverySpec, DeliveryStatus, RECREATE, RESTORED, ROLLBACK, Reason, SUSPEND},
        member::MEMBER,
    },
    clusters::Member,
    view::{
        finding::{Finding, Level},
        fleet::{PayloadKind, Resource, State, Status, deliveries},
    },
};

pub fn explain(case: &Subject) -> Vec<Finding> {
    let spec: DeliverySpec = case.object.spec().unwrap_or_default();
    let status: DeliveryStatus = case.object.status().unwrap_or_default();
    let mut findings = Vec::from_iter(deliveries::own(&case.object).map(|own| whole(case, &own, &status)));
    if !case.seen.knows(Resource::Members) {
        let told = status.problems.iter().map(|it| Level::Warning.says(format!("{}: {}", it.member, it.message)));
        findings.extend(told.chain([Level::Note.says("its Members were not looked at")]));
        return findings;
    }
    if payloads::standings(case, PayloadKind::Delivery).next().is_none() && !case.object.metadata.is_deleting() {
        let members = case.seen.all(Resource::Members).iter().filter_map(|member| Member::of(member.clone()).ok());
        let labels = |it: &Member| it.labels().unwrap_or_else(|| it.metadata().labels.clone());
        let candidates = members.map(|member| (member.metadata().name.clone(), labels(&member))).collect();
        findings.push(payloads::selector_miss(case, &spec.member_selector, MEMBER.kind, candidates));
    }
    let standings = payloads::standings(case, PayloadKind::Delivery);
    findings.extend(payloads::by_reason(case, standings, |cell| step(case, &spec, &status, cell)));
    if status.revision != status.source_revision && case.object.metadata.annotations.contains_key(ROLLBACK) {
        findings.push(Level::Note.says("it is rolled back until its sources change"));
    }
    findings
}

fn rollout(case: &Subject, verb: &str, flags: &str) -> String {
    case.advice.hubtender(format!("rollout {verb} delivery/{} {flags}", case.name()).trim_end(), case.namespace())
}

fn whole(case: &Subject, own: &Status, status: &DeliveryStatus) -> Finding {
    let finding = own.state.level().says(&own.message);
    match own.reason.as_str() {
        "Paused" => payloads::paused(case),
        "Unseen" => finding.next(format!("if this lasts: {}", case.doctor())),
        "AwaitingApproval" => finding.next(rollout(case, "approve", "")),
        "Soaking" => finding.next(rollout(case, "status", "")),
        "Halted" if status.history.len() > 1 => {
            finding.next(format!("mend the sources or that member, or go back: {}", rollout(case, "undo", "")))
        }
        "Halted" => finding.next("mend the sources or that member"),
        "SourceUnusable" => {
            finding.next(format!("create or mend it in namespace {}; members keep what they have", case.namespace()))
        }
        "RollbackInvalid" => finding.next(case.kubectl(&format!("annotate delivery/{} {ROLLBACK}-", case.name()))),
        _ if own.state == State::Failed => finding.next(case.kubectl(&format!("edit delivery/{}", case.name()))),
        _ => finding,
    }
}

fn step(case: &Subject, spec: &DeliverySpec, status: &DeliveryStatus, cell: &Status) -> Option<String> {
    let revision = status.revision.as_deref().unwrap_or_default();
    Some(match deliveries::reason(&cell.reason)? {
        Reason::PruneHeld => format!("if they are meant to go: {}", rollout(case, "approve", "--prune")),
        Reason::AheadOfHub => {
            let approval = format!("{}={revision}/{RESTORED}", APPROVE_STAGE);
            let overwrite = case.kubectl(&format!("annotate --overwrite delivery/{} {approval}", case.name()));
            format!("bring the sources up to date, or overwrite the member: {overwrite}")
        }
        Reason::Dependency => {
            let is_named = |name: &&String| cell.message.split([' ', ',', ':']).any(|word| word == *name);
            case.why(&PayloadKind::Delivery.target(spec.depends_on.iter().find(is_named)?))
        }
        Reason::ApplyFailed | Reason::InventoryFailed | Reason::PruneFailed => {
            "mend the source, or what refuses it in the member; it is tried again by itself".into()
        }
        Reason::TemplateFailed => "mend the expression, or give the Member what it reads".into(),
        Reason::Immutable => format!("undo that change, or annotate the object {RECREATE}: \"true\" in its source"),
        Reason::Unhealthy | Reason::HealthTimeout => "describe that object in the member".into(),
        Reason::Fighting => "stop the other writer, or take that field out of the source".into(),
        Reason::Drifted => "put the change in the source, or set spec.drift to Repair".into(),
        Reason::Suspended => format!("take the annotation {SUSPEND} off the object in the member"),
        Reason::Duplicate => "delete one of the Members that lead to this cluster".into(),
        Reason::Paused => "clear spec.paused on the Member, or on its Cluster if it has one".into(),
        _ => return None,
    })
}
