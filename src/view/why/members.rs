//! Why a member is not ready, and what passes it by.

use std::sync::Arc;

use super::{Subject, payloads::mismatch};
use crate::{
    api::{
        Object,
        capi::{self, ResourceSetSpec},
        condition::READY,
        delivery::DeliverySpec,
        member::MemberReason,
    },
    clusters::Member,
    view::{
        finding::{Finding, Level},
        fleet::{MemberSummary, PayloadKind, Resource, State},
    },
};

fn member_of(case: &Subject, name: &str) -> Option<Member> {
    Member::of(case.seen.all(Resource::Members).iter().find(|member| member.metadata.name == name)?.clone()).ok()
}

pub fn unreachable_step(case: &Subject, row: &MemberSummary) -> Option<String> {
    let secret = member_of(case, &row.name)?.spec.kubeconfig_secret_ref;
    let place = format!("Secret {}, key {:?}", secret.name, secret.key);
    Some(match MemberReason::parse(&row.own.reason) {
        Some(MemberReason::NoKubeconfig | MemberReason::BadKubeconfig) => {
            format!("put a kubeconfig with inline credentials in {place}")
        }
        Some(MemberReason::Unauthorized) => format!("put fresh credentials in {place}"),
        _ => format!("check that the cluster is up, and that the hub can reach the server in {place}"),
    })
}

/// How the Member of this name stands by itself, if the picture holds it.
pub fn reachability(case: &Subject, name: &str) -> Option<Finding> {
    let (row, _) = case.fleet.members.iter().find(|row| row.name == name).zip(member_of(case, name))?;
    let finding = row.own.state.level().says(&row.own.message);
    Some(match row.own.state {
        State::Ready => {
            Level::Fine.says(format!("it answers, with Kubernetes {}", row.version.as_deref().unwrap_or("?")))
        }
        State::Unreachable => Finding { next: unreachable_step(case, row), ..finding },
        State::Paused => finding.next("clear spec.paused, on its Cluster if it has one"),
        _ => finding.next(format!("if this lasts: {}", case.doctor())),
    })
}

pub fn explain(case: &Subject) -> Vec<Finding> {
    let Some(row) = case.fleet.members.iter().find(|row| row.name == case.name()) else { return Vec::new() };
    let mut findings = Vec::from_iter(reachability(case, case.name()));
    let member = member_of(case, case.name());
    let others = member.iter().flat_map(|member| &member.status.conditions).filter(|it| it.r#type != READY);
    findings.extend(
        others.filter(|it| it.status == "False").filter_map(|it| Some(Level::Warning.says(it.message.as_ref()?))),
    );
    for (carrier, name, cell) in row.all_cells() {
        let target = carrier.target(name);
        findings.push(match cell.state {
            State::Ready => Level::Fine.says(format!("{target} is up to date")),
            State::Unreachable => Level::Waiting.says(format!("{target} waits for it to answer")),
            state => state.level().says(format!("{target}: {}", cell.message)).next(case.why(&target)),
        });
    }
    findings.extend(passed_by(case, row, member.as_ref()));
    findings
}

/// The sets and Deliveries of the namespace that do not select it.
fn passed_by(case: &Subject, row: &MemberSummary, member: Option<&Member>) -> Vec<Finding> {
    let cluster = case.seen.all(Resource::Clusters).iter().find(|cluster| cluster.metadata.name == row.name);
    let sets = case.seen.all(Resource::Sets).iter().filter_map(|set| {
        let selector = set.spec::<ResourceSetSpec>().ok()?.cluster_selector;
        Some((PayloadKind::Set, set, capi::CLUSTER.kind, mismatch(&selector, &cluster?.metadata.labels)))
    });
    let deliveries = case.seen.all(Resource::Deliveries).iter().filter_map(|delivery| {
        let selector = delivery.spec::<DeliverySpec>().ok()?.member_selector;
        Some((PayloadKind::Delivery, delivery, "Member", mismatch(&selector, &member?.labels()?)))
    });
    let note = |(carrier, object, kind, cause): (PayloadKind, &Arc<Object>, _, String)| {
        Level::Note.says(format!("{} does not select it: the {kind} {cause}", carrier.target(&object.metadata.name)))
    };
    sets.chain(deliveries).filter(|(.., cause)| !cause.is_empty()).map(note).collect()
}
