//! Finds a ChildSync whose children can become its own parents, directly or through others.

use std::collections::BTreeMap;

use serde_json::Value;

use super::marks::{PARENT_UID, SYNC};
use crate::{api::child_sync::ChildSyncSpec, rules::cause::Cause};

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
        && (to.parent.namespace.is_empty() || can_be_in(from, &to.parent.namespace))
        && can_be_selected(from_name, from, to)
}

fn can_be_in(spec: &ChildSyncSpec, namespace: &String) -> bool {
    match spec.child.literal_namespace() {
        Some(literal) => literal == namespace,
        None => {
            spec.parent.namespace.is_empty()
                || spec.parent.namespace == *namespace
                || spec.child.allowed_namespaces.contains(namespace)
        }
    }
}

/// Drops the requirements on labels that depend on the parent, and tries the rest.
fn can_be_selected(from_name: &str, from: &ChildSyncSpec, to: &ChildSyncSpec) -> bool {
    let written = &from.child.template["metadata"]["labels"];
    let literal = |value: &Value| value.as_str().filter(|text| !text.contains("${")).map(str::to_owned);
    let mut known: BTreeMap<String, String> = (written.as_object().into_iter().flatten())
        .filter_map(|(key, value)| Some((key.clone(), literal(value)?)))
        .collect();
    known.extend([(SYNC.into(), from_name.into()), (PARENT_UID.into(), "any".into())]);
    let is_open = from.child.copy_labels || written.is_string() || from.decided_by.is_some();
    let is_known = |key: &String| known.contains_key(key) || (!is_open && written.get(key).is_none());
    let mut selector = to.parent.selector.clone();
    selector.match_labels.retain(|key, _| is_known(key));
    selector.match_expressions.retain(|requirement| is_known(&requirement.key));
    selector.matches(&known)
}
