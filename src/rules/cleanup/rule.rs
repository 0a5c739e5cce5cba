//! A CleanupPolicy that has been validated and compiled.

use std::time::Duration;

use serde_json::Value;

use super::{
    claim::{ALL_FINALIZERS, Claim},
    namespace::{self, TargetNamespace},
    selector::SelectorTemplate,
    validate::{Scopes, check_finalizers, check_isolation, check_kind, is_per_owner},
};
use crate::{
    api::{
        Metadata,
        cleanup_policy::{CleanupPolicySpec, Target},
        kind::group_of,
    },
    rules::{cause::Cause, duration::parse_duration, names::check_label_key},
};

/// A policy whose fields are all valid.
#[derive(Debug)]
pub struct Rule {
    pub spec: CleanupPolicySpec,
    /// How long an owner must have been deleting.
    pub after: Duration,
    namespace: TargetNamespace,
    /// One for each target.
    selectors: Vec<SelectorTemplate>,
}

impl Rule {
    /// Fails with every cause at once. Without a hub to ask, pass the default `scopes`. Can block.
    pub fn compile(spec: &CleanupPolicySpec, scopes: &Scopes) -> Result<Self, Vec<Cause>> {
        let mut causes = check_kind("spec.owner", &spec.owner.api_version, &spec.owner.kind);
        if spec.owner.kind == "Secret" && group_of(&spec.owner.api_version).is_empty() {
            causes.push(Cause::new("spec.owner.kind", "cannot be Secret, as expressions could show its content"));
        }
        let after = parse_duration("spec.after", &spec.after).map_err(|cause| causes.push(cause)).ok();
        let namespace = TargetNamespace::compile(spec.namespace.as_deref()).map_err(|found| causes.extend(found)).ok();
        if let Some(Err(rule)) = spec.namespace_label.as_deref().map(check_label_key) {
            causes.push(Cause::new("spec.namespaceLabel", format!("is not a label key: {rule}")));
        }
        if spec.targets.is_empty() {
            causes.push(Cause::new("spec.targets", "must name at least one kind"));
        }
        let mut selectors = Vec::new();
        for (index, target) in spec.targets.iter().enumerate() {
            let path = format!("spec.targets[{index}]");
            causes.extend(check_kind(&path, &target.api_version, &target.kind));
            causes.extend(check_finalizers(&path, &target.finalizers));
            let selector = target.selector.clone().unwrap_or_default();
            match SelectorTemplate::compile(selector, &format!("{path}.selector")) {
                Ok(template) => selectors.push(template),
                Err(found) => causes.extend(found),
            }
        }
        causes.extend(namespace.iter().flat_map(|namespace| check_isolation(spec, namespace, scopes)));
        match after.zip(namespace) {
            Some((after, namespace)) if causes.is_empty() => {
                Ok(Self { spec: spec.clone(), after, namespace, selectors })
            }
            _ => Err(causes),
        }
    }

    /// The one namespace that holds every owner's targets, if the policy spells it out.
    pub fn fixed_namespace(&self) -> Option<&str> {
        if let TargetNamespace::Fixed(namespace) = &self.namespace { Some(namespace) } else { None }
    }

    /// Whether targets are in their owner's own namespace.
    pub fn stays_with_owner(&self) -> bool {
        matches!(self.namespace, TargetNamespace::WithOwner)
    }

    /// Whether the owner's name alone decides the namespace of its targets.
    pub fn names_namespace_after_owner(&self) -> bool {
        matches!(self.namespace, TargetNamespace::Named { .. })
    }

    /// The namespace of the owner with this name, if the name alone decides it.
    pub fn namespace_named_after(&self, owner: &str) -> Option<String> {
        let TargetNamespace::Named { prefix, suffix } = &self.namespace else { return None };
        Some(format!("{prefix}{owner}{suffix}"))
    }

    /// The name of the owner that would have this namespace. Every namespace fits a bare `${owner.metadata.name}`.
    pub fn owner_named_in<'a>(&self, namespace: &'a str) -> Option<&'a str> {
        let TargetNamespace::Named { prefix, suffix } = &self.namespace else { return None };
        namespace.strip_prefix(prefix.as_str())?.strip_suffix(suffix.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether a namespace's label or name shows that it was made for an owner.
    pub fn marks_as_owned(&self, namespace: &Metadata) -> bool {
        self.owner_named_in(&namespace.name).is_some_and(|owner| match &self.spec.namespace_label {
            Some(key) => namespace.label(key) == Some(owner),
            None => owner != namespace.name,
        })
    }

    /// Warns of settings that are valid, but more dangerous than they look.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, target) in self.spec.targets.iter().enumerate() {
            if target.include_live && target.finalizers.iter().any(|name| name == ALL_FINALIZERS) {
                warnings.push(format!(
                    "spec.targets[{index}]: removes every controller's finalizers, even from objects that nobody has deleted"
                ));
            }
            if matches!(self.namespace, TargetNamespace::Computed(_)) && !is_per_owner(target) {
                warnings.push(format!(
                    "spec.targets[{index}]: whoever can edit an owner may be able to point spec.namespace at objects \
                     that are not theirs; consider ownedBy: true"
                ));
            }
        }
        warnings
    }

    /// Renders the policy for an owner, which expressions see as `owner_json`. Can block.
    pub fn claim(&self, owner: &Metadata, owner_json: &Value) -> Result<Claim, Cause> {
        let namespace = self.namespace.render(owner, owner_json)?;
        let system_namespace = namespace.as_ref().filter(|name| *name == "default" || name.starts_with("kube-"));
        if let Some(name) = system_namespace
            && !self.spec.targets.iter().all(is_per_owner)
        {
            let rule = format!("{name} is no single owner's namespace, so targets there need ownedBy or a selector");
            return Err(Cause::new(namespace::FIELD, rule));
        }
        let targets = self.render_targets(owner_json).collect::<Result<_, _>>()?;
        Ok(Claim { namespace, owner_uid: owner.uid.clone(), targets })
    }

    /// The claim of an owner that stays, whose objects must be left alone. If an expression fails for this owner, the
    /// claim still covers the objects that do not depend on that expression. Can block.
    pub fn protected_claim(&self, owner: &Metadata, owner_json: &Value) -> Claim {
        let namespace = self.namespace.render(owner, owner_json).unwrap_or_default();
        Claim { namespace, owner_uid: owner.uid.clone(), targets: self.render_targets(owner_json).flatten().collect() }
    }

    fn render_targets(&self, owner_json: &Value) -> impl Iterator<Item = Result<Target, Cause>> {
        let targets = self.spec.targets.iter().zip(&self.selectors);
        targets.map(move |(target, selector)| {
            Ok(Target { selector: Some(selector.render(owner_json)?), ..target.clone() })
        })
    }
}
