//! Which of the installation's controllers have their CRDs, and which wait for one.

use futures::future::try_join_all;

use super::context::DoctorContext;
use crate::{
    api::{CustomKind, capi, child_sync, cleanup_policy, delivery, fleet, member, nested, ocm},
    controllers::Controller,
    view::{
        Error,
        finding::{Finding, Level},
        lookup::served,
    },
};

/// The CRDs that each controller waits for before it starts.
const REQUIRED: [(Controller, &[CustomKind]); 7] = [
    (Controller::Members, &[member::MEMBER]),
    (Controller::Deliveries, &[delivery::DELIVERY, member::MEMBER]),
    (Controller::ChildSync, &[child_sync::CHILD_SYNC, member::MEMBER]),
    (Controller::Cleanup, &[cleanup_policy::CLEANUP_POLICY]),
    (Controller::ResourceSets, &[capi::RESOURCE_SET, capi::BINDING, capi::CLUSTER]),
    (Controller::AddonLabels, &[ocm::MANAGED_CLUSTER, ocm::ADDON]),
    (Controller::NestedReadiness, &[nested::NESTED_CLUSTER, nested::CONTROL_PLANE, capi::CLUSTER]),
];

/// A missing CRD of hubtender's is a problem. Another project's is only a note, since the hub may not use it.
pub async fn check(context: &DoctorContext<'_>) -> Result<Finding, Error> {
    let mut working = Vec::new();
    let mut causes = Vec::new();
    for (controller, kinds) in REQUIRED.into_iter().filter(|(controller, _)| context.runs(*controller)) {
        let found = try_join_all(kinds.iter().map(|kind| served(context.hub, kind))).await?;
        let missing: Vec<_> = kinds.iter().zip(found).filter(|(_, found)| found.is_none()).map(|(it, _)| it).collect();
        let names = missing.iter().map(|kind| kind.crd_name()).collect::<Vec<_>>().join(", ");
        let message = format!("{} waits for {names}", controller.name());
        match missing.first() {
            None => working.push(controller.name()),
            Some(kind) if kind.group == member::MEMBER.group => {
                let apply = context.advice.kubectl("apply --server-side -f -", None);
                causes.push(Level::Problem.says(message).next(format!("{} crds | {apply}", context.advice.program)));
            }
            Some(_) => causes.push(Level::Note.says(message)),
        }
    }
    if context.runs(Controller::Cleanup) && served(context.hub, &fleet::ENDPOINT_SLICE_IMPORT).await?.is_some() {
        working.extend(served(context.hub, &fleet::MEMBER_CLUSTER).await?.map(|_| "Fleet's cleanup"));
    }
    let found = if working.is_empty() { "no controller".into() } else { working.join(", ") };
    Ok(Level::Fine.says(format!("found for {found}")).because(causes))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_controller_has_its_crds_listed() {
        for controller in Controller::value_variants() {
            assert!(REQUIRED.iter().any(|(listed, _)| listed == controller), "{controller:?}");
        }
    }
}
