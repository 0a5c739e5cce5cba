//! Finds a ChildSync whose children can become its own parents, directly or through others.

use std::collections::BTreeMap;

use serde_json::Value;

use super::marks::{PARENT_UID, SYNC};
use crate::{api::child_sync::ChildSyncSpec, rules::cause::Cause};

/// Searches from `spec` through the `others`, and describes the first path that leads back to it.
pub fn find(name: &str, spec: &ChildSyncSpec, others: &[(String, ChildSyncSpec)]) -> Option<Cause> {
    let mut unvisited: Vec<_> = others.iter().filter(|(other, _)| other != name).collect();
    let mut reached = vec![(name, spec, name.to_owned())];
    while let Some((from_name, from, path)) = reached.pop() {
        if feeds(from_name, from, spec) {
            let fix = format!("add {{key: {SYNC}, operator: NotIn, values: [{from_name}]}} to its matchExpressions");
            let problem = format!("the rule feeds itself ({path} -> {name}): children would become parents; {fix}");
            return Some(Cause::new("spec.parent.selector", problem));
        }
        let fed = unvisited.extract_if(.., |(_, other)| feeds(from_name, from, other));
        reached.extend(fed.map(|(next, other)| (next.as_str(), other, format!("{path} -> {next}"))));
    }
    None
}

/// Whether a child of `from` can be a parent of `to`.
fn feeds(from_name: &str, from: &ChildSyncSpec, to: &ChildSyncSpec) -> bool {
    to.parent.is_kind(from.child.api_version(), from.child.kind())
        && to.parent.location == from.child_location()
        && to.parent.namespace.as_ref().is_none_or(|namespace| can_be_in(from, namespace))
        && can_be_selected(from_name, from, to)
}

/// Whether `spec` can put a child in `namespace`.
fn can_be_in(spec: &ChildSyncSpec, namespace: &String) -> bool {
    match spec.child.literal_namespace() {
        Some(literal) => literal == namespace,
        None => {
            spec.parent.namespace.as_ref().is_none_or(|only| only == namespace)
                || spec.child.allowed_namespaces.contains(namespace)
        }
    }
}

/// Whether the parent selector of `to` can match a child of `from`. A label that depends on the parent may have any
/// value, so requirements on it count as met.
fn can_be_selected(from_name: &str, from: &ChildSyncSpec, to: &ChildSyncSpec) -> bool {
    let written = &from.child.template["metadata"]["labels"];
    let literal = |value: &Value| value.as_str().filter(|text| !text.contains("${")).map(str::to_owned);
    let mut known: BTreeMap<String, String> = (written.as_object().into_iter().flatten())
        .filter_map(|(key, value)| Some((key.clone(), literal(value)?)))
        .collect();
    known.extend([(SYNC.into(), from_name.into()), (PARENT_UID.into(), "any".into())]);
    let may_have_any_label = from.child.copy_labels || written.is_string() || from.decided_by.is_some();
    let is_known = |key: &String| known.contains_key(key) || (!may_have_any_label && written.get(key).is_none());
    let mut selector = to.parent.selector.clone();
    selector.match_labels.retain(|key, _| is_known(key));
    selector.match_expressions.retain(|requirement| is_known(&requirement.key));
    selector.matches(&known)
}
