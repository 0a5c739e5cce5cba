//! The webhook entries for ChildSyncs, and for the parents and children that they name.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{
    api::{
        Kind,
        child_sync::{CHILD_SYNC, ChildSyncSpec},
    },
    rules::{
        child_sync::marks::{self, ORPHAN_FINALIZER, PARENT_UID, REFERENCE},
        names::check_dns_label,
        watch_scope::WatchScope,
    },
};

pub const PARENT_ROUTE: &str = "childsync-parent";
pub const CHILD_ROUTE: &str = "childsync-child";

fn of_sync(phase: Phase) -> Entry {
    Entry::new(phase, CHILD_SYNC.kind, CHILD_SYNC.group, CHILD_SYNC.plural)
}

pub fn mutate_sync() -> Entry {
    of_sync(Phase::Mutate)
}

pub fn validate_sync() -> Entry {
    Entry { fails_closed: true, ..of_sync(Phase::Validate) }.only_if(SPEC_CHANGED)
}

/// Whether the API server would accept the entries of this ChildSync.
pub fn can_be_registered(sync: &str, spec: &ChildSyncSpec) -> bool {
    check_dns_label(sync).is_ok()
        && spec.parent.namespace.as_ref().is_none_or(|namespace| check_dns_label(namespace).is_ok())
        && spec.parent.selector.validate("").is_empty()
}

fn of_named_kind(sync: &str, route: &str, kind: &Kind) -> Entry {
    let entry = Entry::new(Phase::Mutate, &format!("{sync}.{route}"), kind.group(), &kind.plural);
    Entry { route: Some(route.into()), ..entry }
}

/// Matches a parent that lacks the finalizer, is losing its placement annotation, or is being deleted with
/// `--cascade=orphan`. Other writes skip the webhook.
pub fn parents(sync: &str, spec: &ChildSyncSpec, kind: &Kind) -> Entry {
    let has = |object: &str, field: &str, item: &str| {
        format!("({object} != null && has({object}.metadata.{field}) && '{item}' in {object}.metadata.{field})")
    };
    let placement = marks::placement_key(sync);
    let condition = format!(
        "has(object.metadata.deletionTimestamp) ? {} : (!{} || ({} && !{}))",
        has("oldObject", "finalizers", ORPHAN_FINALIZER),
        has("object", "finalizers", &marks::finalizer(sync)),
        has("oldObject", "annotations", &placement),
        has("object", "annotations", &placement),
    );
    let entry = Entry { objects: spec.parent.selector.clone(), ..of_named_kind(sync, PARENT_ROUTE, kind) };
    entry.in_namespaces_of(&WatchScope { namespace: spec.parent.namespace.clone(), filter: None }).only_if(condition)
}

/// Matches an object that names a parent and does not have the labels of a child yet.
pub fn children(sync: &str, kind: &Kind) -> Entry {
    of_named_kind(sync, CHILD_ROUTE, kind).only_if(format!(
        "has(object.metadata.annotations) && '{REFERENCE}' in object.metadata.annotations \
         && !(has(object.metadata.labels) && '{PARENT_UID}' in object.metadata.labels)"
    ))
}
