//! The entries for ClusterResourceSets, their Bindings and their sources.

use super::{Entry, Phase, entry::SPEC_CHANGED};
use crate::{
    api::{
        CustomKind,
        capi::{BINDING, RESOURCE_SET},
        marks::{MANAGED, PARENT_UID},
    },
    rules::{
        resource_set::{SetScope, Takeover},
        source::SECRET_TYPE,
    },
};

const DATA_CHANGED: &str =
    "(oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData)";

fn label(object: &str, key: &str) -> String {
    format!("{object}.metadata.?labels[?'{key}'].orValue('')")
}

fn entry(phase: Phase, kind: &CustomKind, scope: &SetScope) -> Entry {
    Entry::new(phase, kind.kind, kind.group, kind.plural).in_namespaces_of(&scope.watch)
}

pub fn mutate_set(scope: &SetScope) -> Entry {
    let mut objects = scope.watch.selector();
    if scope.takeover == Takeover::OptIn {
        objects.match_labels.insert(MANAGED.into(), "true".into());
    }
    Entry { objects, ..entry(Phase::Mutate, &RESOURCE_SET, scope) }
}

pub fn validate_set(scope: &SetScope) -> Entry {
    let entry = Entry { phase: Phase::Validate, fails_closed: true, ..mutate_set(scope) };
    match scope.takeover {
        Takeover::All => entry.only_if(SPEC_CHANGED),
        Takeover::OptIn => {
            let new = label("object", MANAGED);
            let old = label("oldObject", MANAGED);
            entry.only_if(format!("{new} == 'true' && ({SPEC_CHANGED} || {old} != 'true')"))
        }
    }
}

pub fn mutate_binding(scope: &SetScope) -> Entry {
    let new = label("object", PARENT_UID);
    let old = label("oldObject", PARENT_UID);
    entry(Phase::Mutate, &BINDING, scope).only_if(format!("oldObject == null || {new} == '' || {new} != {old}"))
}

pub fn validate_binding(scope: &SetScope) -> Entry {
    entry(Phase::Validate, &BINDING, scope)
        .only_if("oldObject != null && object.?spec.?clusterName != oldObject.?spec.?clusterName")
}

pub fn validate_secret(scope: &SetScope) -> Entry {
    let is_source = format!("object.?type.orValue('') == '{SECRET_TYPE}'");
    Entry::new(Phase::Validate, "Secret", "", "secrets")
        .in_namespaces_of(&scope.watch)
        .only_if(format!("{is_source} && {DATA_CHANGED}"))
}

pub fn validate_config_map(scope: &SetScope) -> Entry {
    let CustomKind { group, kind, .. } = RESOURCE_SET;
    let is_owned = format!(
        "has(object.metadata.ownerReferences) && \
         object.metadata.ownerReferences.exists(o, o.kind == '{kind}' && o.apiVersion.startsWith('{group}/'))"
    );
    Entry::new(Phase::Validate, "ConfigMap", "", "configmaps")
        .in_namespaces_of(&scope.watch)
        .only_if(format!("{is_owned} && {DATA_CHANGED}"))
}
