//! Explanations of the objects in a sample fleet, for tests. They need no hub.

use super::{context::WhyContext, deliveries, members, sets};
use crate::{
    api::{CustomKind, Kind, capi::RESOURCE_SET, delivery::DELIVERY, member::MEMBER},
    view::{
        finding::Finding,
        fleet::{Resource, Snapshot, samples},
    },
};

fn context(snapshot: Snapshot, resource: Resource, kind: &CustomKind, index: usize) -> WhyContext {
    let object = snapshot.all(resource)[index].clone();
    let api_version = format!("{}/v1", kind.group);
    let kind = Kind { api_version, kind: kind.kind.into(), plural: kind.plural.into(), namespaced: true };
    WhyContext::new(kind, object, snapshot, samples::advice(), samples::now())
}

pub fn first_set(snapshot: Snapshot) -> Finding {
    let context = context(snapshot, Resource::Sets, &RESOURCE_SET, 0);
    context.conclude(sets::explain(&context, Vec::new()))
}

pub fn first_delivery(snapshot: Snapshot) -> Finding {
    let context = context(snapshot, Resource::Deliveries, &DELIVERY, 0);
    context.conclude(deliveries::explain(&context))
}

pub fn member(snapshot: Snapshot, index: usize) -> Finding {
    let context = context(snapshot, Resource::Members, &MEMBER, index);
    context.conclude(members::explain(&context))
}
