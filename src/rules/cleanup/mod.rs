//! What a CleanupPolicy may say, and which objects it gives to an owner.
//!
//! A policy that would give the same objects to every owner is refused. What can only be told from the owners
//! themselves is left to [`Claim`], which the controller also takes for each neighbour.

mod claim;
mod place;

use std::time::Duration;

pub use self::claim::Claim;
use self::{claim::Labels, place::Place};
use super::{
    cause::Cause,
    duration::parse_duration,
    names::{check_dns_label, check_dns_subdomain, check_label_key},
};
use crate::api::{
    Kind, Metadata,
    cleanup_policy::{CleanupPolicySpec, OwnerKind, Target},
    kind::group_of,
};

/// The name of the built-in policy. A CleanupPolicy of this name replaces it.
pub const FLEET: &str = "fleet";
pub const DEFAULT_FLEET_WAIT: &str = "15m";
const EVERY: &str = "*";
/// Removing it would make the garbage collector delete dependents that someone asked to keep.
const ORPHAN: &str = "orphan";
const VARIABLES: &[&str] = &["owner"];

/// A policy whose fields are all valid.
#[derive(Debug)]
pub struct Rule {
    pub spec: CleanupPolicySpec,
    pub after: Duration,
    place: Place,
    /// One for each target.
    labels: Vec<Labels>,
}

/// Whether each of a policy's kinds is namespaced, where that is known.
#[derive(Debug, Default)]
pub struct Scopes {
    pub owner: Option<bool>,
    pub targets: Vec<Option<bool>>,
}

/// The built-in policy.
pub fn fleet(members: &Kind, imports: &Kind, wait: Duration) -> CleanupPolicySpec {
    CleanupPolicySpec {
        owner: OwnerKind { api_version: members.api_version.clone(), kind: members.kind.clone() },
        after: humantime::format_duration(wait).to_string(),
        namespace: Some("fleet-member-${owner.metadata.name}".into()),
        targets: vec![Target {
            api_version: imports.api_version.clone(),
            kind: imports.kind.clone(),
            finalizers: vec![EVERY.into(), ORPHAN.into()],
            include_live: true,
            ..Target::default()
        }],
        ..CleanupPolicySpec::default()
    }
}

impl Rule {
    /// Fails with every cause at once. Without a hub to ask, pass the default `scopes`. Can block.
    pub fn compile(spec: &CleanupPolicySpec, scopes: &Scopes) -> Result<Self, Vec<Cause>> {
        let mut causes = check_kind("spec.owner", &spec.owner.api_version, &spec.owner.kind);
        if spec.owner.kind == "Secret" && group_of(&spec.owner.api_version).is_empty() {
            causes.push(Cause::new("spec.owner.kind", "cannot be Secret, as expressions could show its content"));
        }
        let after = parse_duration("spec.after", &spec.after).map_err(|cause| causes.push(cause)).ok();
        let place = Place::compile(spec.namespace.as_deref()).map_err(|found| causes.extend(found)).ok();
        if let Some(Err(rule)) = spec.namespace_label.as_deref().map(check_label_key) {
            causes.push(Cause::new("spec.namespaceLabel", format!("is not a label key: {rule}")));
        }
        if spec.targets.is_empty() {
            causes.push(Cause::new("spec.targets", "must name at least one kind"));
        }
        let mut labels = Vec::new();
        for (index, target) in spec.targets.iter().enumerate() {
            let path = format!("spec.targets[{index}]");
            causes.extend(check_kind(&path, &target.api_version, &target.kind));
            causes.extend(check_finalizers(&path, &target.finalizers));
            let selector = target.selector.clone().unwrap_or_default();
            labels.extend(Labels::compile(selector, &format!("{path}.selector")).map_err(|found| causes.extend(found)));
        }
        causes.extend(place.iter().flat_map(|place| check_reach(spec, place, scopes)));
        match after.zip(place) {
            Some((after, place)) if causes.is_empty() => Ok(Self { spec: spec.clone(), after, place, labels }),
            _ => Err(causes),
        }
    }

    /// The one namespace that holds every owner's targets, if the policy spells it out.
    pub fn fixed_namespace(&self) -> Option<&str> {
        if let Place::Fixed(namespace) = &self.place { Some(namespace) } else { None }
    }

    /// Whether targets are in their owner's own namespace.
    pub fn stays_with_owner(&self) -> bool {
        matches!(self.place, Place::WithOwner)
    }

    /// The namespace of the owner with this name, if the name alone decides it.
    pub fn namespace_named_after(&self, owner: &str) -> Option<String> {
        let Place::Named { prefix, suffix } = &self.place else { return None };
        Some(format!("{prefix}{owner}{suffix}"))
    }

    /// The name of the owner that would have this namespace. Every namespace fits a bare `${owner.metadata.name}`.
    pub fn owner_named_in<'a>(&self, namespace: &'a str) -> Option<&'a str> {
        let Place::Named { prefix, suffix } = &self.place else { return None };
        namespace.strip_prefix(prefix.as_str())?.strip_suffix(suffix.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether a namespace's label or name shows that it was made for an owner.
    pub fn marks_as_owned(&self, namespace: &Metadata) -> bool {
        self.owner_named_in(&namespace.name).is_some_and(|owner| match &self.spec.namespace_label {
            Some(key) => namespace.label(key) == Some(owner),
            None => owner != namespace.name,
        })
    }

    /// What is allowed, and more dangerous than it may look.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, target) in self.spec.targets.iter().enumerate() {
            if target.include_live && target.finalizers.iter().any(|name| name == EVERY) {
                warnings.push(format!(
                    "spec.targets[{index}]: removes every controller's finalizers, even from objects that nobody has deleted"
                ));
            }
            if matches!(self.place, Place::Computed(_)) && !is_narrowed(target) {
                warnings.push(format!(
                    "spec.targets[{index}]: whoever can edit an owner may be able to point spec.namespace at objects \
                     that are not theirs; consider ownedBy: true"
                ));
            }
        }
        warnings
    }
}

/// Whether a target picks different objects for different owners of one namespace.
fn is_narrowed(target: &Target) -> bool {
    let by_labels = target.selector.iter().any(|selector| {
        let required = selector.match_expressions.iter().filter(|requirement| requirement.operator == "In");
        selector.match_labels.values().any(|value| has_expression(value))
            || required.into_iter().any(|requirement| requirement.values.iter().all(|value| has_expression(value)))
    });
    target.owned_by || by_labels
}

fn has_expression(text: &str) -> bool {
    text.contains("${")
}

fn check_reach(spec: &CleanupPolicySpec, place: &Place, scopes: &Scopes) -> Vec<Cause> {
    let mut causes = Vec::new();
    let with_owner = matches!(place, Place::WithOwner);
    if with_owner && scopes.owner == Some(false) && scopes.targets.iter().any(|scope| *scope != Some(false)) {
        let rule = "a cluster-scoped owner has no namespace; name the targets' one, as in ${owner.metadata.name}";
        causes.push(Cause::new("spec.namespace", rule));
    }
    for (index, _) in spec.targets.iter().enumerate().filter(|(_, target)| !is_narrowed(target)) {
        let why = if scopes.targets.get(index) == Some(&Some(false)) {
            "the kind is cluster-scoped"
        } else if scopes.owner.unwrap_or(with_owner) {
            "a namespaced owner has neighbours"
        } else if matches!(place, Place::Fixed(_)) {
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

fn check_kind(path: &str, api_version: &str, kind: &str) -> Vec<Cause> {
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

fn check_finalizers(path: &str, finalizers: &[String]) -> Vec<Cause> {
    if finalizers.is_empty() {
        return vec![Cause::new(format!("{path}.finalizers"), "must name a finalizer, or \"*\" for all")];
    }
    let check = |(index, name): (usize, &String)| {
        let rule = check_label_key(name).err().filter(|_| name != EVERY)?;
        Some(Cause::new(format!("{path}.finalizers[{index}]"), format!("must be \"*\" or a whole name: {rule}")))
    };
    finalizers.iter().enumerate().filter_map(check).collect()
}

#[cfg(test)]
mod tests;
