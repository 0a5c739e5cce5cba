//! Validates a ChildSync's spec, and updates to it.

use serde_json::Value;

use super::{cycles, marks, rule::compile_impersonation, templates::Templates};
use crate::{
    api::child_sync::{ChildSyncSpec, Location, Update},
    rules::{
        cause::Cause,
        duration::parse_duration,
        names::{check_dns_label, check_label_key},
    },
};

const TEMPLATE: &str = "spec.child.template";

/// Every rule that one ChildSync breaks. `others` are the hub's other ChildSyncs, by name.
pub fn validate(name: &str, spec: &ChildSyncSpec, others: &[(String, ChildSyncSpec)]) -> Vec<Cause> {
    let mut causes = Vec::new();
    let mut dns_label = |field: String, text: &str| {
        causes.extend(check_dns_label(text).err().map(|problem| Cause::new(field, problem)));
    };
    dns_label("metadata.name".into(), name);
    if let Some(members) = &spec.members {
        dns_label("spec.members.namespace".into(), &members.namespace);
    }
    if let Some(namespace) = &spec.parent.namespace {
        dns_label("spec.parent.namespace".into(), namespace);
    }
    if let Some(namespace) = spec.child.literal_namespace() {
        dns_label(format!("{TEMPLATE}.metadata.namespace"), namespace);
    }
    for (at, namespace) in spec.child.allowed_namespaces.iter().enumerate() {
        dns_label(format!("spec.child.allowedNamespaces[{at}]"), namespace);
    }
    match &spec.members {
        Some(members) => causes.extend(members.selector.validate("spec.members.selector")),
        None if spec.parent.location == Location::Members || spec.child.member.is_some() => {
            causes.push(Cause::new("spec.members", "is needed to reach members; give their namespace"));
        }
        None => {}
    }
    causes.extend(spec.parent.selector.validate("spec.parent.selector"));
    causes.extend(kind_causes("spec.parent", &spec.parent.api_version, &spec.parent.kind));
    causes.extend(kind_causes(TEMPLATE, spec.child.api_version(), spec.child.kind()));
    for (field, text) in [("spec.abandonAfter", &spec.abandon_after), ("spec.sweepAfter", &spec.sweep_after)] {
        causes.extend(text.as_ref().and_then(|text| parse_duration(field, text).err()));
    }
    causes.extend(shape_causes(spec));
    causes.extend(selector_causes(spec));
    causes.extend(Templates::compile(spec).err().into_iter().chain(compile_impersonation(spec).err()).flatten());
    causes.extend(spec.decided_by.iter().flat_map(|_| unused_causes(spec)));
    causes.extend(cycles::find(name, spec, others));
    causes
}

/// Refuses the changes that would leave finalizers or children where the ChildSync no longer looks.
pub fn validate_change(old: &ChildSyncSpec, new: &ChildSyncSpec) -> Vec<Cause> {
    let keeps_members = |namespace| new.members.as_ref().is_some_and(|members| members.namespace == namespace);
    let kept = [
        ("spec.parent.kind", new.parent.is_kind(&old.parent.api_version, &old.parent.kind)),
        ("spec.parent.namespace", new.parent.namespace == old.parent.namespace),
        ("spec.parent.location", new.parent.location == old.parent.location),
        ("spec.child.template.kind", new.child.is_kind(old.child.api_version(), old.child.kind())),
        ("spec.members.namespace", old.members.as_ref().is_none_or(|old| keeps_members(old.namespace.as_str()))),
    ];
    let changed = kept.into_iter().filter(|(_, is_kept)| !is_kept);
    changed.map(|(field, _)| Cause::new(field, "field is immutable; make another ChildSync")).collect()
}

fn kind_causes(path: &str, api_version: &str, kind: &str) -> Vec<Cause> {
    let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    let checks =
        [("apiVersion", api_version.splitn(2, '/').all(is_word), "apps/v1"), ("kind", is_word(kind), "Deployment")];
    let invalid = checks.into_iter().filter(|(_, is_valid, _)| !is_valid);
    invalid
        .map(|(field, _, example)| Cause::new(format!("{path}.{field}"), format!("must be a literal, like {example}")))
        .collect()
}

fn shape_causes(spec: &ChildSyncSpec) -> Vec<Cause> {
    let metadata = ["name", "namespace", "labels", "annotations"];
    let mut causes = unknown_field_causes(&spec.child.template["metadata"], &format!("{TEMPLATE}.metadata"), &metadata);
    causes.extend(unknown_field_causes(&spec.parent_patch, "spec.parentPatch", &["metadata", "status"]));
    causes.extend(unknown_field_causes(&spec.parent_patch["metadata"], "spec.parentPatch.metadata", &metadata[2..]));
    for (path, object) in [(TEMPLATE, &spec.child.template), ("spec.parentPatch", &spec.parent_patch)] {
        for field in &metadata[2..] {
            let keys = object["metadata"][field].as_object().into_iter().flat_map(|map| map.keys());
            causes.extend(keys.filter_map(|key| {
                let reserved = marks::is_reserved(key).then(|| "is set by hubtender; leave it out".to_owned());
                Some(Cause::new(format!("{path}.metadata.{field}[{key}]"), reserved.or(check_label_key(key).err())?))
            }));
        }
    }
    causes
}

fn unknown_field_causes(value: &Value, path: &str, allowed: &[&str]) -> Vec<Cause> {
    let fields = allowed.join(", ");
    match value {
        Value::Null => Vec::new(),
        Value::Object(map) => map
            .keys()
            .filter(|key| !allowed.contains(&key.as_str()))
            .map(|key| Cause::new(format!("{path}.{key}"), format!("cannot be set; only these can: {fields}")))
            .collect(),
        _ => vec![Cause::new(path, format!("must be a map of: {fields}"))],
    }
}

fn selector_causes(spec: &ChildSyncSpec) -> Vec<Cause> {
    let selector = &spec.child.selector;
    let bad_key = |key: &String| Some(Cause::new(format!("spec.child.selector[{key}]"), check_label_key(key).err()?));
    let mut causes: Vec<_> = selector.keys().filter_map(bad_key).collect();
    if !selector.is_empty() && !selector.values().any(|value| value.contains("${")) {
        let problem = "would find the same objects for every parent; use an expression, like ${parent.metadata.uid}";
        causes.push(Cause::new("spec.child.selector", problem));
    }
    causes
}

/// The fields that `spec.decidedBy` replaces must be left out.
fn unused_causes(spec: &ChildSyncSpec) -> Vec<Cause> {
    let given = [
        ("spec.child.member", spec.child.member.is_some()),
        ("spec.child.selector", !spec.child.selector.is_empty()),
        ("spec.child.update", spec.child.update == Update::Never),
        ("spec.parentPatch", !spec.parent_patch.is_null()),
    ];
    let given = given.into_iter().filter(|(_, is_given)| *is_given);
    given.map(|(field, _)| Cause::new(field, "has no effect beside spec.decidedBy; leave it out")).collect()
}
