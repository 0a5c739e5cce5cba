//! The checks of a CleanupPolicy's fields.

use super::{claim::ALL_FINALIZERS, namespace::TargetNamespace, selector::has_expression};
use crate::{
    api::cleanup_policy::{CleanupPolicySpec, Target},
    rules::{
        cause::Cause,
        names::{check_dns_label, check_dns_subdomain, check_label_key},
    },
};

/// Whether each of a policy's kinds is namespaced, where that is known.
#[derive(Debug, Default)]
pub struct Scopes {
    pub owner: Option<bool>,
    pub targets: Vec<Option<bool>>,
}

/// Whether a target selects different objects for different owners of one namespace.
pub(super) fn is_per_owner(target: &Target) -> bool {
    let by_labels = target.selector.iter().any(|selector| {
        let required = selector.match_expressions.iter().filter(|requirement| requirement.operator == "In");
        selector.match_labels.values().any(|value| has_expression(value))
            || required.into_iter().any(|requirement| requirement.values.iter().all(|value| has_expression(value)))
    });
    target.owned_by || by_labels
}

/// Refuses targets that would select the same objects for every owner.
pub(super) fn check_isolation(spec: &CleanupPolicySpec, namespace: &TargetNamespace, scopes: &Scopes) -> Vec<Cause> {
    let mut causes = Vec::new();
    let with_owner = matches!(namespace, TargetNamespace::WithOwner);
    if with_owner && scopes.owner == Some(false) && scopes.targets.iter().any(|scope| *scope != Some(false)) {
        let rule = "a cluster-scoped owner has no namespace; name the targets' one, as in ${owner.metadata.name}";
        causes.push(Cause::new("spec.namespace", rule));
    }
    for (index, _) in spec.targets.iter().enumerate().filter(|(_, target)| !is_per_owner(target)) {
        let why = if scopes.targets.get(index) == Some(&Some(false)) {
            "the kind is cluster-scoped"
        } else if scopes.owner.unwrap_or(with_owner) {
            "a namespaced owner has neighbours"
        } else if matches!(namespace, TargetNamespace::Fixed(_)) {
            "spec.namespace is the same for every owner"
        } else {
            continue;
        };
        let fix = "set ownedBy: true, or a selector that requires a label with a value like ${owner.metadata.name}";
        let message = format!("would reach other owners' objects, because {why}; {fix}");
        causes.push(Cause::new(format!("spec.targets[{index}]"), message));
    }
    causes
}

pub(super) fn check_kind(path: &str, api_version: &str, kind: &str) -> Vec<Cause> {
    let mut causes = Vec::new();
    let checked = match api_version.split_once('/') {
        Some((group, version)) => check_dns_subdomain(group).and(check_dns_label(version)),
        None => check_dns_label(api_version),
    };
    if checked.is_err() {
        causes.push(Cause::new(format!("{path}.apiVersion"), "must look like v1 or example.org/v1"));
    }
    if check_dns_label(&kind.to_ascii_lowercase()).is_err() {
        causes.push(Cause::new(format!("{path}.kind"), "must be the name of one kind, like ManifestWork"));
    }
    causes
}

pub(super) fn check_finalizers(path: &str, finalizers: &[String]) -> Vec<Cause> {
    if finalizers.is_empty() {
        return vec![Cause::new(format!("{path}.finalizers"), "must name a finalizer, or \"*\" for all")];
    }
    let check = |(index, name): (usize, &String)| {
        let rule = check_label_key(name).err().filter(|_| name != ALL_FINALIZERS)?;
        Some(Cause::new(format!("{path}.finalizers[{index}]"), format!("must be \"*\" or a whole name: {rule}")))
    };
    finalizers.iter().enumerate().filter_map(check).collect()
}
